//! The examples, run as their users run them.

#![cfg(unix)]

mod checksum;
mod csv_batch;
#[path = "../support/example.rs"]
mod example;
#[path = "../support/process.rs"]
mod process;
#[path = "../support/terminal.rs"]
mod terminal;
