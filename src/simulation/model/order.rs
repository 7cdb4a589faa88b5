//! Which of two tasks of a kind must be claimed first. It goes by when they came, not by the turns that the rules store.

use crate::task::record::{Phase, Record, Seq};
use crate::{Limits, TaskId};
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Arrivals(BTreeMap<TaskId, Arrival>);

/// Times are numbers of commits.
#[derive(Clone, Copy)]
struct Arrival {
    /// When the task last became due, other than for a retry.
    due: u64,
    /// It has been due ever since it was submitted.
    is_from_submit: bool,
    /// When its record was last written.
    written: u64,
    /// When it last left a wait list.
    released: Option<u64>,
}

impl Arrivals {
    pub fn note(&mut self, old: Option<&Record>, new: &Record, commit: u64) {
        let standing = |task: &Record| (task.extra().commits, task.priority, task.extra().group.clone());
        let has_stayed = old.is_some_and(|old| is_due(old) && standing(old) == standing(new));
        let mut arrival = match self.0.get(&new.id) {
            Some(&arrival) if has_stayed => Arrival { written: commit, ..arrival },
            _ => Arrival { due: commit, is_from_submit: old.is_none(), written: commit, released: None },
        };
        if old.is_some_and(is_held) && !is_held(new) {
            arrival.released = Some(commit);
        }
        self.0.insert(new.id, arrival);
    }

    /// Whether the task has been waiting, untouched, since this commit.
    pub fn has_waited_since(&self, task: &Record, commit: u64) -> bool {
        is_due(task) && task.claim().is_none() && self.0[&task.id].written <= commit
    }

    /// The rule by which `waiting` should have gone before `claimed`, if there is one.
    pub fn why_first(
        &self,
        waiting: &Record,
        claimed: &Record,
        limits: Limits,
        is_first_of_group: bool,
    ) -> Option<&'static str> {
        let is_ready = waiting.phase == Phase::Ready;
        if is_ready && waiting.priority > claimed.priority {
            return Some("priority holds across groups");
        }
        if waiting.extra().group != claimed.extra().group {
            return None;
        }
        if waiting.extra().group.is_none() {
            return (is_ready && rank(waiting) < rank(claimed)).then_some("the order of tasks without a group");
        }
        if limits.keeps_groups_in_order() {
            // One that was running when its group became strict keeps its slot until it ends.
            let is_first_run = claimed.claims == 1;
            return (is_first_run && self.came_first(waiting, claimed)).then_some("a strict group keeps submit order");
        }
        if !is_ready && !is_held(waiting) {
            return None;
        }
        // A rate may allow more by now than when tasks last left the wait list, so only the most urgent is sure to have.
        let may_lag = !is_ready && limits.rate_per_group.is_some();
        if waiting.priority > claimed.priority && (is_first_of_group || !may_lag) {
            return Some("priority holds within a group");
        }
        let are_alike = waiting.priority == claimed.priority && waiting.depth() == claimed.depth();
        // One that was put off while its group was strict has come back as a retry does.
        let are_first_runs = waiting.claims == 0 && waiting.extra().rejoined.is_none() && claimed.claims == 1;
        let held_at = self.0[&waiting.id].written;
        let was_held_too_late = !is_ready && self.0[&claimed.id].released.is_some_and(|released| released < held_at);
        let are_in_line = are_alike && are_first_runs && !may_lag && !was_held_too_late;
        (are_in_line && self.came_first(waiting, claimed)).then_some("first come within a group")
    }

    /// Whether `task` was both submitted and due before `other`.
    fn came_first(&self, task: &Record, other: &Record) -> bool {
        let arrival = self.0[&task.id];
        let other_due = self.0[&other.id].due;
        let was_due_first = arrival.due < other_due || (arrival.due == other_due && arrival.is_from_submit);
        task.seq < other.seq && was_due_first
    }
}

pub fn is_ahead_in_group(task: &Record, other: &Record) -> bool {
    let are_together = task.kind == other.kind && task.extra().group == other.extra().group;
    are_together && task.priority > other.priority
}

fn is_held(task: &Record) -> bool {
    matches!(task.phase, Phase::Held(_))
}

fn is_due(task: &Record) -> bool {
    !matches!(task.phase, Phase::Scheduled(_) | Phase::Suspended(_) | Phase::Ended(..))
}

fn rank(task: &Record) -> (Reverse<i32>, Reverse<u32>, Seq) {
    (Reverse(task.priority), Reverse(task.depth()), task.extra().rejoined.unwrap_or(task.seq))
}
