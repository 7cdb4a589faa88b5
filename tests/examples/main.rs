//! The examples, run as their users run them.

#![cfg(unix)]

mod agent;
mod checksum;
mod cluster;
mod crawl;
mod csv_batch;
#[path = "../support/example.rs"]
mod example;
mod live_view;
#[cfg(feature = "postgres")]
#[path = "../support/postgres.rs"]
mod postgres;
#[path = "../support/process.rs"]
mod process;
#[cfg(feature = "redis")]
#[path = "../support/redis.rs"]
mod redis;
#[path = "../support/terminal.rs"]
mod terminal;
mod webhooks;
