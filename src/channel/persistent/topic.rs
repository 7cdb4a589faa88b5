//! What the readers of one persistent channel share: its newest seq, its latest events and their bells.

use crate::Json;
use crate::channel::bell::{Bell, Sleepers};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;

/// The most events and bytes that are kept for live readers, to spare each a trip to the store.
const RECENT_EVENTS: usize = 256;
const RECENT_BYTES: usize = 64 << 10;

/// It exists only while the channel has readers.
#[derive(Default)]
pub(super) struct Topic(Mutex<State>);

#[derive(Default)]
struct State {
    /// The newest seq that is known to be stored.
    head: u64,
    /// The events that end at `head`, as far back as this process published them all.
    recent: VecDeque<Json>,
    recent_bytes: usize,
    sleepers: Sleepers,
}

/// What lies after a reader's position.
pub(super) enum Ahead {
    /// Nothing yet. Its bell will be rung.
    Nothing,
    /// The very next events.
    Recent(Vec<Json>),
    /// Events up to this seq, which only the store has.
    Stored(u64),
}

impl Topic {
    /// Notes that the store has reached `head`, whose last events are `events` if they are known.
    pub fn advance(&self, head: u64, events: &[Json]) {
        let mut state = self.0.lock();
        if head <= state.head {
            return;
        }
        let events = &events[events.len().saturating_sub(RECENT_EVENTS)..];
        if head - state.head != events.len() as u64 {
            state.recent.clear();
            state.recent_bytes = 0;
        }
        state.head = head;
        state.recent.extend(events.iter().cloned());
        state.recent_bytes += events.iter().map(Json::len).sum::<usize>();
        while state.recent.len() > RECENT_EVENTS || state.recent_bytes > RECENT_BYTES {
            state.recent_bytes -= state.recent.pop_front().map_or(0, |json| json.len());
        }
        let sleepers = std::mem::take(&mut state.sleepers);
        drop(state);
        sleepers.ring();
    }

    pub fn head(&self) -> u64 {
        self.0.lock().head
    }

    pub fn ahead_of(&self, position: u64, bell: &Arc<Bell>) -> Ahead {
        let mut state = self.0.lock();
        let behind = state.head.saturating_sub(position);
        if behind == 0 {
            state.sleepers.add(bell);
            Ahead::Nothing
        } else if behind <= state.recent.len() as u64 {
            Ahead::Recent(state.recent.range(state.recent.len() - behind as usize..).cloned().collect())
        } else {
            Ahead::Stored(state.head)
        }
    }

    pub fn forget(&self, bell: &Arc<Bell>) {
        self.0.lock().sleepers.remove(bell);
    }
}
