//! Watching a queue: the JSON form of records, the bridge, logging and metrics.

mod bridge;
mod logging;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "redis")]
mod on_redis;
#[cfg(feature = "tracing")]
mod spans;
mod support;
mod wire;
