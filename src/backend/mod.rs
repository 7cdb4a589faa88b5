//! The stores that keep and find records and events.

pub(crate) mod memory;
mod migrate;
pub(crate) mod ordered;
#[cfg(feature = "redis")]
pub(crate) mod redis;
#[cfg(any(feature = "redis", feature = "postgres"))]
mod remote;
pub(crate) mod sqlite;
