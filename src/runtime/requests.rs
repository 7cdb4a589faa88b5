//! What one thread leaves for another to do.

use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

#[derive(Clone, Copy)]
pub(crate) enum Request {
    /// Forget what is known of the store, and look again.
    Look,
    Beat,
    SaveProgress,
    /// Start workers in the place of overdue ones.
    Spares,
    /// The last commit went by without the node's tick.
    OwedTick,
    /// Take that tick now.
    Hurry,
    /// Asked of the scheduler: a schedule is due.
    Fire,
    /// Asked of the scheduler: incoming rows are waiting.
    Accept,
}

#[derive(Default)]
pub(crate) struct Requests(AtomicU16);

impl Requests {
    pub fn add(&self, request: Request) {
        self.0.fetch_or(1 << request as u8, SeqCst);
    }

    #[inline]
    pub fn has(&self, request: Request) -> bool {
        self.0.load(SeqCst) & 1 << request as u8 != 0
    }

    /// Only one thread at a time may take each sort.
    #[inline]
    pub fn take(&self, request: Request) -> bool {
        let has = self.has(request);
        if has {
            self.0.fetch_and(!(1 << request as u8), SeqCst);
        }
        has
    }
}
