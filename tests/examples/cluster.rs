//! The `cluster` example, with only the location changed from one store to the next.

use crate::example::example;
use crate::process::{Running, run};

/// Works on the store with one worker that is killed and one that takes over.
fn gives_the_right_sum_though_a_worker_is_killed(location: &str) {
    const PRODUCE: [&str; 3] = ["produce", "--blocks", "100"];
    const SUM: &str = "78498 primes below 1000000";
    let start = |role: &[&str]| Running::start(example("cluster").arg(location).args(role));
    let (mut doomed, mut producer) = (start(&["work"]), start(&PRODUCE));
    let mut blocks = doomed.lines();
    assert!(blocks.nth(3).unwrap().unwrap().starts_with("block"));
    doomed.stop("KILL");

    let heir = start(&["work"]);
    let mut said = producer.lines();
    assert!(producer.wait().success());
    assert_eq!(said.next().unwrap().unwrap(), SUM);

    // The results are in the store, so a second run needs no worker.
    drop(heir);
    assert_eq!(run(example("cluster").arg(location).args(PRODUCE)).succeeds().text().trim_end(), SUM);
}

#[test]
fn sqlite() {
    let dir = tempfile::tempdir().unwrap();
    gives_the_right_sum_though_a_worker_is_killed(dir.path().join("tasks.db").to_str().unwrap());
}

#[cfg(feature = "redis")]
#[test]
fn redis() {
    let server = crate::redis::Server::start("");
    gives_the_right_sum_though_a_worker_is_killed(&server.url());
}

#[cfg(feature = "postgres")]
#[test]
fn postgres() {
    gives_the_right_sum_though_a_worker_is_killed(&crate::postgres::empty_store());
}
