//! Work on more text than the process has memory, in values that are each well within the limits.

use crate::probe::*;
use crate::support::*;
use std::time::SystemTime;
use taskloom::channel::{PersistentChannels, Retention};
use taskloom::{Filter, Limit, Missed, Schedule, listener_fn};

const TEXT: Kind<String, String> = Kind::new("text");
const UNIT: Kind<()> = Kind::new("unit");
const CAP_MIB: u64 = 128;
/// How many values of 1 MiB each test stores.
const MANY: u64 = 160;

fn large() -> String {
    "x".repeat(1 << 20)
}

/// A node whose listener is given every record whole.
fn listening(backend: &Backend) -> Queue {
    backend.open(builder(2).listener(listener_fn(|_, _| {})))
}

#[test]
#[ignore = "slow in a debug build"]
fn large_tasks_are_stored_listed_run_and_purged() {
    capped(CAP_MIB, |backend| {
        let queue = listening(backend);
        let tasks = || (0..MANY).map(|n| TEXT.task(large()).key(n.to_string()));
        assert_eq!(queue.submit_all(tasks()).unwrap().new, MANY);
        assert_eq!(queue.records(TEXT).map(Result::unwrap).count() as u64, MANY);
        queue.register(TEXT, |_, input| Ok(input));
        assert_eq!(queue.wait_idle().unwrap().completed, MANY);
        assert_eq!(queue.purge(&Filter::new()).unwrap(), MANY);
    });
}

#[test]
#[ignore = "slow in a debug build"]
fn large_tasks_are_cancelled_and_requeued_beside_a_slow_listener() {
    // The listener may be 32 MiB behind.
    capped(CAP_MIB + 16, |backend| {
        backend.queue(1).submit_all((0..MANY).map(|_| TEXT.task(large()))).unwrap();
        let queue = backend.open(builder(1).listener(listener_fn(|_, _| std::thread::sleep(MOMENT / 4))));
        assert_eq!(queue.cancel_all(&Filter::new()).unwrap(), MANY);
        assert_eq!(queue.requeue_all(&Filter::new().status(Status::Cancelled)).unwrap(), MANY);
    });
}

#[test]
#[ignore = "slow in a debug build"]
fn the_large_outputs_of_children_are_joined() {
    const JOIN: Kind<(), u64> = Kind::new("join");
    capped(CAP_MIB, |backend| {
        let queue = listening(backend);
        queue.register(TEXT, |_, _| Ok(large()));
        queue.register_resumable(JOIN, |ctx, ()| {
            if ctx.is_resumed() {
                return Ok(Outcome::Done(ctx.child_outputs(TEXT).map(Result::unwrap).count() as u64));
            }
            (0..MANY).try_for_each(|_| ctx.spawn(TEXT.task(String::new())).map(drop))?;
            Ok(Outcome::Suspend(Until::children()))
        });
        assert_eq!(queue.submit(JOIN.task(())).unwrap().wait().unwrap(), MANY);
        assert_eq!(queue.purge(&Filter::new()).unwrap(), MANY + 1);
    });
}

#[test]
#[ignore = "slow in a debug build"]
fn large_tasks_are_woken_and_cancelled_together() {
    const GOAL: Kind<()> = Kind::new("goal");
    capped(CAP_MIB, |backend| {
        let (queue, client) = (backend.queue(2), listening(backend));
        let (root, goal) = (queue.submit(UNIT.task(())).unwrap().id(), queue.submit(GOAL.task(())).unwrap().id());
        queue.register(UNIT, |ctx, ()| {
            (0..MANY).try_for_each(|_| ctx.spawn(TEXT.task(large())).and_then(|_| ctx.checkpoint()))?;
            Ok(())
        });
        queue.register_resumable(TEXT, move |_, _| Ok(Outcome::Suspend(Until::tasks([goal]))));
        eventually(|| client.counts(TEXT).unwrap().suspended == MANY);
        queue.shutdown(PATIENCE).unwrap();

        client.cancel(goal).unwrap();
        client.pause(TEXT).unwrap();
        client.register(TEXT, |_, text| Ok(text));
        eventually(|| client.counts(TEXT).unwrap().queued == MANY);
        client.cancel(root).unwrap();
        eventually(|| client.counts(TEXT).unwrap().cancelled == MANY);
    });
}

