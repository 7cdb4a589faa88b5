//! What a node's units take for granted, since it seldom changes behind its back. Their commits check it like all else.

use super::protocol::Found;
use crate::TaskId;
use crate::store::address::{self, Fact};
use crate::store::{Family, Key, Value};
use rustc_hash::FxHashMap;

const MOST_CELLS: usize = 4096;
const MOST_RECORDS: usize = 65_536;

#[derive(Default)]
pub(super) struct Cache {
    pub cells: FxHashMap<Key, Option<Value>>,
    /// The tasks that this node has claimed. Each is given out once, to the unit that is most likely storing its outcome.
    pub claimed: FxHashMap<TaskId, Found>,
    /// The rotations that the last unit read. They change all the time, but can ride along with the next one's first query.
    pub rotations: Vec<Key>,
}

impl Cache {
    pub fn note_cell(&mut self, key: &Key, value: Option<&Value>) {
        if self.cells.len() >= MOST_CELLS {
            self.cells.clear();
        }
        if is_rotation(key) && value.is_some() {
            self.cells.remove(key);
        } else if is_steady(key) {
            self.cells.insert(key.clone(), value.cloned());
        }
    }

    pub fn note_claim(&mut self, found: Found) {
        // Those of a lease that was lost are never asked for.
        if self.claimed.len() >= MOST_RECORDS {
            self.claimed.clear();
        }
        self.claimed.insert(found.id, found);
    }
}

/// Whether nearly every unit reads this cell, and few write it.
pub(super) fn is_steady(key: &Key) -> bool {
    Family::Control.has(key)
        || Family::SecretKind.has(key)
        || Family::Lease.has(key)
        || is_rotation(key)
        || is_watches(key)
}

pub(super) fn is_rotation(key: &Key) -> bool {
    Family::Rotation.has(key)
}

pub(super) fn is_watches(key: &Key) -> bool {
    key == address::fact(Fact::Watches).as_ref()
}
