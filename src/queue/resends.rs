//! Tests of writes that are stored, reported as in doubt, and sent again. No real store does that on demand.

use crate::backend::memory::tasks::MemoryTasks;
use crate::store::{Shared, Source, Store, Writes};
use crate::{Error, Kind, Missed, Queue, Result, Schedule, StoreFault};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;

const PROBE: Kind<(), Vec<bool>> = Kind::new("probe");
const PATIENCE: Duration = Duration::from_secs(60);

/// How many of the next commits that write anything lose their reply.
type Losses = Arc<Mutex<u32>>;

struct Doubtful(MemoryTasks, Losses);

impl Store for Doubtful {
    fn write(&self, work: &mut dyn FnMut(&mut dyn Source) -> Result<Writes>) -> Result<()> {
        let mut wrote = false;
        self.0.write(&mut |source| work(source).inspect(|writes| wrote = !writes.is_empty()))?;
        let mut losses = self.1.lock();
        if wrote && *losses > 0 {
            *losses -= 1;
            return Err(Error::store(StoreFault::InDoubt, "the reply was lost"));
        }
        Ok(())
    }

    fn read(&self, work: &mut dyn FnMut(&mut dyn Source) -> Result<()>) -> Result<()> {
        self.0.read(work)
    }

    fn shared(&self) -> Option<&dyn Shared> {
        None
    }
}

fn open() -> (Queue, Losses) {
    let losses = Losses::default();
    let store = Doubtful(MemoryTasks::default(), losses.clone());
    (Queue::builder().workers(1).build(|_| Ok(Box::new(store))).unwrap(), losses)
}

#[test]
fn a_round_gets_the_answer_of_the_write_whose_reply_was_lost() {
    let (queue, losses) = open();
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
            *losses.lock() = 1;
            Ok(call()? && *losses.lock() == 0)
        });
        answers.collect()
    });
    assert_eq!(queue.submit(PROBE.task(())).unwrap().wait_timeout(PATIENCE).unwrap(), [true; 5]);
}

#[test]
fn a_firing_whose_reply_was_lost_is_not_made_again() {
    const PERIOD: Duration = Duration::from_millis(5);
    let (queue, losses) = open();
    queue.schedule("tick", Schedule::every(PERIOD).missed(Missed::Backfill(10_000)), PROBE.task(())).unwrap();
    queue.pause(PROBE).unwrap();
    queue.register(PROBE, |_, ()| Ok(Vec::new()));
    *losses.lock() = 5;
    let fired = || Ok((*losses.lock() == 0 && queue.counts(PROBE)?.queued >= 20).then_some(()));
    queue.node().block_until(Some(PATIENCE), fired).unwrap();
    queue.remove_schedule("tick").unwrap();
    let times: Vec<_> = queue.records(PROBE).map(|task| task.unwrap().scheduled_for().unwrap()).collect();
    assert!(times.windows(2).all(|pair| pair[0] + PERIOD == pair[1]), "{times:?}");
}
