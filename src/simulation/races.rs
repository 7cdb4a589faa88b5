//! Operations that meet in one commit, in the middle of a unit, or between two steps of a job, which chance seldom arranges.

use super::faults::{Faults, Race};
use super::fixture::{self, Backend, Fixture};
use super::{for_each_seed, rival};
use crate::rules::flow::control;
use crate::rules::life::round::{self, Changes, Finish, RoundEnd};
use crate::rules::life::submit::{self, Id};
use crate::rules::life::{cancel, requeue};
use crate::rules::schedules::firings;
use crate::rules::upkeep::{maintenance, nodes, purge};
use crate::rules::workflow::mail;
use crate::rules::{STEP, Unit};
use crate::task::record::Claim;
use crate::testing::TestQueue;
use crate::time::Time;
use crate::{Json, Kind, Leased, Limits, Queue, Result, Schedule, Status, TaskId, Until};
use std::sync::Arc;
use std::time::Duration;

pub(super) const NOTE: Kind<String> = Kind::new("note");
const ROUND: Kind<()> = Kind::new("round");
const HOUR: Duration = Duration::from_secs(3600);

/// A node, and a task on it that is ready.
pub(super) fn stage() -> (Fixture, TestQueue, TaskId) {
    let fixture = Fixture::new(&Backend::SharedMemory);
    let queue = fixture.node();
    let id = queue.submit(ROUND.task(())).unwrap().id();
    (fixture, queue, id)
}

fn claim(leased: &Leased<()>) -> Claim {
    leased.record().0.claim().unwrap()
}

fn status(queue: &Queue, id: TaskId) -> Status {
    queue.get(id).unwrap().unwrap().status()
}

pub(super) fn do_jobs(unit: &mut Unit) -> Result<()> {
    while maintenance::step(unit, None)? {}
    Ok(())
}

/// A round is given the id of the task with a key. That task is purged, and then the round commits.
fn purge_what_was_promised(backend: &Backend, in_one_commit: bool) {
    let fixture = Fixture::new(backend);
    let queue = fixture.node();
    let note = |text: &str| NOTE.task(text.repeat(30)).key("k");
    let id = queue.submit(note("the old and long input")).unwrap().id();
    queue.submit(ROUND.task(())).unwrap();
    let leased = queue.pop(ROUND).unwrap().unwrap();
    fixture.write(|unit| {
        let task = unit.named(id)?;
        mail::notify(unit, id, &Json::new("old")?)?;
        cancel::cancel(unit, &[task], None).map(drop)
    });
    let purge = |unit: &mut Unit| {
        let task = unit.named(id)?;
        purge::purge(unit, &[task]).map(drop)
    };
    let commit = |unit: &mut Unit| {
        let (tasks, messages) = (vec![(id, note("new").encode()?)], vec![(id, Json::new("new")?)]);
        let (claim, end) = (claim(&leased), RoundEnd::Done(Json::new(&())?));
        let finish = Finish { claim, end, changes: Some(Box::new(Changes { tasks, messages, ..Changes::default() })) };
        round::finish(unit, &[finish]).map(|refused| assert_eq!(refused, [] as [TaskId; 0]))
    };
    if in_one_commit {
        fixture.write(|unit| purge(unit).and_then(|()| commit(unit)));
    } else {
        fixture.write(purge);
        fixture.write(commit);
    }
    fixture.write(do_jobs);
    fixture.audit();
    let record = queue.get(id).unwrap().unwrap();
    assert_eq!((record.status(), record.input(NOTE).unwrap()), (Status::Queued, "new".repeat(30)));
    assert_eq!(queue.unread_messages::<String>(id).unwrap(), ["new"]);
}

#[test]
fn a_task_that_inherits_the_id_of_a_purged_one_is_left_whole() {
    for backend in Backend::shared() {
        purge_what_was_promised(&backend, true);
        purge_what_was_promised(&backend, false);
    }
}

