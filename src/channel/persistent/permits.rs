//! Bounds how many reads of a store run at once, and so how many connections it opens for them.

use crate::{Error, Result, StoreFault};
use crossbeam_channel::{Receiver, Sender};
use std::time::Duration;

/// No more than the connections that a backend keeps for use again.
const READS_AT_ONCE: usize = 4;
/// Longer than a backend takes to give up on one call.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// A semaphore: each read that is running has a message in a bounded channel.
pub(super) struct ReadPermits {
    acquire: Sender<()>,
    release: Receiver<()>,
}

/// It is given back on drop.
pub(super) struct Permit<'a>(&'a ReadPermits);

impl ReadPermits {
    pub fn new() -> Self {
        let (acquire, release) = crossbeam_channel::bounded(READS_AT_ONCE);
        Self { acquire, release }
    }

    pub fn acquire(&self) -> Result<Permit<'_>> {
        match self.acquire.send_timeout((), LONGEST_WAIT) {
            Ok(()) => Ok(Permit(self)),
            Err(_) => Err(Error::store(StoreFault::Busy, "earlier reads of the channel store have not finished")),
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let _ = self.0.release.recv();
    }
}
