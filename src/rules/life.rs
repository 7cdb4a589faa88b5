//! The steps that many rules share: becoming due, ending, and coming back to life.

use super::unit::Task;
use super::{Transition, Unit, control, groups, keys, wait};
use crate::task::record::{End, Field, Phase, Text, Timer};
use crate::task::{Ending, FailedAttempt};
use crate::{Json, NodeId, Report, Result};

const KEPT_FAILURES: usize = 5;

/// Makes the task due. One that needs a slot in its group joins the line for it.
#[inline]
pub(super) fn enqueue(unit: &mut Unit, task: Task) -> Result<()> {
    let more = unit[task].more();
    unit[task].phase = if more.group.is_none() || more.slot.is_some() {
        Phase::Ready
    } else if control::of(unit, task)?.limits.keeps_groups_in_order() {
        if unit[task].more().rejoined.is_some() {
            unit[task].more_mut().rejoined = None;
        }
        Phase::Held(0)
    } else {
        Phase::Held(unit[task].priority)
    };
    Ok(())
}

#[inline]
pub(super) fn free_slot(unit: &mut Unit, task: Task) {
    groups::leave_behind(unit, task);
    if let Some(more) = &mut unit[task].more {
        more.slot = None;
    }
}

/// Takes the time that the task was kept to, and returns it if it is still ahead.
#[inline]
pub(super) fn take_time_ahead(unit: &mut Unit, task: Task) -> Option<Timer> {
    let timer = unit[task].more().not_before?.rewound(unit.now);
    unit[task].more_mut().not_before = None;
    Some(timer).filter(|timer| timer.due > unit.now)
}

/// Stops asking the task's holder to stop, if a cancel was waiting for it.
#[inline]
pub(super) fn withdraw_stop(unit: &mut Unit, task: Task) {
    if unit[task].more().cancelling
        && let Some(claim) = unit[task].claim()
    {
        unit.cells.delete(keys::stops(claim.node).number(claim.id.0));
        unit[task].more_mut().cancelling = false;
    }
}

/// Keeps what the task was waiting for as it ends, so that a requeue can go back to it.
#[inline]
fn remember_wait(unit: &mut Unit, task: Task) {
    if unit[task].more().comeback.is_some() {
        // It never got back to what was kept at its last end.
        unit[task].more_mut().comeback = None;
        return;
    }
    match unit[task].phase {
        Phase::Scheduled(timer) => unit[task].more_mut().not_before = Some(timer),
        Phase::Suspended(timer) => unit[task].more_mut().wait.iter_mut().for_each(|wait| wait.cut_short = Some(timer)),
        // A requeue restores its attempts, so a back-off does not outlast this.
        _ => _ = take_time_ahead(unit, task),
    }
}

/// Ends a live task, and wakes those that were waiting for it.
pub(super) fn end(unit: &mut Unit, task: Task, ending: Ending) -> Result<()> {
    let (id, now) = (unit[task].id, unit.now);
    withdraw_stop(unit, task);
    free_slot(unit, task);
    remember_wait(unit, task);
    let end = match &ending {
        Ending::Completed(output) => {
            unit[task].output = Some(Text::Here(output.clone()));
            End::Completed
        }
        Ending::Failed(report) => {
            unit.effects.failed.push((id, unit[task].kind.clone(), report.clone()));
            End::Failed
        }
        Ending::Cancelled => End::Cancelled,
    };
    unit[task].phase = Phase::Ended(end, now);
    unit.effects.ended.push((id, ending));
    if unit[task].more().lineage.is_none() && !unit[task].more().watched {
        return unit.announce(Transition::Terminal, task);
    }
    let parent = count_open(unit, task, -1)?;
    unit.announce(Transition::Terminal, task)?;
    parent.map_or(Ok(()), |parent| wait::wake_if_joined(unit, parent))?;
    wait::tell_watchers(unit, task).map(drop)
}

/// Makes a failed or cancelled task live again; the caller then queues it. Says whether it could:
/// a task whose tree is being purged cannot.
pub(super) fn revive(unit: &mut Unit, task: Task) -> Result<bool> {
    // A root that is younger than the task has only inherited the id of the task's own.
    if !unit[task].can_requeue() || unit.find(unit[task].root())?.is_none_or(|root| unit[root].seq > unit[task].seq) {
        return Ok(false);
    }
    count_open(unit, task, 1)?;
    note_progress(unit, task);
    Ok(true)
}

/// Adds `change` to the count of open tasks on the task's root and parent. Returns the parent if it counts the task.
pub(super) fn count_open(unit: &mut Unit, task: Task, change: i64) -> Result<Option<Task>> {
    let Some(lineage) = unit[task].more().lineage else { return Ok(None) };
    if let Some(root) = unit.find(lineage.root)? {
        let open = &mut unit[root].more_mut().open_descendants;
        *open = open.saturating_add_signed(change);
    }
    let parent = unit.find(lineage.parent)?.filter(|&parent| unit[parent].more().era < unit[task].seq);
    if let Some(parent) = parent {
        let open = &mut unit[parent].more_mut().open_children;
        *open = open.saturating_add_signed(change);
    }
    Ok(parent)
}

/// Loads the parents and roots that ending or reviving these tasks will touch, in one read.
pub(super) fn fetch_ancestors(unit: &mut Unit, tasks: impl IntoIterator<Item = Task>) -> Result<()> {
    let lineages = tasks.into_iter().filter_map(|task| unit[task].more().lineage);
    let ids: Vec<_> = lineages.flat_map(|lineage| [lineage.parent, lineage.root]).collect();
    unit.fetch(ids)
}

/// The task has made progress, so the failures and crashes before it no longer count.
pub(super) fn note_progress(unit: &mut Unit, task: Task) {
    if unit[task].more().attempts > 0 || unit[task].more().crashes > 0 {
        let more = unit[task].more_mut();
        more.attempts = 0;
        more.crashes = 0;
    }
}

/// Spends an attempt, and keeps what went wrong.
pub(super) fn note_failure(unit: &mut Unit, task: Task, report: &Report, node: NodeId) -> Result<()> {
    let kept = unit.text(task, Field::Failures)?;
    let mut failures: Vec<FailedAttempt> = kept.and_then(|json| json.decode().ok()).unwrap_or_default();
    let attempt = unit[task].more().attempts.saturating_add(1);
    failures.push(FailedAttempt { attempt, report: report.clone(), at: unit.now, node });
    let json = Json::new(&failures[failures.len().saturating_sub(KEPT_FAILURES)..])?;
    let more = unit[task].more_mut();
    (more.attempts, more.failures) = (attempt, Some(Text::Here(json)));
    Ok(())
}
