//! Storing new tasks, and queueing ended ones again.

use super::place::{self, Shelf};
use super::unit::Task;
use super::{Transition, Unit, keys, life, purge, wait};
use crate::task::record::{Field, Fields, Lineage, More, Origin, Phase, Rare, Record, Seq, Text, Timer};
use crate::task::{Name, Start, Status, Submission};
use crate::time::Time;
use crate::{Result, TaskId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// What became of one submission.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stored {
    pub id: TaskId,
    pub is_new: bool,
}

/// Stores the submissions in order, each under the id that it was promised, if any. It stops before a
/// new task that `room` has no place for.
pub(crate) fn submit<'a>(
    unit: &mut Unit,
    submissions: impl ExactSizeIterator<Item = (Option<TaskId>, &'a Submission)> + Clone,
    mut room: u64,
) -> Result<Vec<Stored>> {
    let count = submissions.len();
    let mut stored = Vec::with_capacity(count);
    if count == 0 {
        return Ok(stored);
    }
    let mut owners = owners_of_keys(unit, submissions.clone().map(|(_, submission)| submission))?;
    let mut seqs = None;
    unit.expect(count);
    for (promised, submission) in submissions {
        let key = submission.options.key.as_ref().map(|key| (&submission.kind, key));
        let owner = key.and_then(|key| owners.get(&key).copied());
        let existing = owner.map(|id| unit.find(id)).transpose()?.flatten();
        if let Some(task) = existing
            && !matches!(Status::of(unit[task].phase), Status::Failed | Status::Cancelled)
        {
            stored.push(Stored { id: unit[task].id, is_new: false });
            continue;
        }
        let Some(left) = room.checked_sub(1) else { break };
        room = left;
        // Taken late, so that a batch which only finds existing tasks writes nothing.
        let next = match &mut seqs {
            Some(next) => next,
            None => seqs.insert(unit.reserve((count - stored.len()) as u64)?),
        };
        let seq = Seq(std::mem::replace(next, *next + 1));
        let task = match existing {
            Some(task) if life::revive(unit, task)? => start_afresh(unit, task, seq, submission)?,
            None if key.is_some() && owner.is_none() && promised.is_some() => {
                inherit(unit, promised.unwrap_or(TaskId(seq.0)), seq, submission)?
            }
            // A key without a record was reserved by a round, which has promised that id.
            _ => insert(unit, owner.or(promised).unwrap_or(TaskId(seq.0)), seq, submission)?,
        };
        let id = unit[task].id;
        if let Some((kind, key)) = key
            && owners.insert((kind, key), id) != Some(id)
        {
            unit.cells.put(keys::task_key(kind, key), &id)?;
        }
        match timer(submission.options.start, unit.now) {
            Some(timer) if timer.due > unit.now => unit[task].phase = Phase::Scheduled(timer),
            _ => life::enqueue(unit, task)?,
        }
        unit.announce(Transition::Submitted, task)?;
        stored.push(Stored { id, is_new: true });
    }
    Ok(stored)
}

/// How many more tasks may be queued under `cap`.
pub(crate) fn room(unit: &mut Unit, cap: Option<u64>) -> Result<u64> {
    let Some(cap) = cap else { return Ok(u64::MAX) };
    let queued =
        unit.tallies(None)?.values().map(|tally| place::shelved(tally, Shelf::with_status(Status::Queued))).sum();
    Ok(cap.saturating_sub(queued))
}

/// Follows the id in the cell of a key that was reserved before it had a task.
#[derive(PartialEq, Serialize, Deserialize)]
enum Reservation {
    Sole,
    /// Several rounds have promised the id, so no one of them may give the key up.
    Shared,
}

/// The id that a task with this key has or will have, so that a round can name it before its commit.
pub(crate) fn reserve_key(unit: &mut Unit, kind: &str, key: &str) -> Result<TaskId> {
    if let Some(id) = unit.cells.get(keys::task_key(kind, key))? {
        if unit.find(id)?.is_none() {
            unit.cells.put(keys::task_key(kind, key), &(id, Reservation::Shared))?;
        }
        return Ok(id);
    }
    let id = TaskId(unit.reserve(1)?);
    unit.cells.put(keys::task_key(kind, key), &(id, Reservation::Sole)).map(|()| id)
}

/// Gives up a reserved key, unless it has come to have a task.
pub(super) fn release_key(unit: &mut Unit, kind: &str, key: &str) -> Result<()> {
    if let Some(id) = unit.cells.get(keys::task_key(kind, key))?
        && unit.find(id)?.is_none()
        && unit.cells.get(keys::task_key(kind, key))? == Some((id, Reservation::Sole))
    {
        unit.cells.delete(keys::task_key(kind, key));
    }
    Ok(())
}

