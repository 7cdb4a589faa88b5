//! Work with no bound of its own is done in commits of a bounded size.

use super::audit;
use super::fixture::Fixture;
use super::races::{NOTE, stage};
use crate::rules::STEP;
use crate::store::Family;
use crate::{Filter, Kind, Limits, Outcome, TaskId, Until};
use std::time::Duration;

/// The size of the largest commit since the last call.
fn take_largest_commit(fixture: &Fixture) -> usize {
    std::mem::take(&mut fixture.common.model.lock().largest_commit)
}

#[test]
fn lifting_a_limit_from_many_long_wait_lists_takes_short_steps() {
    let (fixture, queue, _) = stage();
    let groups = 16;
    let tasks = 8 * STEP.max(32);
    queue.set_limits(NOTE, Limits::new().concurrency_per_group(1)).unwrap();
    queue.submit_all((0..tasks).map(|n| NOTE.task(String::new()).group((n % groups).to_string()))).unwrap();
    take_largest_commit(&fixture);

    queue.set_limits(NOTE, Limits::new()).unwrap();
    let largest = take_largest_commit(&fixture);
    assert!(largest <= 5 * STEP, "one step has written {largest} records and cells");
    fixture.audit();
    let mut claimed = Vec::new();
    while claimed.len() < tasks {
        let more = queue.pop_many(NOTE, usize::MAX).unwrap();
        assert!(!more.is_empty(), "only {} of {tasks} could be claimed", claimed.len());
        claimed.extend(more);
    }
    queue.finish_all(claimed.into_iter().map(|task| (task, ()))).unwrap();
}

#[test]
fn many_tasks_that_wait_for_the_same_tasks_are_parked_and_woken_in_short_steps() {
    const WAITER: Kind<Vec<TaskId>> = Kind::new("waiter");
    let (fixture, queue, _) = stage();
    let count = (8 * STEP).min(200);
    let ids: Vec<_> = (0..count).map(|_| queue.submit(NOTE.task(String::new())).unwrap().id()).collect();
    queue.register_resumable(WAITER, |ctx, ids| {
        Ok(if ctx.is_resumed() { Outcome::Done(()) } else { Outcome::Suspend(Until::tasks(ids)) })
    });
    queue.submit_all((0..count).map(|_| WAITER.task(ids.clone()))).unwrap();
    queue.run();
    assert_eq!(queue.counts(WAITER).unwrap().suspended, count as u64);

    queue.cancel_all(&Filter::new().kind(NOTE)).unwrap();
    queue.run();
    assert_eq!(queue.counts(WAITER).unwrap().completed, count as u64);
    let largest = take_largest_commit(&fixture);
    // Each task that a commit ends pays for some more maintenance in it.
    let step = STEP + 32 * count.min(STEP);
    assert!(largest <= 3 * step, "one step has written {largest} records and cells");
    fixture.audit();
}

#[test]
fn the_rate_windows_of_more_groups_than_one_step_takes_go_once_they_have_run_out() {
    const PERIOD: Duration = Duration::from_secs(60);
    let (fixture, queue, _) = stage();
    let groups = STEP + STEP / 2;
    let windows = || fixture.read(|unit| audit::all::<()>(unit, Family::Group)).len();
    queue.set_limits(NOTE, Limits::new().rate_per_group(1, PERIOD)).unwrap();
    queue.submit_all((0..groups).map(|n| NOTE.task(String::new()).group(n.to_string()))).unwrap();
    queue.register(NOTE, |_, _| Ok(()));
    queue.run();
    assert_eq!(windows(), groups);
    for _ in 0..3 {
        queue.advance(PERIOD * 2);
        queue.submit(NOTE.task(String::new())).unwrap().wait().unwrap();
    }
    assert_eq!(windows(), 0);
}
