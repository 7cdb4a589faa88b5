//! Processes that are killed, frozen or abort, and the leases that tell them from slow ones.

use crate::support::*;
use std::time::Instant;
use taskloom::TaskId;

const JOB: Kind<u32, String> = Kind::new("job");
const LEASE: Duration = Duration::from_millis(500);

/// Starts a process's worth of handlers that say which task they have and never return.
fn hang_on_every_job(queue: &Queue) -> ! {
    queue.register(JOB, |ctx, _| {
        say(ctx.id());
        stay()
    });
    stay()
}

on_every_backend!(
    fn a_handler_that_outlasts_many_leases_runs_once(backend: &Backend) {
        let queue = backend.open(builder(2).lease(Duration::from_millis(100)));
        let (gate, held) = Gate::pair();
        queue.register(JOB, move |ctx, _| {
            held.pass();
            let start = Instant::now();
            while start.elapsed() < LEASE {}
            Ok(ctx.should_stop().to_string())
        });
        let task = queue.submit(JOB.task(0)).unwrap();
        await_status(&queue, task.id(), Status::Running);
        gate.open();
        assert_eq!((output(&task).as_str(), gate.await_arrivals(1)), ("false", 1));
    }
);

on_shared_backends!(
    fn the_tasks_of_a_killed_process_run_again_at_no_cost(backend: &Backend) {
        let start = backend.child(|| hang_on_every_job(&backend.open(builder(1).lease(LEASE))));
        let queue = backend.queue(1);
        let task = queue.submit(JOB.task(0).priority(7)).unwrap();
        let child = start();
        assert_eq!(child.hear::<TaskId>(), task.id());
        queue.register(JOB, |ctx, _| Ok(format!("attempt {} at {}", ctx.attempt(), ctx.record().priority())));
        child.kill();
        assert_eq!(output(&task), "attempt 1 at 7");
    }

    fn a_frozen_process_loses_its_lease_and_its_writes_are_refused(backend: &Backend) {
        let start = backend.child(|| {
            let queue = backend.open(builder(1).lease(LEASE));
            queue.register(JOB, |ctx, n| {
                if n == 0 {
                    ctx.spawn(JOB.task(2))?;
                    say(ctx.id());
                    eventually(|| ctx.should_stop());
                    say(matches!(ctx.checkpoint(), Err(Error::LeaseLost(_))));
                }
                Ok("child".into())
            });
            eventually(|| queue.counts(JOB).unwrap().completed == 2);
        });
        let queue = backend.queue(1);
        let task = queue.submit(JOB.task(0)).unwrap();
        let mut child = start();
        assert_eq!(child.hear::<TaskId>(), task.id());
        freeze_between_commits(&child, &queue);
        let (ran, log) = Log::pair();
        queue.register(JOB, move |_, n| {
            log.push(n);
            Ok("parent".into())
        });
        assert_eq!(output(&task), "parent");
        assert_eq!((idle(&queue).total(), ran.all()), (1, vec![0]));
        queue.shutdown(PATIENCE).unwrap();

        child.thaw();
        assert!(child.hear::<bool>());
        let client = backend.queue(1);
        assert_eq!(output(&client.submit(JOB.task(1)).unwrap()), "child", "it takes a new lease and works on");
        assert!(child.exit_status().success());
        assert_eq!(record(&client, task.id()).output(JOB).unwrap(), "parent");
        assert_eq!(client.counts(JOB).unwrap().total(), 2);
    }
);

/// A process that is frozen inside a commit to SQLite keeps the write lock, and so nobody can take its tasks.
fn freeze_between_commits(child: &Process, queue: &Queue) {
    child.freeze();
    while queue.resume(JOB).is_err() {
        child.thaw();
        queue.resume(JOB).unwrap();
        child.freeze();
    }
}
