//! What is particular to Redis, against real servers that the tests start. The conformance suite has the rest.

mod acl;
mod addresses;

mod failover;
mod faults;
mod fitness;
mod full;
mod leaps;
#[path = "../support/nodes.rs"]
mod nodes;
mod numbers;
#[path = "../support/process.rs"]
mod process;
mod processes;
#[path = "../support/proxy.rs"]
mod proxy;
#[path = "../support/racing.rs"]
mod racing;
mod refusals;
mod replicas;
mod round_trips;
#[allow(dead_code, unused_imports, unused_macros, reason = "the conformance suite uses the rest")]
#[path = "../conformance/support/mod.rs"]
mod support;

use nodes::*;
use support::redis::Server;
use support::*;
use taskloom::channel::{PersistentChannel, PersistentChannels};
use taskloom::{Durability, StoreFault};

const MANUAL: &str = include_str!("../../docs/redis.md");

/// Makes the queue run [`DOUBLE`], each task once the gate is open.
fn double_behind_gate(queue: &Queue) -> Gate {
    let (gate, held) = Gate::pair();
    queue.register(DOUBLE, move |_, n| {
        held.pass();
        Ok(n * 2)
    });
    gate
}

#[track_caller]
fn channel(url: &str) -> PersistentChannel<String> {
    PersistentChannels::open_with(url, Durability::ProcessCrash).unwrap().channel("news")
}

/// Checks that the store failed in this way, and returns all that the error shows.
#[track_caller]
fn assert_fault<T>(outcome: taskloom::Result<T>, fault: StoreFault, complaint: &str) -> String {
    let error = outcome.map(drop).unwrap_err();
    assert!(matches!(&error, Error::Store(error) if error.fault() == fault), "{error:?}");
    assert!(error.to_string().contains(complaint), "{error}");
    format!("{error} {error:?} {:#}", anyhow::Error::from(error.clone()))
}
