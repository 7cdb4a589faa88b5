//! Round trips are what a remote store costs, so they are counted.

use crate::support::redis::Server;
use crate::*;
use taskloom::{Filter, Outcome, Until, listener_fn};

const TASKS: u64 = 2000;

/// How many scripts the server runs during `work`.
fn scripts(server: &Server, work: impl FnOnce()) -> u64 {
    server.run::<()>("CONFIG RESETSTAT");
    work();
    let stats: String = server.run("INFO commandstats");
    stats.split_once("cmdstat_evalsha:calls=").unwrap().1.split(',').next().unwrap().parse().unwrap()
}

/// Runs `work` on a new queue, and checks that its tasks shared their round trips.
#[track_caller]
fn assert_batched(builder: taskloom::Builder, work: impl FnOnce(&Queue)) {
    let server = Server::start("");
    let queue = builder.open(server.url()).unwrap();
    let count = scripts(&server, || work(&queue));
    assert!(count < TASKS / 10, "{count} round trips");
}

fn finish_all(queue: &Queue) {
    let tasks = queue.pop_many(NOTE, TASKS as usize).unwrap();
    assert_eq!(tasks.len() as u64, TASKS);
    queue.finish_all(tasks.into_iter().map(|task| (task, ()))).unwrap();
}

#[test]
fn a_plain_submit_takes_two_round_trips_and_a_lookup_one() {
    let server = Server::start("");
    let queue = client(&server.url());
    let submit = |_| _ = queue.submit_all([DOUBLE.task(1)]).unwrap();
    (0..3).for_each(submit);
    assert_eq!(scripts(&server, || (0..100).for_each(submit)), 200);
    let count = |_| assert_eq!(queue.counts(DOUBLE).unwrap().queued, 103);
    // The server's clock is read again once a second.
    assert!((100..160).contains(&scripts(&server, || (0..100).for_each(count))));
}

#[test]
fn a_claim_or_an_outcome_takes_about_three_round_trips() {
    let server = Server::start("");
    let queue = client(&server.url());
    queue.submit_all((0..200).map(|n| DOUBLE.task(n))).unwrap();
    let count = scripts(&server, || (0..200).for_each(|_| queue.pop(DOUBLE).unwrap().unwrap().finish(0).unwrap()));
    assert!(count <= 400 * 3, "{count} round trips");
}

#[test]
fn long_inputs_are_read_in_batches_for_listeners() {
    assert_batched(builder(1).listener(listener_fn(|_, _| {})), |queue| {
        let submit = || queue.submit_all((0..TASKS).map(|_| NOTE.task("x".repeat(1000)))).unwrap();
        submit();
        finish_all(queue);
        submit();
        assert_eq!(queue.cancel_all(&Filter::new()).unwrap(), TASKS);
        assert_eq!(queue.requeue_all(&Filter::new()).unwrap(), TASKS);
    });
}

#[test]
fn keys_and_groups_are_read_in_batches() {
    assert_batched(builder(1), |queue| {
        let task = |n: u64| NOTE.task(String::new()).key(n.to_string()).group(n.to_string());
        assert_eq!(queue.submit_all((0..TASKS).map(task)).unwrap().new, TASKS);
        assert_eq!(queue.submit_all((0..TASKS).map(task)).unwrap().existing, TASKS);
        finish_all(queue);
        assert_eq!(queue.purge(&Filter::new()).unwrap(), TASKS);
    });
}

#[test]
fn the_watchers_of_tasks_are_read_in_batches() {
    const JOIN: Kind<()> = Kind::new("join");
    assert_batched(builder(1), |queue| {
        queue.register_resumable(JOIN, move |ctx, ()| {
            if ctx.is_resumed() {
                return Ok(Outcome::Done(()));
            }
            let ids = (0..TASKS).map(|_| ctx.submit(NOTE.task(String::new()))).collect::<Result<Vec<_>, _>>()?;
            Ok(Outcome::Suspend(Until::tasks(ids)))
        });
        let join = queue.submit(JOIN.task(())).unwrap();
        let tasks = queue.pop_many_timeout(NOTE, TASKS as usize, PATIENCE).unwrap();
        queue.finish_all(tasks.into_iter().map(|task| (task, ()))).unwrap();
        output(&join);
    });
}
