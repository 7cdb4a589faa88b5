//! A SQLite store under real faults: killed processes, full disks, damaged files, outside locks and long use.
//!
//! `PROOF_SEED` picks the random choices, and `PROOF_ROUNDS` makes a run longer.

#![cfg(target_os = "linux")]

mod disk;
mod files;
mod flips;
mod format;
mod kills;
mod limits;
mod outsiders;
mod probe;
mod soak;
mod specimen;
#[allow(dead_code, unused_imports, unused_macros, reason = "this suite uses a part")]
#[path = "../conformance/support/mod.rs"]
mod support;
mod syscalls;
mod volume;
mod workload;
