//! Stopping a node without losing work.

use super::node::Node;
use super::pool::Desk;
use super::{Owner, Queue};
use crate::rules::query;
use crate::time::FOREVER;
use crate::{Result, StopReason, TaskId, guard, time};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const GRACE_ON_DROP: Duration = Duration::from_secs(5);
/// However short the grace, a node that leaves tasks running waits this long for peers to be told why.
const TIME_TO_TELL_PEERS: Duration = Duration::from_millis(500);

/// What a shutdown left.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shutdown {
    /// The tasks that this node still held at the deadline. It keeps their lease until their handlers
    /// return and their outcomes are stored. If the process ends first, they go back at no cost.
    pub unfinished: Vec<TaskId>,
}

impl Queue {
    /// Stops this node, from any clone, and returns within `grace`.
    ///
    /// It stops claiming, and leaves the running handlers alone for the first half of the grace. Then it raises
    /// [`should_stop`](crate::Context::should_stop) and calls their hooks. It stores every finished
    /// outcome, lets the listeners hear the rest, and releases blocked callers with
    /// [`Error::Closed`](crate::Error::Closed). Queued tasks stay in the store, which can still be read.
    /// Called from a handler or listener, it does not wait.
    ///
    /// It is an error if the time ran out while the store was refusing outcomes. With a grace of under half a
    /// second, a slow store can make it take that long.
    pub fn shutdown(&self, grace: Duration) -> Result<Shutdown> {
        self.node().shut_down(grace / 2, grace)
    }

    /// Like [`shutdown`](Self::shutdown), but asks the running handlers to stop at once, as suits Ctrl-C.
    /// It also hurries a shutdown that is under way.
    pub fn shutdown_now(&self, grace: Duration) -> Result<Shutdown> {
        self.node().shut_down(Duration::ZERO, grace)
    }
}

impl Node {
    /// Handlers are left alone for `quiet`, which is a part of `grace`.
    fn shut_down(self: &Arc<Self>, quiet: Duration, grace: Duration) -> Result<Shutdown> {
        self.opener.check()?;
        let began = Instant::now();
        let deadline = time::deadline(grace);
        self.begin_shutdown(quiet);
        if self.is_own_thread() {
            return Ok(Shutdown { unfinished: self.pool.unfinished() });
        }
        if self.clock.is_manual() {
            super::testing::run_due(self);
            self.close();
        }
        if self.threads.join(deadline) {
            return Ok(Shutdown { unfinished: Vec::new() });
        }
        self.await_peers_told(began + TIME_TO_TELL_PEERS);
        self.waiters.close();
        let unfinished = self.pool.unfinished();
        self.trouble().filter(|_| !unfinished.is_empty()).map_or(Ok(Shutdown { unfinished }), Err)
    }

    fn begin_shutdown(self: &Arc<Self>, quiet: Duration) {
        let now = self.clock.instant();
        let mut stop_rounds_at = self.stop_rounds_at.lock();
        *stop_rounds_at = stop_rounds_at.iter().copied().chain([now + quiet.min(FOREVER)]).min();
        drop(stop_rounds_at);
        let is_first = !self.stopping.swap(true, SeqCst);
        self.pool.desks().iter().for_each(|desk| self.raise_due_stops(desk, now));
        if !is_first {
            return;
        }
        self.pool.take_back(true);
        self.pulse.beat();
        if self.threads.is_dispatching() {
            self.requests.beat.fetch_or(self.lease().is_some(), SeqCst);
            self.threads.dispatcher.ring();
        } else {
            self.close();
        }
    }

    /// If the process ended before this, its tasks would count as crashed.
    fn await_peers_told(&self, deadline: Instant) {
        while Instant::now() < deadline {
            let seen = self.pulse.count();
            if self.has_told_peers.load(SeqCst) || self.lease().is_none() {
                return;
            }
            self.pulse.wait_past(seen, Some(deadline));
        }
    }

    /// Whether a shutdown has come to the point where it asks rounds to stop.
    pub(super) fn is_stopping_rounds(&self, now: Instant) -> bool {
        !self.is_open() && self.stop_rounds_at.lock().is_some_and(|at| at <= now)
    }

    /// Raises the reasons to stop that come with time.
    pub(super) fn raise_due_stops(&self, desk: &Desk, now: Instant) {
        desk.raise(StopReason::Timeout, |round| round.deadline.is_some_and(|deadline| deadline <= now));
        if self.is_stopping_rounds(now) {
            desk.raise(StopReason::Shutdown, |_| true);
        }
        if let Some(&dropped_at) = self.dropped_at.get() {
            desk.raise(StopReason::Shutdown, |round| round.started.max(dropped_at) + GRACE_ON_DROP <= now);
        }
    }

    /// The last step, once the node holds no task.
    pub(super) fn close(self: &Arc<Self>) {
        self.leave();
        self.closed.store(true, SeqCst);
        self.waiters.close();
        self.pool.close();
        self.kinds.release();
        self.observers.release_if_idle();
        self.threads.dismiss();
        self.store.shared().inspect(|shared| shared.interrupt());
    }

    /// In memory nothing else could run the tasks that are due, so the last handle waits until no more can be claimed.
    fn run_what_is_due(self: &Arc<Self>) {
        self.dropped_at.get_or_init(Instant::now);
        let _ = self.block_until(None, || {
            while self.pool.outstanding.load(SeqCst) == 0 && !self.observers.is_behind() {
                self.requests.look.store(true, SeqCst);
                self.take_turn()?;
                if self.has_run_dry() && !self.observers.is_behind() {
                    return Ok(Some(()));
                }
            }
            Ok(None)
        });
    }

    fn abandon(self: &Arc<Self>, quiet: Duration) {
        match self.shut_down(quiet, GRACE_ON_DROP) {
            Ok(Shutdown { unfinished }) if unfinished.is_empty() || self.is_own_thread() => {}
            Ok(Shutdown { unfinished }) => {
                guard::warn(format_args!("the queue was dropped with {} tasks still running", unfinished.len()));
            }
            Err(error) => guard::warn(format_args!("the queue was dropped with outcomes not stored: {error}")),
        }
        if self.store.shared().is_none() {
            self.log_what_is_lost();
        }
    }

    fn log_what_is_lost(&self) {
        for (kind, (counts, _)) in self.read(query::kinds).unwrap_or_default() {
            let lost = counts.queued + counts.suspended;
            if lost > 0 {
                guard::warn(format_args!(
                    "the queue in memory was dropped with {lost} tasks of kind {kind:?} not done"
                ));
            }
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let node = &self.0;
        if node.opener.check().is_err() {
            // Its lease, files and connections are the parent process's.
            return std::mem::forget(node.clone());
        }
        if !node.is_open() {
            // The user has chosen a grace, and it is not added to.
            return;
        }
        if std::thread::panicking() {
            return node.abandon(Duration::ZERO);
        }
        if node.store.shared().is_some() || node.clock.is_manual() {
            return node.abandon(GRACE_ON_DROP / 2);
        }
        let finish = {
            let node = node.clone();
            move || {
                node.run_what_is_due();
                node.abandon(Duration::ZERO);
            }
        };
        if !node.is_own_thread() {
            finish();
        } else if std::thread::Builder::new().name("taskloom-closer".into()).spawn(finish).is_err() {
            node.abandon(Duration::ZERO);
        }
    }
}
