//! How threads wake one another.

use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Condvar, Mutex};
use std::time::Instant;

/// Wakes one thread. A ring is kept until it is heard, so one that comes before the wait is not lost.
pub(crate) struct Bell(Sender<()>, Receiver<()>);

impl Default for Bell {
    fn default() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        Self(sender, receiver)
    }
}

impl Bell {
    #[inline]
    pub fn ring(&self) {
        let _ = self.0.try_send(());
    }

    /// Waits for a ring, or until `deadline`.
    pub fn wait(&self, deadline: Option<Instant>) {
        match deadline {
            Some(deadline) => _ = self.1.recv_deadline(deadline),
            None => _ = self.1.recv(),
        }
    }
}

/// Wakes every thread that waits for something to change.
#[derive(Default)]
pub(crate) struct Pulse {
    count: Mutex<u64>,
    changed: Condvar,
}

impl Pulse {
    pub fn beat(&self) {
        *self.count.lock() += 1;
        self.changed.notify_all();
    }

    pub fn count(&self) -> u64 {
        *self.count.lock()
    }

    /// Waits for a beat after the one that made the count `seen`, or until `deadline`.
    pub fn wait_past(&self, seen: u64, deadline: Option<Instant>) {
        let mut count = self.count.lock();
        match deadline {
            Some(deadline) => _ = self.changed.wait_while_until(&mut count, |count| *count == seen, deadline),
            None => self.changed.wait_while(&mut count, |count| *count == seen),
        }
    }
}
