//! Which of a node's store calls go wrong, and how.

use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call is refused.
    Refused,
    /// The unit's read with this number fails, or else its commit.
    Midway(u32),
    /// The commit is in doubt, and did not take effect.
    Lost,
    /// The commit is in doubt, and took effect.
    Unanswered,
    /// The node's process dies just before the call.
    Crash,
}

/// Another node's commit, which comes in the middle of a unit.
pub struct Race {
    /// How many reads the unit makes first. If it makes fewer, the rival comes just before its commit.
    pub after_reads: u32,
    pub rival: Box<dyn FnOnce() + Send>,
}

/// What happens to the calls of the stores that share it.
#[derive(Default)]
pub struct Faults {
    pub calls: AtomicU64,
    /// How many faults and races there have been.
    pub injected: AtomicU64,
    /// Each unit is run once in vain.
    pub repeats: AtomicBool,
    /// A commit with a longer text than this fails, as if the server had hung up on it.
    pub longest_text: Mutex<Option<usize>>,
    /// Every commit that writes anything fails, as on a full disk.
    pub is_full: AtomicBool,
    /// How many have.
    pub refused_as_full: AtomicU64,
    /// How many of the next commits that write anything lose their reply.
    pub lost_replies: Mutex<u32>,
    /// The number of the call that is to fail, and how.
    fault: Mutex<Option<(u64, Fault)>>,
    race: Mutex<Option<Race>>,
    crashed: AtomicBool,
}

impl Faults {
    /// Lets this many calls through, and fails the next.
    pub fn fail_after(&self, calls: u64, fault: Fault) {
        *self.fault.lock() = Some((self.calls.load(SeqCst) + calls, fault));
    }

    /// Has the next unit that writes run this race.
    pub fn race(&self, race: Race) {
        *self.race.lock() = Some(race);
    }

    pub fn mend(&self) {
        self.fault.lock().take();
        self.race.lock().take();
    }

    pub fn crash(&self) {
        self.crashed.store(true, SeqCst);
    }

    pub fn has_crashed(&self) -> bool {
        self.crashed.load(SeqCst)
    }

    /// Counts a call, and gives its fault.
    pub fn next_call(&self) -> Option<Fault> {
        let call = self.calls.fetch_add(1, SeqCst);
        let (_, fault) = self.fault.lock().take_if(|(at, _)| *at <= call)?;
        self.injected.fetch_add(1, SeqCst);
        self.crashed.fetch_or(fault == Fault::Crash, SeqCst);
        Some(fault)
    }

    pub fn take_race(&self) -> Option<Race> {
        let race = self.race.lock().take()?;
        self.injected.fetch_add(1, SeqCst);
        Some(race)
    }

    /// Says whether the commit that has just been stored loses its reply.
    pub fn take_lost_reply(&self) -> bool {
        let mut left = self.lost_replies.lock();
        let is_lost = *left > 0;
        *left = left.saturating_sub(1);
        is_lost
    }
}
