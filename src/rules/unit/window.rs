//! Rate limits: a sliding window over recent claims.

use crate::task::Rate;
use crate::time::Time;
use serde::{Deserialize, Serialize};

/// Claims that are close in time share an entry with the latest of their times. That keeps the
/// window small, and errs towards fewer claims.
const ENTRIES: u32 = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Window {
    entries: Vec<Entry>,
    /// The time of the first claim in the latest entry.
    opened: Time,
    /// When the last of them leaves it.
    expires: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    last: Time,
    claims: u32,
}

impl Window {
    /// Forgets what has left the window, and says how many more claims fit now.
    pub fn room(&mut self, rate: Rate, now: Time) -> u32 {
        for entry in self.entries.iter_mut().filter(|entry| entry.last > now) {
            // If the clock was set back, the wait is still no longer than a period.
            entry.last = now;
            self.opened = now;
            self.expires = now.plus(rate.period);
        }
        self.entries.retain(|entry| entry.last.plus(rate.period) > now);
        self.entries.iter().fold(rate.count, |room, entry| room.saturating_sub(entry.claims))
    }

    pub fn add(&mut self, rate: Rate, now: Time, claims: u32) {
        if claims == 0 {
            return;
        }
        self.expires = now.plus(rate.period);
        match self.entries.last_mut() {
            Some(entry) if now.since(self.opened) < rate.period / ENTRIES => {
                entry.last = now;
                entry.claims = entry.claims.saturating_add(claims);
            }
            _ => {
                self.entries.push(Entry { last: now, claims });
                self.opened = now;
            }
        }
    }

    /// When the oldest claim leaves the window.
    pub fn opens_at(&self, rate: Rate) -> Time {
        self.entries.first().map_or(Time(0), |entry| entry.last.plus(rate.period))
    }

    /// Whether it has held claims, and all have left it.
    pub fn has_expired(&self, now: Time) -> bool {
        self.expires > Time(0) && self.expires <= now
    }
}
