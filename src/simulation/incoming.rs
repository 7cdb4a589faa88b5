//! Incoming rows, while each call of the store in turn fails, is in doubt, or is the node's last.

use super::faults::{Fault, Faults};
use super::faulty_store::{Common, Concurrency, FaultyStore};
use crate::backend::sqlite::tasks::SqliteTasks;
use crate::testing::TestQueue;
use crate::{Durability, Kind, Queue};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const SHIP: Kind<u32> = Kind::new("ship");
const INSERT: &str = "INSERT INTO taskloom_incoming (kind, input) VALUES ('ship', '1'), ('ship', '{'), ('ship', '2')";

/// Says whether the node made so many calls.
fn run(fault: Fault, after_calls: u64) -> bool {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("db");
    let common = Arc::<Common>::default();
    let open = |faults: &Arc<Faults>| {
        let store = Arc::new(SqliteTasks::open(&path, Durability::ProcessCrash).unwrap());
        let store = FaultyStore::new(store, common.clone(), faults.clone(), Concurrency::Serial);
        TestQueue::over(Queue::builder(), Box::new(store)).unwrap()
    };
    let faults = Arc::<Faults>::default();
    let mut node = open(&faults);
    node.pause(SHIP).unwrap();
    let user = rusqlite::Connection::open(&path).unwrap();
    user.execute_batch(INSERT).unwrap();

    faults.repeats.store(true, SeqCst);
    faults.fail_after(after_calls, fault);
    node.register(SHIP, |_, _| Ok(()));
    // A back-off lasts until the next call.
    let settle = |node: &TestQueue| (0..3).for_each(|_| _ = node.wait_idle_timeout(Duration::ZERO));
    settle(&node);
    faults.mend();
    if faults.has_crashed() {
        node = open(&Arc::default());
        node.register(SHIP, |_, _| Ok(()));
    }
    settle(&node);

    let inputs: Vec<_> = node.records(SHIP).map(|task| task.unwrap().input(SHIP).unwrap()).collect();
    let left = "SELECT count(*), count(rejection) FROM taskloom_incoming";
    let left: (u32, u32) = user.query_row(left, [], |row| row.try_into()).unwrap();
    assert_eq!((inputs, left), (vec![1, 2], (1, 1)), "{fault:?} after {after_calls} calls");
    faults.injected.load(SeqCst) > 0
}

#[test]
fn each_row_is_resolved_once_whichever_call_fails() {
    for fault in [Fault::Refused, Fault::Midway(1), Fault::Lost, Fault::Unanswered, Fault::Crash] {
        let calls = (0..).take_while(|&calls| run(fault, calls)).count();
        assert!(calls >= 3, "a tick, a read of the rows and their commit are three calls");
    }
}
