//! The records that this connection has stored as claimed. Their outcomes soon follow, and need no read.

use crate::TaskId;
use crate::task::record::{Origin, Record};
use rustc_hash::FxHashMap;

/// More than a node claims ahead.
const MOST: usize = 16_384;

#[derive(Default)]
pub(super) struct Claimed {
    /// They are as stored only while the file's data version is this.
    version: u64,
    records: FxHashMap<TaskId, Record>,
}

impl Claimed {
    /// Must come before a transaction takes or keeps any.
    pub fn as_of(&mut self, version: u64) -> &mut Self {
        if std::mem::replace(&mut self.version, version) != version {
            self.records.clear();
        }
        self
    }

    /// A record is read before it is changed or removed, so none goes stale here.
    pub fn take(&mut self, id: TaskId) -> Option<Record> {
        let mut record = self.records.remove(&id)?;
        if record.origin == Origin::New {
            record.origin = Origin::FirstInput;
        }
        Some(record)
    }

    pub fn keep(&mut self, records: impl Iterator<Item = Record>) {
        let claimed = records.filter(|record| record.claim().is_some()).take(MOST - self.records.len());
        self.records.extend(claimed.map(|record| (record.id, record)));
    }
}
