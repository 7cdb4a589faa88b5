//! Where a record belongs. Every task is on exactly one shelf of its kind, which follows from its
//! record alone, and a kind's tally is the size of each of its shelves.

use super::keys;
use crate::store::{Key, Tally};
use crate::task::record::{End, Phase, Record, Seq, WaitOn};
use crate::task::{Counts, Status};
use crate::time::Time;

/// The numbers are part of the storage format, in keys and as positions in a tally.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shelf {
    /// By priority, then deepest first.
    Ready = 0,
    /// By node.
    Running = 1,
    /// By priority. Each is in the line of its group too.
    Held = 2,
    // By the time that they are due.
    Scheduled = 3,
    Deferred = 4,
    /// Suspended for other tasks or for a time.
    Sleeping = 5,
    /// Suspended for mail.
    Listening = 6,
    // By the time that they ended. These are roots whose whole tree has ended, and so can be purged.
    Completed = 7,
    Failed = 8,
    Cancelled = 9,
    // And these are all other tasks that have ended.
    CompletedInTree = 10,
    FailedInTree = 11,
    CancelledInTree = 12,
}

/// The position in a tally of the number of tasks in trees that have ended whole.
pub(super) const PURGEABLE: usize = 13;

/// The position in a tally of the number of tasks that ended so and were dropped by the memory store.
pub(super) fn forgotten(end: End) -> usize {
    14 + end as usize
}

/// The position in a tally of the number of schedules that are not paused.
pub(super) const SCHEDULES: usize = 17;

impl Shelf {
    pub const TIMED: [Self; 4] = [Self::Scheduled, Self::Deferred, Self::Sleeping, Self::Listening];
    pub const PURGEABLE: [Self; 3] = [Self::Completed, Self::Failed, Self::Cancelled];

    pub fn with_status(status: Status) -> &'static [Self] {
        match status {
            Status::Queued => &[Self::Ready, Self::Held, Self::Scheduled, Self::Deferred],
            Status::Running => &[Self::Running],
            Status::Suspended => &[Self::Sleeping, Self::Listening],
            Status::Completed => &[Self::Completed, Self::CompletedInTree],
            Status::Failed => &[Self::Failed, Self::FailedInTree],
            Status::Cancelled => &[Self::Cancelled, Self::CancelledInTree],
        }
    }
}

/// How many tasks `tally` has on these shelves.
pub(super) fn shelved(tally: &Tally, shelves: &[Shelf]) -> u64 {
    shelves.iter().map(|&shelf| tally[shelf as usize].max(0) as u64).sum()
}

pub(super) fn counts(tally: &Tally) -> Counts {
    let with = |status| shelved(tally, Shelf::with_status(status));
    let dropped = |end| tally[forgotten(end)].max(0) as u64;
    Counts {
        queued: with(Status::Queued),
        running: with(Status::Running),
        suspended: with(Status::Suspended),
        completed: with(Status::Completed) + dropped(End::Completed),
        failed: with(Status::Failed) + dropped(End::Failed),
        cancelled: with(Status::Cancelled) + dropped(End::Cancelled),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub shelf: Shelf,
    /// Its rank on the shelf, before its seq.
    pub order: u64,
    /// How far past its seq it stands among those of that rank.
    pub lag: u64,
    /// Whether it holds a slot in its group.
    pub slot: bool,
    /// What it adds to [`PURGEABLE`].
    pub purgeable: u64,
}

impl Place {
    #[inline]
    pub fn of(record: &Record) -> Self {
        let more = record.more();
        let whole = more.lineage.is_none() && more.open_descendants == 0;
        let (shelf, order) = match record.phase {
            Phase::Ready => (Shelf::Ready, rank(record.priority) << 32 | u64::from(!record.depth())),
            Phase::Running(node) => (Shelf::Running, node.0),
            Phase::Held(priority) => (Shelf::Held, rank(priority)),
            Phase::Scheduled(timer) => (Shelf::Scheduled, timer.due.0),
            Phase::Deferred(timer) | Phase::Throttled(timer) => (Shelf::Deferred, timer.due.0),
            Phase::Suspended(timer) => match more.wait.map(|wait| wait.on) {
                Some(WaitOn::Mail) => (Shelf::Listening, timer.due.0),
                _ => (Shelf::Sleeping, timer.due.0),
            },
            Phase::Ended(end, at) => {
                let in_tree = [Shelf::CompletedInTree, Shelf::FailedInTree, Shelf::CancelledInTree];
                (if whole { Shelf::PURGEABLE } else { in_tree }[end as usize], at.0)
            }
        };
        let purgeable = if whole && record.end().is_some() { 1 + more.descendants } else { 0 };
        let lag =
            if matches!(shelf, Shelf::Ready | Shelf::Held) { record.turn().0.wrapping_sub(record.seq.0) } else { 0 };
        Self { shelf, order, lag, slot: more.slot.is_some(), purgeable }
    }

    /// The seq in its index entry.
    pub fn seq(&self, record: &Record) -> Seq {
        Seq(record.seq.0.wrapping_add(self.lag))
    }

    /// The key of its index entry, without the seq.
    pub fn prefix(&self, record: &Record) -> Key {
        keys::shelf(&record.kind, self.shelf).number(self.order)
    }

    pub fn due(&self) -> Option<Time> {
        Shelf::TIMED.contains(&self.shelf).then_some(Time(self.order))
    }
}

/// Higher priorities get lower numbers.
fn rank(priority: i32) -> u64 {
    u64::from(i32::MAX.abs_diff(priority))
}
