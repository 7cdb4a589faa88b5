//! Durable steps.

use crate::support::*;
use taskloom::{Advisor, Chain, Context, Failure, Filter, Json, Outcome, Until};

const FLOW: Kind<u32, u32> = Kind::new("flow");
const LEASE: Duration = Duration::from_millis(500);

struct Twice;

impl Advisor for Twice {
    fn around_execute(&self, ctx: &mut Context, chain: Chain<'_>) -> Result<Outcome<Json>, Failure> {
        chain.proceed(ctx).and_then(|_| chain.proceed(ctx))
    }
}

#[track_caller]
fn complaint(queue: &Queue, input: u32) -> String {
    let task = queue.submit(FLOW.task(input).max_attempts(5)).unwrap();
    let error = failure(&task);
    assert_eq!(record(queue, task.id()).attempt(), 1, "{error}");
    error
}

on_every_backend!(
    fn a_step_runs_once_through_retries_suspends_and_second_proceeds(backend: &Backend) {
        let queue = backend.open(eager(1).advisor(Twice));
        let (ran, log) = Log::pair();
        queue.register_resumable(FLOW, move |ctx, n| {
            let first = ctx.step("first", || Ok(n + log.push("first") as u32))?;
            let second = ctx.step("second", || match log.push("second") {
                2 => Err("not this time".into()),
                _ => Ok(first * 10),
            })?;
            Ok(if ctx.is_resumed() { Outcome::Done(second) } else { Outcome::Suspend(Until::children()) })
        });
        assert_eq!(output(&queue.submit(FLOW.task(4).max_attempts(2)).unwrap()), 50);
        assert_eq!(ran.all(), ["first", "second", "second"]);
    }

    fn a_requeue_keeps_the_steps_and_a_new_input_does_not(backend: &Backend) {
        let queue = backend.queue(1);
        let (seen, log) = Log::pair();
        queue.register(FLOW, move |ctx, n| {
            log.push(ctx.step("echo", || Ok((n, log.all().len())))?);
            Err("always".into())
        });
        let id = queue.submit(FLOW.task(1).key("k")).unwrap().id();
        idle(&queue);
        queue.requeue(id).unwrap();
        idle(&queue);
        queue.submit(FLOW.task(2).key("k")).unwrap();
        assert_eq!(seen.await_len(3), [(1, 0), (1, 0), (2, 2)]);
        idle(&queue);
        assert_eq!(queue.purge(&Filter::new()).unwrap(), 2);
    }

    fn misuse_fails_the_task_without_retries(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register(FLOW, |ctx, case| match case {
            0 => ctx.step("same", || Ok(1)).and_then(|_| ctx.step("same", || Ok(2))),
            1 => ctx.step("", || Ok(1)),
            _ => ctx.step("nan", || Ok(f64::NAN)).map(|_| 0),
        });
        assert!(complaint(&queue, 0).contains("used twice"));
        assert!(complaint(&queue, 1).contains("cannot be empty"));
        assert!(complaint(&queue, 2).contains("JSON"));
    }

    fn a_step_that_saw_should_stop_is_not_stored_and_one_that_overran_is(backend: &Backend) {
        const TIMEOUT: Duration = Duration::from_millis(20);
        let queue = backend.open(eager(1));
        let (seen, log) = Log::pair();
        let weak = queue.downgrade();
        queue.register(FLOW, move |ctx, _| {
            let overdue = || eventually(|| !weak.upgrade().unwrap().health().overdue.is_empty());
            let whole = ctx.step("whole", || Ok((overdue(), ctx.attempt()).1))?;
            let cut = ctx.step("cut", || Ok((ctx.attempt() == 1 && ctx.should_stop(), ctx.attempt()).1))?;
            Ok(log.push((whole, cut)) as u32)
        });
        queue.submit(FLOW.task(0).timeout(TIMEOUT).max_attempts(2)).unwrap();
        assert_eq!(seen.await_len(1)[0], (1, 2));
    }

    fn a_cancelled_task_starts_no_further_step(backend: &Backend) {
        let queue = backend.queue(1);
        let ((gate, held), (ran, log)) = (Gate::pair(), Log::pair());
        queue.register(FLOW, move |ctx, _| {
            held.pass();
            ctx.step("charge", || Ok(log.push(()) as u32))
        });
        let task = queue.submit(FLOW.task(0)).unwrap();
        gate.await_arrivals(1);
        queue.cancel(task.id()).unwrap();
        gate.open();
        assert!(matches!(result(&task), Err(Error::Cancelled(_))) && ran.all().is_empty());
    }
);

on_shared_backends!(
    fn a_task_that_is_killed_after_each_step_goes_on_and_is_not_taken_for_poison(backend: &Backend) {
        // More crashes than would fail a task that made no progress.
        const STEPS: u32 = 7;
        let child = backend.child(|| {
            let queue = backend.open(builder(1).lease(LEASE));
            queue.register(FLOW, |ctx, _| {
                for n in 0..STEPS {
                    if ctx.step(&format!("step {n}"), || Ok(std::process::id()))? == std::process::id() {
                        say(n);
                        stay();
                    }
                }
                Err("every step had been taken".into())
            });
            stay()
        });
        let queue = backend.queue(1);
        let task = queue.submit(FLOW.task(0)).unwrap();
        (0..STEPS).for_each(|n| assert_eq!(child().hear::<u32>(), n));
        queue.register(FLOW, |ctx, _| {
            (0..STEPS).map(|n| ctx.step::<u32>(&format!("step {n}"), || Err("it ran again".into())).map(|_| 1)).sum()
        });
        assert_eq!(output(&task), STEPS);
    }
);
