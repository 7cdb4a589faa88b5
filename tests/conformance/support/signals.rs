//! Gates that hold handlers, logs that they write to, and a poll for changes that give no signal.

use parking_lot::{Condvar, Mutex};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// An upper bound that a loaded machine stays under.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never came true");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A list that any thread adds to and waits on. Clones share it.
pub struct Log<T>(Arc<(Mutex<Vec<T>>, Condvar)>);

impl<T: Clone + Debug> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Two clones: one to keep, and one to move into a handler.
    pub fn pair() -> (Self, Self) {
        let log = Self::new();
        (log.clone(), log)
    }

    /// Returns how many entries there now are.
    pub fn push(&self, entry: T) -> usize {
        let mut entries = self.0.0.lock();
        entries.push(entry);
        self.0.1.notify_all();
        entries.len()
    }

    pub fn all(&self) -> Vec<T> {
        self.0.0.lock().clone()
    }

    /// Waits until there are at least `count` entries, and returns them all.
    #[track_caller]
    pub fn await_len(&self, count: usize) -> Vec<T> {
        let mut entries = self.0.0.lock();
        self.0.1.wait_while_for(&mut entries, |entries| entries.len() < count, PATIENCE);
        assert!(entries.len() >= count, "{count} entries never came: {entries:?}");
        entries.clone()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Holds the threads that reach it until it is opened. Clones share it.
#[derive(Clone)]
pub struct Gate {
    arrivals: Log<()>,
    opened: Log<()>,
}

impl Gate {
    /// Two clones: one to keep, and one to move into a handler.
    pub fn pair() -> (Self, Self) {
        let gate = Self { arrivals: Log::new(), opened: Log::new() };
        (gate.clone(), gate)
    }

    /// Blocks until the gate is open.
    pub fn pass(&self) {
        self.arrivals.push(());
        self.opened.await_len(1);
    }

    /// Waits until at least `count` calls have reached the gate, and returns how many have.
    #[track_caller]
    pub fn await_arrivals(&self, count: usize) -> usize {
        self.arrivals.await_len(count).len()
    }

    /// Opens it for good.
    pub fn open(&self) {
        self.opened.push(());
    }
}
