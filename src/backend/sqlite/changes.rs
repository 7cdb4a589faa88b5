//! Tells when another connection has committed.
//!
//! Only SQLite's `data_version` can say so, and asking it every few milliseconds keeps an idle process
//! awake. So once the file has been quiet for a while, this sleeps until something writes to the WAL.

use super::database::{Database, data_version};
use super::wal_watcher::WalWatcher;
use crate::{Result, time};
use parking_lot::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How often it looks while the file is in use. Half of this is the median delay.
const POLL: Duration = Duration::from_millis(7);
/// A commit shows only after its writes to the WAL and its sync, so looks go on for this long after the last write.
const QUIET_AFTER: Duration = Duration::from_millis(100);
/// How often it looks when the file is quiet, in case a sync took longer than that.
pub(super) const QUIET_POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Changes {
    state: Mutex<State>,
    /// It is made late, because closing one takes milliseconds that a short program should not pay.
    /// Where there is none to be had, looks stay frequent.
    wal_watcher: OnceLock<Option<WalWatcher>>,
    interrupted: AtomicBool,
}

#[derive(Default)]
struct State {
    seen: Option<i64>,
    /// When the file was last known to be in use.
    active: Option<Instant>,
    /// Since when a write to the WAL would have rung.
    armed: Option<Instant>,
}

impl Changes {
    /// Blocks until there is a commit, not made through `database`, that this has not reported, or for
    /// `timeout`. The first call reports one at once.
    pub fn wait(&self, database: &Database, timeout: Duration) -> Result<bool> {
        let (mut state, deadline) = (self.state.lock(), time::deadline(timeout));
        loop {
            if state.seen.is_some() {
                self.pause(&mut state, database, deadline);
            }
            // The writer is asked because its version ignores our own commits.
            let version = database.on_writer(data_version)?;
            if state.seen.replace(version) != Some(version) {
                state.active = Some(Instant::now());
                return Ok(true);
            }
            if Instant::now() >= deadline || self.interrupted.load(SeqCst) {
                return Ok(false);
            }
        }
    }

    /// Ends the current wait and all later ones within a few milliseconds.
    pub fn interrupt(&self) {
        self.interrupted.store(true, SeqCst);
        if let Some(Some(wal_watcher)) = self.wal_watcher.get() {
            wal_watcher.ring();
        }
    }

    fn pause(&self, state: &mut State, database: &Database, deadline: Instant) {
        let left = deadline.saturating_duration_since(Instant::now());
        let is_quiet = |since: Option<Instant>| since.is_some_and(|since| since.elapsed() >= QUIET_AFTER);
        let wal_watcher =
            is_quiet(state.active).then(|| self.wal_watcher.get_or_init(|| WalWatcher::new(database.path())));
        let Some(Some(wal_watcher)) = wal_watcher.filter(|_| !self.interrupted.load(SeqCst)) else {
            return std::thread::sleep(POLL.min(left));
        };
        if state.armed.is_none() && wal_watcher.arm() {
            state.armed = Some(Instant::now());
        }
        if wal_watcher.wait(if is_quiet(state.armed) { QUIET_POLL } else { POLL }.min(left)) {
            state.active = Some(Instant::now());
            state.armed = None;
            // Time for a small commit to end.
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}
