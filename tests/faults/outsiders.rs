//! Other programs on the same file, which hold a transaction open.

use crate::probe::*;
use crate::support::*;
use std::thread;
use taskloom::channel::PersistentChannels;

const NOTE: Kind<u32> = Kind::new("note");

/// The hold is shorter than a commit waits, so the heartbeats succeed, but late and in any order.
#[test]
fn a_writer_that_holds_the_lock_for_longer_than_a_lease_costs_no_process_its_tasks() {
    const LEASE: Duration = Duration::from_secs(2);
    let backend = Backend::sqlite();
    let start = backend.child(|| hang_on_every_task(&backend.open(builder(1).lease(LEASE)), NOTE));
    let client = backend.queue(1);
    client.submit_all((0..3).map(|n| NOTE.task(n))).unwrap();
    let children = [(); 3].map(|()| start());
    let tasks = children.each_ref().map(Process::hear::<TaskId>);
    let holders = || tasks.map(|id| record(&client, id).node().unwrap());
    let before = holders();

    for _ in 0..rounds(1) {
        let writer = connect(&backend);
        writer.execute_batch("BEGIN IMMEDIATE").unwrap();
        thread::sleep(LEASE * 2);
        writer.execute_batch("COMMIT").unwrap();
        let released = std::time::SystemTime::now();
        eventually(|| client.nodes().unwrap().iter().all(|node| node.seen_at() > released + LEASE / 2));
        assert_eq!((holders(), client.counts(NOTE).unwrap().running), (before, 3));
    }
    assert!(children.into_iter().all(|child| child.kill().is_empty()), "no task started again");
}

#[test]
fn a_reader_that_pins_the_wal_holds_up_no_work_and_the_wal_shrinks_when_it_leaves() {
    const KEPT: u64 = 16 << 20;
    let backend = Backend::sqlite();
    let queue = backend.queue(1);
    let events = PersistentChannels::open(backend.location()).unwrap().channel("events");
    queue.register(NOTE, |_, _| Ok(()));
    let work = || output(&queue.submit(NOTE.task(0)).unwrap());

    let reader = connect(&backend);
    reader.execute_batch("BEGIN").unwrap();
    assert_eq!(number(&reader, "SELECT count(*) FROM taskloom_events"), 0);
    while wal_bytes(&backend) < KEPT * 5 / 4 {
        (0..20).for_each(|_| work());
        events.publish("x".repeat(100_000)).unwrap();
    }
    assert!(queue.health().is_ok());
    assert_eq!(number(&reader, "SELECT count(*) FROM taskloom_events"), 0, "its snapshot stands");

    reader.execute_batch("COMMIT").unwrap();
    eventually(|| {
        work();
        wal_bytes(&backend) <= KEPT
    });
    assert_intact(&backend);
}
