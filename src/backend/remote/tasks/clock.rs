//! The server's time, without a round trip to ask for it.

use crate::time::Time;
use parking_lot::Mutex;
use std::time::{Duration, Instant};

const TRUSTED: Duration = Duration::from_secs(5);

/// A reading of the server's clock, and when it was true.
#[derive(Default)]
pub(crate) struct Clock(Mutex<Option<(Time, Instant)>>);

impl Clock {
    pub fn estimate(&self) -> Option<Time> {
        self.0.lock().filter(|(_, at)| at.elapsed() < TRUSTED).map(|(time, at)| time.plus(at.elapsed()))
    }

    /// The server has just answered with this time a query that was `sent` then.
    ///
    /// The estimate moves only as far as it must to agree, so it ends up as good as the quickest round trip.
    pub fn correct(&self, told: Time, sent: Instant) {
        let now = Instant::now();
        let mut reading = self.0.lock();
        let estimate = reading.map_or(told, |(time, at)| time.plus(now.saturating_duration_since(at)));
        let is_possible = (told..=told.plus(now - sent)).contains(&estimate);
        *reading = Some((if is_possible { estimate } else { told }, now));
    }
}
