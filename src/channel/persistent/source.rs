//! A persistent channel's reader: a position that follows the store, and perhaps a stored cursor.

use super::hub::{Hub, STEP};
use super::pages::{Page, Version};
use super::topic::{Ahead, Topic};
use crate::channel::Event;
use crate::channel::event::Storage;
use crate::channel::source::{Closer, Filter, Source};
use crate::channel::waker::{Sleeper, check_deadline};
use crate::error::without_value;
use crate::guard::Guarded;
use crate::{Error, Limit, Result, guard};
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often a consumer's cursor is stored while it moves, and so how much work a crash repeats.
const SAVE_EVERY: Duration = Duration::from_millis(100);

/// Where a reader begins.
pub(super) enum Start {
    After(u64),
    Consumer(String),
}

/// A named consumer's cursor in the store.
struct Consumer {
    name: String,
    saved: u64,
    next_save: Instant,
}

pub(super) struct StoreReader<E> {
    hub: Arc<Hub>,
    channel: Arc<str>,
    topic: Arc<Topic>,
    joined: Version,
    sleeper: Sleeper,
    filter: Option<Filter<E>>,
    consumer: Option<Consumer>,
    fetched: Page,
    /// The last seq that was delivered, filtered out or counted in `missed`.
    position: u64,
    /// Lost since the last delivery.
    missed: u64,
    /// The last seq up to which everything is handled and every loss has been told.
    handled: u64,
    event: Option<Event<E>>,
}

impl<E: DeserializeOwned> StoreReader<E> {
    pub fn open(hub: Arc<Hub>, channel: Arc<str>, start: Start, filter: Option<Filter<E>>) -> Result<Self> {
        Limit::Name.check(channel.len())?;
        let (position, consumer) = match start {
            Start::After(seq) => (seq, None),
            Start::Consumer(name) => {
                Limit::Name.check(name.len())?;
                let saved = hub.core.query(|store| store.cursor(&channel, &name))?;
                (saved, Some(Consumer { name, saved, next_save: Instant::now() }))
            }
        };
        let (topic, joined) = hub.join(&channel)?;
        let reader = Self {
            topic,
            joined,
            hub,
            channel,
            sleeper: Sleeper::new(),
            filter,
            consumer,
            fetched: Page::default(),
            position,
            missed: 0,
            handled: position,
            event: None,
        };
        let span = reader.hub.core.admit(&reader.channel, position)?;
        reader.topic.advance(span.last_seq, &[]);
        Ok(reader)
    }

    /// Moves past the next fetched event, and makes it the current one if it is wanted. Says whether it was.
    fn examine(&mut self) -> Result<bool> {
        let Some(stored) = self.fetched.pop() else { return Ok(false) };
        let seq = stored.seq;
        self.missed += seq.saturating_sub(self.position).saturating_sub(1);
        self.position = seq;
        let value = match decode(&stored.json) {
            Ok(value) => Guarded::new(value),
            Err(reason) => {
                self.hold_back(&format!("it does not decode as the type asked for: {reason}"))?;
                self.missed += 1;
                return Err(Error::Undecodable { channel: self.channel.clone(), seq, reason: reason.into() });
            }
        };
        let wanted = match self.filter.as_ref().map_or(Ok(true), |filter| filter.try_wants(&value)) {
            Ok(wanted) => wanted,
            Err(panic) => {
                self.hold_back(&format!("its filter panicked: {panic}"))?;
                guard::warn(format_args!("a channel filter panicked: {panic:?}"));
                false
            }
        };
        if wanted {
            let missed = std::mem::take(&mut self.missed);
            self.event = Some(Event { seq, missed, storage: Storage::Own(Arc::new(value)) });
        }
        Ok(wanted)
    }

    /// Fetches what lies ahead, or else sleeps until there may be something.
    fn fetch(&mut self, deadline: Option<Instant>) -> Result<()> {
        self.fetched = Page::default();
        match self.topic.ahead_of(self.position, self.joined, &self.sleeper.waker) {
            Ahead::Nothing => {
                check_deadline(deadline)?;
                self.sleeper.sleep(deadline.into_iter().chain(self.save_due()).min());
                Ok(())
            }
            Ahead::Cached(page) => self.begin(page, self.position),
            Ahead::Stored(head) => {
                let read = || self.hub.core.query(|store| store.read(&self.channel, self.position, STEP));
                let page = self.topic.read(self.position, self.joined, read)?;
                self.begin(page, head)
            }
        }
    }

