//! How one thread wakes others.

use parking_lot::{Condvar, Mutex};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Instant;

/// A thread reads the count, looks at what it is waiting for, and then waits for the count to change.
///
/// No wake-up is lost. A sleeper says that it is there and then reads the count, under the lock. A notifier raises
/// the count and then looks for sleepers. So one of the two sees the other.
#[derive(Default)]
pub(crate) struct Signal {
    count: AtomicU64,
    sleepers: AtomicU32,
    lock: Mutex<()>,
    changed: Condvar,
}

impl Signal {
    #[inline]
    pub fn notify(&self) {
        self.count.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            drop(self.lock.lock());
            self.changed.notify_all();
        }
    }

    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    /// Waits until the count is no longer `seen`, or until `deadline`.
    pub fn wait_past(&self, seen: u64, deadline: Option<Instant>) {
        let mut lock = self.lock.lock();
        self.sleepers.fetch_add(1, SeqCst);
        match deadline {
            Some(deadline) => _ = self.changed.wait_while_until(&mut lock, |()| self.count() == seen, deadline),
            None => self.changed.wait_while(&mut lock, |()| self.count() == seen),
        }
        self.sleepers.fetch_sub(1, SeqCst);
    }
}
