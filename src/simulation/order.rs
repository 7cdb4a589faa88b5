//! The order of claims while groups have backlogs. The model judges each claim, and the audit each wait list.

use super::for_each_seed;
use super::races::{NOTE, stage};
use crate::{Filter, Limits, NewTask};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(10);

fn note(group: Option<u8>) -> NewTask<String> {
    group.into_iter().fold(NOTE.task(String::new()), |task, group| task.group(group.to_string()))
}

fn limits(rng: &mut Rng) -> Limits {
    match rng.u32(..6) {
        0 => Limits::new(),
        slots @ 1..=3 => Limits::new().concurrency_per_group(slots),
        _ => Limits::new().rate_per_group(rng.u32(1..4), PERIOD),
    }
}

#[test]
fn wait_lists_keep_their_order_whoever_joins_and_leaves() {
    for_each_seed(12, |rng| {
        let (fixture, queue, _) = stage();
        let mut ids = Vec::new();
        let mut running = Vec::new();
        queue.set_limits(NOTE, limits(rng)).unwrap();
        for _ in 0..150 {
            match rng.u8(..20) {
                0 => queue.set_limits(NOTE, limits(rng)).unwrap(),
                1 => _ = queue.requeue_all(&Filter::new()).unwrap(),
                2 => ids.iter().filter(|_| rng.u8(..10) == 0).for_each(|&id| _ = queue.cancel(id).unwrap()),
                3..=4 => queue.advance(PERIOD / 2),
                5..=9 => (0..rng.u8(..8)).for_each(|_| {
                    let task = note(Some(rng.u8(..2))).priority(rng.i32(-4..=4) / 4).max_attempts(2);
                    ids.push(queue.submit(task).unwrap().id());
                }),
                10..=14 => running.extend(queue.pop_many(NOTE, rng.usize(1..9)).unwrap()),
                // The task may have been cancelled.
                _ => running.drain(..rng.usize(..=running.len())).for_each(|task| match rng.u8(..8) {
                    0 => _ = task.fail("bad luck"),
                    1 => _ = task.put_back(),
                    _ => _ = task.finish(()),
                }),
            }
            fixture.audit();
        }
    });
}

/// A group that has just had a turn may come back as a newcomer, and so have two.
#[test]
fn no_group_has_more_than_two_turns_while_another_waits() {
    for_each_seed(12, |rng| {
        let (fixture, queue, _) = stage();
        let limits = [None, Some(1), Some(2)][rng.usize(..3)].map(|slots| Limits::new().concurrency_per_group(slots));
        queue.set_limits(NOTE, limits.unwrap_or_default()).unwrap();
        // For each group that waits: how many tasks it has, and the others' turns since its last.
        let mut waiting = BTreeMap::<Option<u8>, (usize, Vec<Option<u8>>)>::new();
        for _ in 0..300 {
            if rng.u8(..4) == 0 {
                let group = rng.u8(..5).checked_sub(1);
                let count = [1, 1, 2, 12][rng.usize(..4)];
                queue.submit_all((0..count).map(|_| note(group))).unwrap();
                waiting.entry(group).or_default().0 += count;
                continue;
            }
            let Some(task) = queue.pop(NOTE).unwrap() else {
                assert!(waiting.is_empty(), "nothing was claimed of {waiting:?}");
                continue;
            };
            let group = task.record().group().map(|group| group.parse().unwrap());
            task.finish(()).unwrap();
            let (left, _) = waiting.remove(&group).unwrap();
            for (other, (_, turns)) in &mut waiting {
                turns.push(group);
                let of_group = turns.iter().filter(|&&turn| turn == group).count();
                assert!(of_group <= 2, "{other:?} has waited through {turns:?} under {limits:?}");
            }
            waiting.extend((left > 1).then(|| (group, (left - 1, Vec::new()))));
        }
        fixture.audit();
    });
}