#[test]
fn a_node_that_is_late_to_find_the_clock_set_back_ends_no_lock_taken_since() {
    let fixture = Fixture::new(&Backend::SharedMemory);
    let nodes = [(); 2].map(|()| fixture.node());
    let earlier = nodes[0].now() - HOUR;
    for node in &nodes {
        node.register(ROUND, |_, ()| Ok(()));
        node.run();
    }
    nodes[0].set_time(earlier);
    let _held = nodes[0].try_lock("door", HOUR).unwrap().unwrap();
    nodes[1].set_time(earlier + Duration::from_secs(1));
    assert!(nodes[1].try_lock("door", HOUR).unwrap().is_none());
}

#[test]
fn a_held_task_that_is_cancelled_and_put_in_another_group_leaves_its_old_wait_list() {
    let (fixture, queue, _) = stage();
    queue.set_limits(NOTE, Limits::new().concurrency_per_group(1)).unwrap();
    let note = |key, group| NOTE.task(String::new()).key(key).group(group);
    let [_, id] = ["first", "second"].map(|key| queue.submit(note(key, "old")).unwrap().id());
    fixture.write(|unit| {
        let task = unit.named(id)?;
        cancel::cancel(unit, &[task], None)?;
        submit::submit(unit, [(Id::Any, &note("second", "new").encode()?)].into_iter(), 1).map(drop)
    });
    fixture.audit();
    assert_eq!(queue.pop_many(NOTE, 9).unwrap().len(), 2);
}

/// On Redis the rival really commits in the middle of the unit.
#[test]
fn a_unit_that_another_commit_overtakes_keeps_the_contract() {
    for backend in Backend::shared() {
        for_each_seed(1, |rng| {
            let fixture = Arc::new(Fixture::new(&backend));
            for second in 0..150 {
                let now = Time(second * 1_000_000);
                *fixture.common.clock.lock() = Some(now);
                let rule = rival::rule(&fixture, rng);
                let rival = rival::rule(&fixture, rng);
                let shared = fixture.clone();
                let faults = Arc::<Faults>::default();
                faults.race(Race { after_reads: rng.u32(..12), rival: Box::new(move || shared.write(rival)) });
                fixture::write(&*fixture.store_with(&faults), rule).unwrap();
                fixture.audit();
            }
        });
    }
}

#[test]
fn a_checkpoint_that_is_sent_again_commits_once() {
    let (fixture, queue, id) = stage();
    let leased = queue.pop(ROUND).unwrap().unwrap();
    let changes = Changes { messages: vec![(id, Json::new(&1).unwrap())], ..Changes::default() };
    (0..2).for_each(|_| fixture.write(|unit| round::checkpoint(unit, claim(&leased), 0, &changes)));
    assert_eq!(queue.unread_messages::<u8>(id).unwrap(), [1]);
}

#[test]
fn an_earlier_claim_by_the_same_node_cannot_write() {
    let (fixture, queue, id) = stage();
    let earlier = claim(&queue.pop(ROUND).unwrap().unwrap());
    let _loan = queue.pop(ROUND).unwrap().unwrap();
    fixture.write(|unit| {
        let stored = round::checkpoint(unit, earlier, 0, &Changes::default());
        assert!(matches!(stored, Err(crate::Error::LeaseLost(lost)) if lost == id));
        Ok(())
    });
}

#[test]
fn giving_back_a_claim_that_was_never_stored_leaves_the_one_before_it() {
    let (fixture, queue, id) = stage();
    let leased = queue.pop(ROUND).unwrap().unwrap();
    let lost = Claim { number: claim(&leased).number + 1, ..claim(&leased) };
    fixture.write(|unit| round::finish(unit, &[Finish::new(lost, RoundEnd::Unstarted)]).map(drop));
    assert_eq!(status(&queue, id), Status::Running);
}

