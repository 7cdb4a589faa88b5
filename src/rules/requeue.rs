//! Queueing a failed or cancelled task again, with the descendants that were cancelled with it.
//!
//! A task with such descendants is live at once, but stays suspended until a chore has brought them back.
//! Deeper tasks go on first, so none finds a task that it waits for still cancelled.

use super::chores::{self, Chore};
use super::unit::Task;
use super::{Transition, Unit, life, query, wait};
use crate::task::Ending;
use crate::task::record::{Cancellation, Comeback, End, Phase, Seq, Timer};
use crate::time::Time;
use crate::{Result, TaskId};
use serde::{Deserialize, Serialize};

/// The chore of bringing back one task's children.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Restore {
    pub parent: TaskId,
    pub depth: u32,
    cancellation: Option<Cancellation>,
    /// The last child that has been seen, or `None` once all have.
    after: Option<Seq>,
}

/// Queues the failed and cancelled among these tasks again, with all their attempts, to go on from
/// their last commit. Returns how many.
pub(crate) fn requeue(unit: &mut Unit, tasks: &[Task]) -> Result<u64> {
    requeue_as(unit, tasks, Transition::Requeued)
}

pub(super) fn requeue_as(unit: &mut Unit, tasks: &[Task], transition: Transition) -> Result<u64> {
    life::fetch_ancestors(unit, tasks.iter().copied())?;
    let mut revived = Vec::new();
    for &task in tasks {
        if life::revive(unit, task)? {
            place(unit, task)?;
            unit.announce(transition, task)?;
            revived.push(task);
        }
    }
    // Only now are all those live that they may be waiting for.
    for &task in &revived {
        wait::take_up(unit, task)?;
    }
    Ok(revived.len() as u64)
}

/// Ends the task of a round that a cancel was waiting for, unless a requeue has undone that cancel since.
pub(super) fn end_cancelled_round(unit: &mut Unit, task: Task) -> Result<()> {
    if unit[task].more().comeback != Some(Comeback::AfterRound) {
        return life::end(unit, task, Ending::Cancelled);
    }
    life::withdraw_stop(unit, task);
    life::free_slot(unit, task);
    unit[task].more_mut().comeback = None;
    place(unit, task)?;
    unit.announce(Transition::Requeued, task)
}

/// Does a step of the chore. Returns how many children it saw.
pub(super) fn restore(unit: &mut Unit, chore: Restore, limit: usize) -> Result<usize> {
    let Some(after) = chore.after else { return resume(unit, chore.parent).map(|()| 0) };
    let mut children = query::children(unit, chore.parent, after, limit)?;
    let found = children.len();
    children.truncate(unit.announceable(children.iter().copied().map(Some)));
    let seen = children.len();
    let last = children.last().filter(|_| found == limit || seen < found);
    chores::add(unit, &Chore::Restore(Restore { after: last.map(|&last| unit[last].seq), ..chore }))?;

    children.retain(|&child| unit[child].more().cancellation == chore.cancellation);
    let mut cancelled = Vec::new();
    for child in children {
        if unit[child].end() == Some(End::Cancelled) {
            cancelled.push(child);
            continue;
        }
        if unit[child].more().cancelling {
            unit[child].more_mut().comeback = Some(Comeback::AfterRound);
        }
        if unit[child].more().has_children {
            restore_children(unit, child)?;
        }
    }
    requeue(unit, &cancelled).map(|_| seen)
}

/// Gives a task that is live again its phase.
fn place(unit: &mut Unit, task: Task) -> Result<()> {
    let record = &unit[task];
    let was_cancelled = record.end() == Some(End::Cancelled) || record.more().cancellation.is_some();
    if !(was_cancelled && record.more().has_children) {
        return place_where_it_was(unit, task);
    }
    unit[task].phase = Phase::Suspended(Timer::at(Time::NEVER));
    unit[task].more_mut().comeback = Some(Comeback::AfterDescendants);
    restore_children(unit, task)
}

fn place_where_it_was(unit: &mut Unit, task: Task) -> Result<()> {
    let first_run = life::take_time_ahead(unit, task);
    match (wait::cut_short(unit, task), first_run) {
        (Some(deadline), _) => unit[task].phase = Phase::Suspended(deadline),
        (None, Some(timer)) => unit[task].phase = Phase::Scheduled(timer),
        (None, None) => life::enqueue(unit, task)?,
    }
    Ok(())
}

fn restore_children(unit: &mut Unit, task: Task) -> Result<()> {
    let (record, more) = (&unit[task], unit[task].more());
    let chore =
        Restore { parent: record.id, depth: record.depth(), cancellation: more.cancellation, after: Some(more.era) };
    chores::add(unit, &Chore::Restore(chore))
}

/// Lets a task go on whose descendants are back.
fn resume(unit: &mut Unit, id: TaskId) -> Result<()> {
    let waiting = unit.find(id)?.filter(|&task| unit[task].more().comeback == Some(Comeback::AfterDescendants));
    let Some(task) = waiting else { return Ok(()) };
    unit[task].more_mut().comeback = None;
    place_where_it_was(unit, task)?;
    match unit[task].phase {
        Phase::Suspended(_) => wait::take_up(unit, task),
        _ => unit.announce(Transition::Woken, task),
    }
}
