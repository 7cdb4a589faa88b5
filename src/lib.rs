//! A task queue and event channels for blocking programs, with no async runtime.
#![allow(dead_code)]

mod backend;
pub mod channel;
mod durability;
mod error;
mod group_commit;
mod guard;
mod id;
mod json;
mod limits;
mod open;
mod time;

pub use durability::Durability;
pub use error::{BoxError, Error, Report, Result, StoreError, StoreFault};
pub use id::{NodeId, TaskId};
pub use json::Json;
pub use limits::Limit;
pub use rusqlite;
