//! Queues. The conformance suite has what all stores share.

mod dead_rows;
mod failover;
mod faults;
mod fleets;
#[path = "../../support/nodes.rs"]
mod nodes;
#[path = "../../support/racing.rs"]
mod racing;
mod submitting;
mod view;

use crate::proxy::Proxy;
use crate::support::postgres::{Client, Server, empty_store, shared_server};
use crate::support::*;
use nodes::*;

/// A proxy before the shared server, and the URL of a store there through it.
fn proxied(url: &str) -> (Proxy, String) {
    let port = shared_server().port;
    let proxy = Proxy::start(format!("127.0.0.1:{port}"), Duration::ZERO);
    let url = url.replace(&format!(":{port}"), &format!(":{}", proxy.port));
    (proxy, url)
}

/// The inputs of the stored [`DOUBLE`]s, in submit order.
fn inputs(queue: &Queue) -> Vec<u64> {
    queue.records(DOUBLE).map(|record| record.unwrap().input(DOUBLE).unwrap()).collect()
}
