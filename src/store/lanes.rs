//! Where each group's line of ready tasks ends.
//!
//! Units only add to [`Lanes`], so a store may merge the changes of units that overlap. A group without limits then gives
//! them nothing to conflict over.

use crate::task::record::Record;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Which of its group's lanes a ready task is in. Tasks that go on with work under way have lanes of their own, so that
/// they need not wait for their group's backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LaneId {
    pub priority: i32,
    pub depth: u32,
    pub is_woken: bool,
}

impl LaneId {
    pub fn of(record: &Record) -> Self {
        let is_woken = record.extra().woken.is_some() && record.extra().rejoined.is_none();
        Self { priority: record.priority, depth: record.depth(), is_woken }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lane {
    pub id: LaneId,
    /// Below 0 if a unit has claimed tasks that came after it read the lane.
    pub tasks: i64,
    pub last_turn: u64,
}

/// A group's cell begins with these, which only make the order fair. It ends with one byte for the state of the group's
/// wait list, which is 0 if that is empty. A unit that leaves all but the lanes as they were, as most submits do, relies
/// only on that byte, and only if it is not 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lanes(pub SmallVec<[Lane; 3]>);

impl Lanes {
    pub fn last_turn(&self, id: LaneId) -> Option<u64> {
        self.occupied().find(|lane| lane.id == id).map(|lane| lane.last_turn)
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.occupied().map(|lane| lane.id.priority).min()
    }

    /// Adds the tasks, which may be fewer than 0, and keeps the later of the two turns.
    pub fn add(&mut self, change: Lane) {
        let Some(index) = self.0.iter().position(|lane| lane.id == change.id) else { return self.0.push(change) };
        let lane = &mut self.0[index];
        lane.tasks = lane.tasks.saturating_add(change.tasks);
        lane.last_turn = lane.last_turn.max(change.last_turn);
        if lane.tasks == 0 {
            self.0.remove(index);
        }
    }

    pub fn occupied(&self) -> impl Iterator<Item = &Lane> {
        self.0.iter().filter(|lane| lane.tasks > 0)
    }
}
