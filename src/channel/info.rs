//! The figures of one channel.

use crate::{Error, Result};
use serde::Serialize;

/// Which seqs a channel still has: those above `pruned`, up to and including `last_seq`.
///
/// A channel that was never published to has zero for both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The newest seq that is gone.
    pub pruned: u64,
    /// The newest seq that was ever given out.
    pub last_seq: u64,
}

impl Span {
    /// Refuses a cursor that this channel cannot have given out. Following it would skip events in silence.
    pub(super) fn admit(self, cursor: u64) -> Result<()> {
        if cursor > self.last_seq {
            return Err(Error::FutureCursor { cursor, last_seq: self.last_seq });
        }
        Ok(())
    }
}

/// A channel's figures at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChannelInfo {
    /// The channel's name.
    pub name: String,
    /// The oldest seq that can be replayed, or the next one if there is none. A cursor below
    /// `first_seq - 1` is stale: its first event will report [`missed`](super::Event::missed) ones.
    pub first_seq: u64,
    /// The newest seq. A cursor above it is refused with [`Error::FutureCursor`].
    pub last_seq: u64,
    /// Its subscriptions and iterators in this registry, or in these persistent channels.
    pub subscribers: usize,
    /// Events pushed out of subscribers' queues, summed over them. A persistent channel drops none.
    pub dropped: u64,
}

impl ChannelInfo {
    pub(super) fn new(name: &str, span: Span, subscribers: usize, dropped: u64) -> Self {
        let first_seq = span.pruned.saturating_add(1);
        Self { name: name.into(), first_seq, last_seq: span.last_seq, subscribers, dropped }
    }
}
