//! Children, and waits for other tasks or for a time.

use crate::support::*;
use std::time::{Instant, SystemTime};
use taskloom::Wake;

const NODE: Kind<(u32, u32), u64> = Kind::new("node");
const PARENT: Kind<(), String> = Kind::new("parent");
const HALVE: Kind<u32, u32> = Kind::new("halve");
const UNHANDLED: Kind<()> = Kind::new("unhandled");
const JOIN: Kind<Vec<TaskId>, (Option<Wake>, Vec<TaskId>)> = Kind::new("join");

/// Registers a handler that grows a tree of its input's depth and width, and counts its tasks.
fn grow(queue: &Queue) {
    queue.register_resumable(NODE, |ctx, (depth, width)| {
        if depth == 0 || ctx.is_resumed() {
            return Ok(Outcome::Done(1 + ctx.child_outputs(NODE).sum::<taskloom::Result<u64>>()?));
        }
        (0..width).try_for_each(|_| ctx.spawn(NODE.task((depth - 1, width))).map(drop))?;
        Ok(Outcome::Suspend(Until::children()))
    });
}

fn halve(queue: &Queue) {
    queue.register(HALVE, |_, n| if n % 2 == 0 { Ok(n / 2) } else { Err("odd".into()) });
}

/// Registers a handler that waits for the tasks in its input, and says why it woke and which are open.
fn join(queue: &Queue, deadline: Duration) {
    queue.register_resumable(JOIN, move |ctx, ids| {
        if ctx.is_resumed() {
            return Ok(Outcome::Done((ctx.woken_by(), ctx.still_open()?)));
        }
        Ok(Outcome::Suspend(Until::tasks(ids).or_after(deadline)))
    });
}

