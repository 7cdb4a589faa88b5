//! Waiting for one task, and for a queue to have nothing to do.

use crate::support::*;
use std::thread;
use taskloom::{Filter, Transition, listener_fn};

const PARSE: Kind<String, u32> = Kind::new("parse");
const NOTE: Kind<u32> = Kind::new("note");
const OTHER: Kind<u32> = Kind::new("other");

fn parse(queue: &Queue) {
    queue.register(PARSE, |_, text| Ok(text.parse()?));
}

#[track_caller]
fn assert_busy(queue: &Queue) {
    assert!(matches!(queue.wait_idle_timeout(MOMENT), Err(Error::TimedOut)));
}

on_every_backend!(
    fn a_wait_tells_every_ending_apart(backend: &Backend) {
        let queue = backend.queue(1);
        let [good, bad] = ["7", "x"].map(|text| queue.submit(PARSE.task(text.into())).unwrap());
        let [cancelled, never] = [(); 2].map(|()| queue.submit(PARSE.task("0".into()).after(DAY)).unwrap());
        parse(&queue);
        queue.cancel(cancelled.id()).unwrap();
        assert_eq!((good.wait().unwrap(), failure(&bad).as_str()), (7, "invalid digit found in string"));
        assert!(matches!(cancelled.wait(), Err(Error::Cancelled(id)) if id == cancelled.id()));
        assert!(matches!(never.wait_timeout(MOMENT), Err(Error::TimedOut)));
        queue.shutdown(PATIENCE).unwrap();
        assert!(matches!(result(&never), Err(Error::Closed)));
        assert_eq!(output(&good), 7);
    }

    fn a_handle_keeps_its_result_when_the_task_is_purged(backend: &Backend) {
        let queue = backend.queue(1);
        parse(&queue);
        let task = queue.submit(PARSE.task("7".into())).unwrap();
        idle(&queue);
        assert_eq!(queue.purge(&Filter::new()).unwrap(), 1);
        assert_eq!(output(&task.clone()), 7);
        assert!(matches!(queue.handle(PARSE, task.id()), Err(Error::NotFound(_))));
    }

    fn a_handle_from_an_id_must_be_of_the_right_kind(backend: &Backend) {
        let queue = backend.queue(1);
        let id = queue.submit(PARSE.task("7".into())).unwrap().id();
        assert!(matches!(queue.handle(NOTE, id), Err(Error::Invalid(_))));
        let handle = queue.handle(PARSE, id).unwrap();
        parse(&queue);
        assert_eq!((output(&handle), handle.is_new()), (7, false));
    }

    fn waiting_in_a_handler_fails_at_once_and_points_to_suspending(backend: &Backend) {
        let queue = backend.queue(1);
        let weak = queue.downgrade();
        queue.register(NOTE, move |_, _| {
            let queue = weak.upgrade().unwrap();
            assert!(matches!(queue.wait_idle(), Err(Error::WouldDeadlock)));
            assert!(matches!(queue.map(OTHER, [0]).next(), Some(Err(Error::WouldDeadlock))));
            Ok(queue.submit(OTHER.task(0))?.wait()?)
        });
        assert!(failure(&queue.submit(NOTE.task(0)).unwrap()).contains("Outcome::Suspend"));
    }

    fn wait_idle_waits_for_running_retrying_sleeping_and_joining_tasks(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register_resumable(NOTE, |ctx, n| match n {
            0 => {
                eventually(|| ctx.should_stop());
                Ok(Outcome::Done(()))
            }
            1 => Err(Failure::from("later").retry_after(DAY)),
            2 => Ok(Outcome::Suspend(Until::elapsed(DAY))),
            _ => Ok(Outcome::Suspend(Until::tasks([ctx.submit(OTHER.task(0))?]))),
        });
        for n in 0..4 {
            let task = queue.submit(NOTE.task(n).max_attempts(2)).unwrap();
            eventually(|| record(&queue, task.id()).started_at().is_some());
            assert_busy(&queue);
            queue.cancel(task.id()).unwrap();
            assert_eq!(idle(&queue).cancelled, u64::from(n) + 1);
        }
    }

    fn wait_idle_passes_over_future_runs_mail_and_other_kinds_and_reports_failures(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register_resumable(NOTE, |_, n| match n {
            0 => Ok(Outcome::Suspend(Until::notified())),
            1 => Ok(Outcome::Suspend(Until::notified().or_after(DAY))),
            _ => Err("no".into()),
        });
        queue.submit_all([NOTE.task(0), NOTE.task(1), NOTE.task(2), NOTE.task(3).after(DAY), OTHER.task(0)]).unwrap();
        let counts = idle(&queue);
        assert_eq!((counts.suspended, counts.failed, counts.queued, counts.total()), (2, 1, 1, 4));
    }

    fn wait_idle_waits_for_listeners_and_for_what_they_submit(backend: &Backend) {
        let ((gate, held), weak) = (Gate::pair(), Log::<taskloom::WeakQueue>::new());
        let own = weak.clone();
        let queue = backend.open(builder(1).listener(listener_fn(move |transition, task| {
            let n = task.input(NOTE).unwrap();
            if transition == Transition::Terminal && n < 20 {
                held.pass();
                own.all()[0].upgrade().unwrap().submit(NOTE.task(n + 1)).unwrap();
            }
        })));
        weak.push(queue.downgrade());
        note_inputs(&queue, NOTE);
        output(&queue.submit(NOTE.task(0)).unwrap());
        assert_busy(&queue);
        gate.open();
        assert_eq!(idle(&queue).completed, 21);
    }

    fn only_a_final_failure_is_logged_at_warn(backend: &Backend) {
        let (warnings, queue) = (warnings(), backend.open(eager(1)));
        let mark = thread::current().name().unwrap().to_owned();
        let message = mark.clone();
        queue.register(NOTE, move |ctx, _| Err(format!("{message}\nattempt {}", ctx.attempt()).into()));
        queue.submit(NOTE.task(0).max_attempts(2)).unwrap();
        idle(&queue);
        let lines = Vec::from_iter(warnings.all().into_iter().filter(|line| line.contains(&mark)));
        assert!(matches!(&lines[..], [line] if line.contains("attempt 2") && !line.contains('\n')), "{lines:?}");
    }
);

on_shared_backends!(
    fn a_wait_sees_the_end_of_a_task_that_another_node_runs(backend: &Backend) {
        let (client, worker) = (backend.queue(1), backend.queue(1));
        parse(&worker);
        for n in 0..10 {
            assert_eq!(output(&client.submit(PARSE.task(n.to_string())).unwrap()), n);
        }
        assert!(failure(&client.submit(PARSE.task("x".into())).unwrap()).contains("invalid digit"));
    }

    fn a_stored_id_gives_a_handle_after_a_restart(backend: &Backend) {
        let id = backend.queue(1).submit(PARSE.task("7".into())).unwrap().id().to_string();
        for _ in ["before it ran", "after it ran"] {
            let queue = backend.queue(1);
            let handle = queue.handle(PARSE, id.parse().unwrap()).unwrap();
            parse(&queue);
            assert_eq!(output(&handle), 7);
        }
    }

    fn wait_idle_waits_for_a_task_on_another_node(backend: &Backend) {
        let (here, there) = (backend.queue(1), backend.queue(1));
        let gate = hold_at_gate(&there, NOTE);
        there.submit(NOTE.task(0)).unwrap();
        gate.await_arrivals(1);
        note_inputs(&here, NOTE);
        assert_busy(&here);
        gate.open();
        assert_eq!(idle(&here).completed, 1);
    }
);
