//! The contract between persistent channels and the log that keeps their events.

use crate::channel::Span;
use crate::{Error, Json, Result};
use std::any::Any;
use std::ops::Range;
use std::time::Duration;

/// A log of events by channel. Implement it to put your own behind
/// [`PersistentChannels::with_store`](super::PersistentChannels::with_store).
///
/// A channel's seqs count up from 1 with no gap but its [`leaps`](Self::leaps), and are never given out
/// twice, even after all its events were pruned. An event becomes readable no sooner than those before
/// it. Report failures as a [`StoreError`](crate::StoreError).
pub trait ChannelStore: Any + Send + Sync {
    /// Stores all the batches in order, or none, and returns the seq of the last event of each.
    /// A channel may have several. The store notes the time, by its own clock, for [`Retention::max_age`].
    ///
    /// After a call that was in doubt, there may be one with no batches. Once that has succeeded, the earlier
    /// one must be readable, or never take effect.
    fn append(&self, batches: &[Append]) -> Result<Vec<u64>>;

    /// The oldest events that are kept after `after_seq`, in order, for at most one `step`.
    /// It returns at least one if there is any, and stops at a leap.
    fn read(&self, channel: &str, after_seq: u64, step: Step) -> Result<Vec<StoredEvent>>;

    /// The span of each of these channels, in the same order.
    fn spans(&self, channels: &[&str]) -> Result<Vec<Span>>;

    /// The seqs that the channel has passed over, or will with its next event. By default there are none.
    ///
    /// A store that may have lost its last writes cannot tell which seqs readers hold, so it leaps past all
    /// that they might. A cursor within a leap is good, and a leap does not count as missed events.
    fn leaps(&self, _channel: &str) -> Result<Vec<Range<u64>>> {
        Ok(Vec::new())
    }

    /// Up to `limit` channels that were appended to and not removed, in byte order of name, starting after `after`.
    fn channels(&self, after: Option<&str>, limit: usize) -> Result<Vec<(String, Span)>>;

    /// Deletes events from the old end while `retention` [expires](Retention::expires) them, for at
    /// most one `step`, and returns how many. It is called again until that is 0.
    fn prune(&self, channel: &str, retention: Retention, step: Step) -> Result<u64>;

    /// If the channel has no events, deletes it and its cursors, all or nothing, and returns `true`. That includes
    /// a channel that does not exist. Otherwise it changes nothing. By default it fails with [`Error::Invalid`].
    ///
    /// The channel's seqs must still not be given out again. So keep one number for the whole store, the highest seq
    /// of any removed channel, and have each new channel [leap](Self::leaps) past it.
    fn remove_if_empty(&self, _channel: &str) -> Result<bool> {
        Err(Error::invalid("this channel store cannot remove channels; it does not implement remove_if_empty"))
    }

    /// The cursor that was last stored for this consumer, or 0.
    fn cursor(&self, channel: &str, consumer: &str) -> Result<u64>;

    /// Stores a consumer's cursor. A cursor of 0 need take no room.
    fn set_cursor(&self, channel: &str, consumer: &str, seq: u64) -> Result<()>;

    /// Blocks for up to `timeout`, and says whether anyone else may have appended since the last
    /// call returned. A needless `true` is harmless, and so is an early `false`.
    ///
    /// One thread calls it, over and over, while there are subscribers. The default polls every 10 ms.
    fn wait_for_others(&self, timeout: Duration) -> Result<bool> {
        std::thread::sleep(timeout.min(Duration::from_millis(10)));
        Ok(true)
    }

    /// Ends the current [`wait_for_others`](Self::wait_for_others) and any later one early, because the
    /// channels are closing. Without it, closing waits out one call.
    fn interrupt(&self) {}
}

/// Events to add to one channel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Append {
    /// The channel's name.
    pub channel: std::sync::Arc<str>,
    /// At least one event.
    pub events: Vec<Json>,
}

/// An event as a store returns it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredEvent {
    /// Its seq.
    pub seq: u64,
    /// Its JSON text, which the store need not check.
    pub json: Vec<u8>,
}

/// How much work to do at once. The event that reaches either bound is the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// A number of events.
    pub events: usize,
    /// A number of bytes of JSON.
    pub bytes: usize,
}

impl Step {
    /// Counts an event of `bytes` against the step, and says whether there is room for another.
    pub fn spend(&mut self, bytes: usize) -> bool {
        self.events = self.events.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(bytes);
        self.events > 0 && self.bytes > 0
    }
}

/// Which events a persistent channel keeps. An event goes when it is past either bound, read or not.
///
/// ```
/// use std::time::Duration;
/// use taskloom::channel::Retention;
///
/// let a_day_at_most = Retention::count(1_000_000).and_age(Duration::from_secs(86_400));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Events at least this old are deleted.
    pub max_age: Option<Duration>,
    /// All but this many of each channel's newest events are deleted.
    pub max_count: Option<u64>,
}

impl Retention {
    /// Keeps everything, as is the default.
    pub const FOREVER: Self = Self { max_age: None, max_count: None };

    /// Keeps events for `age`.
    pub const fn age(age: Duration) -> Self {
        Self::FOREVER.and_age(age)
    }

    /// Keeps the newest `count` events of each channel.
    pub const fn count(count: u64) -> Self {
        Self { max_age: None, max_count: Some(count) }
    }

    /// Also deletes events once they are `age` old.
    pub const fn and_age(self, age: Duration) -> Self {
        Self { max_age: Some(age), ..self }
    }

    /// Whether to delete an event that is `age` old and has `newer` events after it.
    pub fn expires(self, age: Duration, newer: u64) -> bool {
        self.max_age.is_some_and(|max| age >= max) || self.max_count.is_some_and(|max| newer >= max)
    }
}
