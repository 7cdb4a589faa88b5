//! Nodes that race on a server. The suites of Redis and of PostgreSQL both run these, each with its own `Server`.

use super::*;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use taskloom::{Filter, Outcome, Until};

/// Runs `each` on a node of its own for each of `count` threads.
fn race<T: Send>(count: u64, open: impl Fn() -> Queue + Sync, each: impl Fn(u64, Queue) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(count as usize);
    let run = |n| {
        let queue = open();
        start.wait();
        each(n, queue)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|n| scope.spawn(move || run(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Runs `during` while other threads do `load` over and over.
pub fn under_load(load: &[&(dyn Fn() + Sync)], during: impl FnOnce() + Send) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for load in load {
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    load();
                }
            });
        }
        let outcome = scope.spawn(during).join();
        done.store(true, SeqCst);
        outcome.unwrap();
    });
}

#[test]
fn single_submits_and_claims_of_neighbouring_ids_overwrite_nothing() {
    let server = Server::start("");
    let workers = [(); 2].map(|()| worker(&server.url()));
    let submit = |node, queue: Queue| {
        let tasks: Vec<_> = (node * 300..).take(300).map(|n| (n, queue.submit(DOUBLE.task(n)).unwrap())).collect();
        tasks.iter().for_each(|(n, task)| assert_eq!(output(task), n * 2));
    };
    race(4, || client(&server.url()), submit);
    assert_eq!(idle(&workers[0]).completed, 1200);
    let inputs: BTreeSet<_> = workers[1].records(DOUBLE).map(|task| task.unwrap().input(DOUBLE).unwrap()).collect();
    assert_eq!(inputs, (0..1200).collect());
}

#[test]
fn a_distant_node_gets_its_turn_beside_near_ones_that_never_rest() {
    let server = Server::start("");
    let proxy = crate::proxy::Proxy::start(format!("127.0.0.1:{}", server.port), Duration::from_millis(80));
    let far_url = server.url().replace(&format!(":{}", server.port), &format!(":{}", proxy.port));
    let (far, near) = (client(&far_url), [(); 2].map(|()| client(&server.url())));
    let edit = |queue: &Queue| _ = queue.pause(NOTE).and_then(|()| queue.resume(NOTE));
    under_load(&[&|| edit(&near[0]), &|| edit(&near[1])], || {
        for n in 0..3 {
            let task = far.submit(DOUBLE.task(n)).unwrap();
            assert!(far.cancel(task.id()).unwrap());
        }
    });
}

#[test]
fn racing_keyed_submits_make_one_task_for_each_key() {
    let server = Server::start("");
    let busy = worker(&server.url());
    let submit = |_, queue: Queue| -> Vec<_> {
        let tasks = (0..200).map(|n| queue.submit(DOUBLE.task(n).key(n.to_string())).unwrap());
        tasks.map(|task| (task.id(), task.is_new())).collect()
    };
    let seen = race(4, || client(&server.url()), submit);
    for key in 0..200 {
        assert!(seen.iter().all(|node| node[key].0 == seen[0][key].0));
        assert_eq!(seen.iter().filter(|node| node[key].1).count(), 1);
    }
    assert_eq!(idle(&busy).completed, 200);
}

#[test]
fn racing_nodes_do_not_pass_the_cap_together() {
    let server = Server::start("");
    let fill = |_, queue: Queue| (0..60).filter(|&n| queue.try_submit(DOUBLE.task(n)).is_ok()).count();
    let stored = race(4, || builder(1).max_queued(100).open(server.url()).unwrap(), fill);
    assert_eq!((stored.iter().sum::<usize>(), client(&server.url()).counts(DOUBLE).unwrap().queued), (100, 100));
}

#[test]
fn a_cancel_reaches_children_that_another_node_is_committing() {
    const SPAWNER: Kind<()> = Kind::new("spawner");
    let server = Server::start("");
    let (node, operator) = (client(&server.url()), client(&server.url()));
    node.register(SPAWNER, |ctx, ()| {
        loop {
            ctx.spawn(NOTE.task(String::new()))?;
            ctx.checkpoint()?;
        }
    });
    for _ in 0..20 {
        let task = operator.submit(SPAWNER.task(())).unwrap();
        eventually(|| operator.counts(NOTE).unwrap().queued > 0);
        assert!(operator.cancel(task.id()).unwrap());
        assert!(matches!(result(&task), Err(Error::Cancelled(_))));
        eventually(|| operator.counts(NOTE).unwrap().queued == 0);
    }
}

#[test]
fn listings_are_whole_while_tasks_pass_and_are_purged() {
    let server = Server::start("");
    let (busy, reader) = (client(&server.url()), client(&server.url()));
    busy.register(NOTE, |_, _| Ok(()));
    let text = "x".repeat(500);
    let churn = || {
        busy.submit_all((0..50).map(|_| NOTE.task(text.clone()))).unwrap();
        busy.purge(&Filter::new()).unwrap();
    };
    under_load(&[&churn], || {
        let mut listed = 0;
        while listed < 3000 {
            for status in [Status::Queued, Status::Running, Status::Completed] {
                let page = reader.list(&Filter::new().status(status), None, 100).unwrap();
                assert!(page.records.iter().all(|task| task.status() == status && task.input(NOTE).unwrap() == text));
                listed += page.records.len();
            }
        }
    });
}

#[test]
fn a_unit_that_computes_for_longer_than_its_locks_last_gets_through_a_busy_store() {
    const WIDE: Kind<u64> = Kind::new("wide");
    const CHILDREN: u64 = if cfg!(debug_assertions) { 200_000 } else { 1_000_000 };
    let server = Server::start("");
    let (busy, node) = (worker(&server.url()), client(&server.url()));
    node.register_resumable(WIDE, |ctx, children| {
        (0..children).try_for_each(|_| ctx.spawn(NOTE.task(String::new())).map(drop))?;
        Ok(Outcome::Suspend(Until::children()))
    });
    // The other node may be told that the store is busy meanwhile.
    under_load(&[&|| _ = busy.submit(DOUBLE.task(1))], || {
        await_status(&node, node.submit(WIDE.task(CHILDREN)).unwrap().id(), Status::Suspended);
    });
    assert_eq!(node.counts(NOTE).unwrap().queued, CHILDREN);
}
