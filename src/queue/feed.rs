//! Watching the transitions of every node of the store.

use super::Queue;
use crate::rules::feed::{self, Changes, Position};
use crate::runtime::Node;
use crate::threads::ticker::Ticker;
use crate::{Change, Error, NodeId, Result};
use std::fmt;
use std::sync::Arc;

use std::time::Duration;

impl Queue {
    /// The transitions that any node stores from now on, in the order of their commits.
    ///
    /// Other processes need no change to take part. While a watch is open, each commit writes a little
    /// more; with none, nothing is written. A watch never holds anyone up: one that is more than 4,096
    /// commits behind loses the oldest, and [`Change::missed`] says how many.
    ///
    /// It sees only what is stored. So a claim stands for [`Started`](crate::Transition::Started), a claim that is given
    /// back for [`Requeued`](crate::Transition::Requeued), and state is reported when it is saved.
    ///
    /// ```
    /// # use taskloom::{Kind, Queue, Status, Transition};
    /// const PING: Kind<()> = Kind::new("ping");
    /// # let queue = Queue::builder().in_memory()?;
    /// let mut watch = queue.watch()?;
    /// let task = queue.submit(PING.task(()))?;
    ///
    /// let change = watch.next().unwrap()?;
    /// assert_eq!((change.id(), change.transition()), (task.id(), Transition::Submitted));
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn watch(&self) -> Result<Watch> {
        let node = self.node().clone();
        let (id, lapses) = (NodeId::random().0, node.peers().is_some());
        let position = self.steer(None, move |unit| feed::watch(unit, id, lapses))?;
        let mut watch = Watch { node, id, position, unread: Box::new(std::iter::empty()), renewer: None };
        if lapses {
            watch.renewer = Some(self.0.runtime.keep_renewing(id)?);
        }
        Ok(watch)
    }
}

/// A blocking iterator over every node's transitions; see [`Queue::watch`].
///
/// It ends when its queue shuts down, and goes on after an error of the store.
pub struct Watch {
    node: Arc<Node>,
    id: u64,
    position: Position,
    unread: Changes,
    renewer: Option<Ticker>,
}

impl Watch {
    /// The next change, or [`Error::TimedOut`], or [`Error::Closed`] once the queue has shut down.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Change> {
        self.next_within(Some(timeout))
    }

    fn next_within(&mut self, timeout: Option<Duration>) -> Result<Change> {
        loop {
            if let Some(change) = self.unread.next() {
                return Ok(change);
            }
            let poll = || self.node.read(|unit| feed::read(unit, self.position));
            let (changes, position) = match self.node.block_until(timeout, poll) {
                Err(Error::Closed) => poll()?.ok_or(Error::Closed)?,
                found => found?,
            };
            self.unread = changes;
            self.position = position;
        }
    }
}

impl Iterator for Watch {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Result<Change>> {
        Some(self.next_within(None)).filter(|next| !matches!(next, Err(Error::Closed)))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.renewer = None;
        let id = self.id;
        // If the store cannot be told, the watch lapses.
        let _ = self.node.write(move |unit| feed::unwatch(unit, id));
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
