//! Cancelling waiting tasks, claimed tasks and whole trees.

use crate::support::*;
use std::io::Read;
use std::net::{Shutdown, TcpListener, TcpStream};
use taskloom::TaskHandle;

const JOB: Kind<u32> = Kind::new("job");
const LEAF: Kind<u32> = Kind::new("leaf");

#[track_caller]
fn assert_cancelled(task: &TaskHandle<()>) {
    assert!(matches!(result(task), Err(Error::Cancelled(_))));
}

/// Cancels, through `canceller`, rounds that go on to succeed, fail and suspend.
fn cancel_running_rounds(queue: &Queue, canceller: &Queue) {
    let (started, log) = Log::pair();
    queue.register_resumable(JOB, move |ctx, n| {
        ctx.spawn(LEAF.task(n))?;
        log.push(n);
        eventually(|| ctx.should_stop());
        log.push(u32::from(matches!(ctx.checkpoint(), Err(Error::Cancelled(_)))));
        match n {
            0 => Ok(Outcome::Done(())),
            1 => Err("try again".into()),
            _ => Ok(Outcome::Suspend(Until::children())),
        }
    });
    for n in 0..3 {
        let task = canceller.submit(JOB.task(n).max_attempts(5)).unwrap();
        started.await_len(n as usize * 2 + 1);
        assert!(canceller.cancel(task.id()).unwrap());
        assert_cancelled(&task);
    }
    assert_eq!((started.all(), queue.counts(LEAF).unwrap().total()), (vec![0, 1, 1, 1, 2, 1], 0));
}

on_every_backend!(
    fn a_waiting_task_is_cancelled_at_once(backend: &Backend) {
        let queue = backend.open(builder(1).backoff(|_| DAY));
        queue.register_resumable(
            JOB,
            |_, n| if n == 0 { Ok(Outcome::Suspend(Until::notified())) } else { Err("no".into()) },
        );
        let tasks = [JOB.task(0), JOB.task(1).max_attempts(2), JOB.task(2).after(DAY), LEAF.task(0)];
        let tasks = tasks.map(|task| queue.submit(task).unwrap());
        let_claims_pass(&queue);
        for task in tasks {
            assert!(queue.cancel(task.id()).unwrap());
            assert_eq!(record(&queue, task.id()).status(), Status::Cancelled);
            assert!(!queue.cancel(task.id()).unwrap());
        }
    }

    fn a_cancel_beats_success_failure_and_suspend(backend: &Backend) {
        let queue = backend.queue(1);
        cancel_running_rounds(&queue, &queue);
    }

    fn a_tree_that_is_cancelled_and_requeued_goes_on_with_the_children_that_it_had(backend: &Backend) {
        const PARENT: Kind<bool, u32> = Kind::new("parent");
        const CHILD: Kind<u32, u32> = Kind::new("child");
        let queue = backend.open(eager(2));
        queue.register(CHILD, |_, n| Ok(n));
        queue.register_resumable(PARENT, |ctx, by_id| {
            if ctx.is_resumed() {
                return Ok(Outcome::Done(ctx.child_outputs(CHILD).sum::<Result<u32, _>>()?));
            }
            let ids = [ctx.spawn(CHILD.task(1))?, ctx.spawn(CHILD.task(2))?];
            Ok(Outcome::Suspend(if by_id { Until::tasks(ids) } else { Until::children() }))
        });
        for by_id in [false, true] {
            queue.pause(CHILD).unwrap();
            let id = queue.submit(PARENT.task(by_id)).unwrap().id();
            eventually(|| queue.counts(PARENT).unwrap().suspended == 1);
            assert!(queue.cancel(id).unwrap());
            assert_eq!(queue.requeue_all(&taskloom::Filter::new()).unwrap(), 3);
            assert_eq!(queue.get(id).unwrap().unwrap().status(), Status::Suspended);
            queue.resume(CHILD).unwrap();
            assert_eq!(queue.handle(PARENT, id).unwrap().wait().unwrap(), 3);
        }
    }

    fn a_claimed_task_ends_only_when_its_handler_returns_and_can_then_be_requeued(backend: &Backend) {
        let queue = backend.queue(1);
        let gate = hold_at_gate(&queue, JOB);
        let task = queue.submit(JOB.task(0)).unwrap();
        gate.await_arrivals(1);
        queue.cancel(task.id()).unwrap();
        assert_eq!(record(&queue, task.id()).status(), Status::Running);
        gate.open();
        assert_cancelled(&task);
        assert!(queue.requeue(task.id()).unwrap());
        assert_eq!(idle(&queue).completed, 1);
        assert!(!queue.cancel(task.id()).unwrap(), "a completed task stays so");
    }

    fn a_cancel_reaches_a_wide_tree_below_a_finished_child(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register_resumable(JOB, |ctx, n| {
            if n == 0 {
                ctx.spawn(JOB.task(1))?;
                return Ok(Outcome::Suspend(Until::notified()));
            }
            (0..5000).try_for_each(|n| ctx.spawn(LEAF.task(n)).map(drop))?;
            Ok(Outcome::Done(()))
        });
        let (root, bystander) = (queue.submit(JOB.task(0)).unwrap(), queue.submit(LEAF.task(0)).unwrap());
        assert_eq!(idle(&queue).completed, 1);
        queue.cancel(root.id()).unwrap();
        assert_eq!(queue.counts(LEAF).unwrap().cancelled, 5000);
        assert_eq!(record(&queue, bystander.id()).status(), Status::Queued);
    }

    fn a_cancel_catches_up_with_a_deep_tree_that_is_still_growing(backend: &Backend) {
        let queue = backend.queue(1);
        let (grown, log) = Log::pair();
        queue.register(JOB, move |ctx, depth| {
            log.push(());
            Ok(ctx.spawn(JOB.task(depth + 1)).map(drop)?)
        });
        let root = queue.submit(JOB.task(0)).unwrap();
        grown.await_len(600);
        assert!(!queue.cancel(root.id()).unwrap(), "the root itself had ended");
        assert_eq!(idle(&queue).cancelled, 1);
    }

    fn a_hook_breaks_a_blocking_call(backend: &Backend) {
        let queue = backend.queue(1);
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = silent.local_addr().unwrap();
        let (read, log) = Log::pair();
        queue.register(JOB, move |ctx, _| {
            let mut socket = TcpStream::connect(address)?;
            let same = socket.try_clone()?;
            ctx.on_cancel(move || same.shutdown(Shutdown::Both).unwrap());
            log.push(socket.read(&mut [0])?);
            Ok(())
        });
        let task = queue.submit(JOB.task(0)).unwrap();
        let _connection = silent.accept().unwrap();
        queue.cancel(task.id()).unwrap();
        assert_cancelled(&task);
        assert_eq!(read.all(), [0]);
    }
);

on_shared_backends!(
    fn a_cancel_from_another_node_stops_a_running_round(backend: &Backend) {
        cancel_running_rounds(&backend.queue(1), &backend.queue(1));
    }
);
