//! What a key-value store provides.

use super::range::Range;
use crate::store::{Counters, FeedChange, FeedPage, Incoming, Key, Loaded, Situation, Value};
use crate::task::record::Record;
use crate::task::{Direction, Name};
use crate::time::Time;
use crate::{Result, TaskId};
use std::collections::BTreeMap;

/// The store, without a unit's own writes.
pub(crate) trait Map {
    fn situation(&mut self, local: Time) -> Result<Situation> {
        Ok(Situation { now: local, ..Situation::default() })
    }

    fn new_numbers(&mut self, count: u64) -> Result<u64>;

    /// `ids` is sorted and has no repeats.
    fn records(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Loaded)) -> Result<()>;

    fn values(&mut self, keys: &[Key]) -> Result<Vec<Option<Value>>>;

    fn walk(&mut self, walks: &[Walk]) -> Result<Vec<Vec<(Key, Value)>>>;

    /// The counters of these kinds or of all, in any order. A kind that has none is left out.
    fn counters(&mut self, kinds: Option<&[Name]>) -> Result<Vec<(Name, Counters)>>;

    /// Longer text is stored apart from its record, so that a transition never rewrites a payload.
    fn longest_inline_text(&self) -> usize {
        400
    }

    /// The staged records, which `records` does not find and no index or counter has yet.
    ///
    /// Indexing costs about the same for one task as for many. So a unit that only adds a few tasks may *stage*
    /// them, and the next unit that looks at any task indexes them all. `None` stands for one that is damaged.
    fn staged(&mut self) -> Result<Vec<Option<Record>>> {
        Ok(Vec::new())
    }

    /// About how many more bytes of records can be staged.
    fn staging_room(&mut self) -> Result<usize> {
        Ok(0)
    }

    fn incoming(&mut self) -> Option<&mut dyn Incoming> {
        None
    }

    /// `None` if units run one at a time.
    fn overlapping(&mut self) -> Option<&mut dyn Overlapping> {
        None
    }
}

/// What a map does by itself if units overlap, so that they need not conflict over it.
pub(crate) trait Overlapping {
    /// Takes these tasks out of whichever ranges hold them at the commit, and out of this unit's walks.
    fn cut(&mut self, gone: Vec<Range>);

    /// See [`Transaction::feed`](crate::store::Transaction::feed).
    fn feed(&mut self, after: u64, limit: u64) -> Result<FeedPage>;

    /// See [`Transaction::try_reserve`](crate::store::Transaction::try_reserve).
    fn try_reserve(&mut self, work: Key) -> Result<bool>;

    /// Fails as overtaken unless these records are still as the unit has read them.
    fn confirm(&mut self, ids: Vec<TaskId>) -> Result<()>;
}

/// Up to `limit` values with keys in `from..to`, from one end. Either all are bulky or none is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Walk {
    pub from: Key,
    pub to: Key,
    pub direction: Direction,
    pub limit: usize,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// Only for an index of ready tasks in a map that is [`Overlapping`]. The limit counts tasks rather than ranges.
    /// They are reserved for this unit, and those that another has reserved are passed over.
    Take,
}

impl Walk {
    /// The first values whose keys begin with `prefix`.
    pub fn under(prefix: Key, limit: usize) -> Self {
        let to = prefix.end_of_prefix();
        Self::between(prefix, to, limit)
    }

    pub fn between(from: Key, to: Key, limit: usize) -> Self {
        Self { from, to, direction: Direction::Forward, limit, mode: Mode::Read }
    }
}

/// What a unit of work changes. No record or key is named twice.
#[derive(Default)]
pub(crate) struct Changes {
    pub records: Vec<Record>,
    pub removed: Vec<TaskId>,
    /// `None` deletes the value, which need not exist.
    pub values: BTreeMap<Key, Option<Value>>,
    /// To be added to what is there. Counters that come to be empty are deleted.
    pub counters: Vec<(Name, Counters)>,
    pub staging: Staging,
    /// Only for a map that is [`Overlapping`]. Any other has the feed among its values.
    pub feed: FeedChange,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Staging {
    #[default]
    Untouched,
    /// The records are to be staged.
    Add,
    /// What was staged has been indexed.
    Clear,
}
