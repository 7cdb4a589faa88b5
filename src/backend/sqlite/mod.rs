//! Tasks and events in one SQLite file, in WAL mode.

mod database;
pub(crate) mod events;
mod presence;
mod records;
mod tables;
pub(crate) mod tasks;

pub(crate) use database::require_store;
