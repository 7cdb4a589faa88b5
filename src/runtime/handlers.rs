//! The code that a node runs for each kind.

use super::access::Workplace;
use crate::rules::life::round::Changes;
use crate::task::RunPolicy;
use crate::task::record::Claim;
use crate::{Failure, Json, Outcome, TaskRecord};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// What a round leaves.
pub(crate) struct Round {
    pub result: Result<Outcome<Json>, Failure>,
    pub workplace: Workplace,
    pub record: TaskRecord,
    pub changes: Option<Box<Changes>>,
    /// Something that the task has stored does not decode in this program.
    pub is_unreadable: bool,
}

pub(crate) struct Handler {
    pub policy: RunPolicy,
    /// Runs the advisors and the user's handler.
    pub run: Box<dyn Fn(Workplace, TaskRecord, Claim) -> Round + Send + Sync>,
}

thread_local! {
    /// The values that handlers keep for this worker.
    pub(crate) static WORKER_STATES: RefCell<FxHashMap<u64, Box<dyn Any>>> = RefCell::default();
}

/// By the index of the kind.
pub(crate) type ByKind = FxHashMap<usize, Arc<Handler>>;

#[derive(Default)]
pub(crate) struct Handlers {
    pub all: RwLock<ByKind>,
    /// Rises after a handler is replaced, so that workers can keep those that they have used.
    pub version: AtomicU64,
}

impl Handlers {
    /// Returns the one that it replaces, whose `Drop` is user code.
    pub fn set(&self, kind: usize, handler: Arc<Handler>) -> Option<Arc<Handler>> {
        let replaced = self.all.write().insert(kind, handler);
        replaced.inspect(|_| _ = self.version.fetch_add(1, SeqCst))
    }

    /// Lets go of the handlers, and of any `Queue` that they hold.
    pub fn release(&self) {
        let handlers = std::mem::take(&mut *self.all.write());
        self.version.fetch_add(1, SeqCst);
        drop(handlers);
    }
}
