//! A server that crashes, and a standby that takes its place.

use super::racing::under_load;
use super::*;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use taskloom::Durability;

fn open(url: &str, durability: Durability) -> Queue {
    builder(2).durability(durability).lease(LEASE * 3).open(url).unwrap()
}

/// Each of its tasks stores a [`NOTE`] with its outcome.
fn noting_worker(url: &str, durability: Durability) -> Queue {
    let queue = open(url, durability);
    queue.register(DOUBLE, |ctx, n| {
        ctx.submit(NOTE.task(n.to_string()))?;
        Ok(n * 2)
    });
    queue
}

fn url_of_both(primary: &Server, standby: &Server) -> String {
    format!("postgres://app@127.0.0.1:{},127.0.0.1:{}/postgres", primary.port, standby.port)
}

/// Every task has ended once, and the counters agree with the records.
fn assert_consistent(queue: &Queue) {
    eventually(|| queue.counts(DOUBLE).is_ok_and(|counts| counts.completed == counts.total()));
    let (mut inputs, mut noted) =
        (inputs(queue), Vec::from_iter(notes(queue).iter().map(|n| n.parse::<u64>().unwrap())));
    assert_eq!(queue.counts(DOUBLE).unwrap().completed, inputs.len() as u64);
    inputs.sort();
    noted.sort();
    assert_eq!(noted, inputs);
    assert!(inputs.is_sorted_by(|a, b| a < b), "a task was stored twice");
}

/// Makes `count` faults while two clients submit and two nodes work.
fn assert_nothing_is_lost(url: &str, count: usize, mut fault: impl FnMut() + Send) {
    let nodes = [(); 2].map(|()| noting_worker(url, Durability::PowerLoss));
    let clients = [(); 2].map(|()| open(url, Durability::PowerLoss));
    let (next, acknowledged) = (AtomicU64::new(0), Log::new());
    let submit = |client: &Queue| {
        let n = next.fetch_add(1, SeqCst);
        if let Ok(task) = client.submit(DOUBLE.task(n)) {
            acknowledged.push((task.id(), n));
        }
    };
    under_load(&[&|| submit(&clients[0]), &|| submit(&clients[1])], || {
        acknowledged.await_len(50);
        for _ in 0..count {
            fault();
            acknowledged.await_len(acknowledged.all().len() + 50);
        }
    });
    assert_consistent(&nodes[0]);
    for (id, n) in acknowledged.all() {
        assert_eq!(output(&nodes[1].handle(DOUBLE, id).unwrap()), n * 2);
    }
}

#[test]
fn restarts_under_load_lose_nothing() {
    let mut server = Server::start("synchronous_commit = off\nwal_writer_delay = 10s");
    assert_nothing_is_lost(&server.url(), 2, || server.restart());
}

#[test]
fn killed_connections_under_load_lose_nothing() {
    let server = Server::start("");
    assert_nothing_is_lost(&server.url(), 5, || {
        server.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'");
    });
}

#[test]
fn a_failover_to_a_synchronous_standby_loses_nothing() {
    let mut primary = Server::start("");
    let standby = primary.standby();
    primary.run("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()");
    eventually(|| primary.run("SELECT sync_state FROM pg_stat_replication") == "sync");
    assert_nothing_is_lost(&url_of_both(&primary, &standby), 1, || {
        primary.kill();
        standby.promote();
    });
}

#[test]
fn a_standby_that_was_behind_is_consistent_and_gives_out_no_id_again() {
    let mut primary = Server::start("");
    let submit = |queue: &Queue, inputs: std::ops::Range<u64>| {
        Vec::from_iter(inputs.map(|n| queue.submit(DOUBLE.task(n)).unwrap()))
    };
    submit(&client(&primary.url()), 0..10);
    let standby = primary.standby();
    let node = noting_worker(&url_of_both(&primary, &standby), Durability::PowerLoss);
    standby.promote();
    let lost = submit(&node, 10..110);
    lost.iter().for_each(|task| _ = output(task));
    primary.kill();

    let new = submit(&node, 110..120);
    assert!(new[0].id() > lost[99].id());
    assert!(lost.iter().all(|task| node.get(task.id()).unwrap().is_none()));
    assert_consistent(&node);
    assert_eq!(inputs(&node), Vec::from_iter((0..10).chain(110..120)));
}

#[test]
fn no_id_is_given_out_again_after_crashes_of_a_server_that_acknowledges_early() {
    let mut server = Server::start("synchronous_commit = off\nwal_writer_delay = 10s");
    let queue = open(&server.url(), Durability::AsConfigured);
    let mut ids = BTreeSet::new();
    for _ in 0..4 {
        for n in 0..3 {
            let id = queue.submit(DOUBLE.task(n)).unwrap().id();
            assert!(ids.insert(id), "{id} is among {ids:?}");
        }
        server.restart();
    }
}
