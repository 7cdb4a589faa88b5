//! Backends to run a test on, child processes, and ways to wait without sleeping.

mod backend;
mod process;
#[cfg(feature = "redis")]
#[path = "../../support/redis.rs"]
pub mod redis;
mod signals;

pub use backend::Backend;
pub(crate) use backend::{for_backends, on_every_backend, on_shared_backends};
pub use process::{Process, say, stay};
pub use signals::{Gate, Log, PATIENCE, eventually};

pub use std::time::Duration;
pub use taskloom::{Error, Kind, Queue, Status};

use serde::de::DeserializeOwned;
use taskloom::{Builder, Counts, Durability, TaskHandle, TaskId, TaskRecord};

/// A builder with this many workers, which does not wait for the disk.
pub fn builder(workers: usize) -> Builder {
    Queue::builder().workers(workers).durability(Durability::ProcessCrash)
}

/// The task's result. A task that does not end fails the test rather than hanging it.
#[track_caller]
pub fn result<O: DeserializeOwned>(task: &TaskHandle<O>) -> taskloom::Result<O> {
    let result = task.wait_timeout(PATIENCE);
    assert!(!matches!(result, Err(Error::TimedOut)), "task {} never ended", task.id());
    result
}

#[track_caller]
pub fn output<O: DeserializeOwned>(task: &TaskHandle<O>) -> O {
    result(task).unwrap()
}

#[track_caller]
pub fn idle(queue: &Queue) -> Counts {
    queue.wait_idle_timeout(PATIENCE).unwrap()
}

#[track_caller]
pub fn record(queue: &Queue, id: TaskId) -> TaskRecord {
    queue.get(id).unwrap().unwrap()
}

#[track_caller]
pub fn await_status(queue: &Queue, id: TaskId, status: Status) {
    eventually(|| record(queue, id).status() == status);
}
