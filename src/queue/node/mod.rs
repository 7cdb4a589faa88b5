//! A node: what the handles and the threads of one open queue share.

mod clock;
mod commit;
mod pacing;
mod signals;
mod turn;
mod unconfirmed;
mod waiters;

pub(super) use clock::Clock;
pub(super) use signals::{Bell, Pulse};
pub(super) use waiters::Ticket;

use super::builder::Backoff;
use super::handlers::Kinds;
use super::pool::Pool;
use super::threads::{Observers, Threads};
use super::{Advisor, Builder};
use crate::guard::Shielded;
use crate::process::Opener;
use crate::rules::Unit;
use crate::store::Store;
use crate::task::record::Claim;
use crate::{Error, NodeId, Result, time};
use commit::Commits;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use turn::Leader;
use unconfirmed::Unconfirmed;
use waiters::Waiters;

pub(super) struct Node {
    pub store: Box<dyn Store>,
    pub settings: crate::Config,
    pub clock: Clock,
    pub advisors: Vec<Shielded<dyn Advisor>>,
    pub backoff: Shielded<Backoff>,
    pub kinds: Kinds,
    pub pool: Pool,
    pub waiters: Waiters,
    pub observers: Observers,
    pub threads: Threads,
    pub requests: Requests,
    /// Beats when the store may have changed, and when the node stops.
    pub pulse: Pulse,
    /// How many callers are blocked on the pulse, and need other nodes' commits to be noticed.
    pub blocked: AtomicUsize,
    pub opener: Opener,
    pub unconfirmed: Unconfirmed,
    /// When the last handle of a queue in memory went. The tasks that are due are then run.
    pub dropped_at: OnceLock<Instant>,
    /// When a shutdown asks the running rounds to stop.
    pub stop_rounds_at: Mutex<Option<Instant>>,
    /// Peers can see that the node is shutting down.
    pub has_told_peers: AtomicBool,
    /// Shutdown has begun.
    pub stopping: AtomicBool,
    /// Shutdown is over: the lease is given up, and the threads are leaving.
    pub closed: AtomicBool,
    /// The id of the lease that the node holds or is taking, or 0.
    lease: AtomicU64,
    /// The error of the last commit, if it failed.
    trouble: Mutex<Option<Error>>,
    commits: Commits,
    leader: Mutex<Leader>,
}

/// What other threads ask of the next commit.
#[derive(Default)]
pub(super) struct Requests {
    /// Forget what is known of the store, and look again.
    pub look: AtomicBool,
    pub beat: AtomicBool,
    pub save_progress: AtomicBool,
    /// Start threads in the place of overdue ones.
    pub spares: AtomicBool,
    /// The last commit went by without the node's turn.
    turn_owed: AtomicBool,
    hurry: AtomicBool,
    /// Asked of the scheduler, by a commit: a schedule is due.
    pub fire: AtomicBool,
}

impl Node {
    pub fn new(builder: Builder, store: Box<dyn Store>, clock: Clock) -> Self {
        let Builder { settings, advisors, listeners, backoff } = builder;
        Self {
            store,
            clock,
            advisors: advisors.into_iter().map(|(_, advisor)| advisor).collect(),
            backoff,
            kinds: Kinds::default(),
            pool: Pool::new(settings.workers),
            waiters: Waiters::default(),
            observers: Observers::new(listeners),
            threads: Threads::default(),
            requests: Requests::default(),
            pulse: Pulse::default(),
            blocked: AtomicUsize::new(0),
            opener: Opener::default(),
            unconfirmed: Unconfirmed::default(),
            dropped_at: OnceLock::new(),
            stop_rounds_at: Mutex::new(None),
            has_told_peers: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            lease: AtomicU64::new(0),
            trouble: Mutex::new(None),
            commits: Commits::new(),
            leader: Mutex::default(),
            settings,
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        !self.stopping.load(SeqCst)
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Refuses a write from outside once shutdown has begun. Handlers and listeners may finish theirs.
    pub fn admit(&self) -> Result<()> {
        self.opener.check()?;
        if self.is_open() || self.is_own_thread() { Ok(()) } else { Err(Error::Closed) }
    }

    #[inline]
    pub fn lease(&self) -> Option<NodeId> {
        Some(NodeId(self.lease.load(SeqCst))).filter(|id| id.0 != 0)
    }

    /// Whether a round may begin under this claim.
    #[inline]
    pub fn may_run(&self, claim: Claim) -> bool {
        self.is_open() && self.lease() == Some(claim.node) && !self.pool.is_doomed(claim)
    }

    pub fn trouble(&self) -> Option<Error> {
        self.trouble.lock().clone()
    }

    pub fn note_trouble(self: &Arc<Self>, error: &Error) {
        if self.trouble.lock().replace(error.clone()).is_none() {
            self.warn(format!("the queue cannot go on for now: {error}"));
        }
    }

    /// Runs a rule that only reads.
    pub fn read<T>(&self, mut rule: impl FnMut(&mut Unit) -> Result<T>) -> Result<T> {
        self.opener.check()?;
        let mut result = Err(Error::Closed);
        self.store.read(&mut |source| {
            result = rule(&mut Unit::new(source, self.clock.now(), false)?);
            result.as_ref().err().filter(|error| matches!(error, Error::Store(_))).cloned().map_or(Ok(()), Err)
        })?;
        result
    }

    /// Blocks the caller until `poll` gives a value. It is asked again whenever the store may have changed.
    pub fn block_until<T>(
        self: &Arc<Self>,
        timeout: Option<Duration>,
        mut poll: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        struct Blocked<'a>(&'a AtomicUsize);

        impl Drop for Blocked<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, SeqCst);
            }
        }

        self.opener.check()?;
        if self.is_own_thread() {
            return Err(Error::WouldDeadlock);
        }
        if self.clock.is_manual() {
            return super::testing::drive_until(self, timeout, poll);
        }
        let deadline = timeout.map(time::deadline);
        self.blocked.fetch_add(1, SeqCst);
        let _blocked = Blocked(&self.blocked);
        loop {
            // Read before polling, so that a change during the poll ends the wait below at once.
            let seen = self.pulse.count();
            self.admit()?;
            if let Some(value) = poll()? {
                return Ok(value);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Error::TimedOut);
            }
            self.watch_store()?;
            self.hurry();
            self.pulse.wait_past(seen, deadline);
        }
    }
}
