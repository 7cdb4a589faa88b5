//! The settings that a kind and a task both have.

use std::time::Duration;

/// How a task is run. What a task leaves unset comes from the kind that its handler was registered with.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RunPolicy {
    pub max_attempts: Option<u32>,
    pub timeout: Option<Duration>,
    /// Only a submit reads it.
    pub priority: Option<i32>,
    /// A task cannot set its own.
    pub backoff: Option<fn(u32) -> Duration>,
    pub is_secret: bool,
}

impl RunPolicy {
    /// Whether no attempt follows this one, for a task with this `max_attempts` of its own.
    pub fn is_last_attempt(self, attempt: u32, max_attempts: Option<u32>) -> bool {
        attempt >= max_attempts.or(self.max_attempts).unwrap_or(1)
    }
}
