//! Which task is claimed next, and what becomes of those that are claimed ahead.

use crate::support::*;
use std::time::{Instant, SystemTime};

const A: Kind<u32> = Kind::new("a");
const B: Kind<u32> = Kind::new("b");
const HOLD: Kind<()> = Kind::new("hold");

/// Teaches the node that a kind's rounds are short, so that it claims them ahead.
fn warm_up(queue: &Queue, kind: Kind<u32>) {
    queue.register(kind, |_, _| Ok(()));
    queue.submit_all((0..200).map(|n| kind.task(n))).unwrap();
    idle(queue);
}

on_every_backend!(
    fn higher_priority_goes_first_and_then_first_come_across_kinds(backend: &Backend) {
        let queue = backend.queue(1);
        let gate = hold_at_gate(&queue, HOLD);
        queue.submit(HOLD.task(())).unwrap();
        gate.await_arrivals(1);
        let ran = Log::new();
        for kind in [A, B] {
            let log = ran.clone();
            queue.register(kind, move |_, n| {
                log.push(n);
                Ok(())
            });
        }
        let tasks = [(A, 0), (B, 5), (B, 0), (A, i32::MIN), (A, 5), (B, i32::MAX), (A, 0), (B, -1), (B, 5)];
        for (n, (kind, priority)) in (0..).zip(tasks) {
            queue.submit(kind.task(n).priority(priority)).unwrap();
        }
        gate.open();
        assert_eq!(ran.await_len(9), [5, 1, 4, 8, 0, 2, 6, 7, 3]);
    }

    fn a_retried_or_woken_task_keeps_its_priority(backend: &Backend) {
        let queue = backend.open(eager(1));
        queue.submit(A.task(0).priority(-1)).unwrap();
        queue.submit(A.task(1).priority(3).max_attempts(2)).unwrap();
        let (ran, log) = Log::pair();
        queue.register_resumable(A, move |ctx, n| {
            log.push((n, ctx.record().priority()));
            match (n, ctx.attempt(), ctx.is_resumed()) {
                (1, _, false) => Ok(Outcome::Suspend(Until::children())),
                (1, 1, true) => Err("again".into()),
                _ => Ok(Outcome::Done(())),
            }
        });
        let ran = ran.await_len(4);
        assert_eq!(ran[..2], [(1, 3), (1, 3)], "the woken task goes before the one that came first");
        assert_eq!(ran.iter().filter(|round| **round == (1, 3)).count(), 3);
    }

    fn a_delayed_task_runs_no_sooner_than_its_time_and_holds_up_no_other(backend: &Backend) {
        let queue = backend.queue(1);
        let ran = note_inputs(&queue, A);
        let (start, delay) = (Instant::now(), MOMENT * 3);
        queue.submit(A.task(0).priority(9).after(DAY)).unwrap();
        let at = queue.submit(A.task(1).at(SystemTime::now() + delay)).unwrap();
        let after = queue.submit(A.task(2).after(delay * 2)).unwrap();
        for (task, delay) in [(at, delay), (after, delay * 2)] {
            output(&task);
            assert!(start.elapsed() >= delay);
        }
        output(&queue.submit(A.task(3).at(SystemTime::UNIX_EPOCH)).unwrap());
        assert_eq!(ran.all(), [1, 2, 3]);
    }

    fn work_claimed_ahead_goes_back_when_a_long_task_is_in_its_way(backend: &Backend) {
        let queue = backend.queue(1);
        warm_up(&queue, A);
        let gate = hold_at_gate(&queue, A);
        queue.submit_all((0..20).map(|n| A.task(n))).unwrap();
        gate.await_arrivals(1);
        eventually(|| queue.counts(A).unwrap().queued == 19);
        gate.open();
        assert_eq!((idle(&queue).completed, gate.await_arrivals(20)), (220, 20));
    }

    fn a_cancel_keeps_a_task_that_was_claimed_ahead_from_starting(backend: &Backend) {
        let queue = backend.queue(1);
        warm_up(&queue, A);
        queue.pause(A).unwrap();
        let ids = [0, 1, 2].map(|n| queue.submit(A.task(n)).unwrap().id());
        let ((ran, log), weak) = (Log::pair(), queue.downgrade());
        queue.register(A, move |_, n| {
            log.push(n);
            weak.upgrade().unwrap().cancel(ids[1])?;
            Ok(())
        });
        queue.resume(A).unwrap();
        assert_eq!((idle(&queue).cancelled, ran.all()), (1, vec![0, 2]));
    }
);

on_shared_backends!(
    fn long_tasks_are_not_hoarded_from_a_free_node(backend: &Backend) {
        let (busy, free) = (backend.queue(1), backend.queue(1));
        warm_up(&busy, A);
        let gate = hold_at_gate(&busy, A);
        busy.submit_all((0..10).map(|n| A.task(n))).unwrap();
        gate.await_arrivals(1);
        assert_eq!(note_inputs(&free, A).await_len(9).len(), 9);
        gate.open();
    }
);
