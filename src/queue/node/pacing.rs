//! While callers commit back to back, the node takes its turn only now and then, so that their commits
//! stay small and its own carries a batch.

use super::Node;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const TURN_SPACING: Duration = Duration::from_millis(1);
const BACK_TO_BACK: Duration = Duration::from_micros(8);
/// A commit that takes longer carries a batch already.
const SMALL: Duration = Duration::from_micros(150);

#[derive(Default)]
pub(super) struct Pacing {
    pub last_turn: Option<Instant>,
    /// When the last commit for a caller ended, if it was small.
    last_call: Option<Instant>,
}

impl Pacing {
    pub fn note_call(&mut self, began: Instant, now: Instant) {
        self.last_call = Some(now).filter(|_| now - began < SMALL);
    }

    /// When the node should take its turn, if not in the commit for this many callers that begins `now`.
    pub fn put_off_until(&self, node: &Node, callers: usize, now: Instant) -> Option<Instant> {
        let requests = &node.requests;
        let hurried = requests.hurry.load(SeqCst) && requests.hurry.swap(false, SeqCst);
        let back_to_back =
            (callers > 1 || self.last_call.is_some_and(|last| now - last < BACK_TO_BACK)) && !node.clock.is_manual();
        // A caller whose every task has started before its next call may be waiting for each.
        let in_a_stream = back_to_back && !hurried && (requests.turn_owed.load(SeqCst) || node.pool.queued() > 0);
        self.last_turn.map(|last| last + TURN_SPACING).filter(|&next| in_a_stream && now < next)
    }
}

impl Node {
    /// Has a turn that was put off taken now, because a caller begins to wait.
    pub fn hurry(&self) {
        if self.requests.turn_owed.load(SeqCst) {
            self.requests.hurry.store(true, SeqCst);
            self.threads.dispatcher.ring();
        }
    }
}
