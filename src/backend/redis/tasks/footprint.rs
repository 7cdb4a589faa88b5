//! What one run of a unit has relied on.

use super::query::Stamp;
use crate::TaskId;
use crate::backend::ordered::Walk;
use crate::store::Key;
use crate::task::Name;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// How many reads are kept track of. Those that a node makes in every tick come early and are few.
pub(super) const MOST_READS: usize = 48;

/// A small read.
#[derive(Clone, PartialEq)]
pub(super) enum Read {
    Cell(Key),
    Walk(Walk),
    Counters(Name),
    AllCounters,
}

#[derive(Default)]
pub(super) struct Footprint {
    /// As of its first round trip.
    pub stamp: Stamp,
    /// It found a record or a cell, walked, or read counters.
    pub found_any: bool,
    pub missing: FxHashSet<Key>,
    pub reserved: Vec<Range<u64>>,
    pub reads: Vec<Read>,
}

impl Footprint {
    pub fn reserved_count(&self) -> u64 {
        self.reserved.iter().map(|range| range.end - range.start).sum()
    }

    pub fn has_reserved(&self, id: TaskId) -> bool {
        self.reserved.iter().any(|range| range.contains(&id.0))
    }
}
