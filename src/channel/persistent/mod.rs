//! Channels that store each event first, so that their subscribers lose nothing.

mod hub;
mod pages;
mod permits;
mod source;
mod store;
mod topic;

pub use store::{Append, ChannelStore, Retention, Step, StoredEvent};

use super::{ChannelInfo, Event, Events, Reader, Subscription};
use crate::chunks::{self, ChunkSize};
use crate::{Error, Json, Limit, Result};
use hub::{Hub, STEP};
use serde::Serialize;
use serde::de::DeserializeOwned;
use source::{Start, StoreReader};
use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

/// The channels of one store, with events of type `E`. Clones share the store, which closes when
/// they and all their channels and subscribers are gone.
///
/// ```
/// use taskloom::channel::PersistentChannels;
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("events.db");
///
/// PersistentChannels::open(&path)?.channel("orders").publish(("A-1", 3))?;
///
/// // Later, or in another process:
/// let orders = PersistentChannels::<(String, u32)>::open(&path)?.channel("orders");
/// let subscription = orders.subscribe(0, |event| println!("{:?}", event.value()))?;
/// # Ok::<(), taskloom::BoxError>(())
/// ```
pub struct PersistentChannels<E> {
    hub: Arc<Hub>,
    event: PhantomData<fn() -> E>,
}

impl<E> PersistentChannels<E> {
    /// Channels over a store of your own.
    pub fn with_store(store: impl ChannelStore) -> Self {
        Self { hub: Arc::new(Hub::new(Box::new(store))), event: PhantomData }
    }

    /// The same channels with another event type. [`Json`] reads any event as it is stored.
    pub fn typed<T>(&self) -> PersistentChannels<T> {
        PersistentChannels { hub: self.hub.clone(), event: PhantomData }
    }

    /// The channel of this name. It takes no room in the store until its first event, and calls on
    /// it fail if the name is over 1 KiB.
    pub fn channel(&self, name: impl AsRef<str>) -> PersistentChannel<E> {
        PersistentChannel { hub: self.hub.clone(), name: name.as_ref().into(), event: PhantomData }
    }

    /// The figures of every channel that was published to and not removed, in order of name, read a page at a time.
    pub fn list(&self) -> impl Iterator<Item = Result<ChannelInfo>> {
        let core = &self.hub.core;
        core.channels().map(|channel| channel.map(|(name, span)| core.info(&name, span)))
    }

    /// Deletes what `retention` does not keep from every channel in the store, in short steps, and
    /// returns how many events went.
    pub fn prune(&self, retention: Retention) -> Result<u64> {
        self.hub.core.prune_all(retention, None)
    }

    /// Has a thread [`prune`](Self::prune) now and after every `interval`, while the store is open.
    /// It replaces any earlier retention; [`Retention::FOREVER`] stops it. Until then nothing is deleted.
    pub fn set_retention(&self, retention: Retention, interval: Duration) -> Result<()> {
        self.hub.set_retention(retention, interval)
    }

    /// Stores batches whose names and events are within their limits, all or none, and returns their last seqs.
    pub(crate) fn append_all(&self, batches: &[Append]) -> Result<Vec<u64>> {
        self.hub.core.append_all(batches)
    }

    /// Looks for a batch's events among those after `after_seq`, and returns the seq of the last.
    pub(crate) fn find(&self, batch: &Append, mut after_seq: u64) -> Result<Option<u64>> {
        let wanted = || batch.events.iter().map(|json| json.as_str().as_bytes());
        let mut latest = VecDeque::new();
        loop {
            let step = self.hub.core.query(|store| store.read(&batch.channel, after_seq, STEP))?;
            if step.is_empty() {
                return Ok(None);
            }
            for StoredEvent { seq, json } in step {
                after_seq = seq;
                if latest.len() == batch.events.len() {
                    latest.pop_front();
                }
                latest.push_back(json);
                if latest.iter().map(Vec::as_slice).eq(wanted()) {
                    return Ok(Some(seq));
                }
            }
        }
    }
}

impl<E> Clone for PersistentChannels<E> {
    fn clone(&self) -> Self {
        self.typed()
    }
}

impl<E> fmt::Debug for PersistentChannels<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PersistentChannels").finish_non_exhaustive()
    }
}

/// One channel of [`PersistentChannels`]. Clones are cheap.
pub struct PersistentChannel<E> {
    hub: Arc<Hub>,
    name: Arc<str>,
    event: PhantomData<fn() -> E>,
}

impl<E: Serialize> PersistentChannel<E> {
    /// Stores an event and returns its seq. Threads that publish at the same time share a commit.
    ///
    /// After an error the event is not stored, unless the error [is in doubt](Error::is_in_doubt).
    /// NaN, infinity and more than 16 MiB of JSON are refused.
    pub fn publish(&self, value: E) -> Result<u64> {
        self.hub.core.append(self.prepare(&value)?)
    }

