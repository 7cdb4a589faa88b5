//! Waiting for something that is likely to come sooner than a thread can sleep and be woken.

use std::time::{Duration, Instant};

/// About what sleeping and being woken costs on a virtual machine.
pub(crate) const BRIEF: Duration = Duration::from_micros(60);

/// Yields while `waiting` holds, but only briefly. The caller then sleeps as it would have.
pub(crate) fn yield_while(mut waiting: impl FnMut() -> bool) {
    let began = Instant::now();
    while waiting() && began.elapsed() < BRIEF {
        std::thread::yield_now();
    }
}
