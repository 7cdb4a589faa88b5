//! What a watch yields.

use super::{Name, Status, Transition};
use crate::TaskId;
use serde::Serialize;

/// One transition of one task, on any node. It serializes with its methods' names as its fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub(crate) id: TaskId,
    pub(crate) kind: Name,
    pub(crate) transition: Transition,
    pub(crate) status: Status,
    pub(crate) missed: u64,
}

impl Change {
    /// The task.
    pub fn id(&self) -> TaskId {
        self.id
    }

    /// The name of its kind.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// What happened to it.
    pub fn transition(&self) -> Transition {
        self.transition
    }

    /// The status that it had afterwards.
    pub fn status(&self) -> Status {
        self.status
    }

    /// How many transitions this watch lost just before this one. If the watch could not reach the
    /// store for 10 s, nobody counted, and that gap counts as one.
    pub fn missed(&self) -> u64 {
        self.missed
    }
}
