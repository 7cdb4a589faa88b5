//! The name that all the board's threads go by.

use std::thread;

pub(super) fn named_thread() -> thread::Builder {
    thread::Builder::new().name("taskloom-board".into())
}
