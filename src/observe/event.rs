//! A transition as a value.

use crate::{TaskRecord, Transition};
use serde::{Deserialize, Serialize};

/// A transition, with the record as it was then.
///
/// Its JSON is `{"transition": "started", "task": {…}}`, with the task in the stable form of [`TaskRecord`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskEvent {
    transition: Transition,
    task: TaskRecord,
}

impl TaskEvent {
    /// Pairs what a [`Listener`](crate::Listener) is given.
    pub fn new(transition: Transition, task: TaskRecord) -> Self {
        Self { transition, task }
    }

    /// What happened.
    pub fn transition(&self) -> Transition {
        self.transition
    }

    /// The task just after it.
    pub fn task(&self) -> &TaskRecord {
        &self.task
    }
}
