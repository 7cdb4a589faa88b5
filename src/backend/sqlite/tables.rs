//! The task tables within one transaction.

use super::claimed::Claimed;
use super::leaf::LAST;
use super::records;
use super::sql::Sql;
use super::values::{Leaves, Values};
use crate::backend::ordered::{Changes, Map, Staging, Walk, bundle};
use crate::store::{self, Counters, Incoming, Key, Loaded, Value};
use crate::task::Name;
use crate::task::record::Record;
use crate::{Result, TaskId};

/// The staging row fits on one page.
const STAGING_BYTES: usize = 4096 - 128;
/// The counters are values above every other key, where they share a leaf with the newest of those.
const COUNTERS: &[u8] = &[0xFF];

pub(crate) struct Tables<'a> {
    sql: Sql<'a>,
    values: Values<'a>,
    staging: Option<StagingRow>,
    claimed: Claimed,
}

/// What one commit leaves for the next. It holds only until another connection commits.
#[derive(Default)]
pub(crate) struct Cache {
    /// Those that it read and left alone, which a stream of submits reads again and again.
    leaves: Leaves,
    claimed: Claimed,
}

/// The one row that a single submit writes.
struct StagingRow {
    last_number: u64,
    records: Vec<u8>,
    is_changed: bool,
}

impl<'a> Tables<'a> {
    pub fn new(sql: Sql<'a>) -> Self {
        Self { sql, values: Values::new(sql), staging: None, claimed: Claimed::default() }
    }

    pub fn with_cache(mut self, cache: Cache) -> Self {
        self.values.leaves = cache.leaves;
        self.claimed = cache.claimed;
        self
    }

    pub fn apply(mut self, mut changes: Changes) -> Result<Cache> {
        if changes.staging == Staging::Add {
            let row = self.staging_row()?;
            row.is_changed = true;
            changes
                .records
                .iter()
                .try_for_each(|record| bundle::put_record(record, &record.input, &mut row.records))?;
        } else {
            records::write(self.sql, &changes.records, &changes.removed)?;
            self.claimed.keep(changes.records);
        }
        if changes.staging == Staging::Clear {
            let row = self.staging_row()?;
            row.is_changed = true;
            row.records.clear();
        }
        if let Some(row) = self.staging.as_ref().filter(|row| row.is_changed) {
            let update = "UPDATE taskloom_staging SET last_number = ?1, records = ?2";
            self.sql.execute(update, (row.last_number as i64, &row.records))?;
        }
        for (kind, added) in &changes.counters {
            let mut counters = self.counters_of(kind)?.unwrap_or_default();
            counters.add(added);
            let value = (!counters.is_empty()).then(|| store::encode(&counters)).transpose()?;
            changes.values.insert(counters_key(kind), value);
        }
        let leaves = Some(self.values.write(&changes.values)?).filter(Leaves::are_few).unwrap_or_default();
        Ok(Cache { leaves, claimed: self.claimed })
    }

    fn counters_of(&mut self, kind: &str) -> Result<Option<Counters>> {
        self.values.get(&counters_key(kind))?.as_deref().map(store::decode).transpose()
    }

    fn staging_row(&mut self) -> Result<&mut StagingRow> {
        let row = match self.staging.take() {
            Some(row) => row,
            None => {
                let mut select = self.sql.prepare("SELECT last_number, records FROM taskloom_staging")?;
                self.sql.checked(select.query_row([], |row| {
                    Ok(StagingRow {
                        last_number: row.get::<_, i64>(0)? as u64,
                        records: row.get(1)?,
                        is_changed: false,
                    })
                }))?
            }
        };
        Ok(self.staging.insert(row))
    }
}

impl Map for Tables<'_> {
    fn new_numbers(&mut self, count: u64) -> Result<u64> {
        let row = self.staging_row()?;
        let last = row.last_number.checked_add(count).filter(|&last| i64::try_from(last).is_ok());
        row.last_number = last.ok_or_else(|| store::damaged("the last id is out of range"))?;
        row.is_changed = true;
        Ok(row.last_number - count + 1)
    }

    fn records(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Loaded)) -> Result<()> {
        let mut unknown = Vec::new();
        for &id in ids {
            match self.claimed.take(id) {
                Some(record) => found(Loaded::Whole(record)),
                None => unknown.push(id),
            }
        }
        if unknown.is_empty() { Ok(()) } else { records::read(self.sql, &unknown, found) }
    }

    fn values(&mut self, keys: &[Key]) -> Result<Vec<Option<Value>>> {
        keys.iter().map(|key| self.values.get(key)).collect()
    }

    fn walk(&mut self, walks: &[Walk]) -> Result<Vec<Vec<(Key, Value)>>> {
        walks.iter().map(|walk| self.values.walk(walk)).collect()
    }

    fn counters(&mut self, kinds: Option<&[Name]>) -> Result<Vec<(Name, Counters)>> {
        if let Some(kinds) = kinds {
            let each = kinds.iter().map(|kind| Ok(self.counters_of(kind)?.map(|counters| (kind.clone(), counters))));
            return each.filter_map(Result::transpose).collect();
        }
        // No UTF-8 text begins with the byte 0xFF.
        let from = Key::from_bytes(COUNTERS);
        let all = Walk::between(from, Key::from_bytes(LAST), usize::MAX);
        let found = self.values.walk(&all)?.into_iter();
        found.map(|(key, value)| Ok((String::from_utf8_lossy(&key[1..]).into(), store::decode(&value)?))).collect()
    }

    fn staged(&mut self) -> Result<Vec<Option<Record>>> {
        Ok(bundle::read_all(&self.staging_row()?.records).collect())
    }

    fn staging_room(&mut self) -> Result<usize> {
        Ok(STAGING_BYTES.saturating_sub(self.staging_row()?.records.len()))
    }

    fn incoming(&mut self) -> Option<&mut dyn Incoming> {
        Some(&mut self.sql)
    }
}

fn counters_key(kind: &str) -> Key {
    Key::from_bytes(COUNTERS).bytes(kind.as_bytes())
}
