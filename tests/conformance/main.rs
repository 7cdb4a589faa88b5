//! What a user of the queue may rely on, tested through the public API on every backend.
//!
//! A test is named `topic::behaviour::backend`, so `cargo test --test conformance sqlite` runs one backend.

mod advisors;
mod buffered;
mod bulk;
mod calendar;
mod cancelling;
mod crashes;
mod damaged;
mod deploys;
mod editing;
mod failures;
mod fairness;
mod finishing;
#[cfg(unix)]
mod forks;
mod incoming;
mod limits;
mod listeners;
mod locks;
mod manual_clock;
mod mapping;
mod messages;
mod metadata;
mod mixtures;
mod ordering;
mod overdue;
mod own_transaction;
mod panics;
mod pulling;
mod requeueing;
mod retention;
mod retries;
mod rounds;
mod samples;
mod schedules;
mod secrets;
mod shared_maps;
mod shutdown;
mod sqlite;
mod steps;
mod submitting;
mod support;
mod trees;
mod upkeep;
mod values;
mod waiting;
mod watch;