#[test]
fn the_end_of_a_task_from_an_earlier_wait_wakes_nobody() {
    let (fixture, queue, id) = stage();
    let awaited = [(); 2].map(|()| queue.submit(NOTE.task(String::new())).unwrap().id());
    for until in [Until::tasks([awaited[0]]).or_notified(), Until::tasks([awaited[1]])] {
        let leased = queue.pop(ROUND).unwrap().unwrap();
        let end = [Finish::new(claim(&leased), RoundEnd::Suspend(until.into()))];
        fixture.write(|unit| round::finish(unit, &end).map(drop));
        queue.notify(id, &()).unwrap();
    }
    queue.cancel(awaited[0]).unwrap();
    assert_eq!(status(&queue, id), Status::Suspended);
}

#[test]
fn a_dead_node_gives_back_more_tasks_than_one_step_takes() {
    let (fixture, queue, _) = stage();
    queue.submit_all((0..3 * STEP).map(|_| ROUND.task(()))).unwrap();
    let pulled = queue.pop_many(ROUND, usize::MAX).unwrap();
    fixture.write(|unit| nodes::leave(unit, claim(&pulled[0]).node).and_then(|()| do_jobs(unit)));
    assert_eq!(queue.counts(ROUND).unwrap().queued, 1 + 3 * STEP as u64);
}

#[test]
fn a_firing_that_two_nodes_have_planned_is_made_once() {
    let (fixture, queue, _) = stage();
    queue.schedule("hourly", Schedule::every(HOUR), NOTE.task(String::new())).unwrap();
    *fixture.common.clock.lock() = Some((queue.now() + HOUR).into());
    let plans = fixture.read(|unit| firings::plan(unit, &[NOTE.name().into()]));
    (0..2).for_each(|_| fixture.write(|unit| firings::fire(unit, &plans).map(drop)));
    assert_eq!(queue.counts(NOTE).unwrap().queued, 1);
}

#[test]
fn a_new_limit_holds_before_the_waiting_tasks_have_been_regrouped() {
    let (fixture, queue, _) = stage();
    queue.submit_all((0..3).map(|_| NOTE.task(String::new()).group("g"))).unwrap();
    fixture.write(|unit| control::set_limits(unit, &NOTE.name().into(), Limits::new().concurrency_per_group(1)));
    let early = queue.pop_many(NOTE, 3).unwrap();
    fixture.write(do_jobs);
    assert_eq!(early.len() + queue.pop_many(NOTE, 3).unwrap().len(), 1);
}

#[test]
fn a_requeue_undoes_a_cancel_that_is_still_spreading() {
    let (fixture, queue, id) = stage();
    let leased = queue.pop(ROUND).unwrap().unwrap();
    let spawn = |unit: &mut Unit| {
        let child = crate::Submission { parent: Some(id), ..NOTE.task(String::new()).encode()? };
        submit::submit(unit, [(Id::Any, &child)].into_iter(), u64::MAX).map(drop)
    };
    fixture.write(spawn);
    leased.put_back().unwrap();
    fixture.write(|unit| {
        let task = unit.named(id)?;
        cancel::cancel(unit, &[task], None)?;
        requeue::requeue(unit, &[task])?;
        spawn(unit).and_then(|()| do_jobs(unit))
    });
    let counts = queue.counts(NOTE).unwrap();
    assert_eq!((counts.cancelled, counts.queued), (0, 2));
}

#[test]
fn more_delays_than_one_step_takes_begin_again_when_the_clock_is_set_back() {
    let (_fixture, queue, _) = stage();
    queue.register(ROUND, |_, ()| Ok(()));
    queue.submit_all((0..3 * STEP).map(|_| ROUND.task(()).after(HOUR))).unwrap();
    queue.run();
    queue.set_time(queue.now() - HOUR * 24);
    queue.advance(HOUR);
    assert_eq!(queue.counts(ROUND).unwrap().completed, 1 + 3 * STEP as u64);
}
