//! Work on whole trees and histories. It is stored, and done in bounded steps that any node can resume.

use super::nodes::Blame;
use super::purge::Removal;
use super::requeue::{self, Restore};
use super::{STEP, Unit, cancel, groups, nodes, purge, schedules, timers, wait};
use crate::store::{Key, Space, Walk};
use crate::task::Name;
use crate::task::record::Seq;
use crate::{NodeId, Result, TaskId};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Chore {
    /// Cancel `parent`'s children with seqs between these.
    Cancel { parent: TaskId, after: Seq, before: Seq },
    /// Tell those who wait for this task that it has ended.
    TellWatchers(TaskId),
    /// Put back the tasks of a node that has gone.
    Recover(NodeId, Blame),
    /// Let the kind's groups, from this name on, fill their slots under new limits.
    Regroup(Name, Name),
    /// Put the kind's waiting tasks in line under new limits, from this position on, and then regroup.
    Refile(Name, Option<Vec<u8>>),
    /// Begin again the delays that began in what is now the future, from this position on.
    Rewind(Option<Vec<u8>>),
    /// Remove the children and the cells of a task that has been removed, the cells from this key on.
    Purge(TaskId, Removal, Option<Vec<u8>>),
    /// Work out the next times of the schedules after this name again, as the clock was set back.
    Reschedule(Name),
    /// Bring back the children that were cancelled with a task that has been queued again.
    Restore(Restore),
}

/// Which chores to do. The numbers are part of the storage format, and the order in which they are done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sort {
    /// Cancels, and the requeues that undo them.
    Cancel = 0,
    TellWatchers = 1,
    Recover = 2,
    Regroup = 3,
    Rewind = 4,
    Purge = 5,
}

impl Sort {
    fn prefix(self) -> Key {
        Key::new(Space::Chore).byte(self as u8)
    }
}

pub(super) fn add(unit: &mut Unit, chore: &Chore) -> Result<()> {
    let key = match chore {
        Chore::Cancel { parent, before, .. } => Sort::Cancel.prefix().number(parent.0).number(before.0),
        Chore::TellWatchers(id) => Sort::TellWatchers.prefix().number(id.0),
        Chore::Recover(node, _) => Sort::Recover.prefix().number(node.0),
        Chore::Regroup(kind, _) | Chore::Refile(kind, _) => Sort::Regroup.prefix().name(kind),
        Chore::Rewind(_) => Sort::Rewind.prefix(),
        Chore::Reschedule(_) => Sort::Rewind.prefix().byte(0),
        Chore::Purge(id, ..) => purge_key(*id),
        Chore::Restore(restore) => restore_key(restore.parent, restore.depth),
    };
    unit.effects.chores = true;
    unit.cells.put(key, chore)
}

/// Takes the chore that the removal of this task has left, if there is one, for the caller to do.
pub(super) fn take_purge(unit: &mut Unit, id: TaskId) -> Result<Option<Chore>> {
    let chore = unit.cells.get(purge_key(id))?;
    unit.cells.delete(purge_key(id));
    Ok(chore)
}

/// Gives up bringing back this task's children, if that is under way.
pub(super) fn drop_restore(unit: &mut Unit, id: TaskId, depth: u32) {
    unit.cells.delete(restore_key(id, depth));
}

/// After every cancel, which it may be undoing, and deepest first.
fn restore_key(id: TaskId, depth: u32) -> Key {
    Sort::Cancel.prefix().number(u64::MAX).number((!depth).into()).number(id.0)
}

fn purge_key(id: TaskId) -> Key {
    Sort::Purge.prefix().number(id.0)
}

/// Does a step's worth of the chores of one sort, or of all. Says whether any may be left.
pub(crate) fn step(unit: &mut Unit, sort: Option<Sort>) -> Result<bool> {
    // Each chore costs reads of its own, which a remote store pays for in round trips.
    const OVERHEAD: usize = 16;
    let prefix = sort.map_or(Key::new(Space::Chore), Sort::prefix);
    let mut budget = STEP;
    while budget > 0 {
        let Some((key, chore)) = unit.cells.walk(Walk::under(prefix.clone(), 1))?.pop() else { return Ok(false) };
        // What is left of it is added again.
        unit.cells.delete(key);
        let done = match chore {
            Chore::Cancel { parent, after, before } => cancel::sweep(unit, parent, after, before, budget)?,
            Chore::TellWatchers(id) => unit.find(id)?.map_or(Ok(0), |task| wait::tell_watchers(unit, task))?,
            Chore::Recover(node, blame) => nodes::recover(unit, node, blame, budget)?,
            Chore::Regroup(kind, from) => groups::regroup(unit, &kind, &from)?,
            Chore::Refile(kind, after) => groups::refile(unit, &kind, after.as_deref(), budget)?,
            Chore::Restore(restore) => requeue::restore(unit, restore, budget)?,
            Chore::Rewind(after) => timers::rewind(unit, after.as_deref(), budget)?,
            Chore::Reschedule(after) => schedules::rewind(unit, &after, budget)?,
            Chore::Purge(id, removal, from) => purge::remove_below(unit, id, removal, from, budget)?,
        };
        budget = if unit.is_laden() { 0 } else { budget.saturating_sub(done + OVERHEAD) };
    }
    Ok(true)
}
