//! The kinds and nodes that the suites of both servers use.

use crate::support::*;

pub const DOUBLE: Kind<u64, u64> = Kind::new("double");
pub const NOTE: Kind<String> = Kind::new("note");

#[track_caller]
pub fn client(url: &str) -> Queue {
    builder(2).open(url).unwrap()
}

/// A node that runs [`DOUBLE`].
#[track_caller]
pub fn worker(url: &str) -> Queue {
    let queue = client(url);
    queue.register(DOUBLE, |_, n| Ok(n * 2));
    queue
}

#[track_caller]
pub fn assert_runs_tasks(queue: &Queue) {
    assert_eq!(output(&queue.submit(DOUBLE.task(21)).unwrap()), 42);
}

/// The inputs of the stored [`NOTE`]s.
pub fn notes(queue: &Queue) -> Vec<String> {
    queue.records(NOTE).map(|record| record.unwrap().input(NOTE).unwrap()).collect()
}
