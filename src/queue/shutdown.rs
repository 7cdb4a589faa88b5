//! Stopping a node without losing work.

use super::node::Node;
use super::pool::Stop;
use super::{Owner, Queue};
use crate::rules::query;
use crate::{Result, TaskId, guard, time};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const GRACE_ON_DROP: Duration = Duration::from_secs(5);

/// What a shutdown left.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shutdown {
    /// The tasks that this node still held at the deadline. It keeps their lease until their handlers
    /// return and their outcomes are stored, or the process ends.
    pub unfinished: Vec<TaskId>,
}

impl Queue {
    /// Stops this node, from any clone, and returns within `grace`.
    ///
    /// It stops claiming, raises [`should_stop`](crate::Context::should_stop), stores every finished
    /// outcome, lets the listeners hear the rest, and releases blocked callers with
    /// [`Error::Closed`](crate::Error::Closed). Queued tasks stay in the store, which can still be read.
    /// Called from a handler or listener, it does not wait.
    ///
    /// It is an error if the time ran out while the store was refusing outcomes.
    pub fn shutdown(&self, grace: Duration) -> Result<Shutdown> {
        self.node().shut_down(grace)
    }
}

impl Node {
    fn shut_down(self: &Arc<Self>, grace: Duration) -> Result<Shutdown> {
        let deadline = time::deadline(grace);
        if !self.stopping.swap(true, SeqCst) {
            self.pool.stop_all(Stop::Shutdown);
            self.pool.take_back(true);
            self.pulse.beat();
            if self.threads.is_dispatching() {
                self.threads.dispatcher.ring();
            } else {
                self.close();
            }
        }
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
        self.waiters.close();
        let unfinished = self.pool.unfinished();
        self.trouble().filter(|_| !unfinished.is_empty()).map_or(Ok(Shutdown { unfinished }), Err)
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

    /// In memory nothing else could run the tasks that are due, so the last handle waits for them.
    fn drain(self: &Arc<Self>) {
        self.draining.store(true, SeqCst);
        let _ = self.block_until(None, || {
            let kinds = self.kinds.handled();
            Ok((!self.read(|unit| query::has_due_work(unit, &kinds))?).then_some(()))
        });
    }

    fn abandon(self: &Arc<Self>) {
        match self.shut_down(GRACE_ON_DROP) {
            Ok(Shutdown { unfinished }) if unfinished.is_empty() || self.is_own_thread() => {}
            Ok(Shutdown { unfinished }) => {
                guard::warn(format_args!("the queue was dropped with {} tasks still running", unfinished.len()));
            }
            Err(error) => guard::warn(format_args!("the queue was dropped with outcomes not stored: {error}")),
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let node = &self.0;
        if !node.is_open() {
            // The user has chosen a grace, and it is not added to.
            return;
        }
        if node.store.shared().is_some() || node.clock.is_manual() || std::thread::panicking() {
            return node.abandon();
        }
        let drain = {
            let node = node.clone();
            move || {
                node.drain();
                node.abandon();
            }
        };
        if !node.is_own_thread() {
            drain();
        } else if std::thread::Builder::new().name("taskloom-closer".into()).spawn(drain).is_err() {
            node.abandon();
        }
    }
}
