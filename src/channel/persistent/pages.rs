//! The events that a channel's readers share, so that many readers cost one read of the store.

use super::StoredEvent;
use std::collections::VecDeque;
use std::sync::Arc;

/// The most that a cache keeps, unless its newest page alone is larger.
pub(super) const MOST_EVENTS: usize = 256;
pub(super) const MOST_BYTES: usize = 64 << 10;

/// A place in a run of stored events. Clones share the events.
#[derive(Clone, Default)]
pub(super) struct Page {
    events: Arc<[StoredEvent]>,
    next: usize,
}

impl Page {
    pub fn new(events: Vec<StoredEvent>) -> Self {
        Self { events: events.into(), next: 0 }
    }

    pub fn next_seq(&self) -> Option<u64> {
        self.events.get(self.next).map(|event| event.seq)
    }

    pub fn pop(&mut self) -> Option<&StoredEvent> {
        let event = self.events.get(self.next)?;
        self.next += 1;
        Some(event)
    }

    fn bytes(&self) -> usize {
        self.events.iter().map(|event| event.json.len()).sum()
    }
}

/// Counts the reads and publishes of a channel. A reader takes only pages from after it joined, since the store
/// may have pruned or lost the events of older ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(u64);

/// The pages that were last read or published.
#[derive(Default)]
pub(super) struct PageCache {
    /// Oldest first.
    entries: VecDeque<Entry>,
    events: usize,
    bytes: usize,
    version: Version,
}

struct Entry {
    /// The store had nothing between this seq and the page.
    after_seq: u64,
    version: Version,
    page: Page,
}

impl PageCache {
    pub fn next_version(&mut self) -> Version {
        self.version.0 += 1;
        self.version
    }

    /// Adds the events that follow `after_seq`. `version` was taken before they were read.
    pub fn insert(&mut self, after_seq: u64, version: Version, page: Page) {
        self.events += page.events.len();
        self.bytes += page.bytes();
        self.entries.push_back(Entry { after_seq, version, page });
        while self.entries.len() > 1 && self.is_over_budget() {
            self.evict_oldest();
        }
    }

    /// The events that follow `position`, for a reader that joined at `joined`.
    pub fn find(&self, position: u64, joined: Version) -> Option<Page> {
        let usable = self.entries.iter().rev().filter(|entry| entry.version > joined && entry.after_seq <= position);
        usable.map(|entry| &entry.page.events).find_map(|events| {
            let next = events.partition_point(|event| event.seq <= position);
            (next < events.len()).then(|| Page { events: events.clone(), next })
        })
    }

    fn is_over_budget(&self) -> bool {
        self.events > MOST_EVENTS || self.bytes > MOST_BYTES
    }

    fn evict_oldest(&mut self) {
        if let Some(oldest) = self.entries.pop_front() {
            self.events -= oldest.page.events.len();
            self.bytes -= oldest.page.bytes();
        }
    }
}
