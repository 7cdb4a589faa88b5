//! How a node is doing.

use super::Queue;
use super::pool::Stop;
use crate::{Error, NodeId, TaskId};

/// One node at one moment; see [`Queue::health`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Health {
    /// The id of its lease, if it has handlers or pulls tasks.
    pub node: Option<NodeId>,
    /// Whether shutdown has begun.
    pub closed: bool,
    /// Why its last commit failed, or its threads could not be started. It keeps trying the store.
    pub error: Option<Error>,
    /// How many workers it has started.
    pub workers: usize,
    /// The tasks whose handlers are running.
    pub running: Vec<TaskId>,
    /// Those of them that are past their timeout and have not returned.
    pub overdue: Vec<TaskId>,
    /// The kinds that it is resting after many failures in a row.
    pub resting: Vec<String>,
    /// Whether its listeners are so far behind that claims and submits are paused.
    pub listeners_behind: bool,
}

impl Health {
    /// Whether there is nothing to look into.
    pub fn is_ok(&self) -> bool {
        let unhindered = self.overdue.is_empty() && self.resting.is_empty() && !self.listeners_behind;
        unhindered && !self.closed && self.error.is_none()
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
        let (mut running, mut overdue) = (Vec::new(), Vec::new());
        for desk in &node.pool.desks {
            if let Some(current) = &desk.state.lock().current {
                running.push(current.claim.id);
                overdue.extend(desk.is_raised(Stop::Timeout).then_some(current.claim.id));
            }
        }
        let resting = node.kinds.with(|kinds| {
            kinds.iter().filter(|known| known.rest.until(node).is_some()).map(|known| known.name.to_string()).collect()
        });
        Health {
            node: node.lease(),
            closed: !node.is_open(),
            error: node.trouble(),
            workers: node.threads.workers(),
            running,
            overdue,
            resting,
            listeners_behind: node.observers.is_behind(),
        }
    }
}
