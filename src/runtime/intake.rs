//! Single submits to the memory store that come in a stream, and are indexed together by the next commit.
//!
//! That store cannot fail, and only this node reads it. Every read and write takes the intake in first, so nobody
//! can tell.

use super::waiters::{Ticket, Waiters};
use crate::{Submission, TaskId};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const CAPACITY: usize = 4096;

/// `None` while no stream is under way. Otherwise a tick is sure to come.
#[derive(Default)]
pub(crate) struct Intake(Mutex<Option<Vec<(TaskId, Submission)>>>);

impl Intake {
    pub fn open(&self) {
        self.0.lock().get_or_insert_default();
    }

    /// Takes the submission and gives its ticket, if there is a stream and room.
    #[inline]
    pub fn add(
        &self,
        submission: &mut Option<Submission>,
        last_id: &AtomicU64,
        waiters: &Waiters,
    ) -> Option<Arc<Ticket>> {
        let mut tasks = self.0.lock();
        let tasks = tasks.as_mut().filter(|tasks| tasks.len() < CAPACITY)?;
        let id = TaskId(last_id.fetch_add(1, Relaxed) + 1);
        tasks.push((id, submission.take()?));
        Some(waiters.ticket(id))
    }

    pub fn is_open(&self) -> bool {
        self.0.lock().is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().as_ref().is_none_or(Vec::is_empty)
    }

    /// Finding nothing ends the stream.
    pub fn take(&self) -> Vec<(TaskId, Submission)> {
        let mut tasks = self.0.lock();
        let taken = tasks.take().unwrap_or_default();
        *tasks = (!taken.is_empty()).then(|| Vec::with_capacity(taken.len()));
        taken
    }
}
