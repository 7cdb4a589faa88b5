//! Storing new tasks, and what their keys do.

use super::keys::Owned;
use super::place::{self, Shelf};
use super::unit::Task;
use super::{Transition, Unit, keys, life, purge, requeue};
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
        let verdict = judge(unit, existing, promised, submission)?;
        if let Verdict::Found(task) = verdict {
            stored.push(Stored { id: unit[task].id, is_new: false });
            continue;
        }
        let Some(left) = room.checked_sub(1) else { break };
        room = left;
        if let Verdict::GoOn(task) = verdict {
            go_on(unit, task, submission)?;
            stored.push(Stored { id: unit[task].id, is_new: true });
            continue;
        }
        // Taken late, so that a batch which only finds existing tasks writes nothing.
        let next = match &mut seqs {
            Some(next) => next,
            None => seqs.insert(unit.reserve((count - stored.len()) as u64)?),
        };
        let seq = Seq(std::mem::replace(next, *next + 1));
        // A key without a record was reserved by a round, which has promised that id.
        let reserved = owner.filter(|_| existing.is_none());
        if let Some(superseded) = existing {
            unit[superseded].more_mut().key = None;
        }
        let task = match (reserved, promised) {
            (None, Some(id)) if key.is_some() => inherit(unit, id, seq, submission)?,
            _ => insert(unit, reserved.or(promised).unwrap_or(TaskId(seq.0)), seq, submission)?,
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

/// What a submission comes to.
#[derive(Clone, Copy)]
enum Verdict {
    /// This task stands for it.
    Found(Task),
    /// This failed or cancelled task has its key and its input.
    GoOn(Task),
    New,
}

/// `existing` is the task that has the submission's key.
#[inline]
fn judge(
    unit: &mut Unit,
    existing: Option<Task>,
    promised: Option<TaskId>,
    submission: &Submission,
) -> Result<Verdict> {
    if submission.options.key.is_none() {
        return Ok(Verdict::New);
    }
    if let Some(task) = existing {
        if !unit[task].can_requeue() {
            return Ok(Verdict::Found(task));
        }
        if has_input(unit, task, submission)? {
            return Ok(Verdict::GoOn(task));
        }
    }
    // A round is promised the id of a task with another input only while that one stands for the key.
    let promised = promised.map(|id| unit.find(id)).transpose()?.flatten();
    Ok(promised.map_or(Verdict::New, Verdict::Found))
}

fn has_input(unit: &mut Unit, task: Task, submission: &Submission) -> Result<bool> {
    Ok(unit.text(task, Field::Input)?.is_some_and(|input| input.is_equivalent(&submission.input)))
}

/// Leaves a mark that is there if and only if the user's transaction, which this unit is part of, commits.
pub(crate) fn leave_receipt(unit: &mut Unit, id: TaskId, number: u64) -> Result<()> {
    let task = unit.named(id)?;
    unit.own_cells(task);
    unit.cells.put(keys::owned(id, Owned::Submits).number(number), &())
}

/// Removes that mark, and says whether it was there.
pub(crate) fn take_receipt(unit: &mut Unit, id: TaskId, number: u64) -> Result<bool> {
    let key = keys::owned(id, Owned::Submits).number(number);
    let found = unit.cells.get::<()>(key.clone())?.is_some();
    unit.cells.delete(key);
    Ok(found)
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
pub(crate) fn reserve_key(unit: &mut Unit, key: &str, submission: &Submission) -> Result<TaskId> {
    let kind = &submission.kind;
    if let Some(id) = unit.cells.get(keys::task_key(kind, key))? {
        let Some(task) = unit.find(id)? else {
            return unit.cells.put(keys::task_key(kind, key), &(id, Reservation::Shared)).map(|()| id);
        };
        match judge(unit, Some(task), None, submission)? {
            Verdict::Found(_) | Verdict::GoOn(_) => return Ok(id),
            Verdict::New => unit[task].more_mut().key = None,
        }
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

/// Queues the task again as a requeue would, under the options of this submission.
fn go_on(unit: &mut Unit, task: Task, submission: &Submission) -> Result<()> {
    if unit[task].more().group != submission.options.group {
        // It may have ended in this very unit, and must leave its old group first.
        unit.settle()?;
    }
    let options = &submission.options;
    let first_run = timer(options.start, unit.now);
    let record = &mut unit[task];
    record.priority = submission.priority();
    record.max_attempts = options.max_attempts;
    let more = record.more_mut();
    more.group = options.group.clone();
    more.timeout = options.timeout;
    more.not_before = first_run;
    requeue::requeue_as(unit, &[task], Transition::Submitted).map(drop)
}
