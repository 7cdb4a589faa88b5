//! What the readers of one persistent channel share: its newest seq, its latest pages and their wakers.
//!
//! Lock order: `reading`, then `state`.

use super::StoredEvent;
use super::pages::{MOST_BYTES, MOST_EVENTS, Page, PageCache, Version};
use crate::channel::waker::{Sleepers, Waker};
use crate::{Error, Json, Result, StoreFault};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Instant;

/// It exists only while the channel has readers.
#[derive(Default)]
pub(super) struct Topic {
    state: Mutex<State>,
    /// Held during a read of the store, so that other readers wait for its result.
    reading: Mutex<Option<Outage>>,
}

#[derive(Default)]
struct State {
    /// The newest seq that is known to be stored.
    head: u64,
    pages: PageCache,
    readers: usize,
    sleepers: Sleepers,
}

/// The last read that could not reach the store. Those who waited for it fail with it, rather than each in turn.
struct Outage {
    ended: Instant,
    error: Error,
}

/// What lies after a reader's position.
pub(super) enum Ahead {
    /// Nothing yet. The reader will be woken.
    Nothing,
    Cached(Page),
    /// Events up to this seq, which only the store has.
    Stored(u64),
}

impl Topic {
    /// Adds a reader, which must later [`leave`](Self::leave).
    pub fn join(&self) -> Version {
        let mut state = self.state.lock();
        state.readers += 1;
        state.pages.next_version()
    }

    /// Returns how many readers are left.
    pub fn leave(&self, waker: &Arc<Waker>) -> usize {
        let mut state = self.state.lock();
        state.sleepers.remove(waker);
        state.readers -= 1;
        state.readers
    }

    pub fn readers(&self) -> usize {
        self.state.lock().readers
    }

    pub fn head(&self) -> u64 {
        self.state.lock().head
    }

    /// Notes that the store has reached `head`, whose last events are `events` if they are known.
    pub fn advance(&self, head: u64, events: &[Json]) {
        let published = small_page(head, events);
        let mut state = self.state.lock();
        if let Some((after_seq, page)) = published {
            let version = state.pages.next_version();
            state.pages.insert(after_seq, version, page);
        }
        if head <= state.head {
            return;
        }
        state.head = head;
        let sleepers = std::mem::take(&mut state.sleepers);
        drop(state);
        sleepers.wake();
    }

    pub fn ahead_of(&self, position: u64, joined: Version, waker: &Arc<Waker>) -> Ahead {
        let mut state = self.state.lock();
        if position >= state.head {
            state.sleepers.add(waker);
            return Ahead::Nothing;
        }
        state.pages.find(position, joined).map_or(Ahead::Stored(state.head), Ahead::Cached)
    }

    /// The events after `position`, from another reader's read if that has them, and otherwise from `read`.
    pub fn read(
        &self,
        position: u64,
        joined: Version,
        read: impl FnOnce() -> Result<Vec<StoredEvent>>,
    ) -> Result<Page> {
        let asked = Instant::now();
        let mut outage = self.reading.lock();
        let mut state = self.state.lock();
        if let Some(page) = state.pages.find(position, joined) {
            return Ok(page);
        }
        if let Some(outage) = outage.as_ref().filter(|outage| outage.ended > asked) {
            return Err(outage.error.clone());
        }
        let version = state.pages.next_version();
        drop(state);

        let events = read();
        let error = events.as_ref().err().filter(|error| is_outage(error));
        *outage = error.map(|error| Outage { ended: Instant::now(), error: error.clone() });
        let page = Page::new(events?);
        let mut state = self.state.lock();
        if state.readers > 1 && page.next_seq().is_some() {
            state.pages.insert(position, version, page.clone());
        }
        Ok(page)
    }
}

/// Events that end at `last_seq`, with the seq before them, if they are few enough to cache.
fn small_page(last_seq: u64, events: &[Json]) -> Option<(u64, Page)> {
    if events.is_empty() || events.len() > MOST_EVENTS {
        return None;
    }
    if events.iter().map(Json::len).sum::<usize>() > MOST_BYTES {
        return None;
    }
    let after_seq = last_seq.checked_sub(events.len() as u64)?;
    let stored = events.iter().zip(after_seq + 1..=last_seq);
    let stored = stored.map(|(json, seq)| StoredEvent { seq, json: json.as_str().into() });
    Some((after_seq, Page::new(stored.collect())))
}

/// Whether a read at any other position would have failed too.
fn is_outage(error: &Error) -> bool {
    matches!(error, Error::Store(error) if matches!(error.fault(), StoreFault::Busy | StoreFault::Unavailable))
}
