//! What a unit of work has to tell its node once it has committed.

use crate::task::record::Claim;
use crate::task::{Ending, Name};
use crate::time::Time;
use crate::{Report, TaskId, TaskRecord, Transition};
use rustc_hash::FxHashSet;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Effects {
    /// `None` if nobody listens, and then no snapshot is made.
    pub heard: Option<Vec<(Transition, TaskRecord)>>,
    pub ended: Vec<(TaskId, Ending)>,
    pub failed: Vec<(TaskId, Name, Arc<Report>)>,
    /// Tasks whose handlers have left messages of another type unread for the first time, with how many.
    pub mail_left: Vec<(TaskId, usize)>,
    /// The tasks whose records were found damaged or missing.
    pub damaged: Vec<TaskId>,
    /// How many more were damaged before any index had them.
    pub lost: usize,
    /// What the unit adds to the tasks that have ended.
    pub ended_volume: Volume,
    pub wrote: bool,
    pub claimed: Vec<Claim>,
    /// Claims whose holders are to stop.
    pub stops: Vec<Claim>,
    /// Kinds that may have become claimable.
    pub claimable: FxHashSet<Name>,
    /// The earliest timer that was set.
    pub timer: Option<Time>,
    /// Work was left for later units.
    pub jobs: bool,
    /// Some task is to expire.
    pub expiries: bool,
    /// A schedule is due to fire.
    pub firings: bool,
    /// Incoming rows are waiting to be accepted.
    pub incoming: bool,
}

impl Effects {
    pub fn mark_claimable(&mut self, kind: &Name) {
        if !self.claimable.contains(kind) {
            self.claimable.insert(kind.clone());
        }
    }

    pub fn expect_expiry(&mut self, time: Time) {
        self.expiries = true;
        self.wake_by(time);
    }

    pub fn wake_by(&mut self, due: Time) {
        self.timer = Some(self.timer.map_or(due, |earliest| earliest.min(due)));
    }
}

/// A number of tasks, and the bytes of their text.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Volume {
    pub tasks: i64,
    pub bytes: i64,
}
