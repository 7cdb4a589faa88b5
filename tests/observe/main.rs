//! Watching a queue: the JSON form of records, the bridge, logging and metrics.

mod bridge;
mod logging;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "redis")]
mod on_redis;
mod support;
mod wire;
