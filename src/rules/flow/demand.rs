//! What a claimant can take, and what is left of that as a claim goes on.

use crate::TaskId;
use crate::task::Name;
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::Duration;

/// What a claimant has room for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    /// How many tasks would start at once.
    pub free: usize,
    /// How many may be claimed ahead beyond those, for how much time, and in how many bytes.
    pub ahead: usize,
    pub time: Duration,
    pub bytes: usize,
    pub claimant: Claimant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claimant {
    /// A pool, which never runs more than this many at once however many it holds.
    Pool { workers: usize },
    /// A caller, who may run all that it holds at once.
    Caller,
}

/// One kind that a claimant asks for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wanted {
    pub kind: Name,
    /// How long its rounds take. Until that is known, none is claimed ahead.
    pub cost: Option<Duration>,
    /// The most rounds of it that the pool runs at once with what it holds now. `None` if callers on this
    /// node pull it by hand, since they may run all that they hold.
    pub runners: Option<usize>,
    /// Tasks that this node leaves to others for now.
    pub pass_by: FxHashSet<TaskId>,
    /// The groups that this node is resting, each with how much longer.
    pub resting: FxHashMap<Name, Duration>,
}

/// What a claim may still take of one kind.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    pub tasks: usize,
    /// How many of those may start at once.
    pub slots: usize,
    /// How long a round takes, if any may be claimed ahead.
    pub cost: Option<Duration>,
}

/// How one more task fits into a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    StartsAtOnce,
    Ahead,
    /// Tasks of other kinds may still fit.
    KindIsFull,
    ClaimIsFull,
}

impl Room {
    pub fn rounds_in(&self, time: Duration) -> usize {
        self.cost.map_or(0, |cost| usize::try_from(time.as_nanos() / cost.as_nanos().max(1)).unwrap_or(usize::MAX))
    }
}

impl Demand {
    /// The most tasks that could fit under this room.
    pub(super) fn most(&self, room: &Room) -> usize {
        let ahead = self.ahead.min(room.rounds_in(self.time));
        room.tasks.min(self.free.min(room.slots) + ahead)
    }

    #[inline]
    pub(super) fn fit(&self, room: &Room) -> Fit {
        if room.tasks == 0 {
            Fit::KindIsFull
        } else if self.free > 0 && room.slots > 0 {
            Fit::StartsAtOnce
        } else if self.ahead > 0 && room.cost.is_some_and(|cost| cost <= self.time) {
            Fit::Ahead
        } else if self.free > 0 {
            Fit::KindIsFull
        } else {
            Fit::ClaimIsFull
        }
    }

    /// Counts a task that fits.
    #[inline]
    pub(super) fn take(&mut self, room: &mut Room, fit: Fit) {
        room.tasks -= 1;
        if fit == Fit::StartsAtOnce {
            self.free -= 1;
            room.slots -= 1;
        } else {
            self.ahead -= 1;
            self.time = self.time.saturating_sub(room.cost.unwrap_or_default());
        }
    }
}
