//! What a unit of work has to tell its node once it has committed.

use crate::task::record::Claim;
use crate::task::{Ending, Name};
use crate::time::Time;
use crate::{Report, TaskId, TaskRecord};
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// What listeners hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Transition {
    /// The task was stored, or queued again by a submit with its key.
    Submitted,
    /// A round began.
    Started,
    /// The handler set its state.
    StateChanged,
    /// The task began to wait.
    Suspended,
    /// Its wait is over.
    Woken,
    /// It went back: for a retry, after a crash or shutdown, or by hand.
    Requeued,
    /// It completed, failed for good or was cancelled.
    Terminal,
}

/// The name that it has in JSON.
impl std::fmt::Display for Transition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

#[derive(Default)]
pub(crate) struct Effects {
    /// `None` if nobody listens, and then no snapshot is made.
    pub heard: Option<Vec<(Transition, TaskRecord)>>,
    pub ended: Vec<(TaskId, Ending)>,
    pub failed: Vec<(TaskId, Name, Arc<Report>)>,
    /// Tasks whose handlers have left messages of another type unread for the first time, with how many.
    pub mail_left: Vec<(TaskId, usize)>,
    /// What the unit adds to the text of all ended tasks, in bytes.
    pub ended_bytes: i64,
    pub claimed: Vec<Claim>,
    /// Claims whose holders are to stop.
    pub stops: Vec<Claim>,
    /// Kinds that may have become claimable.
    pub stirred: FxHashSet<Name>,
    /// The earliest timer that was set.
    pub timer: Option<Time>,
    /// Work was left for later units.
    pub chores: bool,
    /// A schedule is due to fire.
    pub firings: bool,
}

impl Effects {
    pub fn stir(&mut self, kind: &Name) {
        if !self.stirred.contains(kind) {
            self.stirred.insert(kind.clone());
        }
    }

    pub fn wake_by(&mut self, due: Time) {
        self.timer = Some(self.timer.map_or(due, |earliest| earliest.min(due)));
    }
}
