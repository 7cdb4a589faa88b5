//! The settings that a kind and a task both have.

use std::time::Duration;

/// How a task is run. What a task leaves unset comes from the kind that its handler was registered with.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RunPolicy {
    pub max_attempts: Option<u32>,
    pub timeout: Option<Duration>,
    pub is_secret: bool,
}
