//! Tasks and events in one SQLite file, in WAL mode.

mod aliases;
mod cells;
mod changes;
mod claimed;
mod database;
mod doorbell;
mod event_rows;
pub(crate) mod events;
mod leaf;
mod presence;
mod records;
mod tables;
pub(crate) mod tasks;

pub(crate) use database::require_store;
