//! Why a round is asked to stop.

/// Why [`should_stop`](crate::Context::should_stop) was raised. Of several, the first listed here is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// The task was cancelled.
    Cancelled,
    /// This node lost its lease, so another may be running the task.
    LeaseLost,
    /// The queue is shutting down.
    Shutdown,
    /// The round has taken longer than its timeout.
    Timeout,
}

impl StopReason {
    pub(crate) const ALL: [Self; 4] = [Self::Cancelled, Self::LeaseLost, Self::Shutdown, Self::Timeout];
}
