//! Tasks that end without running because they have not started in time.

use crate::support::*;
use taskloom::testing::TestQueue;
use taskloom::{Limits, TaskHandle, TaskRecord};

const JOB: Kind<u32> = Kind::new("job");
const PARENT: Kind<(), bool> = Kind::new("parent");

#[track_caller]
fn assert_expires(queue: &Queue, task: &TaskHandle<()>) {
    assert!(matches!(result(task), Err(Error::Expired(id)) if id == task.id()));
    let task = record(queue, task.id());
    assert!(task.is_expired() && task.failures().is_empty());
    assert_eq!((task.status(), task.started_at()), (Status::Cancelled, None));
}

on_every_backend!(
    fn a_task_expires_wherever_it_waits(backend: &Backend) {
        const PAUSED: Kind<u32> = Kind::new("paused");
        const UNHANDLED: Kind<u32> = Kind::new("unhandled");
        let queue = backend.queue(1);
        queue.set_limits(JOB, Limits::new().concurrency_per_group(1)).unwrap();
        queue.pause(PAUSED).unwrap();
        note_inputs(&queue, PAUSED);
        let gate = hold_at_gate(&queue, JOB);
        queue.submit(JOB.task(0).group("busy").replace("key")).unwrap();
        gate.await_arrivals(1);
        queue.submit_all((0..20).map(|n| JOB.task(n))).unwrap();

        let places = [
            JOB.task(1),
            JOB.task(2).group("busy"),
            JOB.task(3).after(DAY),
            JOB.task(4).replace("key"),
            PAUSED.task(5),
            UNHANDLED.task(6),
        ];
        let tasks = places.map(|task| queue.submit(task.expires_after(MOMENT)).unwrap());
        tasks.iter().for_each(|task| assert_expires(&queue, task));
        gate.open();
        let counts = idle(&queue);
        assert_eq!((counts.completed, counts.failed, counts.cancelled), (21, 0, 5));
    }

    fn a_claim_passes_over_what_has_expired(backend: &Backend) {
        let queue = backend.queue(1);
        let late = queue.submit(JOB.task(0).expires_after(Duration::ZERO)).unwrap();
        queue.submit_all((0..2100).map(|_| JOB.task(0).expires_after(Duration::ZERO))).unwrap();
        queue.submit(JOB.task(1).expires_after(DAY)).unwrap();
        assert_eq!(queue.take_many(JOB, 2).unwrap(), [1]);
        assert_expires(&queue, &late);
    }

    fn a_requeue_or_a_replace_lifts_an_expiry(backend: &Backend) {
        let queue = backend.queue(1);
        let ran = note_inputs(&queue, JOB);
        let task = queue.submit(JOB.task(1).expires_after(Duration::ZERO)).unwrap();
        assert_expires(&queue, &task);
        assert!(queue.requeue(task.id()).unwrap());
        assert_eq!(ran.await_len(1), [1]);
        assert!(!record(&queue, task.id()).is_expired());

        let task = queue.submit(JOB.task(2).replace("key").after(DAY).expires_after(DAY)).unwrap();
        assert!(record(&queue, task.id()).expires_at().is_some());
        queue.submit(JOB.task(3).replace("key").after(DAY)).unwrap();
        assert_eq!(record(&queue, task.id()).expires_at(), None);
        queue.submit(JOB.task(4).replace("key").after(DAY).expires_after(MOMENT)).unwrap();
        assert_expires(&queue, &task);
    }

    fn a_parent_is_told_that_its_child_has_expired(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register_resumable(PARENT, |ctx, ()| {
            if ctx.is_resumed() {
                return Ok(Outcome::Done(matches!(ctx.child_outputs(JOB).next(), Some(Err(Error::Expired(_))))));
            }
            ctx.spawn(JOB.task(0).expires_after(MOMENT))?;
            Ok(Outcome::Suspend(Until::children()))
        });
        assert!(output(&queue.submit(PARENT.task(())).unwrap()));
    }
);

on_shared_backends!(
    fn a_node_ends_the_expired_tasks_of_a_client(backend: &Backend) {
        let (client, node) = (backend.queue(1), backend.queue(1));
        let_claims_pass(&node);
        let submit = |span| client.submit(JOB.task(0).expires_after(span)).unwrap();
        let lasting = submit(DAY);
        for _ in 0..2 {
            assert_expires(&client, &submit(MOMENT));
        }
        assert_eq!(record(&client, lasting.id()).status(), Status::Queued);
    }

    fn an_expiry_outlasts_the_node_that_stored_it(backend: &Backend) {
        let id = backend.queue(1).submit(JOB.task(0).after(DAY).expires_after(MOMENT)).unwrap().id();
        let queue = backend.queue(1);
        note_inputs(&queue, JOB);
        assert_expires(&queue, &queue.handle(JOB, id).unwrap());
    }
);

#[test]
fn a_task_expires_at_its_time_and_not_once_it_has_started() {
    let queue = TestQueue::new();
    queue.register(
        JOB,
        |ctx, _| if ctx.attempt() == 1 { Err(Failure::from("no").retry_after(DAY * 3)) } else { Ok(()) },
    );
    let started = queue.submit(JOB.task(0).max_attempts(2).expires_after(DAY)).unwrap();
    let waiting = queue.submit(JOB.task(0).after(DAY * 2).expires_after(DAY)).unwrap();
    queue.advance(DAY * 4);
    output(&started);
    assert_expires(&queue, &waiting);

    let expired = record(&queue, waiting.id());
    assert_eq!([expired.finished_at(), expired.expires_at()], [Some(expired.submitted_at() + DAY); 2]);
    let copy: TaskRecord = serde_json::from_str(&serde_json::to_string(&expired).unwrap()).unwrap();
    assert!(matches!(copy.output(JOB), Err(Error::Expired(_))) && copy.expires_at() == expired.expires_at());
}
