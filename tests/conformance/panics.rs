//! User code that panics, wherever the queue calls it. Each queue has one worker, which must live on.

use crate::support::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use taskloom::{Advisor, Chain, Context, Json, NewTask, Submission, listener_fn};

const NOTE: Kind<u32> = Kind::new("note");

/// Panics whenever it is encoded, decoded or shown.
#[derive(Debug)]
struct Touchy;

impl Serialize for Touchy {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        panic!("in serialize")
    }
}

impl<'de> Deserialize<'de> for Touchy {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        panic!("in deserialize")
    }
}

impl fmt::Display for Touchy {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        panic!("in display")
    }
}

impl std::error::Error for Touchy {}

/// Panics when it is dropped.
#[derive(Debug, thiserror::Error)]
#[error("a bomb")]
struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("in drop")
    }
}

struct Saboteur;

impl Advisor for Saboteur {
    fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
        assert_ne!(task.input().as_str(), "1", "in before_submit");
        Ok(())
    }

    fn around_execute(&self, ctx: &mut Context, chain: Chain<'_>) -> Result<Outcome<Json>, Failure> {
        assert_ne!(ctx.record().input_json().as_str(), "2", "in around_execute");
        chain.proceed(ctx)
    }
}

#[track_caller]
fn assert_unharmed(queue: &Queue) {
    let_claims_pass(queue);
    assert_eq!(queue.shutdown(PATIENCE).unwrap().unfinished, []);
}

on_every_backend!(
    fn a_panic_in_a_handler_or_its_error_fails_the_attempt(backend: &Backend) {
        let queue = backend.open(eager(1));
        queue.register(NOTE, |_, n| match n {
            0 => panic!("in the handler"),
            1 => std::panic::panic_any(Bomb),
            2 => Err(Touchy.into()),
            _ => Err(Bomb.into()),
        });
        for (n, reason) in (0..).zip(["in the handler", "panicked", "in display", "a bomb"]) {
            let task = queue.submit(NOTE.task(n).max_attempts(2)).unwrap();
            assert!(failure(&task).contains(reason));
            assert_eq!(record(&queue, task.id()).failures().len(), 2);
        }
        assert_unharmed(&queue);
    }

    fn a_panic_in_serde_fails_the_attempt(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register(Kind::<Touchy>::new("in"), |_, _| Ok(()));
        queue.register(Kind::<u32, Touchy>::new("out"), |_, _| Ok(Touchy));
        for (kind, reason) in [("in", "in deserialize"), ("out", "in serialize")] {
            assert!(failure(&queue.submit(NewTask::untyped(kind, Json::new(&0).unwrap())).unwrap()).contains(reason));
        }
        assert_unharmed(&queue);
    }

    fn a_panic_in_an_advisor_rejects_the_submit_or_fails_the_attempt(backend: &Backend) {
        let queue = backend.open(builder(1).advisor(Saboteur));
        note_inputs(&queue, NOTE);
        assert!(matches!(queue.submit(NOTE.task(1)), Err(Error::Rejected(_))));
        assert!(failure(&queue.submit(NOTE.task(2)).unwrap()).contains("in around_execute"));
        assert_unharmed(&queue);
    }

    fn a_listener_that_panics_keeps_nothing_from_the_next(backend: &Backend) {
        let (heard, log) = Log::pair();
        let first = builder(1).listener(listener_fn(|_, _| std::panic::panic_any(Bomb)));
        let queue = backend.open(first.listener(listener_fn(move |transition, _| _ = log.push(transition))));
        assert_unharmed(&queue);
        assert_eq!(heard.all().len(), 3);
    }

    fn a_back_off_that_panics_gives_way_to_the_default(backend: &Backend) {
        let queue = backend.open(builder(1).backoff(|_| panic!("in the back-off")));
        queue.register(NOTE, |ctx, _| if ctx.attempt() == 1 { Err("once".into()) } else { Ok(()) });
        output(&queue.submit(NOTE.task(0).max_attempts(2)).unwrap());
    }

    fn a_hook_that_panics_keeps_nothing_from_the_next(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register(NOTE, |ctx, n| {
            let ((called, log), bomb) = (Log::pair(), Bomb);
            ctx.on_cancel(move || drop(bomb));
            ctx.on_cancel(move || _ = log.push(()));
            called.await_len(n as usize);
            Ok(())
        });
        output(&queue.submit(NOTE.task(0)).unwrap());
        assert!(failure(&queue.submit(NOTE.task(1).timeout(MOMENT)).unwrap()).contains("timed out"));
        assert_unharmed(&queue);
    }

    fn destructors_that_panic_do_not_wedge_a_shutdown(backend: &Backend) {
        let [in_listener, in_backoff, in_handler] = [Bomb, Bomb, Bomb];
        let settings = builder(1).listener(listener_fn(move |_, _| drop(in_listener.to_string())));
        let queue = backend.open(settings.backoff(move |_| DAY * in_backoff.to_string().len() as u32));
        queue.register_with(NOTE, || Ok(Bomb), move |_, _, _| Err(in_handler.to_string().into()));
        failure(&queue.submit(NOTE.task(0)).unwrap());
        assert_unharmed(&queue);
    }

    fn a_worker_value_that_panics_as_its_handler_unwinds_does_not_abort_the_process(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register_with(NOTE, || Ok(Bomb), |_, _, _| panic!("in the handler"));
        assert!(failure(&queue.submit(NOTE.task(0)).unwrap()).contains("in the handler"));
        assert_unharmed(&queue);
    }
);
