//! Writes that are stored, reported as in doubt, and sent again. No real store does that on demand.

use super::faults::Faults;
use super::fixture::{Backend, Fixture};
use super::outages::eventually;
use crate::{Kind, Missed, Queue, Result, Schedule};
use std::sync::Arc;
use std::time::Duration;

const PROBE: Kind<(), Vec<bool>> = Kind::new("probe");
const PATIENCE: Duration = Duration::from_secs(60);

fn open() -> (Queue, Arc<Faults>) {
    let faults = Arc::default();
    let store = Fixture::new(&Backend::Memory).store_with(&faults);
    (Queue::builder().workers(1).build(|_| Ok(store)).unwrap(), faults)
}

#[test]
fn a_round_gets_the_answer_of_the_write_whose_reply_was_lost() {
    let (queue, faults) = open();
    queue.register(PROBE, move |ctx, ()| {
        let map = ctx.shared_map("m");
        let calls: [&dyn Fn() -> Result<bool>; 5] = [
            &|| map.put_if_absent("k", &1),
            &|| map.compare_and_swap("k", Some(&1), Some(&2)),
            &|| map.remove("k"),
            &|| Ok(ctx.try_lock("door", PATIENCE)?.is_some()),
            &|| Ok(ctx.step("step", || Ok(true)).is_ok()),
        ];
        let answers = calls.iter().map(|call| {
            *faults.lost_replies.lock() = 1;
            Ok(call()? && *faults.lost_replies.lock() == 0)
        });
        answers.collect()
    });
    assert_eq!(queue.submit(PROBE.task(())).unwrap().wait_timeout(PATIENCE).unwrap(), [true; 5]);
}

#[test]
fn a_firing_whose_reply_was_lost_is_not_made_again() {
    const PERIOD: Duration = Duration::from_millis(5);
    let (queue, faults) = open();
    queue.schedule("tick", Schedule::every(PERIOD).missed(Missed::Backfill(10_000)), PROBE.task(())).unwrap();
    queue.pause(PROBE).unwrap();
    queue.register(PROBE, |_, ()| Ok(Vec::new()));
    *faults.lost_replies.lock() = 5;
    eventually(|| (*faults.lost_replies.lock() == 0).then_some(()));
    eventually(|| (queue.counts(PROBE).unwrap().queued >= 20).then_some(()));
    queue.remove_schedule("tick").unwrap();
    let times: Vec<_> = queue.records(PROBE).map(|task| task.unwrap().scheduled_for().unwrap()).collect();
    assert!(times.windows(2).all(|pair| pair[0] + PERIOD == pair[1]), "{times:?}");
}
