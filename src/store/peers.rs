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

    /// Whether the store is a server, where each read is a round trip and only its lease tells that a node has died.
    fn is_server(&self) -> bool {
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

/// What some commits have changed: of which kinds they have moved tasks, and of which they have set timers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Topics {
    pub tasks: KindSet,
    pub timers: KindSet,
}

impl Topics {
    /// This also stands for changes that concern every node, such as a pause or a cancel.
    pub const ALL: Self = Self { tasks: KindSet::ALL, timers: KindSet::ALL };

    pub fn add(&mut self, other: Self) {
        self.tasks.add(other.tasks);
        self.timers.add(other.timers);
    }
}

/// One bit for each kind. Kinds share bits, so it may seem to have more than were added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct KindSet(pub u32);

impl KindSet {
    pub const ALL: Self = Self(u32::MAX);

    /// Stands among the timers for the expiries of all kinds. No kind has this name.
    pub fn expiries() -> Self {
        Self::of("")
    }

    pub fn of(kind: &str) -> Self {
        Self(1 << (crc32fast::hash(kind.as_bytes()) % u32::BITS))
    }

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}
