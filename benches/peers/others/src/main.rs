//! The side of every peer but honker: effectum, apalis, threadpool and two broadcast channels.

mod channels;
#[path = "../../../harness/mod.rs"]
mod harness;
mod memory;
mod redis;
mod sqlite;

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// How often a store is asked whether all tasks have finished, once the last handler has run.
const STORE_POLL: Duration = Duration::from_micros(200);

/// A runtime with as many threads as taskloom has workers.
fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(harness::rows::WORKERS).enable_all().build().unwrap()
}

fn main() {
    sqlite::run();
    memory::run();
    channels::run();
    redis::run();
}
