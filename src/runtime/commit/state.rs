//! What one commit's leader leaves for the next.

use super::lease::Lease;
use super::outcomes::Outcomes;
use super::pacing::Pacing;
use super::prefetchers::Prefetchers;
use super::view::View;
use crate::rules::life::round::Finish;
use crate::rules::upkeep::retention::Retention;
use crate::time::Time;
use std::time::Instant;

#[derive(Default)]
pub(crate) struct CommitState {
    pub lease: Option<Lease>,
    pub view: View,
    pub prefetchers: Prefetchers,
    pub outcomes: Outcomes,
    pub pacing: Pacing,
    pub retention: Retention,
    /// Claims from a commit that is in doubt. Nobody runs them, so they must be given back.
    pub doubtful: Vec<Finish>,
    /// The store's time in the last tick, and the steady clock's after it.
    pub last_tick: Option<(Time, Instant)>,
    /// The last tick left work that could be done at once.
    pub has_work_left: bool,
    /// When the next tick is due, whatever else happens.
    pub alarm: Option<Instant>,
}

impl CommitState {
    /// Whether every round of the pool has ended and its outcome is stored.
    pub fn is_settled(&self) -> bool {
        self.prefetchers.busy() == 0 && self.outcomes.waiting.is_empty() && self.doubtful.is_empty()
    }

    /// When the store's clock will show this time, if it does not jump.
    pub fn instant_of(&self, time: Time) -> Option<Instant> {
        self.last_tick.filter(|_| time < Time::NEVER).and_then(|(then, instant)| instant.checked_add(time.since(then)))
    }
}
