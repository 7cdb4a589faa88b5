//! Group commit without a timer: whatever arrives while one commit is in flight shares the next.

use crate::{Error, Result, StoreFault, guard, linger};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Gathers operations from many threads. One caller at a time leads: it commits every waiting
/// operation on its own thread, so a lone caller waits for nobody.
///
/// No wake-up is lost: a caller sleeps only while `leading` is set, under the lock, and every leader
/// clears it and wakes all sleepers under the same lock. Each of them then finds its verdict or leads.
pub(crate) struct GroupCommit<Op, Verdict> {
    state: Mutex<State<Op, Verdict>>,
    done: Condvar,
    /// How many commits have ended. It changes only under the lock.
    commits: AtomicU64,
}

struct State<Op, Verdict> {
    leading: bool,
    /// The operations of the tickets just below `next_ticket`, in order.
    waiting: Vec<Op>,
    next_ticket: u64,
    last_took: Duration,
    verdicts: FxHashMap<u64, Result<Verdict>>,
}

/// What a commit returns: a verdict for each operation in order, or one error for them all.
pub(crate) type Verdicts<Verdict> = Result<Vec<Result<Verdict>>>;

impl<Op, Verdict> Default for GroupCommit<Op, Verdict> {
    fn default() -> Self {
        let state = State {
            leading: false,
            waiting: Vec::new(),
            next_ticket: 0,
            last_took: Duration::ZERO,
            verdicts: FxHashMap::default(),
        };
        Self { state: Mutex::new(state), done: Condvar::new(), commits: AtomicU64::new(0) }
    }
}

impl<Op, Verdict> GroupCommit<Op, Verdict> {
    /// Has `op` committed, by this thread's `commit` or by another's, and returns its verdict.
    /// Commits never overlap.
    pub fn run(&self, op: Op, commit: impl Fn(Vec<Op>) -> Verdicts<Verdict>) -> Result<Verdict> {
        let mut state = self.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        state.waiting.push(op);
        loop {
            if let Some(verdict) = state.verdicts.remove(&ticket) {
                return verdict;
            }
            if state.leading {
                self.await_commit(&mut state);
            } else {
                self.lead(&mut state, &commit);
            }
        }
    }

    fn await_commit(&self, state: &mut MutexGuard<'_, State<Op, Verdict>>) {
        let seen = self.commits.load(Relaxed);
        let in_flight = || self.commits.load(Relaxed) == seen;
        if state.last_took < linger::BRIEF {
            MutexGuard::unlocked(state, || linger::yield_while(in_flight));
        }
        if in_flight() {
            self.done.wait(state);
        }
    }

    /// Leads a commit that has no operation of its own, unless one is in flight. Says whether it did.
    pub fn try_lead(&self, commit: impl Fn(Vec<Op>) -> Verdicts<Verdict>) -> bool {
        let mut state = self.state.lock();
        let free = !state.leading;
        if free {
            self.lead(&mut state, &commit);
        }
        free
    }

    fn lead(&self, state: &mut MutexGuard<'_, State<Op, Verdict>>, commit: impl Fn(Vec<Op>) -> Verdicts<Verdict>) {
        state.leading = true;
        let began = Instant::now();
        let ops = std::mem::take(&mut state.waiting);
        let tickets = state.next_ticket - ops.len() as u64..state.next_ticket;
        let broken = |why: &str| Error::store(StoreFault::InDoubt, format_args!("the commit broke off: {why}"));
        let outcome = MutexGuard::unlocked(state, || guard::catch(|| commit(ops)));
        let mut verdicts = outcome.unwrap_or_else(|panic| Err(broken(&panic))).map(Vec::into_iter);
        for ticket in tickets {
            let verdict = match &mut verdicts {
                Ok(each) => each.next().unwrap_or_else(|| Err(broken("no verdict was given"))),
                Err(all) => Err(all.clone()),
            };
            state.verdicts.insert(ticket, verdict);
        }
        state.leading = false;
        state.last_took = began.elapsed();
        self.commits.fetch_add(1, Relaxed);
        self.done.notify_all();
    }
}
