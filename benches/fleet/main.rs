//! Fleets of nodes on Redis and on PostgreSQL (the N rows), and one node's rates on each (D1).
//!
//! `docs/performance.md` has the method. It starts its own servers, and needs Linux.
//!
//! ```sh
//! cargo bench --all-features --bench fleet -- N1.48.redis     # one row
//! cargo bench --all-features --bench fleet -- N5 D1 --redis   # some rows on one server; also --postgres
//! ```

#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[cfg(target_os = "linux")]
mod cpu;
#[path = "../harness/mod.rs"]
mod harness;
#[cfg(target_os = "linux")]
mod measure;
mod ours;
mod plan;
#[cfg(target_os = "linux")]
mod proxy;
mod rows;
#[cfg(target_os = "linux")]
mod server;
#[cfg(target_os = "linux")]
mod side;

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    match plan::given() {
        Some(plan) => ours::follow(plan),
        None => measure::selected_rows(),
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("fleet rows left out: they need Linux");
}
