//! Operations that meet in one commit, or between two steps of a chore, which chance seldom arranges.

use super::site::{Backend, Site};
use crate::rules::round::{self, Changes, Finish, RoundEnd};
use crate::rules::{Unit, cancel, chores, mail, purge};
use crate::testing::TestQueue;
use crate::{Json, Kind, Queue, Status, TaskId};
use std::sync::Arc;
use std::time::Duration;

const NOTE: Kind<String> = Kind::new("note");
const ROUND: Kind<()> = Kind::new("round");

/// A round is given the id of the task with a key. That task is purged, and then the round commits.
fn purge_what_was_promised(backend: &Backend, in_one_commit: bool) {
    let site = Site::new(backend);
    let queue = TestQueue::over(Queue::builder(), site.tap(&Arc::default())).unwrap();
    let note = |text: &str| NOTE.task(text.repeat(30)).key("k");
    let id = queue.submit(note("the old and long input")).unwrap().id();
    queue.submit(ROUND.task(())).unwrap();
    let loan = queue.pop(ROUND).unwrap().unwrap();
    site.write(|unit| {
        let task = unit.named(id)?;
        mail::notify(unit, id, &Json::new("old")?)?;
        cancel::cancel(unit, &[task]).map(drop)
    });
    let purge = |unit: &mut Unit| {
        let task = unit.named(id)?;
        purge::purge(unit, &[task]).map(drop)
    };
    let commit = |unit: &mut Unit| {
        let (tasks, messages) = (vec![(id, note("new").encode()?)], vec![(id, Json::new("new")?)]);
        let (claim, end) = (loan.record().0.claim().unwrap(), RoundEnd::Done(Json::new(&())?));
        let finish = Finish { claim, end, changes: Some(Box::new(Changes { tasks, messages, ..Changes::default() })) };
        round::finish(unit, [finish].iter()).map(|refused| assert_eq!(refused, [] as [TaskId; 0]))
    };
    if in_one_commit {
        site.write(|unit| purge(unit).and_then(|()| commit(unit)));
    } else {
        site.write(purge);
        site.write(commit);
    }
    site.write(|unit| chores::step(unit, None).map(drop));
    site.audit();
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
    const HOUR: Duration = Duration::from_secs(3600);
    let site = Site::new(&Backend::SharedMemory);
    let nodes = [(); 2].map(|()| TestQueue::over(Queue::builder(), site.tap(&Arc::default())).unwrap());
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
