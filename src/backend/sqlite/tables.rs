//! The task tables within one transaction.

use super::database::{self, Database};
use crate::store::{self, InboxChange, Key, Source, Tally, Value, Walk, Writes};
use crate::task::record::Record;
use crate::task::{Direction, Name};
use crate::{Result, TaskId};
use rusqlite::{CachedStatement, Connection, OptionalExtension, Params};

/// The inbox fits on one page.
const INBOX_BYTES: usize = 4096 - 128;
/// The tallies are cells above every space, where they share a page with the newest entries of the last index.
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
    inbox: Option<Inbox>,
}

/// The one row that a single submit writes.
struct Inbox {
    /// The last number given out.
    sequence: u64,
    reserved: bool,
    records: Vec<u8>,
}

impl<'a> Tables<'a> {
    pub fn new(database: &'a Database, connection: &'a Connection) -> Self {
        Self { database, connection, inbox: None }
    }

    pub fn apply(mut self, mut writes: Writes) -> Result<()> {
        if writes.inbox == InboxChange::Add {
            let inbox = self.inbox_row()?;
            writes.records.iter().try_for_each(|record| store::encode_into(record, &mut inbox.records))?;
        } else {
            self.put_records(std::mem::take(&mut writes.records), &writes.removed)?;
        }
        if writes.inbox == InboxChange::Clear {
            self.inbox_row()?.records.clear();
        }
        if let Some(inbox) = self.inbox.as_ref().filter(|inbox| inbox.reserved || writes.inbox != InboxChange::None) {
            self.execute(
                "UPDATE taskloom_inbox SET sequence = ?1, records = ?2",
                (inbox.sequence as i64, &inbox.records),
            )?;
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
        Ok(())
    }

    fn inbox_row(&mut self) -> Result<&mut Inbox> {
        let inbox = match self.inbox.take() {
            Some(inbox) => inbox,
            None => {
                self.checked(self.prepare("SELECT sequence, records FROM taskloom_inbox")?.query_row([], |row| {
                    Ok(Inbox { sequence: row.get::<_, i64>(0)? as u64, records: row.get(1)?, reserved: false })
                }))?
            }
        };
        Ok(self.inbox.insert(inbox))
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

    pub fn execute(&self, statement: &str, params: impl Params) -> Result<()> {
        self.checked(self.prepare(statement)?.execute(params)).map(drop)
    }

    pub fn prepare(&self, statement: &str) -> Result<CachedStatement<'a>> {
        self.checked(self.connection.prepare_cached(statement))
    }

    pub fn checked<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|error| self.database.error(error))
    }
}

impl Source for Tables<'_> {
    fn foreign_version(&mut self) -> Result<u64> {
        self.checked(database::data_version(self.connection)).map(|version| version as u64)
    }

    fn reserve(&mut self, count: u64) -> Result<u64> {
        let inbox = self.inbox_row()?;
        (inbox.sequence, inbox.reserved) = (inbox.sequence + count, true);
        Ok(inbox.sequence - count + 1)
    }

    fn inbox(&mut self) -> Result<Vec<Record>> {
        let (mut records, mut rest) = (Vec::new(), &self.inbox_row()?.records[..]);
        while !rest.is_empty() {
            let (record, after) = postcard::take_from_bytes(rest).map_err(store::damaged)?;
            records.push(record);
            rest = after;
        }
        Ok(records)
    }

    fn inbox_room(&mut self) -> Result<usize> {
        Ok(INBOX_BYTES.saturating_sub(self.inbox_row()?.records.len()))
    }

    fn records(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Record)) -> Result<()> {
        self.read_records(ids, found)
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

pub(super) fn blob<'r>(row: &'r rusqlite::Row<'_>, column: usize) -> rusqlite::Result<&'r [u8]> {
    Ok(row.get_ref(column)?.as_blob()?)
}
