//! Ready-made listeners and advisors, for watching a queue.

mod event;

pub use event::TaskEvent;
