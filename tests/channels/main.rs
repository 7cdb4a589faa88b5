//! Ephemeral and persistent channels, through the public API.

mod consumers;
mod custom_store;
mod ephemeral;
mod persistent;
mod processes;
mod properties;
mod registry;
mod removal;
mod sharing;
mod sql;
mod sqlite;
mod support;
mod user_code;
