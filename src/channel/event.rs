//! An event as a subscriber sees it.

use super::chunk::Chunk;
use crate::guard::Guarded;
use std::fmt;
use std::sync::Arc;

/// One event, as delivered to one subscriber.
///
/// Clones share the value, so `E` need not be `Clone`. An event from a [`Channel`](super::Channel)
/// keeps up to 127 of its neighbours in memory; to keep a few of many for long, copy their values.
pub struct Event<E> {
    pub(super) seq: u64,
    pub(super) missed: u64,
    pub(super) storage: Storage<E>,
}

/// What keeps an event's value alive.
pub(super) enum Storage<E> {
    /// The slot of the event's seq has been filled.
    Chunk(Arc<Chunk<E>>),
    Own(Arc<Guarded<E>>),
}

impl<E> Event<E> {
    /// Its place in the channel. Subscribe after this seq to go on from here.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// What was published.
    pub fn value(&self) -> &E {
        match &self.storage {
            Storage::Chunk(chunk) => chunk.get(self.seq).expect("an event is made only for a filled slot"),
            Storage::Own(value) => value,
        }
    }

    /// How many events this subscriber lost just before this one: pushed out of its queue, gone
    /// before it could replay them, or stored in a form that no longer decodes.
    ///
    /// Events that its filter turned down are not lost. Those that the filter never saw are.
    pub fn missed(&self) -> u64 {
        self.missed
    }
}

impl<E> Clone for Event<E> {
    fn clone(&self) -> Self {
        let storage = match &self.storage {
            Storage::Chunk(chunk) => Storage::Chunk(chunk.clone()),
            Storage::Own(value) => Storage::Own(value.clone()),
        };
        Self { storage, ..*self }
    }
}

impl<E: fmt::Debug> fmt::Debug for Event<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seq, missed, .. } = self;
        f.debug_struct("Event").field("seq", seq).field("missed", missed).field("value", self.value()).finish()
    }
}
