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
mod expiry;
mod failures;
mod fairness;
mod finishing;
#[cfg(unix)]
mod forks;
mod group_limits;
mod incoming;
mod keys;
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
mod pools;
mod pulling;
mod renaming;
mod requeueing;
mod retention;
mod retries;
mod rounds;
mod samples;
mod schedule_sets;
mod schedules;
mod secrets;
mod shared_maps;
mod shutdown;
mod sqlite;
mod steps;
mod submitting;
mod support;
mod timing;
mod trees;
mod upkeep;
mod values;
mod waiting;
mod watch;
