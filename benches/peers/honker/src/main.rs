//! honker's side of the SQLite queue and persistent channel rows.
//!
//! It is a crate apart because honker and effectum link different versions of SQLite.

#[path = "../../../harness/mod.rs"]
mod harness;
mod queue;
mod stream;

use std::time::Duration;

use harness::Scratch;
use honker::{Database, OpenOptions};

const WHO: &str = "honker";

/// How a file is opened: each row gets what suits honker best at the row's durability.
#[derive(Clone, Copy)]
enum Setup {
    ProcessCrash,
    PowerLoss,
    /// `ProcessCrash` with a 50 µs poll for commits, which costs CPU and so suits only latency rows.
    FastPoll,
}

/// A fresh database that is removed on drop.
struct File {
    db: Database,
    _scratch: Scratch,
}

impl File {
    fn new(setup: Setup) -> Self {
        let scratch = Scratch::new();
        let mut options = OpenOptions::default();
        if let Setup::FastPoll = setup {
            options = options.watcher_poll_interval(Duration::from_micros(50)).unwrap();
        }
        let db = Database::open_with_options(scratch.file("honker.db"), options).unwrap();
        // honker's own default is WAL with `NORMAL`.
        if let Setup::PowerLoss = setup {
            db.with_conn(|conn| conn.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")).unwrap();
        }
        Self { db, _scratch: scratch }
    }
}

fn main() {
    queue::run();
    stream::run();
}
