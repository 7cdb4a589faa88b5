//! Live state, and a round as a transaction.

use crate::support::*;
use taskloom::{Transition, listener_fn};

const JOB: Kind<u32, u32> = Kind::new("job");
const CHILD: Kind<u32> = Kind::new("child");
const LOOSE: Kind<u32> = Kind::new("loose");

fn inputs(queue: &Queue, kind: Kind<u32>) -> Vec<u32> {
    queue.records(kind).map(|record| record.unwrap().input(kind).unwrap()).collect()
}

/// Registers a handler that counts up to its input in its state, and then waits at a gate.
fn count_up(queue: &Queue) -> Gate {
    let (gate, held) = Gate::pair();
    queue.register(JOB, move |ctx, last| {
        (1..=last).try_for_each(|n| ctx.update_state(&n))?;
        held.pass();
        Err("it ends badly".into())
    });
    gate
}

on_every_backend!(
    fn live_state_shows_in_get_and_to_listeners_and_is_on_the_record_at_the_end(backend: &Backend) {
        let (heard, log) = Log::pair();
        let queue = backend.open(builder(1).listener(listener_fn(move |transition, task| {
            if transition == Transition::StateChanged {
                log.push(task.state::<u32>().unwrap().unwrap());
            }
        })));
        let gate = count_up(&queue);
        let task = queue.submit(JOB.task(1000)).unwrap();
        gate.await_arrivals(1);
        assert_eq!(record(&queue, task.id()).state().unwrap(), Some(1000));
        assert_eq!(heard.await_len(1000), Vec::from_iter(1..=1000));
        gate.open();
        failure(&task);
        assert_eq!(record(&queue, task.id()).state().unwrap(), Some(1000));
    }

    fn nothing_of_a_round_is_stored_before_it_commits(backend: &Backend) {
        let queue = backend.queue(1);
        let inbox = queue.submit(CHILD.task(0)).unwrap().id();
        let (gate, held) = Gate::pair();
        queue.register(JOB, move |ctx, _| {
            ctx.spawn(CHILD.task(1))?;
            ctx.submit(LOOSE.task(2).key("k"))?;
            ctx.notify(inbox, &3)?;
            held.pass();
            Ok(0)
        });
        let task = queue.submit(JOB.task(0)).unwrap();
        let stored = || (inputs(&queue, CHILD), inputs(&queue, LOOSE), queue.unread_messages::<u32>(inbox).unwrap());
        gate.await_arrivals(1);
        assert_eq!(stored(), (vec![0], vec![], vec![]));
        gate.open();
        output(&task);
        assert_eq!(stored(), (vec![0, 1], vec![2], vec![3]));
        assert_eq!(queue.records(LOOSE).next().unwrap().unwrap().parent(), None);
    }

    fn a_retry_starts_from_the_last_checkpoint_and_doubles_nothing(backend: &Backend) {
        let queue = backend.open(eager(1));
        let inbox = queue.submit(LOOSE.task(9)).unwrap().id();
        let task = queue.submit(JOB.task(3).max_attempts(9)).unwrap();
        queue.notify(task.id(), "hello").unwrap();
        let (seen, log) = Log::pair();
        queue.register(JOB, move |ctx, steps| {
            let first = ctx.state()?.unwrap_or(0);
            log.push((first, ctx.messages::<String>()?.len()));
            for step in first..steps {
                ctx.spawn(CHILD.task(step))?;
                ctx.submit(LOOSE.task(step))?;
                ctx.notify(inbox, &step)?;
                ctx.update_state(&(step + 1))?;
                assert_ne!(step + 1, ctx.attempt(), "each step fails once");
                ctx.checkpoint()?;
            }
            Ok(ctx.attempt())
        });
        assert_eq!((output(&task), seen.all()), (4, vec![(0, 1), (0, 1), (1, 0), (2, 0)]));
        assert_eq!((inputs(&queue, CHILD), inputs(&queue, LOOSE)), (vec![0, 1, 2], vec![9, 0, 1, 2]));
        assert_eq!(queue.unread_messages::<u32>(inbox).unwrap(), [0, 1, 2]);
    }

    fn a_key_that_a_failed_round_took_is_free_again(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register(JOB, |ctx, _| Err(ctx.submit(LOOSE.task(1).key("k"))?.to_string().into()));
        failure(&queue.submit(JOB.task(0)).unwrap());
        assert!(queue.submit(LOOSE.task(2).key("k")).unwrap().is_new());
        assert_eq!(inputs(&queue, LOOSE), [2]);
    }

    fn rounds_that_submit_one_key_get_the_id_of_its_task_even_if_one_of_them_fails(backend: &Backend) {
        const ASK: Kind<usize, TaskId> = Kind::new("ask");
        let queue = backend.queue(2);
        let gates = [Gate::pair().0, Gate::pair().0];
        let held = gates.clone();
        queue.register(ASK, move |ctx, n| {
            let id = ctx.submit(LOOSE.task(0).key("shared"))?;
            held[n].pass();
            if n == 0 { Err("no".into()) } else { Ok(id) }
        });
        let [failing, lasting] = [0, 1].map(|n| {
            let task = queue.submit(ASK.task(n)).unwrap();
            gates[n].await_arrivals(1);
            task
        });
        gates[0].open();
        failure(&failing);
        let outside = queue.submit(LOOSE.task(0).key("shared")).unwrap();
        gates[1].open();
        assert_eq!((output(&lasting), inputs(&queue, LOOSE)), (outside.id(), vec![0]));
    }

    fn a_submit_over_a_failed_task_starts_without_its_state_or_children(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register_resumable(JOB, |ctx, n| match (n, ctx.is_resumed()) {
            (0, _) => {
                ctx.spawn(CHILD.task(0))?;
                ctx.update_state(&7)?;
                ctx.checkpoint()?;
                Err("no".into())
            }
            (_, false) => Ok(Outcome::Suspend(Until::children())),
            (_, true) => Ok(Outcome::Done(ctx.state()?.unwrap_or(0) + ctx.child_outputs(CHILD).count() as u32)),
        });
        failure(&queue.submit(JOB.task(0).key("k")).unwrap());
        assert_eq!(output(&queue.submit(JOB.task(1).key("k")).unwrap()), 0);
    }
);

on_shared_backends!(
    fn live_state_reaches_other_nodes_while_the_round_runs(backend: &Backend) {
        let (queue, other) = (backend.queue(1), backend.queue(1));
        let gate = count_up(&queue);
        let task = other.submit(JOB.task(1000)).unwrap();
        eventually(|| record(&other, task.id()).state().unwrap() == Some(1000));
        gate.open();
    }
);