    /// Stores the events in order, and returns the seq of the last, or the channel's last seq if
    /// there are none.
    ///
    /// It commits up to 2,048 events or 1 MiB at a time, so other publishers' events may come between.
    /// What the iterator has yielded is stored within about 100 ms, even if it then blocks. After an error, [`Error::Batch`] says how many were stored.
    pub fn publish_all(&self, values: impl IntoIterator<Item = E>) -> Result<u64> {
        Limit::Name.check(self.name.len())?;
        let (mut last_seq, mut stored, mut read) = (None, 0, Ok(()));
        let events = values.into_iter().map(|value| Json::encode(&value, Limit::Event));
        let events = events.map_while(|event| event.map_err(|error| read = Err(error)).ok());
        let size = ChunkSize { items: STEP.events, items_at_length: STEP.events, bytes: STEP.bytes };
        let (core, name) = (&self.hub.core, &self.name);
        let published = chunks::store_in_background(events, Json::len, size, |events| {
            let count = events.len() as u64;
            last_seq = Some(core.append(Append { channel: name.clone(), events })?);
            stored += count;
            Ok(())
        });
        published.and(read).map_err(|error| Error::Batch { stored, source: Arc::new(error) })?;
        last_seq.map_or_else(|| self.last_seq(), Ok)
    }

    pub(crate) fn prepare(&self, value: &E) -> Result<Append> {
        Limit::Name.check(self.name.len())?;
        Ok(Append { channel: self.name.clone(), events: vec![Json::encode(value, Limit::Event)?] })
    }
}

impl<E: DeserializeOwned + Send + Sync + 'static> PersistentChannel<E> {
    /// Replays what is stored after `after_seq` and goes on live, with the events of every process,
    /// calling `subscriber` on a thread of its own.
    ///
    /// An event that does not decode as `E` is skipped, counted in the next one's
    /// [`missed`](Event::missed), and reported to [`Reader::on_error`].
    ///
    /// # Errors
    /// [`Error::FutureCursor`] if `after_seq` is past [`last_seq`](Self::last_seq).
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
        self.read_from(Start::After(after_seq))
    }

    /// Reads from where the consumer of this name left off, or from the start.
    ///
    /// An event is handled once the subscriber returns, or the iterator is asked for the next. The cursor
    /// passes no other event: after a panic, an error from [`try_subscribe`](Reader::try_subscribe) or an
    /// event that does not decode, the consumer reports [`Error::Unhandled`] and tries the same event again.
    /// [`set_cursor`](Self::set_cursor) skips it.
    ///
    /// The cursor is stored every 100 ms and on close, so a crash can repeat events but never skips one.
    /// Run one reader for a name at a time: two would each get every event.
    pub fn consumer(&self, name: impl Into<String>) -> Reader<E> {
        self.read_from(Start::Consumer(name.into()))
    }

    fn read_from(&self, start: Start) -> Reader<E> {
        let (hub, name) = (self.hub.clone(), self.name.clone());
        Reader::new(move |filter| Ok(Box::new(StoreReader::open(hub, name, start, filter)?)))
    }
}

impl<E> PersistentChannel<E> {
    /// The channel's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The newest seq in the store. Subscribe after it to get only what is published from now on.
    pub fn last_seq(&self) -> Result<u64> {
        self.span().map(|span| span.last_seq)
    }

    /// The channel's figures.
    pub fn info(&self) -> Result<ChannelInfo> {
        self.span().map(|span| self.hub.core.info(&self.name, span))
    }

    /// Like [`PersistentChannels::prune`], for this channel alone.
    pub fn prune(&self, retention: Retention) -> Result<u64> {
        self.hub.core.prune(&self.name, self.span()?, retention, None)
    }

    /// Deletes the channel with its events and its consumers' cursors, in short steps, so that nothing of it is left
    /// in the store. Returns `false` if an event was published meanwhile: the channel then stays, with its cursors.
    ///
    /// Seqs are never used again, so from now on every new channel of the store, of this name or another, begins
    /// above this one's last seq. An old cursor stays good, and a running reader goes on with the next event that is
    /// published. [`missed`](Event::missed) may leave out the events that were removed.
    ///
    /// ```
    /// let channels = taskloom::channel::PersistentChannels::in_memory();
    /// let chat = channels.channel("chat-7");
    /// assert_eq!(chat.publish("hello")?, 1);
    /// assert!(chat.remove()?);
    /// assert_eq!(channels.list().count(), 0);
    /// assert_eq!(chat.publish("hello again")?, 2);
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn remove(&self) -> Result<bool> {
        Limit::Name.check(self.name.len())?;
        self.hub.core.remove(&self.name)
    }

    /// The stored cursor of a [`consumer`](Self::consumer), or 0 if it has none.
    pub fn cursor(&self, consumer: &str) -> Result<u64> {
        Limit::Name.check(self.name.len().max(consumer.len()))?;
        self.hub.core.query(|store| store.cursor(&self.name, consumer))
    }

    /// Moves the cursor of a consumer that is not running, to replay or skip events. 0 forgets it.
    pub fn set_cursor(&self, consumer: &str, seq: u64) -> Result<()> {
        Limit::Name.check(self.name.len().max(consumer.len()))?;
        self.hub.core.admit(&self.name, seq)?;
        self.hub.core.ask(|store| store.set_cursor(&self.name, consumer, seq))
    }

    fn span(&self) -> Result<super::Span> {
        Limit::Name.check(self.name.len())?;
        self.hub.core.span(&self.name)
    }

    /// The store, if it is an `S`.
    pub(crate) fn store<S: ChannelStore>(&self) -> Option<&S> {
        (&*self.hub.core.store as &dyn std::any::Any).downcast_ref()
    }
}

impl<E> Clone for PersistentChannel<E> {
    fn clone(&self) -> Self {
        Self { hub: self.hub.clone(), name: self.name.clone(), event: PhantomData }
    }
}

impl<E> fmt::Debug for PersistentChannel<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PersistentChannel").field(&self.name).finish()
    }
}
