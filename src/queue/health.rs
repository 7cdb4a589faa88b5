//! How a node is doing.

use super::Queue;

use crate::Health;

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
            workers: node.pool.workers(),
            running: node.pool.rounds(|_| true),
            overdue: node.pool.overdue(),
            alone,
            resting: resting.into_iter().map(String::from).collect(),
            listeners_behind: node.observers.is_behind(),
        }
    }
}
