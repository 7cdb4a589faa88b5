//! The task tables within one transaction.

use super::cells::Leaves;
use super::claimed::Claimed;
use super::database::{self, Database};
use super::leaf::LAST;
use crate::store::{self, InboxChange, Key, Source, Tally, Value, Walk, Writes};
use crate::task::record::Record;
use crate::task::{Direction, Name};
use crate::{Result, TaskId};
use rusqlite::{CachedStatement, Connection, Params};

/// The inbox fits on one page.
const INBOX_BYTES: usize = 4096 - 128;
/// The tallies are cells above every space, where they share a leaf with the newest entries of the last index.
const TALLIES: &[u8] = &[0xFF];

pub(super) struct Tables<'a> {
    database: &'a Database,
    connection: &'a Connection,
    inbox: Option<Inbox>,
    pub leaves: Leaves,
    version: Option<u64>,
    /// Only the writing connection has any.
    claimed: Option<&'a mut Claimed>,
}

/// The one row that a single submit writes.
struct Inbox {
    /// The last number given out.
    sequence: u64,
    reserved: bool,
    records: Vec<u8>,
}

impl<'a> Tables<'a> {
    pub fn new(database: &'a Database, connection: &'a Connection, claimed: Option<&'a mut Claimed>) -> Self {
        Self { database, connection, inbox: None, leaves: Leaves::default(), version: None, claimed }
    }

    pub fn apply(mut self, mut writes: Writes) -> Result<()> {
        if writes.inbox == InboxChange::Add {
            let inbox = self.inbox_row()?;
            writes.records.iter().try_for_each(|record| store::encode_into(record, &mut inbox.records))?;
        } else {
            self.put_records(&writes.records, &writes.removed)?;
            if let Some(claimed) = self.claimed()? {
                claimed.keep(writes.records.into_iter());
            }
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
        for (kind, delta) in &writes.tallies {
            let (mut tally, mut value) = (self.tally(kind)?.unwrap_or_default(), Vec::with_capacity(64));
            store::add_tally(&mut tally, delta);
            store::encode_into(&tally, &mut value)?;
            writes.cells.insert(tally_key(kind), Some(value.into()));
        }
        self.write_cells(&writes.cells)
    }

    fn claimed(&mut self) -> Result<Option<&mut Claimed>> {
        if self.claimed.is_none() {
            return Ok(None);
        }
        let version = self.foreign_version()?;
        Ok(self.claimed.as_deref_mut().map(|claimed| claimed.as_of(version)))
    }

    fn tally(&mut self, kind: &str) -> Result<Option<Tally>> {
        self.read_cell(&tally_key(kind))?.as_deref().map(store::decode).transpose()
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
        let read = || self.checked(database::data_version(self.connection)).map(|version| version as u64);
        let version = self.version.map_or_else(read, Ok)?;
        Ok(*self.version.insert(version))
    }

    fn reserve(&mut self, count: u64) -> Result<u64> {
        let inbox = self.inbox_row()?;
        (inbox.sequence, inbox.reserved) = (inbox.sequence + count, true);
        Ok(inbox.sequence - count + 1)
    }

    fn inbox(&mut self) -> Result<Vec<Record>> {
        store::decode_all(&self.inbox_row()?.records)
    }

    fn inbox_room(&mut self) -> Result<usize> {
        Ok(INBOX_BYTES.saturating_sub(self.inbox_row()?.records.len()))
    }

    fn records(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Record)) -> Result<()> {
        let Some(claimed) = self.claimed()? else { return self.read_records(ids, found) };
        let others: Vec<_> = ids.iter().copied().filter(|&id| claimed.take(id).map(&mut *found).is_none()).collect();
        if others.is_empty() { Ok(()) } else { self.read_records(&others, found) }
    }

    fn cells(&mut self, keys: &[Key]) -> Result<Vec<Option<Value>>> {
        keys.iter().map(|key| self.read_cell(key)).collect()
    }

    fn walk(&mut self, walks: &[Walk]) -> Result<Vec<Vec<(Key, Value)>>> {
        walks.iter().map(|walk| self.walk_cells(walk)).collect()
    }

    fn tallies(&mut self, kinds: Option<&[Name]>) -> Result<Vec<(Name, Tally)>> {
        if let Some(kinds) = kinds {
            let each = kinds.iter().map(|kind| Ok(self.tally(kind)?.map(|tally| (kind.clone(), tally))));
            return each.filter_map(Result::transpose).collect();
        }
        // No UTF-8 text begins with the byte 0xFF.
        let (from, to) = (Key::from_bytes(TALLIES), Key::from_bytes(LAST));
        let cells = self.walk_cells(&Walk { from, to, direction: Direction::Forward, limit: usize::MAX })?.into_iter();
        cells.map(|(key, value)| Ok((String::from_utf8_lossy(&key[1..]).into(), store::decode(&value)?))).collect()
    }
}

fn tally_key(kind: &str) -> Key {
    Key::from_bytes(TALLIES).bytes(kind.as_bytes())
}

pub(super) fn blob<'r>(row: &'r rusqlite::Row<'_>, column: usize) -> rusqlite::Result<&'r [u8]> {
    Ok(row.get_ref(column)?.as_blob()?)
}
