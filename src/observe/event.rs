//! A transition as a value.

use crate::{Error, Json, Limit, Result, TaskRecord, Transition};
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

    /// The JSON of the event of this transition, abridged if it must be. It is put together in `buffer`.
    pub(super) fn encode(transition: Transition, task: &TaskRecord, buffer: &mut Vec<u8>) -> Result<Json> {
        let refuse = |why: &dyn std::fmt::Display| Error::Encode(why.to_string().into());
        buffer.clear();
        buffer.extend_from_slice(br#"{"transition":"#);
        serde_json::to_writer(&mut *buffer, &transition).map_err(|error| refuse(&error))?;
        buffer.extend_from_slice(br#","task":"#);
        task.write_json(buffer).map_err(|error| refuse(&error))?;
        buffer.push(b'}');
        if buffer.len() > Limit::Event.max() {
            return Json::encode(&Self::abridged(transition, task).map_err(|error| refuse(&error))?, Limit::Event);
        }
        str::from_utf8(buffer).map(Json::stored).map_err(|error| refuse(&error))
    }

    fn abridged(transition: Transition, task: &TaskRecord) -> serde_json::Result<Self> {
        let mut fields: BTreeMap<String, Json> = serde_json::from_str(&serde_json::to_string(task)?)?;
        for (name, json) in &mut fields {
            let bytes = json.as_str().len();
            if bytes > LARGEST_KEPT && ["input", "output", "state"].contains(&name.as_str()) {
                *json = serde_json::from_str(&format!(r#"{{"omitted_bytes":{bytes}}}"#))?;
            }
        }
        Ok(Self { transition, task: serde_json::from_str(&serde_json::to_string(&fields)?)?, abridged: true })
    }
}
