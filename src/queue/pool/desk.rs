//! One worker's desk: the round that it is running, and the ends that it has not handed in.

use crate::rules::round::Finish;
use crate::task::record::Claim;
use crate::{Json, TaskId};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub(crate) type Hook = Box<dyn FnOnce() + Send>;

/// Why a round is asked to stop.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    Cancel = 1,
    LeaseLost = 2,
    Timeout = 4,
    Shutdown = 8,
}

/// The round may have been broken off through no fault of its own, so what it returns does not count.
const INTERRUPTED: u8 = 16;
/// The round has had to wait for the store.
const DELAYED: u8 = 32;
/// The round has been told to stop, so its work from then on may be half done.
const TOLD: u8 = 64;

/// Aligned so that two workers never share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Desk {
    /// The reasons to stop, and the three marks above. They are of the current round only.
    flags: AtomicU8,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub current: Option<Current>,
    pub finished: Vec<Finish>,
    /// By the index of the kind: how many of those rounds ran, and for how long together.
    pub timings: Vec<(u32, Duration)>,
}

pub(crate) struct Current {
    pub claim: Claim,
    pub deadline: Option<Instant>,
    pub hooks: Vec<Hook>,
    /// Live state that is not committed.
    pub progress: Option<Json>,
    /// If the store does not have that yet: how many commits the task had when it was set.
    pub unsaved: Option<u64>,
}

impl Desk {
    #[inline]
    pub fn begin(&self, claim: Claim, deadline: Option<Instant>) {
        let mut state = self.state.lock();
        self.flags.store(0, std::sync::atomic::Ordering::Relaxed);
        state.current = Some(Current { claim, deadline, hooks: Vec::new(), progress: None, unsaved: None });
    }

    /// Ends the current round, which ran for this long as this kind, if it ran. Returns its unused hooks.
    #[inline]
    pub fn end(&self, finish: Finish, timing: Option<(usize, Duration)>) -> Vec<Hook> {
        let mut state = self.state.lock();
        state.finished.push(finish);
        if let Some((kind, took)) = timing {
            if state.timings.len() <= kind {
                state.timings.resize(kind + 1, Default::default());
            }
            let (rounds, total) = &mut state.timings[kind];
            (*rounds, *total) = (*rounds + 1, *total + took);
        }
        state.current.take().map(|current| current.hooks).unwrap_or_default()
    }

    /// Calls `with` if the round with this claim is still the current one.
    pub fn during<T>(&self, claim: Claim, with: impl FnOnce(&mut Current) -> T) -> Option<T> {
        self.state.lock().current.as_mut().filter(|current| current.claim == claim).map(with)
    }

    pub fn raise(&self, why: Stop, applies: impl FnOnce(&Current) -> bool) {
        let state = self.state.lock();
        if state.current.as_ref().is_some_and(applies) {
            self.flags.fetch_or(why as u8, SeqCst);
        }
    }

    /// Whether the round is to stop. Telling it so because of a shutdown is what interrupts it.
    #[inline]
    pub fn tell(&self) -> bool {
        let flags = self.flags.load(SeqCst);
        if flags & Stop::Shutdown as u8 != 0 {
            self.interrupt();
        }
        let stop = flags & !(INTERRUPTED | DELAYED) != 0;
        if stop {
            self.flags.fetch_or(TOLD, SeqCst);
        }
        stop
    }

    pub fn was_told(&self) -> bool {
        self.flags.load(SeqCst) & TOLD != 0
    }

    pub fn is_raised(&self, why: Stop) -> bool {
        self.flags.load(SeqCst) & why as u8 != 0
    }

    pub fn interrupt(&self) {
        self.flags.fetch_or(INTERRUPTED, SeqCst);
    }

    #[inline]
    pub fn was_interrupted(&self) -> bool {
        self.flags.load(SeqCst) & INTERRUPTED != 0
    }

    pub fn note_delay(&self) {
        self.flags.fetch_or(DELAYED, SeqCst);
    }

    pub fn was_delayed(&self) -> bool {
        self.flags.load(SeqCst) & DELAYED != 0
    }

    /// The hooks that are due to be called.
    pub fn take_due_hooks(&self) -> Vec<Hook> {
        let mut state = self.state.lock();
        let current = state.current.as_mut().filter(|current| !current.hooks.is_empty() && self.tell());
        current.map(|current| std::mem::take(&mut current.hooks)).unwrap_or_default()
    }

    /// The latest state of the round with this claim, if it is here.
    pub fn live_state(&self, claim: Claim) -> Option<Json> {
        self.during(claim, |current| current.progress.clone()).flatten()
    }

    pub(super) fn tasks(&self) -> Vec<TaskId> {
        let state = self.state.lock();
        let finished = state.finished.iter().map(|finish| finish.claim.id);
        state.current.iter().map(|current| current.claim.id).chain(finished).collect()
    }
}
