//! The stores that keep and find records and events.

pub(crate) mod memory;
mod migrate;
pub(crate) mod ordered;
#[cfg(feature = "redis")]
pub(crate) mod redis;
pub(crate) mod sqlite;
