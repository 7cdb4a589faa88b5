//! Bringing a failed or cancelled task back, by hand or by repeating its key.

use crate::support::*;
use std::collections::BTreeMap;
use taskloom::{Filter, Json, NewTask};

const REMIND: Kind<u32> = Kind::new("remind");
const TREE: Kind<(u32, u32), u32> = Kind::new("tree");
const LEAF: Kind<(), u32> = Kind::new("leaf");

/// Registers a handler that takes a depth and a width, and counts its leaves. They are paused.
fn grow_trees(queue: &Queue) {
    queue.pause(LEAF).unwrap();
    queue.register(LEAF, |_, ()| Ok(1));
    queue.register_resumable(TREE, |ctx, (depth, width)| {
        if ctx.is_resumed() {
            return Ok(Outcome::Done(ctx.child_outputs(TREE).chain(ctx.child_outputs(LEAF)).sum::<Result<_, _>>()?));
        }
        for _ in 0..width {
            if depth > 1 {
                ctx.spawn(TREE.task((depth - 1, width)))?
            } else {
                ctx.spawn(LEAF.task(()))?
            };
        }
        Ok(Outcome::Suspend(Until::children()))
    });
}

fn await_leaves(queue: &Queue, leaves: u64) {
    eventually(|| queue.counts(LEAF).unwrap().queued == leaves);
}

on_every_backend!(
    fn a_requeue_keeps_the_time_of_a_first_run(backend: &Backend) {
        let queue = backend.queue(1);
        let ran = note_inputs(&queue, REMIND);
        let id = queue.submit(REMIND.task(0).after(30 * DAY)).unwrap().id();
        let due = record(&queue, id).due_at();
        for _ in 0..2 {
            assert!(queue.cancel(id).unwrap() && queue.requeue(id).unwrap());
            let_claims_pass(&queue);
            assert_eq!((record(&queue, id).due_at(), ran.all()), (due, vec![]));
        }
    }

    fn a_requeue_brings_back_a_deep_tree_and_a_wide_one(backend: &Backend) {
        let queue = backend.queue(2);
        for (shape, leaves) in [((3, 3), 27), ((1, 5000), 5000)] {
            grow_trees(&queue);
            let id = queue.submit(TREE.task(shape)).unwrap().id();
            await_leaves(&queue, leaves);
            queue.cancel(id).unwrap();
            queue.resume(LEAF).unwrap();
            assert!(queue.requeue(id).unwrap());
            assert_eq!(u64::from(output(&queue.handle(TREE, id).unwrap())), leaves);
        }
    }

    fn a_requeue_brings_back_what_went_in_one_bulk_cancel_and_not_what_went_before(backend: &Backend) {
        let queue = backend.queue(1);
        grow_trees(&queue);
        let id = queue.submit(TREE.task((1, 3))).unwrap().id();
        await_leaves(&queue, 3);
        let unwanted = queue.children(id, None, 1).unwrap().records[0].id();
        queue.cancel(unwanted).unwrap();
        queue.cancel_all(&Filter::new()).unwrap();
        queue.requeue(id).unwrap();
        assert_eq!((queue.counts(LEAF).unwrap().queued, record(&queue, unwanted).status()), (2, Status::Cancelled));
    }

    fn a_requeue_brings_back_a_child_that_is_still_stopping(backend: &Backend) {
        let queue = backend.queue(2);
        grow_trees(&queue);
        let (gate, held) = Gate::pair();
        queue.register(LEAF, move |_, ()| {
            held.pass();
            Ok(1)
        });
        queue.resume(LEAF).unwrap();
        let id = queue.submit(TREE.task((1, 1))).unwrap().id();
        gate.await_arrivals(1);
        assert!(queue.cancel(id).unwrap() && queue.requeue(id).unwrap());
        gate.open();
        assert_eq!(output(&queue.handle(TREE, id).unwrap()), 1);
    }

    fn repeating_a_keyed_submit_goes_on_with_the_steps(backend: &Backend) {
        const ORDER: Kind<BTreeMap<String, u128>> = Kind::new("order");
        let queue = backend.queue(1);
        let (charges, log) = Log::pair();
        queue.register(ORDER, move |ctx, _| {
            ctx.step("charge", || Ok(log.push(ctx.id())))?;
            Err("out of stock".into())
        });
        let submit = |text: &str| {
            let input: Json = serde_json::from_str(text).unwrap();
            let task = queue.submit(NewTask::untyped("order", input).key("cart-7")).unwrap();
            assert!(task.is_new() && failure(&task) == "out of stock");
            task.id()
        };
        let first = submit(r#"{"a":100000000000000000000001,"b":2}"#);
        assert_eq!(submit(r#"{"a":100000000000000000000001,"b":2}"#), first);
        assert_eq!(submit(r#"{ "b": 2, "a": 100000000000000000000001 }"#), first, "a map has no order");
        let second = submit(r#"{"a":100000000000000000000002,"b":2}"#);
        assert_ne!(first, second);
        assert_eq!(charges.all(), [first, second]);
    }

    fn repeating_a_keyed_submit_brings_back_a_cancelled_tree(backend: &Backend) {
        let queue = backend.queue(1);
        grow_trees(&queue);
        let id = queue.submit(TREE.task((2, 2)).key("k")).unwrap().id();
        await_leaves(&queue, 4);
        queue.cancel(id).unwrap();
        queue.resume(LEAF).unwrap();
        let again = queue.submit(TREE.task((2, 2)).key("k")).unwrap();
        assert_eq!((again.id(), output(&again), queue.counts(LEAF).unwrap().total()), (id, 4, 4));
    }

    fn a_round_that_submits_another_input_under_a_cancelled_key_gets_a_new_task(backend: &Backend) {
        const CALLER: Kind<u32, TaskId> = Kind::new("caller");
        let queue = backend.queue(1);
        queue.register(CALLER, |ctx, n| Ok(ctx.submit(REMIND.task(n).key("k"))?));
        let first = queue.submit(REMIND.task(1).key("k")).unwrap().id();
        let [same, other] = [1, 2].map(|n| {
            queue.cancel(first).unwrap();
            output(&queue.submit(CALLER.task(n)).unwrap())
        });
        assert_eq!((same, record(&queue, first).status()), (first, Status::Cancelled));
        assert_eq!(record(&queue, other).input(REMIND).unwrap(), 2);
        queue.purge(&Filter::new()).unwrap();
        assert_eq!(queue.submit(REMIND.task(3).key("k")).unwrap().id(), other, "the old task took no key with it");
    }
);
