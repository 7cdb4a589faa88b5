//! What happens to a task, as listeners and watches are told.

/// What listeners hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Transition {
    /// The task was stored, or queued again by a submit with its key.
    Submitted,
    /// A round began.
    Started,
    /// The handler set its state.
    StateChanged,
    /// The task began to wait.
    Suspended,
    /// Its wait is over.
    Woken,
    /// It went back: for a retry, after a crash or shutdown, or by hand.
    Requeued,
    /// It completed, failed for good or was cancelled.
    Terminal,
}

/// The name that it has in JSON.
impl std::fmt::Display for Transition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}
