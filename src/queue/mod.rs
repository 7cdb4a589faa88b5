//! The threads: the queue's handle, its pool, the advisor chain, listeners, timers and leases.
//! They carry work to the rules and back, and decide no transition.
//!
//! Lock order: `Node::leader` first, then the store's own lock or any one other. No user code runs
//! under any of them, except listeners under their own.

mod access;
mod advisor;
mod builder;
mod bulk;
mod context;
mod feed;
mod handle;
mod handlers;
mod health;
mod inspect;
mod listener;
mod lock;
mod map;
mod node;
mod pool;
mod pull;
#[cfg(test)]
mod resends;
mod rest;
mod schedules;
mod shared;
mod shutdown;
mod steer;
mod submit;
pub mod testing;
mod threads;
mod transaction;

pub use advisor::{Advisor, Chain};
pub use builder::Builder;
pub use context::{ChildOutputs, Context};
pub use feed::{Change, Watch};
pub use handle::TaskHandle;
pub use health::Health;
pub use inspect::{KindInfo, Records};
pub use listener::{Listener, listener_fn};
pub use lock::Lock;
pub use map::Map;
pub use pull::Leased;
pub use shared::SharedMap;
pub use shutdown::Shutdown;

use node::Node;
use std::fmt;
use std::sync::{Arc, Weak};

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
pub struct Queue(Arc<Owner>);

/// Shuts the node down when the last `Queue` has gone.
struct Owner(Arc<Node>);

impl Queue {
    /// Begins to set up a queue.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A handle that does not keep the queue open. Give this to handlers and listeners: a `Queue`
    /// that the queue itself holds is never the last one dropped.
    pub fn downgrade(&self) -> WeakQueue {
        WeakQueue(Arc::downgrade(&self.0))
    }

    fn node(&self) -> &Arc<Node> {
        &self.0.0
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("workers", &self.node().settings.workers).finish_non_exhaustive()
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
