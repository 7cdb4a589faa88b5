//! The stores that keep and find records and events.

mod bundle;
pub(crate) mod memory;
#[cfg(feature = "redis")]
pub(crate) mod redis;
pub(crate) mod sqlite;
