//! Tests that stand between a node and its store, to see every commit and to make any call fail.
//!
//! Each runs briefly from a fixed seed. `PROOF_SEED` sets another, and `PROOF_ROUNDS` how many runs to make.

mod job;
mod lines;
mod mirror;
mod outages;
mod races;
#[cfg(feature = "redis")]
#[path = "../../tests/support/redis.rs"]
mod redis;
mod sequences;
mod site;
mod stores;
mod tap;

/// The seed of each run, of which there are `rounds` by default.
fn seeds(rounds: u64) -> impl ExactSizeIterator<Item = u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a whole number"));
    let first = number("PROOF_SEED").unwrap_or(0);
    (0..number("PROOF_ROUNDS").unwrap_or(rounds) as usize).map(move |round| first.wrapping_add(round as u64))
}

/// Says how to repeat a run if it panics.
struct Run(String);

impl Drop for Run {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("this failed with {}", self.0);
        }
    }
}
