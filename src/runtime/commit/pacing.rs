//! While callers commit back to back, the node ticks only now and then, so that their commits stay small and its
//! own carries a batch.

use std::time::{Duration, Instant};

pub(crate) const TICK_SPACING: Duration = Duration::from_millis(1);
const BACK_TO_BACK: Duration = Duration::from_micros(8);
/// A commit that takes longer carries a batch already.
const SMALL: Duration = Duration::from_micros(150);

#[derive(Default)]
pub(crate) struct Pacing {
    pub last_tick: Option<Instant>,
    /// When the last commit for a caller ended, if it was small.
    last_call: Option<Instant>,
}

impl Pacing {
    pub fn note_call(&mut self, began: Instant, now: Instant) {
        self.last_call = Some(now).filter(|_| now - began < SMALL);
    }

    /// When the node should tick, if not in the commit for this many callers that begins `now`.
    pub fn put_off_until(&self, callers: usize, now: Instant) -> Option<Instant> {
        let is_back_to_back = callers > 1 || self.last_call.is_some_and(|last| now - last < BACK_TO_BACK);
        self.last_tick.map(|last| last + TICK_SPACING).filter(|&next| is_back_to_back && now < next)
    }
}
