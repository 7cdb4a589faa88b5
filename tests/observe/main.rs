//! Watching a queue: the JSON form of records, the bridge, logging and metrics.

mod bridge;
mod logging;
#[cfg(feature = "metrics")]
mod metrics;
mod support;
mod wire;
