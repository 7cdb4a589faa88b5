//! A queue for tests: it runs on the caller's thread, with a clock that is moved by hand.

mod driver;
mod test_queue;

pub use test_queue::TestQueue;