#[test]
#[ignore = "slow in a debug build"]
fn large_tasks_whose_time_has_come_are_woken() {
    capped(CAP_MIB, |backend| {
        let queue = backend.queue(2);
        queue.submit_all((0..MANY).map(|_| TEXT.task(large()))).unwrap();
        let morning = SystemTime::now() + Duration::from_secs(10);
        queue.register_resumable(TEXT, move |_, _| Ok(Outcome::Suspend(Until::time(morning))));
        eventually(|| queue.counts(TEXT).unwrap().suspended == MANY || SystemTime::now() > morning);
        queue.shutdown(PATIENCE).unwrap();

        let queue = listening(backend);
        queue.register(TEXT, |_, _| Ok(String::new()));
        assert_eq!(queue.wait_idle().unwrap().completed, MANY);
    });
}

#[test]
#[ignore = "slow in a debug build"]
fn a_task_with_large_mail_and_steps_is_purged() {
    capped(CAP_MIB, |backend| {
        let queue = backend.queue(1);
        let task = queue.submit(UNIT.task(())).unwrap();
        (0..MANY / 2).for_each(|_| _ = queue.notify(task.id(), &large()).unwrap());
        queue.register(UNIT, |ctx, ()| {
            (0..MANY / 2).try_for_each(|n| ctx.step(&n.to_string(), || Ok(large())).map(drop))
        });
        task.wait().unwrap();
        assert_eq!(queue.purge(&Filter::new()).unwrap(), 1);
        assert!(number(&connect(backend), "SELECT count(*) FROM taskloom_blobs") <= 1, "only the node is left");
    });
}

#[test]
#[ignore = "slow in a debug build"]
fn a_map_of_large_values_is_listed_and_cleared() {
    capped(CAP_MIB, |backend| {
        let queue = backend.queue(1);
        let (map, value) = (queue.shared_map("map"), "x".repeat(Limit::Shared.max() - 2));
        (0..MANY * 4).for_each(|n| map.put(&n.to_string(), &value).unwrap());
        assert_eq!(map.list().map(Result::unwrap).count() as u64, MANY * 4);
        map.clear().unwrap();
        assert_eq!(map.list().count(), 0);
    });
}

#[test]
#[ignore = "slow in a debug build"]
fn a_large_task_is_backfilled() {
    capped(CAP_MIB, |backend| {
        let queue = backend.queue(1);
        let every = Duration::from_millis(1);
        let schedule = Schedule::every(every).missed(Missed::Backfill(MANY as u32));
        queue.pause(TEXT).unwrap();
        queue.schedule("large", schedule, TEXT.task(large())).unwrap();
        std::thread::sleep(every * MANY as u32);
        queue.register(TEXT, |_, _| Ok(String::new()));
        eventually(|| queue.counts(TEXT).unwrap().total() >= MANY);
        queue.remove_schedule("large").unwrap();
    });
}

#[test]
#[ignore = "slow in a debug build"]
fn large_events_are_published_replayed_and_pruned() {
    capped(CAP_MIB, |backend| {
        let events = PersistentChannels::open(backend.location()).unwrap().channel("events");
        let unread = events.events(0).unwrap();
        events.publish_all((0..MANY).map(|_| large())).unwrap();
        assert!(unread.take(MANY as usize).map(|event| event.unwrap().seq()).eq(1..=MANY));
        assert_eq!(events.prune(Retention::count(0)).unwrap(), MANY);
    });
}
