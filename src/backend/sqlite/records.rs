//! Records in two tables: each as it was first stored, and its latest update without its input.
//!
//! A claim or an outcome then writes a few dozen bytes, not the payload again.

use super::tables::{Tables, blob};
use crate::backend::bundle::{self, Bundle, Changes};
use crate::store;
use crate::task::record::{Origin, Record, Text};
use crate::{Result, TaskId};

/// Stands in an update for the input that was first stored. No text that is apart is empty.
static AS_AT_FIRST: Text = Text::Apart { len: 0 };
/// An input this short costs less to write again than to fetch from the other table.
const SHORT: usize = 16;

struct Table {
    get: &'static str,
    put: &'static str,
    delete: &'static str,
}

macro_rules! table {
    ($name:literal) => {
        Table {
            get: concat!("SELECT records FROM ", $name, " WHERE bundle = ?1"),
            put: concat!("INSERT INTO ", $name, " VALUES (?1, ?2) ON CONFLICT DO UPDATE SET records = ?2"),
            delete: concat!("DELETE FROM ", $name, " WHERE bundle = ?1"),
        }
    };
}

const FIRSTS: Table = table!("taskloom_records");
const UPDATES: Table = table!("taskloom_updates");

fn input_to_store(record: &Record) -> &Text {
    let is_long = record.input.here().is_some_and(|input| input.len() > SHORT);
    if record.origin == Origin::FirstInput && is_long { &AS_AT_FIRST } else { &record.input }
}

impl Tables<'_> {
    pub(super) fn read_records(&self, ids: &[TaskId], found: &mut dyn FnMut(Record)) -> Result<()> {
        let (mut get_first, mut get_update) = (self.prepare(FIRSTS.get)?, self.prepare(UPDATES.get)?);
        let (mut inputless, mut wanted) = (Vec::new(), Vec::new());
        for (number, ids) in bundle::group(ids) {
            wanted.clear();
            wanted.extend_from_slice(ids);
            self.with_bundle(&mut get_update, number, |updates| {
                updates.read(ids, &mut |mut update| {
                    if matches!(update.input, Text::Apart { len: 0 }) {
                        inputless.push(update);
                    } else {
                        wanted.retain(|&id| id != update.id);
                        update.origin = Origin::OwnInput;
                        found(update);
                    }
                })
            })?;
            if wanted.is_empty() {
                continue;
            }
            // Both come in id order.
            let mut updates = inputless.drain(..).peekable();
            self.with_bundle(&mut get_first, number, |firsts| {
                firsts.read(&wanted, &mut |mut record| {
                    if let Some(mut update) = updates.next_if(|update| update.id == record.id) {
                        std::mem::swap(&mut update.input, &mut record.input);
                        record = update;
                    }
                    record.origin = Origin::FirstInput;
                    found(record);
                })
            })?;
            if let Some(update) = updates.next() {
                return Err(store::damaged(format_args!("task {} has lost its input", update.id)));
            }
        }
        Ok(())
    }

    pub(super) fn put_records(&self, records: &[Record], removed: &[TaskId]) -> Result<()> {
        let is_new = |record: &&Record| record.origin == Origin::New;
        self.change(&FIRSTS, bundle::changes(records.iter().filter(is_new), removed))?;
        self.change(&UPDATES, bundle::changes(records.iter().filter(|record| !is_new(record)), removed))
    }

    fn change(&self, table: &Table, changes: Changes) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let (mut get, mut put, mut bytes) = (self.prepare(table.get)?, self.prepare(table.put)?, Vec::new());
        for change in changes.by_bundle() {
            bytes.clear();
            if change.is_whole() {
                change.apply(Bundle::EMPTY, input_to_store, &mut bytes)?;
            } else {
                self.with_bundle(&mut get, change.number(), |old| change.apply(old, input_to_store, &mut bytes))?;
            }
            let number = change.number() as i64;
            if bytes.is_empty() {
                self.execute(table.delete, [number])?;
            } else {
                self.checked(put.execute((number, &bytes)))?;
            }
        }
        Ok(())
    }

    fn with_bundle(
        &self,
        get: &mut rusqlite::Statement<'_>,
        number: u64,
        read: impl FnOnce(Bundle<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut rows = self.checked(get.query([number as i64]))?;
        match self.checked(rows.next())? {
            Some(row) => read(Bundle(self.checked(blob(row, 0))?)),
            None => read(Bundle::EMPTY),
        }
    }
}
