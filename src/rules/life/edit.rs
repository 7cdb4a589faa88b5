//! Changing a task that has not started.
