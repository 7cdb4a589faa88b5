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
    /// The kinds of which users have inserted incoming rows.
    pub incoming: KindSet,
}

impl Topics {
    /// This also stands for changes that concern every node, such as a pause or a cancel.
    pub const ALL: Self = Self { tasks: KindSet::ALL, timers: KindSet::ALL, incoming: KindSet::ALL };

    /// What a node has said of its commits, in which every kind twice over stands for [`ALL`](Self::ALL).
    #[cfg(any(feature = "redis", feature = "postgres"))]
    pub fn announced(tasks: KindSet, timers: KindSet) -> Self {
        match (tasks, timers) {
            (KindSet::ALL, KindSet::ALL) => Self::ALL,
            _ => Self { tasks, timers, ..Self::default() },
        }
    }

    #[cfg(any(feature = "postgres", feature = "redis"))]
    pub fn includes(self, mut other: Self) -> bool {
        other.add(self);
        other == self
    }

    #[cfg(any(feature = "postgres", feature = "redis"))]
    pub fn add(&mut self, other: Self) {
        self.tasks.add(other.tasks);
        self.timers.add(other.timers);
        self.incoming.add(other.incoming);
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
