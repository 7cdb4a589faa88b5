//! Tasks and events in memory.

pub(crate) mod events;
pub(crate) mod tasks;
