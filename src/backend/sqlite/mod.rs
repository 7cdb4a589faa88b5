//! Tasks and events in one SQLite file, in WAL mode.

mod database;
pub(crate) mod events;
