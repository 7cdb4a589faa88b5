//! Where values live: in append-only chunks that all subscribers share, safe from a panicking `Drop`.

use crate::guard::Guarded;
use spin::Once;
use std::sync::Arc;

/// One event in a chunk.
pub(super) enum Slot<E> {
    Inline(Guarded<E>),
    /// A filter picked it. It lives apart, so that the filter's queue does not keep whole chunks alive.
    Own(Arc<Guarded<E>>),
}

/// Room for the events of consecutive seqs. The publisher fills it in order while readers follow.
pub(super) struct Chunk<E> {
    first_seq: u64,
    /// With `OnceLock`, publishing is a quarter slower and benchmark C2 falls behind its peer. These never spin:
    /// each has one writer, and readers only look.
    slots: Box<[Once<Slot<E>>]>,
}

impl<E> Chunk<E> {
    pub fn new(first_seq: u64, len: usize) -> Self {
        Self { first_seq, slots: std::iter::repeat_with(Once::new).take(len).collect() }
    }

    /// The seqs that it has room for.
    pub fn seqs(&self) -> std::ops::Range<u64> {
        self.first_seq..self.first_seq + self.slots.len() as u64
    }

    /// Each seq is filled once, under the channel's lock.
    #[inline]
    pub fn fill(&self, seq: u64, slot: Slot<E>) {
        self.slots[(seq - self.first_seq) as usize].call_once(|| slot);
    }

    /// The value of `seq`, if it belongs here and has been published.
    pub fn get(&self, seq: u64) -> Option<&E> {
        let index = usize::try_from(seq.wrapping_sub(self.first_seq)).ok()?;
        Some(match self.slots.get(index)?.get()? {
            Slot::Inline(value) => value,
            Slot::Own(value) => value,
        })
    }
}
