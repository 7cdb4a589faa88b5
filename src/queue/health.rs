//! How a node is doing.

use super::Queue;

use crate::{Error, NodeId, TaskId};
use std::sync::atomic::Ordering::SeqCst;

/// One node at one moment; see [`Queue::health`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Health {
    /// The id of its lease, if it has handlers or pulls tasks.
    pub node: Option<NodeId>,
    /// Whether shutdown has begun.
    pub closed: bool,
    /// Why its last commit failed, or its threads could not be started. It keeps trying the store.
    pub error: Option<Error>,
    /// How many threads its pool has, with the spares that stand in for overdue handlers.
    pub workers: usize,
    /// The tasks whose handlers are running.
    pub running: Vec<TaskId>,
    /// Those of them that have not returned 2 s after a timeout, a cancel or a lost lease.
    pub overdue: Vec<TaskId>,
    /// A task that was running in three crashes. The node claims nothing else until this has run alone.
    pub alone: Option<TaskId>,
    /// The kinds that it is resting after many failures in a row.
    pub resting: Vec<String>,
    /// Whether its listeners are so far behind that claims and submits are paused.
    pub listeners_behind: bool,
}

impl Health {
    /// Whether there is nothing to look into.
    pub fn is_ok(&self) -> bool {
        let unhindered = self.overdue.is_empty() && self.resting.is_empty() && !self.listeners_behind;
        unhindered && self.alone.is_none() && !self.closed && self.error.is_none()
    }
}

impl Queue {
    /// How this node is doing. It never waits for the store.
    ///
    /// ```
    /// # let queue = taskloom::Queue::builder().in_memory()?;
    /// assert!(queue.health().is_ok());
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn health(&self) -> Health {
        let node = self.node();
        if let Err(error) = node.opener.check() {
            return Health { error: Some(error), ..Health::default() };
        }
        let alone = node.pool.alone.lock().as_ref().map(|alone| alone.id);
        let mut resting = node.kinds.names(0);
        resting.retain(|kind| node.rests.holds(kind, &None, node.driver.instant()));
        Health {
            node: node.life.lease(),
            closed: !node.life.is_open(),
            error: node.committer.trouble.lock().clone(),
            workers: node.pool.workers.load(SeqCst),
            running: node.pool.rounds(|_| true),
            overdue: node.pool.overdue(),
            alone,
            resting: resting.into_iter().map(String::from).collect(),
            listeners_behind: node.observers.is_behind(),
        }
    }
}
