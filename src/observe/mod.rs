//! Ready-made listeners and advisors, for watching a queue. Each is built on the public API alone.
//!
//! | To | Attach |
//! |---|---|
//! | follow tasks live, or keep their history | a [`Bridge`] to a channel |
//! | log each task's story | a [`LogListener`] |
//! | add the task to a handler's own log lines | a [`LogContext`], and a [`ContextLogger`] for the `log` macros |
//! | open a span for each round | `Tracing`, with the feature `tracing` |
//! | export counts, depths and times | `Metrics`, with the feature `metrics` |

mod bridge;
mod commit;
mod event;
mod fields;
mod log_context;
mod log_listener;
#[cfg(feature = "metrics")]
mod metrics;
mod outbox;
#[cfg(feature = "tracing")]
mod spans;

#[cfg(feature = "metrics")]
pub use self::metrics::{DepthWatch, Metrics};
pub use bridge::Bridge;
pub use event::TaskEvent;
pub use log_context::{ContextLogger, LogContext};
pub use log_listener::LogListener;
#[cfg(feature = "tracing")]
pub use spans::Tracing;
