//! Waiting: for one task, or until there is nothing to do.

use super::{Queue, steer};
use crate::rules::query;
use crate::runtime::{Node, Ticket};
use crate::{Counts, Error, Kind, Result, TaskId};
use serde::de::DeserializeOwned;
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// A submitted task's id and, in time, its result. Dropping it does not cancel the task.
///
/// It keeps its result whatever is purged, and keeps no thread alive.
///
/// ```
/// # use taskloom::{Error, Kind, Queue};
/// const PARSE: Kind<String, u32> = Kind::new("parse");
/// # let queue = Queue::builder().in_memory()?;
/// queue.register(PARSE, |_, text| Ok(text.parse()?));
///
/// match queue.submit(PARSE.task("seven".into()))?.wait() {
///     Ok(number) => println!("{number}"),
///     Err(Error::Failed { failure, .. }) => assert_eq!(failure.message(), "invalid digit found in string"),
///     Err(other) => return Err(other),
/// }
/// # Ok(())
/// ```
pub struct TaskHandle<O> {
    node: Weak<Node>,
    ticket: Arc<Ticket>,
    is_new: bool,
    output: PhantomData<fn() -> O>,
}

impl<O> TaskHandle<O> {
    pub(super) fn new(node: &Arc<Node>, ticket: Arc<Ticket>, is_new: bool) -> Self {
        Self { node: Arc::downgrade(node), ticket, is_new, output: PhantomData }
    }

    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.ticket.id
    }

    /// Whether this submit queued the task, rather than finding a live or completed one with its key.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Cancels the task; see [`Queue::cancel`]. It fails with [`Error::Closed`] after a shutdown.
    pub fn cancel(&self) -> Result<bool> {
        let node = self.node.upgrade().ok_or(Error::Closed)?;
        steer::cancel_on(&node, self.id())
    }
}

impl<O: DeserializeOwned> TaskHandle<O> {
    /// Blocks until the task has ended, on any node, and gives its output.
    ///
    /// The error is [`Error::Failed`], [`Error::Cancelled`], [`Error::Expired`], or [`Error::Closed`] after a
    /// shutdown. On one of the queue's own threads it is [`Error::WouldDeadlock`], at once.
    pub fn wait(&self) -> Result<O> {
        self.wait_for(None)
    }

    /// Like [`wait`](Self::wait), but gives up with [`Error::TimedOut`]. The task goes on.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<O> {
        self.wait_for(Some(timeout))
    }

    /// Like [`wait`](Self::wait), but gives `None` while the task is live. It works on the queue's own threads too.
    ///
    /// Until the handle has its result, each call reads the store once.
    pub fn try_wait(&self) -> Result<Option<O>> {
        if self.ticket.result().is_none() {
            self.look_up()?;
        }
        self.ticket.result().map(|result| result?.decode()).transpose()
    }

    fn look_up(&self) -> Result<()> {
        let node = self.node.upgrade().ok_or(Error::Closed)?;
        let Some(result) = node.read(|unit| query::results(unit, &[self.id()]))?.pop().flatten() else { return Ok(()) };
        if let Err(Error::NotFound(_) | Error::Forgotten) = result {
            // This node may have ended and purged it in one commit, and be about to say how it ended.
            node.await_publication();
        }
        self.ticket.resolve(result);
        Ok(())
    }

    fn wait_for(&self, timeout: Option<Duration>) -> Result<O> {
        match self.node.upgrade() {
            Some(node) => node.await_ticket(&self.ticket, timeout)?.decode(),
            None => self.ticket.result().unwrap_or(Err(Error::Closed))?.decode(),
        }
    }
}

impl<O> Clone for TaskHandle<O> {
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), ticket: self.ticket.clone(), ..*self }
    }
}

impl<O> fmt::Debug for TaskHandle<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("id", &self.id()).field("is_new", &self.is_new).finish()
    }
}

impl Queue {
    /// A handle for a task from its id, as one stored before a restart. It fails if there is no such
    /// task of this kind.
    pub fn handle<I, O>(&self, kind: Kind<I, O>, id: TaskId) -> Result<TaskHandle<O>> {
        let node = self.node();
        node.opener.check()?;
        // The ticket comes first, so that an end between the two is not missed.
        let ticket = node.waiters.ticket(id);
        let record = node.read(|unit| query::get(unit, id))?.ok_or(Error::NotFound(id))?;
        record.expect_kind(kind.names)?;
        match record.ending() {
            Some(ending) => ticket.resolve(ending.into_output(id)),
            None => node.watch_store()?,
        }
        Ok(TaskHandle::new(node, ticket, false))
    }

    /// Blocks until no task of a kind that has a handler here is due, running, retrying, sleeping or
    /// joining, on any node, and the listeners have heard everything. Returns those kinds' counts.
    ///
    /// Rows of those kinds that wait in `taskloom_incoming` count as due.
    ///
    /// It does not wait for a first run that lies in the future, or for a task that waits for mail.
    pub fn wait_idle(&self) -> Result<Counts> {
        self.idle_within(None)
    }

    /// Like [`wait_idle`](Self::wait_idle), but gives up with [`Error::TimedOut`].
    pub fn wait_idle_timeout(&self, timeout: Duration) -> Result<Counts> {
        self.idle_within(Some(timeout))
    }

    fn idle_within(&self, timeout: Option<Duration>) -> Result<Counts> {
        let node = self.node();
        // The counts when the store was last found idle, and how much the listeners then had to hear.
        let mut quiet: Option<(Counts, u64)> = None;
        node.block_until(timeout, || {
            loop {
                let unheard = quiet.is_some_and(|(_, posted)| node.observers.delivered() < posted);
                if !node.committer.unconfirmed.is_empty() {
                    node.tick()?;
                }
                if unheard || node.pool.outstanding.load(SeqCst) > 0 {
                    return Ok(None);
                }
                // A listener may have submitted more, so the store must be found unchanged after they are done.
                let kinds = node.kinds.handled();
                let Some(counts) = node.read(|unit| query::idle_counts(unit, &kinds))? else {
                    quiet = None;
                    return Ok(None);
                };
                if quiet.is_some_and(|(before, _)| before == counts) {
                    return Ok(Some(counts));
                }
                node.await_publication();
                quiet = Some((counts, node.observers.posted()));
            }
        })
    }
}
