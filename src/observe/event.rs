//! A transition as a value.

use crate::{Json, TaskRecord, Transition};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Three payloads of this size and the longest list of failures fit in one stored event.
const LARGEST_KEPT: usize = 1 << 20;

/// A transition, with the record as it was then.
///
/// Its JSON is `{"transition": "started", "task": {…}}`, with the task in the stable form of [`TaskRecord`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskEvent {
    transition: Transition,
    task: TaskRecord,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    abridged: bool,
}

impl TaskEvent {
    /// Pairs what a [`Listener`](crate::Listener) is given.
    pub fn new(transition: Transition, task: TaskRecord) -> Self {
        Self { transition, task, abridged: false }
    }

    /// What happened.
    pub fn transition(&self) -> Transition {
        self.transition
    }

    /// The task just after it.
    pub fn task(&self) -> &TaskRecord {
        &self.task
    }

    /// Whether the event was too large for a persistent channel, so that each payload over 1 MiB was
    /// replaced by `{"omitted_bytes": n}`. The queue has the whole record.
    pub fn is_abridged(&self) -> bool {
        self.abridged
    }

    pub(super) fn abridge(&mut self) -> serde_json::Result<()> {
        let mut fields: BTreeMap<String, Json> = serde_json::from_str(&serde_json::to_string(&self.task)?)?;
        for (name, json) in &mut fields {
            let bytes = json.as_str().len();
            if bytes > LARGEST_KEPT && ["input", "output", "state"].contains(&name.as_str()) {
                *json = serde_json::from_str(&format!(r#"{{"omitted_bytes":{bytes}}}"#))?;
            }
        }
        (self.task, self.abridged) = (serde_json::from_str(&serde_json::to_string(&fields)?)?, true);
        Ok(())
    }
}
