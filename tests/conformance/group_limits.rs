//! One group's own limits hold for it alone, on every node, and for the tasks that already wait or run.

use crate::support::*;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use taskloom::{Leased, Limits};

const JOB: Kind<u32> = Kind::new("job");

fn submit(queue: &Queue, group: &str, count: u32) {
    queue.submit_all((0..count).map(|n| JOB.task(n).group(group))).unwrap();
}

fn limit(queue: &Queue, group: &str, limits: Limits) {
    queue.set_group_limits(JOB, group, limits).unwrap();
}

/// Every task that can be claimed now.
fn pop_all(queue: &Queue) -> Vec<Leased<u32>> {
    std::iter::repeat_with(|| queue.pop_many(JOB, 100).unwrap())
        .take_while(|tasks| !tasks.is_empty())
        .flatten()
        .collect()
}

/// The inputs of those of these tasks that are in the group.
fn inputs(tasks: &[Leased<u32>], group: &str) -> Vec<u32> {
    tasks.iter().filter(|task| task.record().group() == Some(group)).map(|task| *task.input()).collect()
}

fn finish(queue: &Queue, tasks: impl IntoIterator<Item = Leased<u32>>) {
    queue.finish_all(tasks.into_iter().map(|task| (task, ()))).unwrap();
}

on_every_backend!(
    fn a_limit_of_its_own_takes_the_place_of_the_one_for_each_group(backend: &Backend) {
        let queue = backend.queue(1);
        queue.set_limits(JOB, Limits::new().concurrency_per_group(3)).unwrap();
        limit(&queue, "more", Limits::new().concurrency(5));
        limit(&queue, "fewer", Limits::new().concurrency_per_group(2));
        limit(&queue, "heavy", Limits::new().weight(2));
        let groups = ["more", "fewer", "heavy", "plain"];
        groups.iter().for_each(|group| submit(&queue, group, 9));
        let running = pop_all(&queue);
        assert_eq!(groups.map(|group| inputs(&running, group).len()), [5, 2, 3, 3]);
        assert_eq!(queue.group_limits(JOB, "more").unwrap(), Limits::new().concurrency(5));
        assert_eq!(queue.group_limits(JOB, "plain").unwrap(), Limits::new());
    }

    fn the_limit_of_the_whole_kind_still_holds(backend: &Backend) {
        let queue = backend.queue(1);
        queue.set_limits(JOB, Limits::new().concurrency(2)).unwrap();
        limit(&queue, "a", Limits::new().concurrency(5));
        submit(&queue, "a", 9);
        assert_eq!(pop_all(&queue).len(), 2);
    }

    fn a_new_limit_counts_the_tasks_that_already_run(backend: &Backend) {
        let queue = backend.queue(1);
        submit(&queue, "a", 20);
        let mut running = queue.pop_many(JOB, 4).unwrap();
        limit(&queue, "a", Limits::new().concurrency(3));
        submit(&queue, "b", 5);
        let others = pop_all(&queue);
        assert_eq!((inputs(&others, "a").len(), inputs(&others, "b").len()), (0, 5));

        finish(&queue, running.drain(..2));
        running.extend(pop_all(&queue));
        assert_eq!(inputs(&running, "a"), [2, 3, 4]);

        limit(&queue, "a", Limits::new().concurrency(5));
        running.extend(pop_all(&queue));
        assert_eq!(inputs(&running, "a"), [2, 3, 4, 5, 6]);

        limit(&queue, "a", Limits::new());
        assert_eq!(pop_all(&queue).len(), 13);
    }

    fn a_limit_of_one_puts_a_backlog_in_strict_order_until_it_is_lifted(backend: &Backend) {
        let queue = backend.queue(1);
        queue.submit_all((0..2500).map(|n| JOB.task(n).group("a").priority(n as i32 % 2))).unwrap();
        limit(&queue, "a", Limits::new().concurrency(1));
        for n in 0..4 {
            let running = pop_all(&queue);
            assert_eq!(inputs(&running, "a"), [n]);
            finish(&queue, running);
        }
        limit(&queue, "a", Limits::new().concurrency(2));
        assert_eq!(inputs(&pop_all(&queue), "a"), [5, 7]);
    }

    fn a_retry_that_was_backing_off_keeps_a_newly_strict_group_waiting(backend: &Backend) {
        let queue = backend.open(builder(1).backoff(|_| DAY));
        queue.submit_all((0..3).map(|n| JOB.task(n).group("a").max_attempts(2))).unwrap();
        queue.pop(JOB).unwrap().unwrap().fail("not yet").unwrap();
        limit(&queue, "a", Limits::new().concurrency(1));
        assert_eq!(pop_all(&queue).len(), 0);
        limit(&queue, "a", Limits::new());
        assert_eq!(inputs(&pop_all(&queue), "a"), [1, 2]);
    }

    fn a_rate_of_its_own_holds_up_no_other_group_and_can_be_lifted(backend: &Backend) {
        let queue = backend.queue(2);
        limit(&queue, "slow", Limits::new().rate(2, DAY));
        ["slow", "fast"].iter().for_each(|group| submit(&queue, group, 50));
        queue.register(JOB, |_, _| Ok(()));
        eventually(|| queue.counts(JOB).unwrap().completed >= 52);
        let_claims_pass(&queue);
        assert_eq!(queue.counts(JOB).unwrap().queued, 48);
        limit(&queue, "slow", Limits::new());
        idle(&queue);
        assert_eq!(queue.counts(JOB).unwrap().completed, 100);
    }

    fn limits_that_make_no_sense_are_refused(backend: &Backend) {
        let queue = backend.queue(1);
        let none = Limits::new();
        let both_forms = none.concurrency(2).concurrency_per_group(3);
        for limits in [none.concurrency(0), none.weight(0), none.weight(101), none.concurrency_per_node(1), both_forms]
        {
            assert!(matches!(queue.set_group_limits(JOB, "a", limits), Err(Error::Invalid(_))), "{limits:?}");
        }
        assert!(matches!(queue.set_limits(JOB, none.weight(2)), Err(Error::Invalid(_))));
        assert_eq!(queue.group_limits(JOB, "a").unwrap(), none);
    }
);

