//! The side of a store that faces other nodes.

use crate::{NodeId, Result};
use std::time::Duration;

/// A store that outlives this process, and that other nodes may have open.
pub(crate) trait Peers {
    /// Blocks until another node has committed since the last call that said so, or for about `timeout`.
    /// It returns whom those commits concern, and may err towards more. One thread calls this.
    fn wait_for_change(&self, timeout: Duration) -> Result<Option<Topics>>;

    /// The longest wait for a change that would not hold up a shutdown, given `interrupt`.
    fn longest_wait(&self) -> Duration {
        Duration::from_millis(25)
    }

    /// Whether a few reads cost much less than a unit that could write, and hold nobody up.
    fn has_cheap_reads(&self) -> bool {
        false
    }

    /// Ends the wait for a change early, if the store can, because the node has closed.
    fn interrupt(&self) {}

    /// Shows that `node`'s process is alive for as long as the returned value is, if the store can.
    fn attend(&self, _node: NodeId) -> Result<Box<dyn Send>> {
        Ok(Box::new(()))
    }

    /// Whether `node`'s process is known to have died. If the store cannot tell, its lease decides.
    fn is_gone(&self, _node: NodeId) -> bool {
        false
    }

    /// Clears away what `attend` left of a node that has been declared dead.
    fn forget(&self, _node: NodeId) {}
}

/// A set of kinds, as one bit for each. Kinds share bits, which only wakes a node in vain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Topics(pub u64);

impl Topics {
    pub const ALL: Self = Self(u64::MAX);

    pub fn of(kind: &str) -> Self {
        Self(1 << (crc32fast::hash(kind.as_bytes()) % u64::BITS))
    }

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    /// Whether a node with these kinds should look at the store. One without any looks at what concerns all.
    pub fn concern(self, kinds: Self) -> bool {
        self == Self::ALL || self.0 & kinds.0 != 0
    }
}