    /// Moves to the start of `page`, and counts what is gone before it. All up to `head` were stored before the
    /// page was read, so if it is empty they are gone.
    fn begin(&mut self, page: Page, head: u64) -> Result<()> {
        let gone = page.next_seq().map_or(head, |first| first.saturating_sub(1));
        self.missed += self.hub.core.count(&self.channel, self.position, gone)?;
        self.position = self.position.max(gone);
        self.fetched = page;
        Ok(())
    }
}

impl<E> StoreReader<E> {
    /// If this is a named consumer, goes back to before the event at `position`, and fails for `reason`.
    fn hold_back(&mut self, reason: &str) -> Result<()> {
        let Some(consumer) = &self.consumer else { return Ok(()) };
        let seq = self.position;
        self.position = seq.saturating_sub(1);
        self.missed += self.event.take().map_or(0, |event| event.missed);
        self.fetched = Page::default();
        Err(Error::Unhandled {
            channel: self.channel.clone(),
            consumer: consumer.name.as_str().into(),
            seq,
            reason: reason.into(),
        })
    }

    /// Takes all up to `position` as handled. A loss holds the cursor back until an event has told of it.
    fn acknowledge(&mut self) {
        if self.missed == 0 {
            self.handled = self.position;
        }
    }

    /// When the cursor is next to be stored, if it has moved.
    fn save_due(&self) -> Option<Instant> {
        self.consumer.as_ref().filter(|consumer| consumer.saved != self.handled).map(|consumer| consumer.next_save)
    }

    fn save(&mut self) -> Result<()> {
        let Some(consumer) = self.consumer.as_mut().filter(|consumer| consumer.saved != self.handled) else {
            return Ok(());
        };
        let stored = self.hub.core.ask(|store| store.set_cursor(&self.channel, &consumer.name, self.handled));
        // Even after a failure, so that a store that can still be read is read meanwhile.
        consumer.next_save = Instant::now() + if stored.is_ok() { SAVE_EVERY } else { SAVE_EVERY * 50 };
        stored.map(|()| consumer.saved = self.handled)
    }
}

impl<E: DeserializeOwned + Send + Sync + 'static> Source<E> for StoreReader<E> {
    fn next(&mut self, deadline: Option<Instant>) -> Result<Option<&Event<E>>> {
        self.event = None;
        let mut unwanted = 0;
        loop {
            self.acknowledge();
            if self.save_due().is_some_and(|due| Instant::now() >= due) {
                self.save()?;
            }
            let end = self.sleeper.waker.end();
            if self.position >= end {
                return Ok(None);
            }
            match self.fetched.next_seq() {
                Some(seq) if seq > end => return Ok(None),
                Some(_) => {
                    let is_wanted = self.examine()?;
                    if is_wanted {
                        return Ok(self.event.as_ref());
                    }
                    unwanted += 1;
                }
                None => {
                    // A long run of unwanted events must not outlast the timeout.
                    if unwanted >= STEP.events {
                        check_deadline(deadline)?;
                    }
                    self.fetch(deadline)?;
                }
            }
        }
    }

    fn closer(&self) -> Closer {
        let (hub, channel) = (self.hub.clone(), self.channel.clone());
        let (topic, waker) = (self.topic.clone(), self.sleeper.waker.clone());
        Box::new(move || {
            // Another process may have published since the watcher last looked.
            if let Ok(span) = hub.core.span(&channel) {
                topic.advance(span.last_seq, &[]);
            }
            waker.close_at(topic.head());
        })
    }

    fn reject(&mut self, reason: &str) -> Result<()> {
        self.hold_back(reason)
    }

    fn finish(&mut self) -> Result<()> {
        self.acknowledge();
        let saved = self.save();
        self.consumer = None;
        saved
    }
}

impl<E> Drop for StoreReader<E> {
    fn drop(&mut self) {
        if let Err(error) = self.save() {
            guard::warn(format_args!("a consumer's cursor was not stored, so it will see some events again: {error}"));
        }
        self.hub.leave(&self.channel, &self.topic, &self.sleeper.waker);
    }
}

/// Fails with the reason, also if the user's `Deserialize` panics.
fn decode<E: DeserializeOwned>(json: &[u8]) -> Result<E, String> {
    let text = str::from_utf8(json).map_err(|error| error.to_string())?;
    guard::catch(|| serde_json::from_str(text))?.map_err(without_value)
}
