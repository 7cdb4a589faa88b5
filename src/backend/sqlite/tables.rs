//! The task tables within one transaction.

use super::database::{self, Database};
use crate::backend::bundle::{self, Bundle};
use crate::store::{self, Key, Source, Tally, Value, Walk, Writes};
use crate::task::record::Record;
use crate::task::{Direction, Name};
use crate::{Result, TaskId};
use rusqlite::{CachedStatement, Connection, OptionalExtension, Params};

/// The sequence and the tallies are cells above every space, where they share a page with the newest
/// entries of the last index.
const SEQUENCE: &[u8] = &[0xFE];
const TALLIES: &[u8] = &[0xFF];

/// The statement for the table that `$key` belongs in.
macro_rules! on_cells {
    ($key:expr, $before:literal, $after:literal) => {
        if $key.is_bulky() {
            concat!($before, " taskloom_bulk ", $after)
        } else {
            concat!($before, " taskloom_cells ", $after)
        }
    };
}

pub(super) struct Tables<'a> {
    database: &'a Database,
    connection: &'a Connection,
    /// The last number reserved, once this transaction has reserved any.
    sequence: Option<u64>,
}

impl<'a> Tables<'a> {
    pub fn new(database: &'a Database, connection: &'a Connection) -> Self {
        Self { database, connection, sequence: None }
    }

    pub fn apply(self, writes: Writes) -> Result<()> {
        let mut bytes = Vec::new();
        for change in bundle::changes(&writes.records, &writes.removed).by_bundle() {
            let number = change.number() as i64;
            bytes.clear();
            if change.is_whole() {
                change.apply(Bundle::EMPTY, &mut bytes)?;
            } else {
                self.bundle(change.number(), |old| change.apply(old, &mut bytes))?;
            }
            if bytes.is_empty() {
                self.execute("DELETE FROM taskloom_records WHERE bundle = ?1", [number])?;
            } else {
                let put = "INSERT INTO taskloom_records VALUES (?1, ?2) ON CONFLICT DO UPDATE SET records = ?2";
                self.execute(put, (number, &bytes))?;
            }
        }
        for (key, value) in &writes.cells {
            match value {
                Some(value) => {
                    let put = on_cells!(key, "INSERT INTO", "VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2");
                    self.execute(put, (&key[..], &value[..]))?;
                }
                None => self.execute(on_cells!(key, "DELETE FROM", "WHERE key = ?1"), [&key[..]])?,
            }
        }
        for (kind, delta) in &writes.tallies {
            let key = tally_key(kind);
            let mut tally: Tally = self.own(&key)?.unwrap_or_default();
            store::add_tally(&mut tally, delta);
            self.put_own(&key, &tally)?;
        }
        self.sequence.map_or(Ok(()), |sequence| self.put_own(SEQUENCE, &sequence))
    }

    fn bundle(&self, number: u64, read: impl FnOnce(Bundle<'_>) -> Result<()>) -> Result<()> {
        let mut statement = self.prepare("SELECT records FROM taskloom_records WHERE bundle = ?1")?;
        let mut rows = self.checked(statement.query([number as i64]))?;
        match self.checked(rows.next())? {
            Some(row) => read(Bundle(self.checked(blob(row, 0))?)),
            None => read(Bundle::EMPTY),
        }
    }

    fn cell(&self, statement: &str, key: &[u8]) -> Result<Option<Value>> {
        self.checked(self.prepare(statement)?.query_row([key], |row| blob(row, 0).map(Value::from_slice)).optional())
    }

    fn range(&self, statement: &str, from: &[u8], to: &[u8], limit: usize) -> Result<Vec<(Key, Value)>> {
        let mut statement = self.prepare(statement)?;
        let cell = |row: &rusqlite::Row<'_>| Ok((Key::from_bytes(blob(row, 0)?), Value::from_slice(blob(row, 1)?)));
        self.checked(statement.query_map([from, to], cell).and_then(|cells| cells.take(limit).collect()))
    }

    fn own<T: serde::de::DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.cell("SELECT value FROM taskloom_cells WHERE key = ?1", key)?.as_deref().map(store::decode).transpose()
    }

    fn put_own(&self, key: &[u8], value: &impl serde::Serialize) -> Result<()> {
        let mut bytes = Vec::with_capacity(64);
        store::encode_into(value, &mut bytes)?;
        self.execute("INSERT INTO taskloom_cells VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2", (key, &bytes))
    }

    fn execute(&self, statement: &str, params: impl Params) -> Result<()> {
        self.checked(self.prepare(statement)?.execute(params)).map(drop)
    }

    fn prepare(&self, statement: &str) -> Result<CachedStatement<'a>> {
        self.checked(self.connection.prepare_cached(statement))
    }

    fn checked<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|error| self.database.error(error))
    }
}

impl Source for Tables<'_> {
    fn foreign_version(&mut self) -> Result<u64> {
        self.checked(database::data_version(self.connection)).map(|version| version as u64)
    }

    fn reserve(&mut self, count: u64) -> Result<u64> {
        let last = match self.sequence {
            Some(last) => last,
            None => self.own(SEQUENCE)?.unwrap_or(0),
        };
        self.sequence = Some(last + count);
        Ok(last + 1)
    }

    fn records(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Record)) -> Result<()> {
        bundle::group(ids).try_for_each(|(number, ids)| self.bundle(number, |bundle| bundle.read(ids, found)))
    }

    fn cells(&mut self, keys: &[Key]) -> Result<Vec<Option<Value>>> {
        keys.iter().map(|key| self.cell(on_cells!(key, "SELECT value FROM", "WHERE key = ?1"), key)).collect()
    }

    fn walk(&mut self, walks: &[Walk]) -> Result<Vec<Vec<(Key, Value)>>> {
        let each = walks.iter().map(|Walk { from, to, direction, limit }| {
            let statement = match direction {
                Direction::Forward => {
                    on_cells!(from, "SELECT key, value FROM", "WHERE key >= ?1 AND key < ?2 ORDER BY key")
                }
                Direction::Backward => {
                    on_cells!(from, "SELECT key, value FROM", "WHERE key >= ?1 AND key < ?2 ORDER BY key DESC")
                }
            };
            self.range(statement, from, to, *limit)
        });
        each.collect()
    }

    fn tallies(&mut self, kinds: Option<&[Name]>) -> Result<Vec<(Name, Tally)>> {
        if let Some(kinds) = kinds {
            let each = kinds.iter().map(|kind| Ok(self.own(&tally_key(kind))?.map(|tally| (kind.clone(), tally))));
            return each.filter_map(Result::transpose).collect();
        }
        // No UTF-8 text begins with the byte 0xFF.
        let all = "SELECT key, value FROM taskloom_cells WHERE key >= ?1 AND key < ?2 ORDER BY key";
        let cells = self.range(all, TALLIES, &[0xFF, 0xFF], usize::MAX)?.into_iter();
        cells.map(|(key, value)| Ok((String::from_utf8_lossy(&key[1..]).into(), store::decode(&value)?))).collect()
    }
}

fn tally_key(kind: &str) -> Key {
    Key::from_bytes(TALLIES).bytes(kind.as_bytes())
}

fn blob<'r>(row: &'r rusqlite::Row<'_>, column: usize) -> rusqlite::Result<&'r [u8]> {
    Ok(row.get_ref(column)?.as_blob()?)
}
