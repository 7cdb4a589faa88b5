//! Listeners: what they hear, and what a slow one costs.

use crate::support::*;
use std::collections::HashMap;
use std::sync::Arc;
use taskloom::Transition::{Requeued, Started, Submitted, Suspended, Terminal, Woken};
use taskloom::{Listener, TaskRecord, TrySubmitError, listener_fn};

const JOB: Kind<u32> = Kind::new("job");
const BULK: Kind<u32> = Kind::new("bulk");

/// Writes down which of its methods is called, and the record that it gets.
struct Scribe(Log<String>);

macro_rules! note {
    ($($method:ident)*) => {$(
        fn $method(&self, task: &TaskRecord) {
            let state = task.state::<u32>().unwrap().unwrap_or(0);
            self.0.push(format!("{} {} {} {state}", stringify!($method), task.status(), task.attempt()));
        }
    )*};
}

impl Listener for Scribe {
    note!(on_submitted on_started on_state_changed on_suspended on_woken on_requeued on_terminal);
}

/// Registers a handler that suspends, then fails, then completes.
fn eventful(queue: &Queue, sets_state: bool) {
    queue.register_resumable(JOB, move |ctx, _| match (ctx.is_resumed(), ctx.attempt()) {
        (false, _) => {
            if sets_state {
                ctx.update_state(&7)?;
            }
            Ok(Outcome::Suspend(Until::children()))
        }
        (true, 1) => Err("once".into()),
        (true, _) => Ok(Outcome::Done(())),
    });
}

/// Opens a queue whose listener stalls at a gate, and gives it more to hear than it may fall behind by.
fn swamp(backend: &Backend, builder: taskloom::Builder) -> (Queue, Gate) {
    let (gate, held) = Gate::pair();
    let queue = backend.open(builder.listener(listener_fn(move |_, _| held.pass())));
    let running = hold_at_gate(&queue, JOB);
    let task = queue.submit(JOB.task(0)).unwrap();
    running.await_arrivals(1);
    while !queue.health().listeners_behind {
        assert!(queue.counts(BULK).unwrap().queued < 100_000, "memory grows without bound");
        queue.submit_all((0..1000).map(|n| BULK.task(n))).unwrap();
    }
    running.open();
    output(&task);
    (queue, gate)
}

on_every_backend!(
    fn a_listener_hears_each_transition_with_the_record_as_it_was_then(backend: &Backend) {
        let (heard, log) = Log::pair();
        let queue = backend.open(eager(2).listener(Arc::new(Scribe(log))));
        eventful(&queue, true);
        queue.submit(JOB.task(0).max_attempts(2)).unwrap();
        idle(&queue);
        let expected = [
            "on_submitted queued 1 0",
            "on_started running 1 0",
            "on_state_changed running 1 7",
            "on_suspended suspended 1 7",
            "on_woken queued 1 7",
            "on_started running 1 7",
            "on_requeued queued 2 7",
            "on_started running 2 7",
            "on_terminal completed 2 7",
        ];
        assert_eq!(heard.all(), expected);
    }

    fn each_task_is_heard_in_order_among_many(backend: &Backend) {
        let (heard, log) = Log::pair();
        let listener = listener_fn(move |transition, task| _ = log.push((task.id(), transition)));
        let queue = backend.open(eager(4).rest_after(u32::MAX, DAY).listener(listener));
        eventful(&queue, false);
        queue.submit_all((0..1000).map(|n| JOB.task(n).max_attempts(2))).unwrap();
        idle(&queue);
        let mut lives = HashMap::<_, Vec<_>>::new();
        heard.all().into_iter().for_each(|(id, transition)| lives.entry(id).or_default().push(transition));
        assert_eq!(lives.len(), 1000);
        for life in lives.into_values() {
            assert_eq!(life, [Submitted, Started, Suspended, Woken, Started, Requeued, Started, Terminal]);
        }
    }

    fn cancels_and_requeues_by_hand_are_heard_on_a_plain_client(backend: &Backend) {
        let (heard, log) = Log::pair();
        let queue = backend.open(builder(1).listener(Scribe(log)));
        let id = queue.submit(JOB.task(0)).unwrap().id();
        queue.cancel(id).unwrap();
        queue.requeue(id).unwrap();
        idle(&queue);
        assert_eq!(heard.all(), ["on_submitted queued 1 0", "on_terminal cancelled 1 0", "on_requeued queued 1 0"]);
    }

    fn a_slow_listener_holds_back_wakes_by_timer(backend: &Backend) {
        let (gate, slow) = Gate::pair();
        let queue = backend.open(builder(1).listener(listener_fn(move |_, task| {
            if task.kind() == BULK.name() {
                slow.pass();
            }
        })));
        queue.register_resumable(JOB, |ctx, count| {
            if ctx.is_resumed() {
                return Ok(Outcome::Done(()));
            }
            (0..count).try_for_each(|n| ctx.submit(BULK.task(n)).map(drop))?;
            Ok(Outcome::Suspend(Until::elapsed(std::time::Duration::ZERO)))
        });
        let task = queue.submit(JOB.task(17_000)).unwrap();
        gate.await_arrivals(1);
        assert!(matches!(task.wait_timeout(MOMENT), Err(Error::TimedOut)));
        assert_eq!(record(&queue, task.id()).status(), Status::Suspended);
        gate.open();
        output(&task);
    }

    fn a_slow_listener_pauses_claims_and_submits_but_no_commit_and_loses_nothing(backend: &Backend) {
        let (queue, gate) = swamp(backend, builder(1));
        assert!(matches!(queue.try_submit(JOB.task(1)), Err(TrySubmitError::Full(_))));
        let ran = note_inputs(&queue, BULK);
        assert!(matches!(queue.wait_idle_timeout(MOMENT), Err(Error::TimedOut)));
        assert!(ran.all().is_empty());
        gate.open();
        let tasks = idle(&queue).completed;
        assert_eq!(gate.await_arrivals(0) as u64, tasks * 3);
    }
);

on_shared_backends!(
    fn an_ending_is_in_the_store_before_a_listener_or_a_handle_is_told(backend: &Backend) {
        let (other, (found, log)) = (backend.queue(1), Log::pair());
        let reader = other.clone();
        let queue = backend.open(builder(2).listener(listener_fn(move |transition, task| {
            let stored = record(&reader, task.id()).status();
            log.push(transition != Terminal || stored == Status::Completed);
        })));
        note_inputs(&queue, JOB);
        for n in 0..30 {
            let task = queue.submit(JOB.task(n)).unwrap();
            output(&task);
            assert_eq!(record(&other, task.id()).status(), Status::Completed);
        }
        assert_eq!(found.await_len(90), [true; 90]);
    }

    fn a_slow_listener_does_not_hold_up_the_heartbeat(backend: &Backend) {
        let (queue, gate) = swamp(backend, builder(1).lease(Duration::from_secs(1)));
        let seen = || queue.nodes().unwrap()[0].seen_at();
        let first = seen();
        eventually(|| seen() > first);
        gate.open();
    }
);