on_every_backend!(
    fn deep_wide_and_bushy_trees_complete_on_one_worker(backend: &Backend) {
        let queue = backend.queue(1);
        grow(&queue);
        for (shape, size) in [((500, 1), 501), ((1, 5000), 5001), ((4, 4), 341)] {
            assert_eq!(output(&queue.submit(NODE.task(shape)).unwrap()), size);
        }
    }

    fn a_child_inherits_its_priority_and_goes_before_shallower_tasks(backend: &Backend) {
        const STEP: Kind<String> = Kind::new("step");
        let queue = backend.queue(1);
        queue
            .submit_all([("a", 5), ("b", 5)].map(|(name, priority)| STEP.task(name.into()).priority(priority)))
            .unwrap();
        let (ran, log) = Log::pair();
        queue.register(STEP, move |ctx, name| {
            log.push(format!("{name}{}", ctx.record().priority()));
            if name.len() == 1 {
                ctx.spawn(STEP.task(format!("{name}-low")).priority(1))?;
                ctx.spawn(STEP.task(format!("{name}-child")))?;
            }
            // Only a kind with long rounds is never claimed ahead.
            std::thread::sleep(MOMENT);
            Ok(())
        });
        assert_eq!(ran.await_len(6), ["a5", "a-child5", "b5", "b-child5", "a-low1", "b-low1"]);
    }

    fn child_outputs_come_in_spawn_order_and_skip_no_child(backend: &Backend) {
        let queue = backend.queue(2);
        halve(&queue);
        let weak = queue.downgrade();
        queue.register_resumable(PARENT, move |ctx, ()| {
            if !ctx.is_resumed() {
                let doomed = ctx.spawn(HALVE.task(0).after(DAY))?;
                [8, 1, 4].into_iter().try_for_each(|n| ctx.spawn(HALVE.task(n).priority(-(n as i32))).map(drop))?;
                ctx.checkpoint()?;
                weak.upgrade().unwrap().cancel(doomed)?;
                return Ok(Outcome::Suspend(Until::children()));
            }
            ctx.spawn(UNHANDLED.task(()))?;
            ctx.spawn(HALVE.task(2).after(DAY))?;
            ctx.checkpoint()?;
            ctx.spawn(HALVE.task(2))?;
            let words = ctx.child_outputs(HALVE).map(|output| match output {
                Ok(n) => n.to_string(),
                Err(Error::Failed { failure, .. }) => failure.to_string(),
                Err(Error::Cancelled(_)) => "cancelled".into(),
                Err(Error::Unfinished(_)) => "unfinished".into(),
                Err(other) => other.to_string(),
            });
            Ok(Outcome::Done(Vec::from_iter(words).join(" ")))
        });
        let parent = queue.submit(PARENT.task(())).unwrap();
        assert_eq!(output(&parent), "cancelled 4 odd 2 unfinished unfinished");
        let children = queue.children(parent.id(), None, 99).unwrap().records;
        assert!(children.len() == 7 && children.iter().all(|child| child.parent() == Some(parent.id())));
    }

    fn a_join_wakes_when_all_have_ended_in_any_way(backend: &Backend) {
        let queue = backend.queue(1);
        join(&queue, DAY);
        let [good, bad] = [2, 1].map(|n| queue.submit(HALVE.task(n)).unwrap().id());
        let last = queue.submit(UNHANDLED.task(())).unwrap().id();
        let waiter = queue.submit(JOIN.task(vec![good, bad, last, good])).unwrap();
        await_status(&queue, waiter.id(), Status::Suspended);
        halve(&queue);
        let_claims_pass(&queue);
        assert_eq!(record(&queue, waiter.id()).status(), Status::Suspended);
        queue.cancel(last).unwrap();
        assert_eq!(output(&waiter), (Some(Wake::Joined), vec![]));
        for ended in [vec![good, bad, last], vec![]] {
            assert_eq!(output(&queue.submit(JOIN.task(ended)).unwrap()), (Some(Wake::Joined), vec![]));
        }
    }

    fn children_that_end_before_their_parent_parks_still_wake_it(backend: &Backend) {
        let queue = backend.queue(2);
        halve(&queue);
        queue.register_resumable(PARENT, |ctx, ()| {
            if ctx.is_resumed() {
                return Ok(Outcome::Done(format!("{:?}", ctx.woken_by())));
            }
            let child = ctx.spawn(HALVE.task(2))?;
            ctx.checkpoint()?;
            eventually(|| ctx.output_of(HALVE, child).is_ok());
            Ok(Outcome::Suspend(Until::children()))
        });
        assert_eq!(output(&queue.submit(PARENT.task(())).unwrap()), "Some(Joined)");
    }

    fn thousands_of_tasks_can_wait_for_one(backend: &Backend) {
        let queue = backend.queue(2);
        join(&queue, DAY);
        let awaited = queue.submit(UNHANDLED.task(())).unwrap().id();
        queue.submit_all((0..2500).map(|_| JOIN.task(vec![awaited]))).unwrap();
        eventually(|| queue.counts(JOIN).unwrap().suspended == 2500);
        queue.cancel(awaited).unwrap();
        assert_eq!(idle(&queue).completed, 2500);
    }

    fn waiting_for_an_unknown_task_or_for_itself_fails_the_task(backend: &Backend) {
        let queue = backend.queue(1);
        join(&queue, DAY);
        let unknown = queue.submit(JOIN.task(vec!["987654321".parse().unwrap()])).unwrap();
        assert_eq!(failure(&unknown), "there is no task 987654321");
        queue.register_resumable(PARENT, |ctx, ()| Ok(Outcome::Suspend(Until::tasks([ctx.id()]))));
        assert!(failure(&queue.submit(PARENT.task(())).unwrap()).contains("cannot wait for itself"));
    }

    fn a_deadline_ends_a_wait_and_the_round_can_ask_what_is_still_open(backend: &Backend) {
        let queue = backend.queue(1);
        join(&queue, MOMENT);
        let [open, ended] = [(); 2].map(|()| queue.submit(UNHANDLED.task(())).unwrap().id());
        queue.cancel(ended).unwrap();
        assert_eq!(output(&queue.submit(JOIN.task(vec![open, ended])).unwrap()), (Some(Wake::Time), vec![open]));

        queue.register_resumable(PARENT, |ctx, ()| {
            if let Some(child) = ctx.state::<TaskId>()? {
                return Ok(Outcome::Done(format!("{:?} {}", ctx.woken_by(), ctx.still_open()? == [child])));
            }
            let child = ctx.spawn(UNHANDLED.task(()))?;
            ctx.update_state(&child)?;
            Ok(Outcome::Suspend(Until::children().or_at(ctx.now() + MOMENT)))
        });
        assert_eq!(output(&queue.submit(PARENT.task(())).unwrap()), "Some(Time) true");
    }

    fn a_sleeping_task_holds_no_worker_and_wakes_no_sooner_than_its_time(backend: &Backend) {
        const NAP: Kind<Duration> = Kind::new("nap");
        let queue = backend.queue(1);
        queue.register_resumable(NAP, |ctx, span| {
            Ok(if ctx.is_resumed() {
                Outcome::Done(())
            } else {
                Outcome::Suspend(Until::time(SystemTime::now() + span))
            })
        });
        let (long, start) = (queue.submit(NAP.task(DAY)).unwrap(), Instant::now());
        output(&queue.submit(NAP.task(MOMENT * 2)).unwrap());
        assert!(start.elapsed() >= MOMENT * 2);
        assert!(record(&queue, long.id()).due_at().unwrap() > SystemTime::now() + DAY / 2);
    }

    fn a_child_with_a_key_is_refused(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register(PARENT, |ctx, ()| Ok(ctx.spawn(HALVE.task(2).key("k"))?.to_string()));
        assert!(failure(&queue.submit(PARENT.task(())).unwrap()).contains("a child cannot have a key"));
    }
);

on_shared_backends!(
    fn a_tree_completes_across_nodes(backend: &Backend) {
        let nodes = [(); 3].map(|()| backend.queue(2));
        nodes.iter().for_each(grow);
        assert_eq!(output(&nodes[0].submit(NODE.task((5, 4))).unwrap()), 1365);
        assert_eq!(idle(&nodes[1]).completed, 1365);
    }
);
