//! Wall-clock time as it is stored: whole microseconds, with arithmetic that cannot overflow.

use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Time(pub u64);

impl Time {
    /// The end of the year 9999, which every platform's `SystemTime` can hold.
    pub const NEVER: Self = Self(253_402_300_799_000_000);

    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// Rounds up, so that nothing falls due early.
    pub fn plus(self, span: Duration) -> Self {
        let micros = span.as_secs().saturating_mul(1_000_000).saturating_add(span.subsec_nanos().div_ceil(1000).into());
        Self(self.0.saturating_add(micros)).min(Self::NEVER)
    }

    pub fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(Self(0).plus(span).0))
    }

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(0).plus(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        UNIX_EPOCH + time.min(Time::NEVER).since(Time(0))
    }
}

/// The longest wait there is; longer ones would overflow an `Instant`.
pub(crate) const FOREVER: Duration = Duration::from_secs(100 * 365 * 86_400);

/// The instant at which a wait of `span` that begins now is over.
pub(crate) fn deadline(span: Duration) -> Instant {
    Instant::now() + span.min(FOREVER)
}
