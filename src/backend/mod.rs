//! The stores that keep and find records and events.

pub(crate) mod sqlite;
