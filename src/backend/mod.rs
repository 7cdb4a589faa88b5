//! The stores that keep and find records and events.

mod bundle;
pub(crate) mod memory;
pub(crate) mod sqlite;
