//! A node: the parts that the handles and the services of one open queue share.

use super::commit::operation::{Operation, Reply};
use super::commit::state::CommitState;
use super::commit::unconfirmed::{Proof, Unconfirmed};
use super::intake::Intake;
use super::kinds::Kinds;
use super::life_cycle::{GRACE_ON_DROP, LifeCycle};
use super::observers::Observers;
use super::policy::Policy;
use super::pool::holdings::Pool;
use super::pool::slot::Slot;
use super::requests::{Request, Requests};
use super::rests::Rests;
use super::waiters::{Ticket, Waiters};
use crate::group_commit::GroupCommit;
use crate::process::Opener;
use crate::rules::flow::demand::Wanted;
use crate::rules::life::round::{Finish, RoundEnd};
use crate::rules::{Effects, Unit, feed};
use crate::store::{Peers, Store, Transaction};
use crate::task::Name;
use crate::task::record::Claim;
use crate::threads::{Driver, Role, Signal, Threads};
use crate::time::FOREVER;
use crate::{Config, Error, Json, Result, StopReason, TaskRecord, guard, linger};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub(crate) struct Node {
    pub store: Box<dyn Store>,
    pub settings: Config,
    pub policy: Policy,
    pub driver: Arc<dyn Driver>,
    pub threads: Arc<Threads>,
    pub roles: Roles,
    pub opener: Opener,
    pub life: LifeCycle,
    pub kinds: Kinds,
    pub rests: Rests,
    pub pool: Pool,
    pub waiters: Waiters,
    pub observers: Observers,
    pub requests: Requests,
    pub intake: Intake,
    pub committer: Committer,
    /// Notified when the store may have changed, and when the node stops.
    pub changes: Signal,
    /// How many callers are blocked on that, and need other nodes' commits to be noticed.
    pub blocked: AtomicUsize,
    /// The secret kinds among those that it handles or pulls. Each of its units marks any that the store has not.
    pub secret_kinds: parking_lot::RwLock<Vec<Name>>,
}

pub(crate) struct Roles {
    /// Only a node with work of its own has one, unlike a plain client.
    pub dispatcher: Role,
    pub heartbeat: Role,
    pub scheduler: Role,
    pub watchdog: Role,
    pub watcher: Role,
}

#[derive(Default)]
pub(crate) struct Committer {
    /// `None` asks only for a tick.
    pub operations: GroupCommit<Option<Operation>, Reply>,
    pub state: Mutex<CommitState>,
    pub unconfirmed: Unconfirmed,
    /// The error of the last commit, if it failed, or else of a thread that could not be started.
    pub trouble: Mutex<Option<Error>>,
}

impl Node {
    /// The side of the store that faces other nodes, unless there can be none.
    pub fn peers(&self) -> Option<&dyn Peers> {
        self.store.sharing().peers()
    }

    /// Refuses a write from outside once shutdown has begun. Handlers and listeners may finish theirs.
    pub fn admit(&self) -> Result<()> {
        self.opener.check()?;
        if self.life.is_open() || self.threads.include_current() { Ok(()) } else { Err(Error::Closed) }
    }

    /// Leaves a request, and wakes the dispatcher to see to it.
    pub fn ask(&self, request: Request) {
        self.requests.add(request);
        self.roles.dispatcher.notify();
    }

    /// Has a tick that was put off taken now, because a caller begins to wait.
    fn hurry(&self) {
        if self.requests.has(Request::OwedTick) {
            self.ask(Request::Hurry);
        }
    }

    /// Has other nodes' commits noticed, for as long as anything here is waiting for one.
    pub fn watch_store(&self) -> Result<()> {
        if self.watches_peers() { self.roles.watcher.start() } else { Ok(()) }
    }

    /// Other nodes can only be watched in real time.
    pub fn watches_peers(&self) -> bool {
        self.peers().is_some() && self.driver.is_real_time()
    }

    pub fn note_trouble(&self, error: &Error) {
        let before = self.committer.trouble.lock().replace(error.clone());
        if before.is_none() {
            self.observers.warn(format!("the queue cannot go on for now: {error}"));
        }
        if !matches!(before, Some(Error::Store(_))) {
            // It keeps trying from here on.
            self.roles.dispatcher.notify();
        }
    }

