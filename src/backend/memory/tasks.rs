//! Tasks in this process's memory.

use crate::store::{self, InboxChange, Key, Shared, Source, Store, Tally, Value, Walk, Writes};
use crate::task::record::Record;
use crate::task::{Direction, Name};
use crate::{Result, TaskId};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Neighbouring ids are mostly used together, so they share an allocation and a lookup.
const PAGE: u64 = 16;
/// About how many records the inbox takes. Every read files them again until a write has.
const INBOX: usize = 32;

type Page = [Option<Record>; PAGE as usize];

#[derive(Default)]
pub(crate) struct MemoryTasks(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    pages: FxHashMap<u64, Box<Page>>,
    cells: BTreeMap<Key, Value>,
    tallies: FxHashMap<Name, Tally>,
    sequence: u64,
    inbox: Vec<Record>,
}

impl Store for MemoryTasks {
    fn write(&self, work: &mut dyn FnMut(&mut dyn Source) -> Result<Writes>) -> Result<()> {
        let mut tables = self.0.lock();
        work(&mut *tables).map(|writes| tables.apply(writes))
    }

    fn read(&self, work: &mut dyn FnMut(&mut dyn Source) -> Result<()>) -> Result<()> {
        work(&mut *self.0.lock())
    }

    fn shared(&self) -> Option<&dyn Shared> {
        None
    }
}

impl Tables {
    fn apply(&mut self, mut writes: Writes) {
        match writes.inbox {
            InboxChange::None => {}
            InboxChange::Add => self.inbox.append(&mut writes.records),
            InboxChange::Clear => self.inbox.clear(),
        }
        let mut records = writes.records.into_iter();
        while let Some(number) = records.as_slice().first().map(|record| record.id.0 / PAGE) {
            let page = self.pages.entry(number).or_default();
            let count = records.as_slice().iter().take_while(|record| record.id.0 / PAGE == number).count();
            for record in records.by_ref().take(count) {
                let slot = slot(record.id);
                page[slot] = Some(record);
            }
        }
        for ids in by_page(&writes.removed) {
            let number = ids[0].0 / PAGE;
            let Some(page) = self.pages.get_mut(&number) else { continue };
            ids.iter().for_each(|&id| page[slot(id)] = None);
            if page.iter().all(Option::is_none) {
                self.pages.remove(&number);
            }
        }
        for (key, value) in writes.cells {
            match value {
                Some(value) => self.cells.insert(key, value),
                None => self.cells.remove(&key),
            };
        }
        for (kind, delta) in writes.tallies {
            store::add_tally(self.tallies.entry(kind).or_default(), &delta);
        }
    }
}

impl Source for Tables {
    fn foreign_version(&mut self) -> Result<u64> {
        Ok(0)
    }

    fn reserve(&mut self, count: u64) -> Result<u64> {
        self.sequence += count;
        Ok(self.sequence - count + 1)
    }

    fn records(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Record)) -> Result<()> {
        for ids in by_page(ids) {
            if let Some(page) = self.pages.get(&(ids[0].0 / PAGE)) {
                ids.iter().filter_map(|&id| page[slot(id)].clone()).for_each(&mut *found);
            }
        }
        Ok(())
    }

    fn lend(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Record)) -> Result<()> {
        for ids in by_page(ids) {
            let Some(page) = self.pages.get_mut(&(ids[0].0 / PAGE)) else { continue };
            for &id in ids {
                let kept = &mut page[slot(id)];
                kept.take_if(|record| record.bare().is_some())
                    .or_else(|| kept.clone())
                    .into_iter()
                    .for_each(&mut *found);
            }
        }
        Ok(())
    }

    fn give_back(&mut self, record: Record) {
        let (number, slot) = (record.id.0 / PAGE, slot(record.id));
        self.pages.entry(number).or_default()[slot] = Some(record);
    }

    fn inbox(&mut self) -> Result<Vec<Record>> {
        Ok(self.inbox.clone())
    }

    fn inbox_room(&mut self) -> Result<usize> {
        Ok(INBOX.saturating_sub(self.inbox.len()) * 256)
    }

    fn cells(&mut self, keys: &[Key]) -> Result<Vec<Option<Value>>> {
        Ok(keys.iter().map(|key| self.cells.get(key).cloned()).collect())
    }

    fn walk(&mut self, walks: &[Walk]) -> Result<Vec<Vec<(Key, Value)>>> {
        let each = walks.iter().map(|walk| {
            let cells =
                self.cells.range::<Key, _>(&walk.from..&walk.to).map(|(key, value)| (key.clone(), value.clone()));
            match walk.direction {
                Direction::Forward => cells.take(walk.limit).collect(),
                Direction::Backward => cells.rev().take(walk.limit).collect(),
            }
        });
        Ok(each.collect())
    }

    fn tallies(&mut self, kinds: Option<&[Name]>) -> Result<Vec<(Name, Tally)>> {
        let owned = |(kind, tally): (&Name, &Tally)| (kind.clone(), *tally);
        Ok(match kinds {
            Some(kinds) => kinds.iter().filter_map(|kind| self.tallies.get_key_value(kind)).map(owned).collect(),
            None => self.tallies.iter().map(owned).collect(),
        })
    }
}

fn slot(id: TaskId) -> usize {
    (id.0 % PAGE) as usize
}

fn by_page(ids: &[TaskId]) -> impl Iterator<Item = &[TaskId]> {
    ids.chunk_by(|a, b| a.0 / PAGE == b.0 / PAGE)
}
