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

    /// The event as a persistent channel stores it: whole if it fits, and otherwise abridged.
    pub(super) fn to_stored(&self) -> Result<Json> {
        let refuse = |error: serde_json::Error| Error::Encode(error.to_string().into());
        let whole = serde_json::to_string(self).map_err(refuse)?;
        if whole.len() <= Limit::Event.max() {
            return Ok(Json::stored(whole));
        }
        Json::encode(&self.abridge().map_err(refuse)?, Limit::Event)
    }

    fn abridge(&self) -> serde_json::Result<Self> {
        let mut fields: BTreeMap<String, Json> = serde_json::from_str(&serde_json::to_string(&self.task)?)?;
        for (name, json) in &mut fields {
            let bytes = json.as_str().len();
            if bytes > LARGEST_KEPT && ["input", "output", "state"].contains(&name.as_str()) {
                *json = serde_json::from_str(&format!(r#"{{"omitted_bytes":{bytes}}}"#))?;
            }
        }
        let task = serde_json::from_str(&serde_json::to_string(&fields)?)?;
        Ok(Self { transition: self.transition, task, abridged: true })
    }
}
