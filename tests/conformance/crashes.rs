//! Processes that are killed, frozen or die by their own task, and the leases that tell them from slow ones.

use crate::support::*;
use std::time::Instant;
use taskloom::Durability;

const JOB: Kind<u32, String> = Kind::new("job");
const CHILD: Kind<u32> = Kind::new("child");

fn node(backend: &Backend, workers: usize) -> Queue {
    backend.open(builder(workers).lease(LEASE))
}

/// Starts the child again and again until it ends well. Returns how often it crashed.
fn crashes(start: impl Fn() -> Process) -> usize {
    (0..20).take_while(|_| !start().exit_status().success()).count()
}

/// In a child, ends the process as a fault in native code would, but leaves no core dump.
fn crash() -> ! {
    std::process::Command::new("sh").args(["-c", "kill -KILL $PPID"]).status().unwrap();
    stay()
}

/// Checks that every submit and outcome that a killed process was told of is in the store.
fn kill_a_busy_node(backend: &Backend, durability: Durability) {
    let start = backend.child(|| {
        let queue = backend.open(builder(1).durability(durability));
        queue.register(JOB, |_, n| Ok(n.to_string()));
        for n in 0..100_000 {
            let task = queue.submit(JOB.task(n)).unwrap();
            say(format_args!("{} submitted", task.id()));
            output(&task);
            say(format_args!("{} completed", task.id()));
        }
    });
    let child = start();
    let mut said = Vec::from_iter((0..20).map(|_| child.hear::<String>()));
    said.extend(child.kill());
    let queue = backend.queue(1);
    for (id, what) in said.iter().filter_map(|line| line.split_once(' ')) {
        let status = record(&queue, id.parse().unwrap()).status();
        assert!(what == "submitted" || status == Status::Completed);
    }
}

/// The Redis servers of this suite do not sync each write, and so refuse the default.
#[test]
fn what_was_acknowledged_under_the_default_durability_survives_a_kill() {
    assert_eq!(Durability::default(), Durability::PowerLoss);
    kill_a_busy_node(&Backend::sqlite(), Durability::default());
}

