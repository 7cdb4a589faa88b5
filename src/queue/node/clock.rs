//! The node's clocks: the system's, or ones that a test moves by hand.

use crate::time::Time;
use parking_lot::Mutex;
use std::time::Instant;

pub(crate) enum Clock {
    System,
    /// A node with this clock has no threads: the caller's drives it.
    Manual(Mutex<(Time, Instant)>),
}

impl Clock {
    /// The wall clock, which may jump.
    #[inline]
    pub fn now(&self) -> Time {
        match self {
            Self::System => Time::now(),
            Self::Manual(clocks) => clocks.lock().0,
        }
    }

    /// The steady clock.
    #[inline]
    pub fn instant(&self) -> Instant {
        match self {
            Self::System => Instant::now(),
            Self::Manual(clocks) => clocks.lock().1,
        }
    }

    pub fn is_manual(&self) -> bool {
        matches!(self, Self::Manual(_))
    }
}