on_shared_backends!(
    fn a_limit_that_is_set_while_other_nodes_claim_holds_from_then_on(backend: &Backend) {
        let client = backend.queue(1);
        let nodes = [(); 2].map(|()| backend.queue(1));
        for group in ["a", "b", "c", "d"] {
            submit(&client, group, 300);
            let (is_set, claims) = (AtomicBool::new(false), Log::new());
            let claim_until_set = |node: &Queue| {
                let mut held = Vec::new();
                while !is_set.load(SeqCst) {
                    held.extend(node.pop(JOB).unwrap());
                    claims.push(());
                }
                held
            };
            let mut running: Vec<_> = std::thread::scope(|scope| {
                let claimers = nodes.each_ref().map(|node| scope.spawn(|| claim_until_set(node)));
                claims.await_len(6);
                limit(&client, group, Limits::new().concurrency(3));
                is_set.store(true, SeqCst);
                claimers.into_iter().flat_map(|claimer| claimer.join().unwrap()).collect()
            });
            // Each task that was claimed around the change must have been counted, once.
            submit(&client, group, 5);
            finish(&client, running.drain(2..));
            running.extend(pop_all(&client));
            assert_eq!(inputs(&running, group).len(), 3);
            client.cancel_all(&taskloom::Filter::new().status(Status::Queued)).unwrap();
            finish(&client, running);
        }
    }

    fn changes_beside_busy_workers_lose_and_repeat_no_task(backend: &Backend) {
        let client = backend.queue(1);
        ["a", "b"].iter().for_each(|group| submit(&client, group, 2500));
        let (nodes, ran) = ([(); 2].map(|()| backend.queue(2)), Log::new());
        for node in &nodes {
            let ran = ran.clone();
            node.register(JOB, move |ctx, _| Ok(_ = ran.push(ctx.id())));
        }
        ran.await_len(10);
        let none = Limits::new();
        for limits in [none.weight(5), none.concurrency(1), none.concurrency(50), none] {
            limit(&client, "a", limits);
        }
        assert_eq!(idle(&nodes[0]).completed, 5000);
        assert_eq!(ran.all().len(), 5000);
    }

    fn a_crash_frees_the_slots_and_keeps_the_limit(backend: &Backend) {
        let start = backend.child(|| hang_on_every_task(&backend.open(builder(4).lease(LEASE / 4)), JOB));
        let queue = backend.open(builder(4).lease(LEASE));
        limit(&queue, "a", Limits::new().concurrency(2));
        submit(&queue, "a", 6);
        let child = start();
        (0..2).for_each(|_| _ = child.hear::<TaskId>());
        drop(child);

        let gate = hold_at_gate(&queue, JOB);
        gate.await_arrivals(2);
        let_claims_pass(&queue);
        assert_eq!(queue.counts(JOB).unwrap().running, 2);
        gate.open();
        idle(&queue);
        assert_eq!(queue.counts(JOB).unwrap().completed, 6);
    }
);