on_shared_backends!(
    fn a_busy_handler_that_outlasts_its_lease_runs_once(backend: &Backend) {
        let (queue, peer) = (node(backend, 1), node(backend, 1));
        let (started, log) = Log::pair();
        queue.register(JOB, move |ctx, _| {
            log.push(());
            let start = Instant::now();
            while start.elapsed() < LEASE * 2 {}
            Ok(ctx.should_stop().to_string())
        });
        let task = queue.submit(JOB.task(0)).unwrap();
        started.await_len(1);
        peer.register(JOB, |_, _| Ok("stolen".into()));
        assert_eq!(output(&task), "false");
    }

    fn what_was_acknowledged_survives_a_kill(backend: &Backend) {
        kill_a_busy_node(backend, Durability::ProcessCrash);
    }

    fn the_tasks_of_a_killed_process_run_again_at_no_cost(backend: &Backend) {
        let start = backend.child(|| hang_on_every_task(&node(backend, 2), JOB));
        let queue = node(backend, 1);
        let [task, cancelled] = [(); 2].map(|()| queue.submit(JOB.task(0).priority(7)).unwrap());
        let child = start();
        assert_ne!(child.hear::<TaskId>(), child.hear::<TaskId>());
        queue.register(JOB, |ctx, _| Ok(format!("attempt {} at {}", ctx.attempt(), ctx.record().priority())));
        queue.cancel(cancelled.id()).unwrap();
        child.kill();
        assert_eq!(output(&task), "attempt 1 at 7");
        assert!(matches!(result(&cancelled), Err(Error::Cancelled(_))));
    }

    fn a_frozen_process_loses_its_lease_and_its_writes_are_refused(backend: &Backend) {
        let start = backend.child(|| {
            let queue = node(backend, 1);
            queue.register(JOB, |ctx, n| {
                if n == 0 {
                    ctx.spawn(CHILD.task(0))?;
                    say(ctx.id());
                    eventually(|| ctx.should_stop());
                    assert_eq!(ctx.stop_reason(), Some(taskloom::StopReason::LeaseLost));
                    say(matches!(ctx.checkpoint(), Err(Error::LeaseLost(_))));
                }
                Ok("child".into())
            });
            stay()
        });
        let queue = node(backend, 1);
        let task = queue.submit(JOB.task(0)).unwrap();
        let child = start();
        assert_eq!(child.hear::<TaskId>(), task.id());
        child.freeze_between_commits(&queue);
        queue.register(JOB, |_, _| Ok("parent".into()));
        assert_eq!(output(&task), "parent");
        queue.shutdown(PATIENCE).unwrap();

        child.thaw();
        assert!(child.hear::<bool>());
        let client = backend.queue(1);
        assert_eq!(output(&client.submit(JOB.task(1)).unwrap()), "child", "it takes a new lease and works on");
        assert_eq!(record(&client, task.id()).output(JOB).unwrap(), "parent");
        assert_eq!(client.counts(CHILD).unwrap().total(), 0);
    }

    fn a_task_that_keeps_killing_its_process_fails_and_those_beside_it_complete(backend: &Backend) {
        let start = backend.child(|| {
            let queue = backend.open(builder(3).lease(LEASE / 4));
            let (weak, started) = (queue.downgrade(), Log::new());
            queue.register(JOB, move |ctx, n| {
                // All that were claimed together start together, so the innocent die beside the guilty.
                let tasks = weak.upgrade().unwrap().records(JOB);
                let claimed = tasks.flatten().filter(|task| task.node() == ctx.record().node()).count();
                started.push(());
                started.await_len(claimed);
                match (n, claimed) {
                    (0, _) => crash(),
                    (_, 2..) => stay(),
                    _ => Ok(claimed.to_string()),
                }
            });
            idle(&queue);
        });
        let queue = backend.queue(1);
        let [before, poison, after] = [1, 0, 2].map(|n| queue.submit(JOB.task(n).max_attempts(9)).unwrap());
        assert_eq!(crashes(start), 6, "three together, and three alone");
        assert!(failure(&poison).contains("crashed 3 times"));
        assert_eq!([output(&before), output(&after)], ["1", "1"], "each ran alone");
        assert_eq!(record(&queue, after.id()).failures(), []);
    }

    fn after_a_crash_a_task_is_not_claimed_ahead(backend: &Backend) {
        let start = backend.child(|| hang_on_every_task(&node(backend, 3), CHILD));
        let queue = node(backend, 1);
        queue.submit_all((0..3).map(|n| CHILD.task(n))).unwrap();
        let child = start();
        (0..3).for_each(|_| _ = child.hear::<TaskId>());
        // While the child has those, this node learns that the kind is quick.
        note_inputs(&queue, CHILD);
        (0..100).for_each(|_| output(&queue.submit(CHILD.task(9)).unwrap()));
        let ((claimed, log), weak) = (Log::pair(), queue.downgrade());
        queue.register(CHILD, move |_, _| {
            log.push(weak.upgrade().unwrap().counts(CHILD)?.running);
            Ok(())
        });
        child.kill();
        assert_eq!(claimed.await_len(3), [1, 1, 1]);
    }

    fn a_task_that_commits_between_crashes_goes_on_and_doubles_no_child(backend: &Backend) {
        let start = backend.child(|| {
            let queue = backend.open(builder(1).lease(LEASE / 4));
            let rounds = Log::new();
            queue.register_resumable(JOB, move |ctx, by_suspending| {
                let step = ctx.state()?.unwrap_or(0);
                if step == 8 {
                    return Ok(Outcome::Done(ctx.attempt().to_string()));
                }
                ctx.spawn(CHILD.task(step))?;
                ctx.update_state(&(step + 1))?;
                if rounds.push(()) == 1 {
                    if by_suspending == 1 {
                        return Ok(Outcome::Suspend(Until::tasks([])));
                    }
                    ctx.checkpoint()?;
                    ctx.spawn(CHILD.task(99))?;
                }
                crash()
            });
            idle(&queue);
        });
        let queue = backend.queue(1);
        for by_suspending in [0, 1] {
            let task = queue.submit(JOB.task(by_suspending)).unwrap();
            assert!(crashes(&start) >= 7);
            assert_eq!(output(&task), "1");
            let children = queue.children(task.id(), None, 99).unwrap().records;
            assert!(children.iter().map(|child| child.input(CHILD).unwrap()).eq(0..8));
        }
    }
);
