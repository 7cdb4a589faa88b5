//! One worker's slot: the round that it is running, and the ends that it has not handed in.

use crate::guard::{self, Shielded};
use crate::rules::life::round::Finish;
use crate::task::record::Claim;
use crate::{Json, StopReason, TaskId};
use parking_lot::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::{Duration, Instant};

pub(crate) type Hook = Box<dyn FnOnce() + Send>;

/// A round is overdue this long after its timeout, its cancel or the loss of its lease.
pub(crate) const OVERDUE_AFTER: Duration = Duration::from_secs(2);

/// Aligned so that two workers never share a cache line. All but `state` is of the current round only.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Slot {
    raised: Reasons,
    /// The reasons that the handler has learnt of. Its work from then on may be half done.
    told: Reasons,
    has_hooks: AtomicBool,
    /// Held while hooks run. It is taken before `state`.
    calling_hooks: Mutex<()>,
    pub state: Mutex<State>,
}

/// A set of reasons to stop.
#[derive(Default)]
struct Reasons(AtomicU8);

impl Reasons {
    fn add(&self, reason: StopReason) {
        self.0.fetch_or(1 << reason as u8, SeqCst);
    }

    #[inline]
    fn first(&self) -> Option<StopReason> {
        StopReason::ALL.get(self.0.load(SeqCst).trailing_zeros() as usize).copied()
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub thread: Thread,
    pub current: Option<Current>,
    pub finished: Vec<Finish>,
    pub timings: Vec<Timing>,
}

/// How many rounds of the kind with this index ran, and for how long together.
pub(crate) struct Timing {
    pub kind: usize,
    pub rounds: u32,
    pub total: Duration,
}

/// The thread that a slot has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Thread {
    #[default]
    None,
    Working,
    /// Another has taken its place, and it ends with its round.
    Replaced,
}

pub(crate) struct Current {
    pub claim: Claim,
    pub started: Instant,
    pub deadline: Option<Instant>,
    /// When it was first asked to stop for a reason other than a shutdown.
    asked_at: Option<Instant>,
    pub is_overdue: bool,
    pub has_waited_for_store: bool,
    hooks: Vec<Hook>,
    /// Live state that is not committed.
    pub progress: Option<Json>,
    /// If the store does not have that yet: how many commits the task had when it was set.
    pub unsaved: Option<u64>,
}

impl Current {
    /// Shows this state, which was set after this many commits of the task.
    pub fn set_progress(&mut self, progress: Option<(Json, u64)>) {
        self.unsaved = progress.as_ref().map(|(_, commits)| *commits);
        self.progress = progress.map(|(state, _)| state);
    }
}

impl Slot {
    #[inline]
    pub fn begin(&self, claim: Claim, started: Instant, deadline: Option<Instant>) {
        let mut state = self.state.lock();
        self.raised.0.store(0, Relaxed);
        self.told.0.store(0, Relaxed);
        self.has_hooks.store(false, Relaxed);
        state.current = Some(Current {
            claim,
            started,
            deadline,
            asked_at: None,
            is_overdue: false,
            has_waited_for_store: false,
            hooks: Vec::new(),
            progress: None,
            unsaved: None,
        });
    }

    /// Ends the current round, which has a timing if it ran.
    #[inline]
    pub fn end(&self, finish: Finish, timing: Option<Timing>) -> Thread {
        let mut state = self.state.lock();
        state.finished.push(finish);
        match (timing, state.timings.last_mut()) {
            (Some(timing), Some(last)) if last.kind == timing.kind => {
                last.rounds += timing.rounds;
                last.total += timing.total;
            }
            (timing, _) => state.timings.extend(timing),
        }
        state.current = None;
        state.thread
    }

    /// Calls `with` if the round with this claim is still the current one.
    pub fn during<T>(&self, claim: Claim, with: impl FnOnce(&mut Current) -> T) -> Option<T> {
        self.state.lock().current.as_mut().filter(|current| current.claim == claim).map(with)
    }

    pub fn raise(&self, reason: StopReason, applies: impl FnOnce(&Current) -> bool) {
        let mut state = self.state.lock();
        let Some(current) = state.current.as_mut().filter(|current| applies(current)) else { return };
        self.raised.add(reason);
        if reason != StopReason::Shutdown {
            current.asked_at.get_or_insert_with(Instant::now);
        }
    }

    /// Why the round is to stop, without telling it.
    pub fn raised(&self) -> Option<StopReason> {
        self.raised.first()
    }

    /// Why the round is to stop. Once it has learnt of a reason, what it returns does not count.
    #[inline]
    pub fn tell(&self) -> Option<StopReason> {
        self.raised.first().inspect(|&reason| self.told.add(reason))
    }

    #[inline]
    pub fn told(&self) -> Option<StopReason> {
        self.told.first()
    }

    /// The task of the current round, if that has only now become overdue.
    pub fn mark_if_overdue(&self) -> Option<TaskId> {
        let mut state = self.state.lock();
        let current = state.current.as_mut().filter(|current| !current.is_overdue)?;
        current.is_overdue = current.asked_at?.elapsed() >= OVERDUE_AFTER;
        current.is_overdue.then_some(current.claim.id)
    }

    pub fn add_hook(&self, claim: Claim, hook: Hook) {
        self.has_hooks.store(true, SeqCst);
        self.during(claim, |current| current.hooks.push(hook));
    }

    /// Calls the round's hooks if it is to stop.
    pub fn call_due_hooks(&self) {
        if !self.has_hooks.load(SeqCst) {
            return;
        }
        let _calling = self.calling_hooks.lock();
        let mut state = self.state.lock();
        let waiting = state.current.as_mut().filter(|current| !current.hooks.is_empty());
        let due = waiting.and_then(|current| self.tell().map(|_| std::mem::take(&mut current.hooks)));
        drop(state);
        for hook in due.into_iter().flatten() {
            guard::shield("an on_cancel hook", hook);
        }
    }

    /// Waits for any hook that is running, and drops the others, so that none outlasts its round.
    #[inline]
    pub fn close_hooks(&self, claim: Claim) {
        if self.has_hooks.load(SeqCst) {
            let calling = self.calling_hooks.lock();
            let unused = self.during(claim, |current| std::mem::take(&mut current.hooks));
            drop(calling);
            unused.into_iter().flatten().for_each(|hook| drop(Shielded::new(hook)));
        }
    }

    /// The latest state of the round with this claim, if it is here.
    pub fn live_state(&self, claim: Claim) -> Option<Json> {
        self.during(claim, |current| current.progress.clone()).flatten()
    }

    pub(crate) fn tasks(&self) -> Vec<TaskId> {
        let state = self.state.lock();
        let finished = state.finished.iter().map(|finish| finish.claim.id);
        state.current.iter().map(|current| current.claim.id).chain(finished).collect()
    }
}
