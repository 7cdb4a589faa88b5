//! Channels in memory, whose publishers never wait for a subscriber.

mod log;
mod registry;
mod source;
mod tombstones;

pub use registry::{ChannelRegistry, RegistryBuilder, RegistryListener};

use self::log::Log;
use super::{ChannelInfo, Event, Events, Reader, Subscription};
use crate::Result;
use std::fmt;
use std::sync::Arc;

/// One channel of a [`ChannelRegistry`]. Clones are cheap, and any of them keeps it from being evicted.
///
/// ```
/// use std::time::Duration;
///
/// let progress = taskloom::channel::ChannelRegistry::new().channel("progress");
/// let cursor = progress.publish(10);
/// progress.publish(20);
/// assert_eq!(*progress.events(cursor)?.next_timeout(Duration::ZERO)?.value(), 20);
/// # Ok::<(), taskloom::Error>(())
/// ```
pub struct Channel<E>(Arc<Log<E>>);

impl<E: Send + Sync + 'static> Channel<E> {
    /// Adds an event and returns its seq. A subscriber whose queue is full loses its oldest events.
    pub fn publish(&self, value: E) -> u64 {
        self.0.publish(value)
    }

    /// Replays what the ring has after `after_seq` and goes on live, calling `subscriber` on a thread
    /// of its own.
    ///
    /// # Errors
    /// [`FutureCursor`](crate::Error::FutureCursor) if `after_seq` is past [`last_seq`](Self::last_seq);
    /// [`TooLarge`](crate::Error::TooLarge) if the channel's name is over 1 KiB.
    pub fn subscribe(
        &self,
        after_seq: u64,
        subscriber: impl FnMut(&Event<E>) + Send + 'static,
    ) -> Result<Subscription> {
        self.reader(after_seq).subscribe(subscriber)
    }

    /// Like [`subscribe`](Self::subscribe), as a blocking iterator.
    pub fn events(&self, after_seq: u64) -> Result<Events<E>> {
        self.reader(after_seq).events()
    }

    /// Reads after `after_seq` with options, such as a filter.
    pub fn reader(&self, after_seq: u64) -> Reader<E> {
        let channel = self.clone();
        Reader::new(move |filter| source::open(channel.0.clone(), after_seq, filter))
    }

    /// The channel's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Names this run of seqs. It outlasts an eviction, and differs for any other channel or registry, so a
    /// client that keeps it with its cursor can tell whether that cursor still means anything.
    pub fn run_id(&self) -> u64 {
        self.0.run_id
    }

    /// The newest seq. Subscribe after it to get only what is published from now on.
    pub fn last_seq(&self) -> u64 {
        self.0.last_seq()
    }

    /// The channel's figures.
    pub fn info(&self) -> ChannelInfo {
        self.0.info()
    }
}

impl<E> Clone for Channel<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A channel is idle only once its last handle is gone, so this spares `publish` a look at the clock.
impl<E> Drop for Channel<E> {
    fn drop(&mut self) {
        self.0.touch();
    }
}

impl<E> fmt::Debug for Channel<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.0.name).finish()
    }
}
