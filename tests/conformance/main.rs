//! What a user of the queue may rely on, tested through the public API on every backend.
//!
//! A test is named `topic::behaviour::backend`, so `cargo test --test conformance sqlite` runs one backend.

mod crashes;
mod support;
mod watch;