    /// Begins a unit of work that writes.
    pub fn begin<'a>(&self, transaction: &'a mut dyn Transaction) -> Result<Unit<'a>> {
        let mut unit = Unit::new(transaction, self.driver.now())?;
        unit.effects.heard = self.observers.has_listeners().then(Vec::new);
        feed::open(&mut unit)?;
        let secret_kinds = self.secret_kinds.read().clone();
        unit.mark_secret(secret_kinds.iter())?;
        Ok(unit)
    }

    /// Has the listeners hear these effects once there is this proof that they were stored.
    pub fn await_proof(&self, proof: Proof, effects: Effects) {
        if effects.heard.as_ref().is_some_and(|heard| !heard.is_empty()) {
            self.committer.unconfirmed.0.lock().push((proof, effects));
            // Without a thread, the node's next commit still looks.
            let _ = self.roles.dispatcher.start();
        }
    }

    /// Returns once every commit that a read has seen has been made known to listeners and handles.
    pub fn await_publication(&self) {
        drop(self.committer.state.lock());
    }

    /// Blocks the caller until `poll` gives a value. It is asked again whenever the store may have changed.
    pub fn block_until<T>(&self, timeout: Option<Duration>, mut poll: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        struct Blocked<'a>(&'a AtomicUsize);
        impl Drop for Blocked<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, SeqCst);
            }
        }

        self.blocked.fetch_add(1, SeqCst);
        let _blocked = Blocked(&self.blocked);
        self.check_may_wait()?;
        self.driver.catch_up();
        self.wait_on(&self.changes, self.deadline(timeout), || self.admit().and_then(|()| poll()))
    }

    /// Blocks the caller until the ticket has its result.
    pub fn await_ticket(&self, ticket: &Arc<Ticket>, timeout: Option<Duration>) -> Result<Json> {
        self.check_may_wait()?;
        if ticket.result().is_none() {
            self.driver.catch_up();
            self.hurry();
            linger::yield_while(|| self.driver.is_real_time() && ticket.result().is_none());
        }
        ticket.result().unwrap_or_else(|| {
            self.waiters.urgent.lock().push(ticket.clone());
            let result = self.wait_on(&ticket.resolved, self.deadline(timeout), || ticket.result().transpose());
            let mut urgent = self.waiters.urgent.lock();
            urgent.iter().position(|other| Arc::ptr_eq(other, ticket)).map(|index| urgent.swap_remove(index));
            result
        })
    }

    fn check_may_wait(&self) -> Result<()> {
        self.opener.check()?;
        if self.threads.include_current() { Err(Error::WouldDeadlock) } else { Ok(()) }
    }

    fn deadline(&self, timeout: Option<Duration>) -> Option<Instant> {
        timeout.map(|timeout| self.driver.instant() + timeout.min(FOREVER))
    }

    /// Blocks the caller until `poll` gives a value. It is asked again after each signal.
    pub fn wait_on<T>(
        &self,
        signal: &Signal,
        deadline: Option<Instant>,
        mut poll: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            // Read before polling, so that a change during the poll ends the wait below at once.
            let seen = signal.count();
            if let Some(value) = poll()? {
                return Ok(value);
            }
            if deadline.is_some_and(|deadline| self.driver.instant() >= deadline) {
                return Err(Error::TimedOut);
            }
            if self.life.is_open() {
                self.watch_store()?;
            }
            self.hurry();
            self.driver.wait(signal, seen, deadline)?;
        }
    }

    /// Asks for a kind, but for what this node must not take now. Only a commit's leader may call it.
    pub fn wanted(&self, kind: Name) -> Wanted {
        let mut wanted = Wanted { kind, ..Wanted::default() };
        wanted.pass_by.extend(self.pool.stale_rounds(self.life.lease()));
        self.rests.restrict(&mut wanted, self.driver.instant());
        wanted
    }

    /// Whether a round may begin under this claim.
    #[inline]
    pub fn may_run(&self, claim: Claim) -> bool {
        self.life.is_open() && self.life.lease() == Some(claim.node) && !self.pool.is_cancelled(claim)
    }

    /// Counts the end of a round towards a rest, whether a worker or a caller ran it.
    #[inline]
    pub fn note_end(&self, task: &TaskRecord, finish: &Finish) {
        match finish.end {
            RoundEnd::Done(_) | RoundEnd::Suspend(_) => self.rests.note_success(task),
            // A round that is broken off by a shutdown, a cancel or a lost lease says nothing of its kind.
            RoundEnd::Failed(_, Some(_)) | RoundEnd::Interrupted if self.may_run(finish.claim) => self.note_retry(task),
            _ => {}
        }
    }

    fn note_retry(&self, task: &TaskRecord) {
        let Config { rest_after, rest_for, .. } = self.settings;
        if self.rests.note_retry(task, rest_after, self.driver.instant() + rest_for) {
            // It sets its alarm for the end of the rest.
            self.roles.dispatcher.notify();
            let whose = task.group().map(|group| format!("group {group:?} of ")).unwrap_or_default();
            let kind = task.kind();
            guard::warn(format_args!(
                "resting {whose}kind {kind:?} for {rest_for:?} after {rest_after} failures in a row"
            ));
        }
    }

    /// Leaves a task that has failed to decode to nodes that may have a newer program.
    pub fn note_unreadable(&self, task: &TaskRecord, finish: &Finish) {
        if let (RoundEnd::Failed(_, Some(delay)), Some(_)) = (&finish.end, self.peers()) {
            self.rests.note_unreadable(task, *delay);
        }
    }

    /// Raises the reasons to stop that come with time.
    pub fn raise_due_stops(&self, slot: &Slot, now: Instant) {
        slot.raise(StopReason::Timeout, |round| round.deadline.is_some_and(|deadline| deadline <= now));
        if self.life.is_stopping_rounds(now) {
            slot.raise(StopReason::Shutdown, |_| true);
        }
        if let Some(&dropped_at) = self.life.dropped_at.get() {
            slot.raise(StopReason::Shutdown, |round| round.started.max(dropped_at) + GRACE_ON_DROP <= now);
        }
    }
}
