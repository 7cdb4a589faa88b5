//! What a store does of itself stays in step with its work.

use crate::support::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use taskloom::{Filter, Limits};

const NOTE: Kind<u32> = Kind::new("note");

on_every_backend!(
    fn a_thousand_tasks_that_wait_for_the_same_tasks_are_all_woken(backend: &Backend) {
        const WAITER: Kind<Vec<TaskId>> = Kind::new("waiter");
        let queue = backend.queue(2);
        let ids: Vec<_> = (0..20).map(|n| queue.submit(NOTE.task(n)).unwrap().id()).collect();
        queue.register_resumable(WAITER, |ctx, ids| {
            Ok(if ctx.is_resumed() { Outcome::Done(()) } else { Outcome::Suspend(Until::tasks(ids)) })
        });
        queue.submit_all((0..1000).map(|_| WAITER.task(ids.clone()))).unwrap();
        eventually(|| queue.counts(WAITER).unwrap().suspended == 1000);

        ids[1..].iter().for_each(|&id| assert!(queue.cancel(id).unwrap()));
        let_claims_pass(&queue);
        assert_eq!(queue.counts(WAITER).unwrap().suspended, 1000);
        note_inputs(&queue, NOTE);
        eventually(|| queue.counts(WAITER).unwrap().completed == 1000);
    }

    /// Each root submits the next, so the node never runs out of work. If purging fell behind, it would never catch up.
    fn purging_keeps_up_with_a_saturated_node_that_ends_small_trees(backend: &Backend) {
        const ROOT: Kind<()> = Kind::new("root");
        let queue = backend.open(builder(2).retention(MOMENT));
        let leaves = Arc::new(AtomicU64::new(0));
        let ended = leaves.clone();
        queue.submit_all((0..2000).map(|_| ROOT.task(()))).unwrap();
        queue.register(NOTE, move |_, _| {
            ended.fetch_add(1, Relaxed);
            Ok(())
        });
        queue.register(ROOT, |ctx, ()| {
            (0..2).try_for_each(|n| ctx.spawn(NOTE.task(n)).map(drop))?;
            Ok(ctx.submit(ROOT.task(())).map(drop)?)
        });
        eventually(|| leaves.load(Relaxed) >= 10_000);
        eventually(|| leaves.load(Relaxed) >= 5 * queue.counts(NOTE).unwrap().completed);
        queue.shutdown(PATIENCE).unwrap();
    }

    fn a_kind_goes_with_its_last_task_and_setting(backend: &Backend) {
        let queue = backend.queue(1);
        queue.set_limits(NOTE, Limits::new().concurrency(2).rate(100, DAY).rate_per_group(100, DAY)).unwrap();
        queue.submit_all((0..10).map(|n| NOTE.task(n).group(n.to_string()))).unwrap();
        note_inputs(&queue, NOTE);
        idle(&queue);
        assert_eq!(queue.purge(&Filter::new()).unwrap(), 10);
        assert_eq!(queue.kinds().unwrap().len(), 1, "its limits are kept");
        queue.set_limits(NOTE, Limits::new()).unwrap();
        assert!(queue.kinds().unwrap().is_empty());
    }
);
