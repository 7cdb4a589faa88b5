//! Errors, retries, rests and timeouts.

use crate::support::*;
use anyhow::Context as _;
use std::time::{Instant, SystemTime};

const FLAKY: Kind<u32, u32> = Kind::new("flaky");
const NOTE: Kind<u32> = Kind::new("note");

/// Registers a handler that succeeds from the attempt that its input names.
fn flaky(queue: &Queue, kind: Kind<u32, u32>) {
    queue.register(kind, |ctx, good| match ctx.attempt() {
        attempt if attempt < good => Err(format!("attempt {attempt}").into()),
        attempt => Ok(attempt),
    });
}

on_every_backend!(
    fn the_record_keeps_the_recent_failures_with_causes_time_and_node(backend: &Backend) {
        let (queue, start) = (backend.open(eager(1)), SystemTime::now());
        queue.register(NOTE, |ctx, _| Ok("x".parse::<u8>().map(drop).context(format!("try {}", ctx.attempt()))?));
        let task = queue.submit(NOTE.task(0).max_attempts(7)).unwrap();
        assert_eq!(failure(&task), "try 7: invalid digit found in string");
        let failures = record(&queue, task.id()).failures();
        assert_eq!(Vec::from_iter(failures.iter().map(|failure| failure.attempt())), [3, 4, 5, 6, 7]);
        for failure in failures {
            assert_eq!(failure.message(), format!("try {}", failure.attempt()));
            assert_eq!(failure.causes(), ["invalid digit found in string"]);
            assert_eq!(Some(failure.node()), queue.health().node);
            assert!((start..SystemTime::now() + MOMENT).contains(&failure.at()));
        }
    }

    fn a_huge_error_is_cut_short(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register(NOTE, |_, _| Err("€".repeat(6 << 20).into()));
        assert!(failure(&queue.submit(NOTE.task(0)).unwrap()).len() < 10_000);
    }

    fn attempts_default_to_one_and_are_set_by_the_kind_or_the_task(backend: &Backend) {
        const STUBBORN: Kind<u32, u32> = Kind::new("stubborn");
        let queue = backend.open(eager(1));
        flaky(&queue, FLAKY);
        flaky(&queue, STUBBORN.max_attempts(3));
        let last = |task| failure(&queue.submit(task).unwrap());
        assert_eq!(last(FLAKY.task(9)), "attempt 1");
        assert_eq!(last(FLAKY.max_attempts(4).task(9)), "attempt 4");
        assert_eq!(last(STUBBORN.task(9)), "attempt 3");
        assert_eq!(last(STUBBORN.task(9).max_attempts(2)), "attempt 2");
        assert_eq!(output(&queue.submit(STUBBORN.task(3)).unwrap()), 3);
    }

    fn the_back_off_is_replaceable_and_a_failure_can_name_its_own_delay(backend: &Backend) {
        let (asked, log) = Log::pair();
        let queue = backend.open(builder(1).backoff(move |attempt| MOMENT * log.push(attempt) as u32));
        queue.register(NOTE, |ctx, _| match ctx.attempt() {
            1 | 3 => Err("back off".into()),
            2 => Err(Failure::from("wait").retry_after(MOMENT * 2)),
            _ => Ok(()),
        });
        let start = Instant::now();
        output(&queue.submit(NOTE.task(0).max_attempts(9)).unwrap());
        assert!(start.elapsed() >= MOMENT * 5);
        assert_eq!(asked.all(), [1, 3]);
    }

    fn a_permanent_failure_skips_retries(backend: &Backend) {
        let queue = backend.open(eager(1));
        queue.register(NOTE, |ctx, _| Err(Failure::permanent(format!("attempt {}", ctx.attempt()))));
        assert_eq!(failure(&queue.submit(NOTE.task(0).max_attempts(9)).unwrap()), "attempt 1");
    }

    fn resumes_spend_no_attempts(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register_resumable(FLAKY, |ctx, rounds| {
            let round = ctx.state()?.unwrap_or(0) + 1;
            ctx.update_state(&round)?;
            Ok(if round < rounds { Outcome::Suspend(Until::children()) } else { Outcome::Done(ctx.attempt()) })
        });
        assert_eq!(output(&queue.submit(FLAKY.task(5)).unwrap()), 1);
    }

    fn a_failed_task_is_requeued_by_hand_with_all_its_attempts(backend: &Backend) {
        let queue = backend.open(eager(1));
        flaky(&queue, FLAKY);
        let [good, first, second] = [1, 9, 9].map(|n| queue.submit(FLAKY.task(n).max_attempts(2)).unwrap().id());
        assert_eq!(idle(&queue).failed, 2);
        queue.register(FLAKY, |ctx, _| if ctx.attempt() == 1 { Err("once".into()) } else { Ok(ctx.attempt()) });
        assert_eq!([good, first].map(|id| queue.requeue(id).unwrap()), [false, true]);
        assert_eq!((queue.requeue_failed(FLAKY).unwrap(), idle(&queue).completed), (1, 3));
        assert_eq!(record(&queue, second).output(FLAKY).unwrap(), 2);
    }

    fn a_kind_that_keeps_failing_is_rested_while_others_run(backend: &Backend) {
        const DOWN: Kind<u32> = Kind::new("always down");
        let (warnings, queue) = (warnings(), backend.open(eager(1).rest_after(5, DAY)));
        let (ran, log) = Log::pair();
        queue.register(DOWN, move |_, n| Err(log.push(n).to_string().into()));
        queue.submit_all((0..20).map(|n| DOWN.task(n).max_attempts(99))).unwrap();
        eventually(|| queue.health().resting == [DOWN.name()]);
        let_claims_pass(&queue);
        assert_eq!((ran.all().len(), queue.health().is_ok()), (5, false));
        assert!(warnings.all().iter().any(|line| line.contains("resting kind \"always down\"")));
        queue.shutdown(PATIENCE).unwrap();
    }

    fn a_rest_ends_by_itself(backend: &Backend) {
        let queue = backend.open(eager(1).rest_after(2, MOMENT * 2));
        flaky(&queue, FLAKY);
        let start = Instant::now();
        assert_eq!(output(&queue.submit(FLAKY.task(5).max_attempts(9)).unwrap()), 5);
        assert!(start.elapsed() >= MOMENT * 4 && queue.health().is_ok());
    }

    fn a_success_resets_the_count_towards_a_rest(backend: &Backend) {
        let queue = backend.open(eager(1).rest_after(3, DAY));
        flaky(&queue, FLAKY);
        (0..4).for_each(|_| assert_eq!(output(&queue.submit(FLAKY.task(3).max_attempts(3)).unwrap()), 3));
    }

    fn a_timeout_raises_should_stop_and_fails_the_attempt(backend: &Backend) {
        let queue = backend.open(eager(1));
        queue.register(NOTE.timeout(MOMENT), |ctx, _| {
            ctx.spawn(FLAKY.task(0))?;
            eventually(|| ctx.should_stop());
            Ok(())
        });
        let task = queue.submit(NOTE.task(0).max_attempts(2)).unwrap();
        assert!(failure(&task).contains("timed out after 50ms"));
        assert_eq!((record(&queue, task.id()).failures().len(), queue.counts(FLAKY).unwrap().total()), (2, 0));
    }

    fn a_handler_that_ignores_its_timeout_runs_on_and_shows_in_health(backend: &Backend) {
        let queue = backend.queue(1);
        let gate = hold_at_gate(&queue, NOTE);
        let task = queue.submit(NOTE.task(0).timeout(MOMENT)).unwrap();
        eventually(|| queue.health().overdue == [task.id()]);
        assert_eq!((record(&queue, task.id()).status(), queue.health().is_ok()), (Status::Running, false));
        gate.open();
        output(&task);
        assert!(queue.health().is_ok());
    }
);
