//! What a unit of work asks of a server, and what comes back.

use crate::TaskId;
use crate::backend::ordered::Walk;
use crate::store::{Counters, FeedPage, IncomingRow, Key, KindSet, Lanes, Loaded, Value};
use crate::task::Name;
use crate::time::Time;
use std::time::Duration;

/// Something that can be locked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Item {
    Record(TaskId),
    Cell(Key),
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Locks {
    /// In order, with no repeats.
    pub items: Vec<Item>,
    /// The gates to close.
    pub closes: KindSet,
    /// The gates that must be open, though they are not held.
    pub passes: KindSet,
}

/// Up to this many tasks from the head of an index of ready tasks, including those that the unit has taken before.
pub(crate) struct Take {
    pub from: Key,
    pub to: Key,
    pub tasks: usize,
}

#[derive(Default)]
pub(crate) struct Query {
    /// Only in a run's first query. Nothing is read until they are all held.
    pub locks: Locks,
    pub try_lock: Option<Key>,
    pub takes: Vec<Take>,
    /// How long the server keeps those three for a unit that has gone quiet.
    pub hold: Duration,
    /// The unit ends without a commit.
    pub releases: bool,
    /// How many new numbers it needs.
    pub numbers: u64,
    pub all_counters: bool,
    pub counters: Vec<Name>,
    /// In order, with no repeats.
    pub records: Vec<TaskId>,
    pub values: Vec<Key>,
    /// By the keys of their groups.
    pub lanes: Vec<Key>,
    pub walks: Vec<Walk>,
    /// After how many commits, and how many entries at most.
    pub feed: Option<(u64, u64)>,
    /// It comes before new numbers are drawn.
    pub incoming: Option<IncomingQuery>,
}

impl Query {
    /// Whether the server may hold something for the unit afterwards.
    pub fn acquires(&self) -> bool {
        let resolves = matches!(self.incoming, Some(IncomingQuery::Resolve(_)));
        self.locks != Locks::default() || self.try_lock.is_some() || !self.takes.is_empty() || resolves
    }
}

pub(crate) type Values = Vec<(Key, Value)>;

#[derive(Default)]
pub(crate) struct Answer {
    pub now: Time,
    pub has_try_lock: bool,
    /// The ranges for each take, cut down to the tasks that it got.
    pub takes: Vec<Values>,
    /// A take got too few tasks, and there may be more after this long, though no commit tells of them.
    pub look_again: Option<Duration>,
    pub last_number: u64,
    pub counters: Vec<(Name, Counters)>,
    /// One for each id that was asked for or taken, in any order.
    pub records: Vec<Found>,
    pub values: Vec<Option<Value>>,
    pub lanes: Vec<Lanes>,
    pub walks: Vec<Values>,
    pub feed: Option<FeedPage>,
    pub incoming: IncomingAnswer,
}

impl Answer {
    /// About how long another unit keeps the tasks that it has reserved. It may then commit nothing.
    pub const RESERVED_FOR: Duration = Duration::from_millis(20);
}

pub(crate) struct Found {
    pub id: TaskId,
    /// The stored bytes, by which a commit checks that the record is unchanged. Empty if there is none.
    pub frame: Vec<u8>,
    pub loaded: Option<Loaded>,
}

#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
pub(crate) enum IncomingQuery {
    /// Answered with the id of the first waiting row, if any.
    First(Vec<Name>),
    Waiting {
        kinds: Vec<Name>,
        most_rows: usize,
        most_bytes: usize,
    },
    /// Answered with the ids of those that were resolved, in order.
    Resolve(Vec<Verdict>),
}

#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
pub(crate) struct Verdict {
    pub id: i64,
    pub version: i64,
    /// `None` if the row is accepted.
    pub rejection: Option<String>,
}

#[derive(Default)]
pub(crate) struct IncomingAnswer {
    pub ids: Vec<i64>,
    pub rows: Vec<IncomingRow>,
}
