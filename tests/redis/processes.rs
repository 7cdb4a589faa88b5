//! Worker processes that are killed and frozen.

use crate::example::example;
use crate::process::Running;
use crate::*;

const LEASE: Duration = Duration::from_secs(2);

#[test]
fn of_three_workers_one_is_killed_and_one_frozen_and_every_task_ends_once() {
    const TASKS: u64 = 1500;
    let backend = Backend::redis();
    let start = backend.child(|| {
        let queue = backend.open(builder(2).lease(LEASE));
        queue.register(DOUBLE, |ctx, n| {
            say(n);
            std::thread::sleep(Duration::from_millis(3));
            ctx.submit(NOTE.task(n.to_string()))?;
            Ok(n * 2)
        });
        stay()
    });
    let queue = backend.queue(1);
    let [killed, frozen, survivor] = [(); 3].map(|()| start());
    eventually(|| queue.nodes().unwrap().len() == 3);
    queue.submit_all((0..TASKS).map(|n| DOUBLE.task(n))).unwrap();
    killed.hear::<u64>();
    killed.kill();
    frozen.hear::<u64>();
    frozen.freeze();
    eventually(|| queue.nodes().unwrap().len() == 1 && queue.counts(DOUBLE).unwrap().completed == TASKS);

    // What it had in hand is refused, and it goes on under a new lease.
    survivor.kill();
    frozen.thaw();
    assert_runs_tasks(&queue);
    let mut committed: Vec<u64> = notes(&queue).iter().map(|n| n.parse().unwrap()).collect();
    assert_eq!(committed.pop(), Some(21));
    committed.sort();
    assert_eq!(committed, Vec::from_iter(0..TASKS));
}

#[test]
fn a_node_frozen_with_the_lock_holds_nobody_up_for_its_lease() {
    let backend = Backend::redis();
    let start = backend.child(|| {
        let nodes = [(); 2].map(|()| backend.open(builder(1).lease(PATIENCE * 10)));
        std::thread::scope(|scope| {
            for queue in &nodes {
                scope.spawn(|| while queue.pause(NOTE).and(queue.resume(NOTE)).is_ok() {});
            }
        });
    });
    let (rivals, queue) = (start(), worker(backend.location()));
    let mut connection = ::redis::Client::open(backend.location()).unwrap().get_connection().unwrap();
    let mut holder = || -> Option<u64> {
        ::redis::cmd("HGET").arg("{taskloom}:tasks:meta").arg("holder").query(&mut connection).unwrap()
    };
    eventually(|| {
        rivals.thaw();
        rivals.freeze();
        let held = holder();
        std::thread::sleep(Duration::from_millis(20));
        held.is_some() && held == holder()
    });
    // A wait of five seconds for the lock would be an error.
    assert_runs_tasks(&queue);
}

#[test]
fn the_cluster_example_gives_the_right_sum_though_a_worker_is_killed() {
    let backend = Backend::redis();
    let start = |role: &[&str]| Running::start(example("cluster").arg(backend.location()).args(role));
    let (mut doomed, mut producer) = (start(&["work"]), start(&["produce", "--blocks", "100"]));
    let mut blocks = doomed.lines();
    assert!(blocks.nth(3).unwrap().unwrap().starts_with("block"));
    doomed.stop("KILL");
    let _heir = start(&["work"]);
    let mut said = producer.lines();
    assert!(producer.wait().success());
    assert_eq!(said.next().unwrap().unwrap(), "78498 primes below 1000000");
}
