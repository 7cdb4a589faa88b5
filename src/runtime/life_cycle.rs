//! How far a node is from opening to closing, and which lease it holds.

use crate::NodeId;
use parking_lot::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub(crate) const GRACE_ON_DROP: Duration = Duration::from_secs(5);

/// A node only moves down this list.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Open,
    /// It claims nothing more, and waits for its rounds.
    Stopping,
    /// And peers can see that, so its tasks cost nothing if its process ends.
    StoppingInPublic,
    /// The lease is given up, and the services are leaving.
    Closed,
}

#[derive(Default)]
pub(crate) struct LifeCycle {
    stage: AtomicU8,
    /// The id of the lease that the node holds or is taking, or 0.
    lease: AtomicU64,
    /// When a shutdown asks the running rounds to stop.
    stop_rounds_at: Mutex<Option<Instant>>,
    /// When the last handle of a queue in memory went. The tasks that are due are then run.
    pub dropped_at: OnceLock<Instant>,
}

impl LifeCycle {
    #[inline]
    pub fn has_reached(&self, stage: Stage) -> bool {
        self.stage.load(SeqCst) >= stage as u8
    }

    /// Says whether it had not been there.
    pub fn reach(&self, stage: Stage) -> bool {
        self.stage.fetch_max(stage as u8, SeqCst) < stage as u8
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.stage.load(SeqCst) == Stage::Open as u8
    }

    pub fn is_closed(&self) -> bool {
        self.has_reached(Stage::Closed)
    }

    #[inline]
    pub fn lease(&self) -> Option<NodeId> {
        Some(NodeId(self.lease.load(SeqCst))).filter(|id| id.0 != 0)
    }

    pub fn set_lease(&self, lease: Option<NodeId>) {
        self.lease.store(lease.map_or(0, |id| id.0), SeqCst);
    }

    pub fn stop_rounds_by(&self, time: Instant) {
        let mut earliest = self.stop_rounds_at.lock();
        *earliest = Some(earliest.map_or(time, |earliest| earliest.min(time)));
    }

    /// Whether a shutdown has come to the point where it asks rounds to stop.
    pub fn is_stopping_rounds(&self, now: Instant) -> bool {
        !self.is_open() && self.stop_rounds_at.lock().is_some_and(|at| at <= now)
    }
}