/// Queues the failed and cancelled among these tasks again, with all their attempts, to go on from
/// their last commit. Returns how many.
pub(crate) fn requeue(unit: &mut Unit, tasks: &[Task]) -> Result<u64> {
    life::fetch_ancestors(unit, tasks.iter().copied())?;
    let (mut requeued, mut waiting) = (0, Vec::new());
    for &task in tasks {
        if !life::revive(unit, task)? {
            continue;
        }
        requeued += 1;
        if let Some(timer) = wait::cut_short(unit, task) {
            unit[task].phase = Phase::Suspended(timer);
            waiting.push(task);
        } else {
            life::enqueue(unit, task)?;
            unit.announce(Transition::Requeued, task)?;
        }
    }
    // Only now are all those live that they may be waiting for.
    waiting.into_iter().try_for_each(|task| wait::take_up(unit, task))?;
    Ok(requeued)
}

pub(super) fn timer(start: Start, now: Time) -> Option<Timer> {
    match start {
        Start::Now => None,
        Start::After(delay) => Some(Timer::after(now, delay)),
        Start::At(time) => Some(Timer::at(time)),
    }
}

type Owners<'a> = FxHashMap<(&'a Name, &'a Name), TaskId>;

fn owners_of_keys<'a>(unit: &mut Unit, submissions: impl Iterator<Item = &'a Submission>) -> Result<Owners<'a>> {
    let named: Vec<_> = submissions.filter_map(|new| Some((&new.kind, new.options.key.as_ref()?))).collect();
    let cells: Vec<_> = named.iter().map(|(kind, key)| keys::task_key(kind, key)).collect();
    let ids = unit.cells.get_all(&cells)?;
    let owners: Owners = named.into_iter().zip(ids).filter_map(|(key, id)| Some((key, id?))).collect();
    unit.fetch(owners.values().copied())?;
    Ok(owners)
}

/// The task with this key was purged after a round had been given its id, so the new one takes that id.
fn inherit(unit: &mut Unit, id: TaskId, seq: Seq, submission: &Submission) -> Result<Task> {
    purge::clear_below(unit, id)?;
    let record = new_record(unit, id, seq, submission);
    unit.insert_again(record)
}

#[inline]
fn new_record(unit: &Unit, id: TaskId, seq: Seq, submission: &Submission) -> Record {
    Record::from(Fields {
        id,
        seq,
        kind: submission.kind.clone(),
        priority: submission.priority(),
        max_attempts: submission.options.max_attempts,
        claims: 0,
        submitted_at: unit.now,
        claimed_at: Time(0),
        phase: Phase::Ready,
        input: Text::Here(submission.input.clone()),
        output: None,
        more: more_for(submission),
        origin: Origin::New,
    })
}

fn insert(unit: &mut Unit, id: TaskId, seq: Seq, submission: &Submission) -> Result<Task> {
    let mut record = new_record(unit, id, seq, submission);
    let Some(parent) = submission.parent.map(|id| unit.find(id)).transpose()?.flatten() else {
        return Ok(unit.insert(record));
    };
    let lineage =
        Lineage { parent: unit[parent].id, root: unit[parent].root(), depth: unit[parent].depth().saturating_add(1) };
    record.more_mut().lineage = Some(lineage);
    unit[parent].more_mut().has_children = true;
    if let Some(root) = unit.find(lineage.root)? {
        unit[root].more_mut().descendants += 1;
    }
    let task = unit.insert(record);
    life::count_open(unit, task, 1).map(|_| task)
}

#[inline]
fn more_for(submission: &Submission) -> Option<Box<More>> {
    let options = &submission.options;
    let (key, group, timeout, scheduled_for) = (&options.key, &options.group, options.timeout, options.scheduled_for);
    let rare = (timeout.is_some() || scheduled_for.is_some())
        .then(|| Box::new(Rare { timeout, scheduled_for, ..Rare::default() }));
    (key.is_some() || group.is_some() || rare.is_some())
        .then(|| Box::new(More { key: key.clone(), group: group.clone(), rare, ..More::default() }))
}

/// The input is new, so the state, children and steps of the old one no longer count. The task
/// keeps its place in its tree, its mail and its history.
fn start_afresh(unit: &mut Unit, task: Task, era: Seq, submission: &Submission) -> Result<Task> {
    if unit[task].more().group != submission.options.group {
        // It may have ended in this very unit, and must leave its old group first.
        unit.settle()?;
    }
    let (record, options) = (&mut unit[task], &submission.options);
    record.priority = submission.priority();
    record.max_attempts = options.max_attempts;
    record.set_text(Field::Input, Text::Here(submission.input.clone()));
    let more = record.more_mut();
    (more.group, more.timeout, more.scheduled_for) = (options.group.clone(), options.timeout, options.scheduled_for);
    (more.state, more.progress, more.awaited) = (None, None, None);
    (more.era, more.open_children, more.wait, more.woken) = (era, 0, None, None);
    more.mail.announced = more.mail.read;
    Ok(task)
}
