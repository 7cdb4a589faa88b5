//! The examples, run as their users run them.

#![cfg(unix)]

mod agent;
mod checksum;
mod crawl;
mod csv_batch;
#[path = "../support/example.rs"]
mod example;
mod live_view;
#[path = "../support/process.rs"]
mod process;
#[path = "../support/terminal.rs"]
mod terminal;
