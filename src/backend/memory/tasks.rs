//! Tasks in this process's memory.

use crate::backend::ordered::{self, Changes, Map, Staging, Walk};
use crate::store::{Counters, Key, Loaded, Sharing, Situation, Store, Transaction, Value};
use crate::task::record::Record;
use crate::task::{Direction, Name};
use crate::time::Time;
use crate::{Result, TaskId};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Neighbouring ids are mostly used together, so they share an allocation and a lookup.
const PAGE: u64 = 16;
/// About how many records can be staged. Every read indexes them again until a write has.
const MOST_STAGED: usize = 32;

type Page = [Option<Record>; PAGE as usize];

pub(crate) struct MemoryTasks {
    tables: Mutex<Tables>,
    last_number: Arc<AtomicU64>,
}

#[derive(Default)]
struct Tables {
    pages: FxHashMap<u64, Box<Page>>,
    values: BTreeMap<Key, Value>,
    counters: FxHashMap<Name, Counters>,
    last_number: Arc<AtomicU64>,
    staged: Vec<Record>,
}

impl Default for MemoryTasks {
    fn default() -> Self {
        let tables = Tables::default();
        Self { last_number: tables.last_number.clone(), tables: Mutex::new(tables) }
    }
}

impl Store for MemoryTasks {
    fn write(&self, work: &mut dyn FnMut(&mut dyn Transaction) -> Result<()>) -> Result<()> {
        let mut tables = self.tables.lock();
        ordered::run(&mut *tables, work).map(|changes| tables.apply(changes))
    }

    fn read(&self, work: &mut dyn FnMut(&mut dyn Transaction) -> Result<()>) -> Result<()> {
        ordered::run(&mut *self.tables.lock(), work).map(drop)
    }

    fn sharing(&self) -> Sharing<'_> {
        Sharing::Private(&self.last_number)
    }
}

impl Tables {
    fn apply(&mut self, mut changes: Changes) {
        match changes.staging {
            Staging::Untouched => {}
            Staging::Add => self.staged.append(&mut changes.records),
            Staging::Clear => self.staged.clear(),
        }
        let mut records = changes.records.into_iter();
        while let Some(number) = records.as_slice().first().map(|record| record.id.0 / PAGE) {
            let page = self.pages.entry(number).or_default();
            let count = records.as_slice().iter().take_while(|record| record.id.0 / PAGE == number).count();
            for record in records.by_ref().take(count) {
                let slot = slot(record.id);
                page[slot] = Some(record);
            }
        }
        for ids in by_page(&changes.removed) {
            let number = ids[0].0 / PAGE;
            let Some(page) = self.pages.get_mut(&number) else { continue };
            ids.iter().for_each(|&id| page[slot(id)] = None);
            if page.iter().all(Option::is_none) {
                self.pages.remove(&number);
            }
        }
        for (key, value) in changes.values {
            match value {
                Some(value) => self.values.insert(key, value),
                None => self.values.remove(&key),
            };
        }
        for (kind, added) in changes.counters {
            let counters = self.counters.entry(kind.clone()).or_default();
            counters.add(&added);
            if counters.is_empty() {
                self.counters.remove(&kind);
            }
        }
    }
}

impl Map for Tables {
    fn situation(&mut self, local: Time) -> Result<Situation> {
        Ok(Situation { now: local, may_forget: true, ..Situation::default() })
    }
    fn new_numbers(&mut self, count: u64) -> Result<u64> {
        Ok(self.last_number.fetch_add(count, Relaxed) + 1)
    }

    fn records(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Loaded)) -> Result<()> {
        for ids in by_page(ids) {
            if let Some(page) = self.pages.get(&(ids[0].0 / PAGE)) {
                ids.iter().filter_map(|&id| page[slot(id)].clone()).for_each(|record| found(Loaded::Whole(record)));
            }
        }
        Ok(())
    }

    fn values(&mut self, keys: &[Key]) -> Result<Vec<Option<Value>>> {
        Ok(keys.iter().map(|key| self.values.get(key).cloned()).collect())
    }

    fn walk(&mut self, walks: &[Walk]) -> Result<Vec<Vec<(Key, Value)>>> {
        let each = walks.iter().map(|walk| {
            let found = self.values.range::<Key, _>(&walk.from..&walk.to);
            let found = found.map(|(key, value)| (key.clone(), value.clone()));
            match walk.direction {
                Direction::Forward => found.take(walk.limit).collect(),
                Direction::Backward => found.rev().take(walk.limit).collect(),
            }
        });
        Ok(each.collect())
    }

    fn counters(&mut self, kinds: Option<&[Name]>) -> Result<Vec<(Name, Counters)>> {
        let owned = |(kind, counters): (&Name, &Counters)| (kind.clone(), *counters);
        Ok(match kinds {
            Some(kinds) => kinds.iter().filter_map(|kind| self.counters.get_key_value(kind)).map(owned).collect(),
            None => self.counters.iter().map(owned).collect(),
        })
    }

    /// Records share their text, so it costs nothing to keep it with them.
    fn longest_inline_text(&self) -> usize {
        usize::MAX
    }

    fn staged(&mut self) -> Result<Vec<Option<Record>>> {
        Ok(self.staged.iter().cloned().map(Some).collect())
    }

    fn staging_room(&mut self) -> Result<usize> {
        Ok(MOST_STAGED.saturating_sub(self.staged.len()) * 256)
    }
}

fn slot(id: TaskId) -> usize {
    (id.0 % PAGE) as usize
}

fn by_page(ids: &[TaskId]) -> impl Iterator<Item = &[TaskId]> {
    ids.chunk_by(|a, b| a.0 / PAGE == b.0 / PAGE)
}
