//! What counts as an attempt, where a retry rejoins, and whom a run of failures holds up.

use crate::support::*;
use taskloom::Limits;

const HOOK: Kind<u32> = Kind::new("hook");

/// Registers a handler that fails the first attempt at the input 0, and notes every input.
fn fail_zero_once(queue: &Queue, delay: Duration) -> Log<u32> {
    let (ran, log) = Log::pair();
    queue.register(HOOK.max_attempts(2), move |ctx, n| {
        log.push(n);
        if (n, ctx.attempt()) == (0, 1) { Err(Failure::from("once").retry_after(delay)) } else { Ok(()) }
    });
    ran
}

on_every_backend!(
    fn a_suspend_restores_the_attempts(backend: &Backend) {
        let (queue, calls) = (backend.open(eager(1)), Log::new());
        queue.register_resumable(HOOK, move |_, _| match calls.push(()) {
            100.. => Ok(Outcome::Done(())),
            call if call % 10 == 0 => Err("a blip".into()),
            _ => Ok(Outcome::Suspend(Until::elapsed(Duration::ZERO))),
        });
        output(&queue.submit(HOOK.task(0).max_attempts(3)).unwrap());
    }

    fn a_new_step_restores_the_attempts_and_a_recalled_one_does_not(backend: &Backend) {
        let queue = backend.open(eager(1));
        let (rounds, log) = Log::pair();
        queue.register(HOOK, move |ctx, _| {
            let round = log.push(());
            (0..round.min(5)).try_for_each(|n| ctx.step(&n.to_string(), || Ok(())))?;
            Err("a blip".into())
        });
        failure(&queue.submit(HOOK.task(0).max_attempts(2)).unwrap());
        assert_eq!(rounds.all().len(), 6);
    }

    fn a_retry_rejoins_behind_those_that_were_waiting(backend: &Backend) {
        for group in [None, Some("tenant")] {
            let queue = backend.queue(1);
            let task = |n| group.into_iter().fold(HOOK.task(n), |task, group| task.group(group));
            queue.submit_all((0..4).map(task)).unwrap();
            queue.pop(HOOK.max_attempts(2)).unwrap().unwrap().fail(Failure::from("once").retry_after(MOMENT)).unwrap();
            eventually(|| queue.records(HOOK).all(|task| task.unwrap().due_at().is_none()));
            assert_eq!(Vec::from_iter(std::iter::from_fn(|| queue.take(HOOK).unwrap())), [1, 2, 3, 0]);
        }
    }

    fn a_task_that_is_backing_off_is_not_overtaken_when_its_group_becomes_strict(backend: &Backend) {
        let queue = backend.queue(1);
        let ran = fail_zero_once(&queue, DAY);
        let ids = [0, 0].map(|n| queue.submit(HOOK.task(n).group("account")).unwrap().id());
        eventually(|| ids.iter().all(|&id| record(&queue, id).attempt() == 2));
        queue.set_limits(HOOK, Limits::new().concurrency_per_group(1)).unwrap();
        let last = queue.submit(HOOK.task(1).group("account")).unwrap();
        for id in ids {
            let_claims_pass(&queue);
            assert_eq!(ran.all(), [0, 0]);
            assert!(record(&queue, id).due_at().is_some(), "it is still backing off");
            queue.cancel(id).unwrap();
        }
        output(&last);
    }

    fn a_group_that_keeps_failing_rests_alone(backend: &Backend) {
        let queue = backend.open(eager(2).rest_after(100, DAY));
        queue.submit_all((0..2000).map(|n| HOOK.task(n).group("dead").priority(1).max_attempts(20))).unwrap();
        let good = queue.submit(HOOK.task(0).group("alive")).unwrap();
        let (failed, log) = Log::pair();
        queue.register(HOOK, move |ctx, _| match ctx.record().group() {
            Some("dead") => Err(log.push(()).to_string().into()),
            _ => Ok(()),
        });
        good.wait_timeout(PATIENCE / 3).unwrap();
        assert!(queue.health().is_ok() && (100..110).contains(&failed.all().len()));
    }

    fn the_rest_of_a_group_ends_by_itself(backend: &Backend) {
        let queue = backend.open(eager(1).rest_after(1, MOMENT));
        let ran = fail_zero_once(&queue, Duration::ZERO);
        queue.submit_all([0, 1, 0].map(|n| HOOK.task(n).group("flaky"))).unwrap();
        assert_eq!((idle(&queue).completed, ran.all().len()), (3, 5));
    }

    fn a_cancelled_round_counts_towards_no_rest_when_it_is_pulled(backend: &Backend) {
        let queue = backend.open(eager(1).rest_after(1, DAY));
        let id = queue.submit(HOOK.task(0).max_attempts(2)).unwrap().id();
        let task = queue.pop(HOOK).unwrap().unwrap();
        queue.cancel(id).unwrap();
        assert!(matches!(task.fail("broken off"), Err(Error::Cancelled(_))));
        assert!(queue.health().resting.is_empty());
    }
);
