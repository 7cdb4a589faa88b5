//! Submitting inside the user's own SQLite transaction, and what purging leaves in their file.

use crate::support::*;
use taskloom::rusqlite::Connection;
use taskloom::{Advisor, Failure, Filter, Limits, StoreFault, Submission};

const SHIP: Kind<u32, u32> = Kind::new("ship");

fn connect(backend: &Backend) -> Connection {
    let connection = Connection::open(backend.location()).unwrap();
    connection.busy_timeout(PATIENCE).unwrap();
    connection.execute_batch("CREATE TABLE IF NOT EXISTS orders (id)").unwrap();
    connection
}

fn rows(connection: &Connection, table: &str) -> u32 {
    connection.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

fn inputs(queue: &Queue) -> Vec<u32> {
    queue.records(SHIP).map(|task| task.unwrap().input(SHIP).unwrap()).collect()
}

#[test]
fn a_task_exists_if_and_only_if_the_transaction_commits() {
    let backend = Backend::sqlite();
    let (queue, mut connection) = (backend.queue(1), connect(&backend));
    queue.set_limits(SHIP, Limits::new().concurrency_per_group(1)).unwrap();
    queue.register(SHIP, |_, n| Ok(n * 10));

    let tx = connection.transaction().unwrap();
    queue.submit_in(&tx, SHIP.task(1).key("k")).unwrap();
    tx.rollback().unwrap();

    let tx = connection.transaction().unwrap();
    tx.execute("INSERT INTO orders VALUES (2)", []).unwrap();
    let tasks = [SHIP.task(2).key("k"), SHIP.task(3).key("k"), SHIP.task(4).group("g"), SHIP.task(5).group("g")];
    let ids = tasks.map(|task| queue.submit_in(&tx, task).unwrap());
    assert!(queue.get(ids[0]).unwrap().is_none());
    tx.commit().unwrap();

    assert_eq!(ids.map(|id| output(&queue.handle(SHIP, id).unwrap())), [20, 20, 40, 50]);
    assert_eq!((inputs(&queue), rows(&connection, "orders")), (vec![2, 4, 5], 1));
}

#[test]
fn listeners_hear_a_submit_once_its_transaction_has_committed() {
    use taskloom::Transition::{Started, Submitted, Terminal};
    for has_handler in [false, true] {
        let (backend, (heard, log)) = (Backend::sqlite(), Log::pair());
        let listener = taskloom::listener_fn(move |what, task| _ = log.push((what, task.input(SHIP).unwrap())));
        let (queue, mut connection) = (backend.open(builder(1).listener(listener)), connect(&backend));
        if has_handler {
            queue.register(SHIP, |_, n| Ok(n));
        }
        for n in [1, 2] {
            let tx = connection.transaction().unwrap();
            queue.submit_in(&tx, SHIP.task(n)).unwrap();
            if n == 1 { tx.rollback() } else { tx.commit() }.unwrap();
        }
        idle(&queue);
        let story = [(Submitted, 2), (Started, 2), (Terminal, 2)];
        assert_eq!(heard.all(), story[..if has_handler { 3 } else { 1 }]);
    }
}

#[test]
fn a_process_that_is_killed_before_its_commit_leaves_no_task() {
    let backend = Backend::sqlite();
    let child = backend.child(|| {
        let (queue, mut connection) = (backend.queue(1), connect(&backend));
        for n in [1, 2] {
            let tx = connection.transaction().unwrap();
            tx.execute("INSERT INTO orders VALUES (?1)", [n]).unwrap();
            queue.submit_in(&tx, SHIP.task(n)).unwrap();
            if n == 2 {
                say(n);
                stay();
            }
            tx.commit().unwrap();
        }
    });
    child().hear::<u32>();
    assert_eq!((inputs(&backend.queue(1)), rows(&connect(&backend), "orders")), (vec![1], 1));
}

#[test]
fn transactions_and_plain_submits_side_by_side_share_no_id() {
    let backend = Backend::sqlite();
    let (queue, mut connection) = (backend.queue(2), connect(&backend));
    queue.register(SHIP, |_, n| Ok(n));
    std::thread::scope(|scope| {
        scope.spawn(|| (0..200).for_each(|n| _ = queue.submit(SHIP.task(n)).unwrap()));
        for n in 200..300 {
            let tx = connection.transaction().unwrap();
            queue.submit_in(&tx, SHIP.task(n)).unwrap();
            if n < 250 { tx.commit() } else { tx.rollback() }.unwrap();
        }
    });
    let (completed, mut inputs) = (idle(&queue).completed, inputs(&queue));
    inputs.sort();
    assert_eq!((completed, inputs), (250, (0..250).collect()));
}

#[test]
fn advisors_apply_and_a_rejection_leaves_the_transaction_usable() {
    struct Halve;

    impl Advisor for Halve {
        fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
            let n: u32 = task.input().decode()?;
            if n.is_multiple_of(2) { Ok(task.set_input(&(n / 2))?) } else { Err("it is odd".into()) }
        }
    }

    let backend = Backend::sqlite();
    let (queue, mut connection) = (backend.open(builder(1).advisor(Halve)), connect(&backend));
    let tx = connection.transaction().unwrap();
    assert!(matches!(queue.submit_in(&tx, SHIP.task(3)), Err(Error::Rejected(_))));
    queue.submit_in(&tx, SHIP.task(8)).unwrap();
    tx.commit().unwrap();
    assert_eq!(inputs(&queue), [4]);
}

