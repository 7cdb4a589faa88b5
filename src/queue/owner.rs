//! The handle that keeps a node open, and shuts it down.

use super::advisor::Advisors;
use crate::runtime::{Node, Runtime};
use crate::{Result, Shutdown};
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// A task queue: one node of a store, with a pool of workers once it has a handler.
///
/// Clones share everything. Dropping the last one shuts the queue down with 5 s of grace; in memory
/// it first runs the tasks that are due. A child of `fork` cannot use its parent's queue, and gets errors.
///
/// ```
/// use taskloom::{Kind, Queue};
///
/// const SQUARE: Kind<u64, u64> = Kind::new("square");
///
/// let queue = Queue::builder().workers(2).in_memory()?;
/// queue.register(SQUARE, |_ctx, n| Ok(n * n));
/// assert_eq!(queue.submit(SQUARE.task(12))?.wait()?, 144);
/// # Ok::<(), taskloom::Error>(())
/// ```
#[derive(Clone)]
pub struct Queue(pub(super) Arc<Owner>);

/// Shuts the node down when the last `Queue` has gone.
pub(super) struct Owner {
    pub runtime: Runtime,
    pub advisors: Advisors,
}

impl Queue {
    /// A handle that does not keep the queue open. Give this to handlers and listeners: a `Queue`
    /// that the queue itself holds is never the last one dropped.
    pub fn downgrade(&self) -> WeakQueue {
        WeakQueue(Arc::downgrade(&self.0))
    }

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
        Ok(Shutdown { unfinished: self.0.runtime.shut_down(grace / 2, grace)? })
    }

    /// Like [`shutdown`](Self::shutdown), but asks the running handlers to stop at once, as suits Ctrl-C.
    /// It also hurries a shutdown that is under way.
    pub fn shutdown_now(&self, grace: Duration) -> Result<Shutdown> {
        Ok(Shutdown { unfinished: self.0.runtime.shut_down(Duration::ZERO, grace)? })
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        &self.0.runtime.node
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("workers", &self.node().settings.workers).finish_non_exhaustive()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.runtime.release();
    }
}

/// A queue that may have been dropped; see [`Queue::downgrade`].
#[derive(Clone, Debug, Default)]
pub struct WeakQueue(Weak<Owner>);

impl WeakQueue {
    /// The queue, if any `Queue` of it is left.
    pub fn upgrade(&self) -> Option<Queue> {
        self.0.upgrade().map(Queue)
    }
}
