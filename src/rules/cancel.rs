//! Cancelling a task and everything below it.
//!
//! No descendant escapes: a task is ended or marked before its children are walked, and neither an
//! ended nor a marked task can commit another spawn. Until the walk reaches a task it may still spawn, so
//! which children count is fixed only then.

use super::chores::{self, Chore};
use super::unit::Task;
use super::{Unit, keys, life, query};
use crate::store::Walk;
use crate::task::Ending;
use crate::task::record::{Cancellation, Claim, Comeback, End, Seq};
use crate::{NodeId, Result, TaskId};

/// Cancels the live among these tasks, and leaves chores for their descendants. Returns how many were live.
pub(crate) fn cancel(unit: &mut Unit, tasks: &[Task], cancellation: Option<Cancellation>) -> Result<u64> {
    // Children that come later belong to a task that has been queued again since.
    let any_children = tasks.iter().any(|&task| unit[task].more().has_children);
    let before = Seq(if any_children { unit.reserve(1)? } else { 0 });
    life::fetch_ancestors(unit, tasks.iter().copied())?;
    let mut live = 0;
    for &task in tasks {
        let (id, more) = (unit[task].id, unit[task].more());
        let in_open_tree = more.lineage.is_some() || more.open_descendants > 0 || more.comeback.is_some();
        let reaches_children = more.has_children && in_open_tree;
        // A task that is not back from an earlier cancel stays with that one, as its descendants do.
        let is_cancelled = match more.comeback {
            Some(comeback) => comeback == Comeback::AfterDescendants,
            None => more.cancelling || unit[task].end() == Some(End::Cancelled),
        };
        let is_undoable = more.has_children || more.lineage.is_some();
        if is_undoable && !is_cancelled && (reaches_children || unit[task].end().is_none()) {
            unit[task].more_mut().cancellation = cancellation;
        }
        if reaches_children {
            chores::drop_restore(unit, id, unit[task].depth());
            chores::add(unit, &Chore::Cancel { parent: id, after: Seq(0), before })?;
        }
        if unit[task].end().is_some() {
            continue;
        }
        live += 1;
        match unit[task].claim() {
            None => life::end(unit, task, Ending::Cancelled)?,
            Some(claim) => {
                unit[task].more_mut().cancelling = true;
                unit[task].more_mut().comeback = None;
                unit.cells.put(keys::stops(claim.node).number(id.0), &claim.number)?;
                unit.effects.stops.push(claim);
            }
        }
    }
    Ok(live)
}

/// Cancels up to `limit` of `parent`'s children with seqs between `after` and `before`. Returns how many it saw.
pub(super) fn sweep(unit: &mut Unit, parent: TaskId, after: Seq, before: Seq, limit: usize) -> Result<usize> {
    let mut children = query::children(unit, parent, after, limit)?;
    children.retain(|&child| unit[child].seq < before);
    let found = children.len();
    children.truncate(unit.announceable(children.iter().copied().map(Some)));
    if let Some(&last) = children.last().filter(|_| found == limit || children.len() < found) {
        chores::add(unit, &Chore::Cancel { parent, after: unit[last].seq, before })?;
    }
    let cancellation = unit.find(parent)?.and_then(|parent| unit[parent].more().cancellation);
    cancel(unit, &children, cancellation).map(|_| children.len())
}

/// The claims of `node` that a cancel is waiting for.
pub(crate) fn stops(unit: &mut Unit, node: NodeId) -> Result<Vec<Claim>> {
    let cells = unit.cells.walk(Walk::under(keys::stops(node), usize::MAX))?;
    Ok(cells.into_iter().map(|(key, number)| Claim { id: TaskId(key.last_number()), node, number }).collect())
}

/// Like [`cancel`], but passes over the claimed tasks that a cancel is already waiting for.
pub(crate) fn cancel_new(unit: &mut Unit, tasks: &[Task], cancellation: Cancellation) -> Result<u64> {
    let is_new =
        |&task: &Task| !unit[task].more().cancelling || unit[task].more().comeback == Some(Comeback::AfterRound);
    let tasks: Vec<_> = tasks.iter().copied().filter(is_new).collect();
    cancel(unit, &tasks, Some(cancellation))
}