#[test]
fn a_transaction_with_a_stale_snapshot_is_told_that_the_store_is_busy() {
    let backend = Backend::sqlite();
    let (queue, mut connection) = (backend.queue(1), connect(&backend));
    let tx = connection.transaction().unwrap();
    rows(&tx, "orders");
    queue.submit(SHIP.task(1).key("k")).unwrap();
    let refused = queue.submit_in(&tx, SHIP.task(2).key("k"));
    assert!(matches!(&refused, Err(Error::Store(error)) if error.fault() == StoreFault::Busy), "{refused:?}");
    tx.commit().unwrap();
    assert_eq!(inputs(&queue), [1]);
}

#[test]
fn another_file_an_ended_transaction_and_another_backend_are_refused() {
    let (backend, other) = (Backend::sqlite(), Backend::sqlite());
    let (queue, mut connection) = (backend.queue(1), connect(&backend));
    let tx = connection.transaction().unwrap();
    for stranger in [other.queue(1), Backend::memory().queue(1)] {
        assert!(matches!(stranger.submit_in(&tx, SHIP.task(1)), Err(Error::Invalid(_))));
    }
    tx.execute_batch("ROLLBACK").unwrap();
    assert!(matches!(queue.submit_in(&tx, SHIP.task(1)), Err(Error::Invalid(_))));
    assert!(inputs(&queue).is_empty());
}

#[test]
fn purging_a_tree_leaves_none_of_its_steps_and_shared_entries_in_the_file() {
    let backend = Backend::sqlite();
    let (queue, connection) = (backend.queue(1), connect(&backend));
    queue.register(SHIP, |ctx, n| match n {
        0 => Ok([1, 2, 3].map(|n| ctx.spawn(SHIP.task(n))).len() as u32),
        1 => ctx.step("only a step", || Ok(n)),
        _ => Ok((0..100)
            .try_for_each(|key| ctx.tree_map().put_if_absent(&format!("{n} {key}"), &n).map(drop))
            .map(|()| n)?),
    });
    queue.submit(SHIP.task(0)).unwrap();
    assert_eq!(idle(&queue).completed, 4);
    assert!(rows(&connection, "taskloom_blobs") > 200);
    queue.purge(&Filter::new()).unwrap();
    queue.shutdown(PATIENCE).unwrap();
    assert_eq!(rows(&connection, "taskloom_blobs"), 0);
}
