//! What a node reports of itself.

use crate::{Error, NodeId, TaskId};

/// One node at one moment; see [`Queue::health`](crate::Queue::health).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Health {
    /// The id of its lease, if it has handlers or pulls tasks.
    pub node: Option<NodeId>,
    /// Whether shutdown has begun.
    pub closed: bool,
    /// Why its last commit failed, or its threads could not be started. It keeps trying the store.
    pub error: Option<Error>,
    /// How many threads its pools have, with the spares that stand in for overdue handlers.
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

/// What a shutdown left.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shutdown {
    /// The tasks that this node still held at the deadline. It keeps their lease until their handlers
    /// return and their outcomes are stored. If the process ends first, they go back at no cost.
    pub unfinished: Vec<TaskId>,
}
