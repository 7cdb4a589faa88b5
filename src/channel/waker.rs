//! How a reader that has caught up sleeps, and how a publisher or a close wakes it.
//!
//! No wake-up is lost. Under its channel's lock a reader sees that nothing is new and joins the
//! [`Sleepers`]; under the same lock a publisher adds an event and takes the sleepers, to wake them
//! afterwards. A wake-up that comes before the sleep is remembered, and the sleep returns at once.

use crate::{Error, Result};
use crossbeam_utils::sync::{Parker, Unparker};
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

/// The end of a reader that has not been closed.
const OPEN: u64 = u64::MAX;

/// The side of a reader that other threads hold.
pub(super) struct Waker {
    unparker: Unparker,
    /// Set while it is among the sleepers or about to be woken, so that timeouts do not list it twice.
    listed: AtomicBool,
    end: AtomicU64,
}

impl Waker {
    /// Tells the reader to stop after seq `end`.
    pub fn close_at(&self, end: u64) {
        self.end.fetch_min(end, Ordering::SeqCst);
        self.unparker.unpark();
    }

    /// The last seq to deliver.
    #[inline]
    pub fn end(&self) -> u64 {
        self.end.load(Ordering::Acquire)
    }
}

/// The reader's own side.
pub(super) struct Sleeper {
    parker: Parker,
    pub waker: Arc<Waker>,
}

impl Sleeper {
    pub fn new() -> Self {
        let parker = Parker::new();
        let waker = Waker { unparker: parker.unparker().clone(), listed: false.into(), end: OPEN.into() };
        Self { parker, waker: Arc::new(waker) }
    }

    /// Sleeps until a wake-up, which may be an old one, or until `deadline`.
    pub fn sleep(&self, deadline: Option<Instant>) {
        match deadline {
            Some(deadline) => self.parker.park_deadline(deadline),
            None => self.parker.park(),
        }
    }
}

/// Fails with [`Error::TimedOut`] once `deadline` has passed.
pub(super) fn check_deadline(deadline: Option<Instant>) -> Result<()> {
    if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
        return Err(Error::TimedOut);
    }
    Ok(())
}

/// The readers that wait for a channel's next event.
#[derive(Default)]
pub(super) struct Sleepers(SmallVec<[Arc<Waker>; 2]>);

impl Sleepers {
    pub fn add(&mut self, waker: &Arc<Waker>) {
        if !waker.listed.swap(true, Ordering::SeqCst) {
            self.0.push(waker.clone());
        }
    }

    pub fn remove(&mut self, waker: &Arc<Waker>) {
        self.0.retain(|other| !Arc::ptr_eq(other, waker));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Call this with no lock held, or the readers wake only to wait for it.
    pub fn wake(self) {
        for waker in self.0 {
            waker.listed.store(false, Ordering::SeqCst);
            waker.unparker.unpark();
        }
    }
}
