//! The stores that keep and find records and events.

pub(crate) mod memory;
pub(crate) mod sqlite;
