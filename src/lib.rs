//! A task queue and event channels for blocking programs, with no async runtime.

mod backend;
#[cfg(feature = "board")]
pub mod board;
pub mod channel;
mod config;
#[cfg(doctest)]
mod doctests;
mod durability;
mod error;
mod group_commit;
mod guard;
mod id;
mod json;
mod limits;
mod linger;
pub mod observe;
mod open;
mod queue;
mod rules;
mod store;
mod task;
mod time;

pub use config::Config;
pub use durability::Durability;
pub use error::{BoxError, Error, Report, Result, StoreError, StoreFault};
pub use id::{NodeId, TaskId};
pub use json::Json;
pub use limits::Limit;
pub use queue::{
    Advisor, Builder, Chain, ChildOutputs, Context, Health, KindInfo, Leased, Listener, Lock, Map, Queue, Records,
    SharedMap, Shutdown, TaskHandle, TrySubmitError, WeakQueue, listener_fn, testing,
};
pub use queue::{Change, Watch};
pub use rules::Transition;
pub use rules::nodes::NodeInfo;
pub use rusqlite;
pub use task::{
    Counts, Cursor, FailedAttempt, Failure, Filter, IntoTask, Kind, Limits, Missed, NewTask, Outcome, Page, Schedule,
    ScheduleInfo, Status, Submission, Submitted, TaskRecord, Until, Wake,
};
