//! The records that this connection has stored as claimed. Their outcomes soon follow, and then need no read.

use crate::TaskId;
use crate::task::record::{Origin, Record};
use rustc_hash::FxHashMap;

/// More than a node claims ahead.
const MOST: usize = 32_768;

#[derive(Default)]
pub(super) struct Claimed(FxHashMap<TaskId, Record>);

impl Claimed {
    /// A record is read before it is changed or removed, so none goes stale here.
    pub fn take(&mut self, id: TaskId) -> Option<Record> {
        let mut record = self.0.remove(&id)?;
        if record.note.origin == Origin::New {
            record.note.origin = Origin::FirstInput;
        }
        Some(record)
    }

    pub fn keep(&mut self, records: Vec<Record>) {
        let claimed = records.into_iter().filter(|record| record.claim().is_some()).take(MOST - self.0.len());
        self.0.extend(claimed.map(|record| (record.id, record)));
    }
}
