//! Claims beside a long transaction, which keeps the rows of claimed tasks in the index of ready ones.

use super::*;

const STEP: Kind<u32> = Kind::new("step");
const DEAD: usize = 8000;

/// Has `node` run so many tasks that it stops looking from the start of the index. Returns the long transaction.
fn leave_dead_rows(server: &Server, producer: &Queue, ran: &Log<u32>) -> Client {
    let mut long = server.connect();
    long.run("BEGIN; SELECT pg_current_xact_id()");
    producer.submit_all((0..DEAD).map(|_| STEP.task(0))).unwrap();
    ran.await_len(DEAD);
    let pages: u32 = server.run("SELECT pg_relation_size('taskloom.task_places') / 8192").parse().unwrap();
    assert!(pages > 64, "there are only {pages} pages");
    long
}

fn node(server: &Server) -> Queue {
    builder(1).open(server.url()).unwrap()
}

#[test]
fn tasks_run_by_priority_and_then_in_submit_order() {
    let server = Server::start("");
    let (producer, node) = (node(&server), node(&server));
    let ran = note_inputs(&node, STEP);
    let _long = leave_dead_rows(&server, &producer, &ran);
    let priority = |n: u32| n.cast_signed() % 3 - 1;
    for wave in 1..=5 {
        idle(&node);
        producer.submit_all((0..30).map(|n| STEP.task(n).priority(priority(n)))).unwrap();
        let mut expected = Vec::from_iter(0..30);
        expected.sort_by_key(|&n| -priority(n));
        assert_eq!(ran.await_len(DEAD + 30 * wave)[DEAD + 30 * (wave - 1)..], expected);
    }
}

#[test]
fn tasks_that_another_node_puts_back_among_them_are_found() {
    let server = Server::start("");
    let (producer, node) = (node(&server), node(&server));
    producer.submit_all((1..=5).map(|n| STEP.task(n))).unwrap();
    let pulled = Vec::from_iter((1..=5).map(|_| producer.pop(STEP).unwrap().unwrap()));
    let ran = note_inputs(&node, STEP);
    let _long = leave_dead_rows(&server, &producer, &ran);
    let mut count = DEAD;
    for (n, task) in (1..).zip(pulled) {
        // The node has just looked, so it passes over the dead rows at first.
        output(&producer.submit(STEP.task(0)).unwrap());
        drop(task);
        count += 2;
        assert_eq!(ran.await_len(count)[count - 1], n);
    }
}
