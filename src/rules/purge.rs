//! Removing trees that have ended whole. The root goes first, and chores take the rest.

use super::chores::{self, Chore};
use super::keys::{self, Mark};
use super::merge::Merge;
use super::place::{self, PURGEABLE, Place, Shelf};
use super::unit::Task;
use super::{STEP, Unit, query};
use crate::store::{Key, Walk};
use crate::task::record::Seq;
use crate::time::Time;
use crate::{Result, Status, TaskId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Removal {
    /// The user asked for it, and the counts go down.
    Purge,
    /// The memory store needs the room. The counts stay whole.
    Forget,
}

/// Removes the trees of those among these tasks that are roots of ended trees. Returns how many tasks are in them.
pub(crate) fn purge(unit: &mut Unit, tasks: &[Task]) -> Result<u64> {
    let roots: Vec<_> = tasks.iter().copied().filter(|&task| tree_size(unit, task) > 0).collect();
    let size = roots.iter().map(|&root| tree_size(unit, root)).sum();
    remove(unit, &roots, Removal::Purge).map(|()| size)
}

/// Removes a step's worth of the trees whose roots ended before `time`. Says whether more may be left.
pub(crate) fn expire(unit: &mut Unit, time: Time) -> Result<bool> {
    let roots = oldest(unit, STEP, time)?;
    remove(unit, &roots, Removal::Purge).map(|()| roots.len() == STEP)
}

/// How much of what has ended the memory store keeps.
pub(crate) struct Keep {
    pub tasks: u64,
    /// Fewer are kept, to save this share of all ended tasks' text, if it is less than the whole.
    pub share: f64,
}

/// Drops the oldest ended trees, as long as enough tasks of ended trees are left. Says whether more must go.
pub(crate) fn forget_oldest(unit: &mut Unit, keep: Keep) -> Result<bool> {
    /// More than a unit can end, so that forgetting keeps up.
    const MOST: usize = 8 * STEP;
    let tallies = unit.tallies(None)?;
    let kept: i64 = tallies.values().map(|tally| tally[PURGEABLE]).sum();
    let ends = [Status::Completed, Status::Failed, Status::Cancelled].map(Shelf::with_status).concat();
    let ended: u64 = tallies.values().map(|tally| place::shelved(tally, &ends)).sum();
    let keep = keep.tasks.min(((ended as f64 * keep.share) as u64).max(1));
    let mut excess = (kept.max(0) as u64).saturating_sub(keep);
    // Some slack lets them go in batches. A tree goes only if none of it is among those to keep.
    if excess <= keep / 64 || oldest(unit, 1, Time(u64::MAX))?.iter().any(|&root| tree_size(unit, root) > excess) {
        return Ok(false);
    }
    let mut roots = oldest(unit, excess.min(MOST as u64) as usize, Time(u64::MAX))?;
    let fitting =
        roots.iter().take_while(|&&root| excess.checked_sub(tree_size(unit, root)).map(|left| excess = left).is_some());
    roots.truncate(fitting.count());
    remove(unit, &roots, Removal::Forget).map(|()| roots.len() == MOST)
}

/// Whether the memory store may have dropped a task with this id.
pub(super) fn may_be_forgotten(unit: &mut Unit, id: TaskId) -> Result<bool> {
    Ok(unit.cells.get::<TaskId>(keys::mark(Mark::Forgotten))?.is_some_and(|highest| id <= highest))
}

/// Removes up to `limit` children and cells of a removed task. Returns how many.
pub(super) fn remove_below(
    unit: &mut Unit,
    id: TaskId,
    removal: Removal,
    from: Option<Vec<u8>>,
    limit: usize,
) -> Result<usize> {
    // Cells may be large, and a walk reads their values: even of those that this unit has deleted, hence `from`.
    const CELLS: usize = 16;
    let children = query::children(unit, id, Seq(0), limit)?;
    remove(unit, &children, removal)?;
    let all = Walk::under(keys::all_owned(id), CELLS);
    let cells = unit.cells.walk::<()>(Walk { from: from.as_deref().map_or(all.from, Key::from_bytes), ..all })?;
    if children.len() == limit || cells.len() == CELLS {
        let from = cells.last().map(|(key, ())| key.clone().successor().to_vec()).or(from);
        chores::add(unit, &Chore::Purge(id, removal, from))?;
    }
    let done = children.len() + cells.len();
    cells.into_iter().for_each(|(key, ())| unit.cells.delete(key));
    Ok(done)
}

/// Does at once the chore that the removal of a task may have left, before another takes its id.
pub(super) fn clear_below(unit: &mut Unit, id: TaskId) -> Result<()> {
    while let Some(Chore::Purge(_, removal, from)) = chores::take_purge(unit, id)? {
        remove_below(unit, id, removal, from, STEP)?;
    }
    Ok(())
}

/// 0 unless the task is the root of a tree that has ended whole.
fn tree_size(unit: &Unit, task: Task) -> u64 {
    Place::of(&unit[task]).purgeable
}

fn oldest(unit: &mut Unit, limit: usize, before: Time) -> Result<Vec<Task>> {
    let shelves = query::stocked(unit, None, &Shelf::PURGEABLE)?;
    let mut ended = Merge::open(unit, shelves)?;
    let mut ids = Vec::new();
    while ids.len() < limit
        && let Some((_, run)) = ended.next(unit)?.filter(|(_, run)| Time(run.order()) < before)
    {
        ids.extend(run.ids().take(limit - ids.len()));
    }
    unit.indexed(ids)
}

fn remove(unit: &mut Unit, tasks: &[Task], removal: Removal) -> Result<()> {
    if removal == Removal::Forget {
        count_as_forgotten(unit, tasks)?;
    }
    for &task in tasks {
        // Watchers must hear of the end before the cells that name them go.
        while super::wait::tell_watchers(unit, task)? > 0 {}
        let (id, more) = (unit[task].id, unit[task].more());
        let has_belongings = more.has_children || more.owns_cells;
        if let Some(key) = &more.key {
            let key = keys::task_key(&unit[task].kind, key);
            unit.cells.delete(key);
        }
        if has_belongings {
            chores::add(unit, &Chore::Purge(id, removal, None))?;
        }
        unit.remove(task);
    }
    Ok(())
}

fn count_as_forgotten(unit: &mut Unit, tasks: &[Task]) -> Result<()> {
    let Some(newest) = tasks.iter().map(|&task| unit[task].id).max() else { return Ok(()) };
    if !may_be_forgotten(unit, newest)? {
        unit.cells.put(keys::mark(Mark::Forgotten), &newest)?;
    }
    let alike = tasks.chunk_by(|&a, &b| unit[a].kind == unit[b].kind && unit[a].end() == unit[b].end());
    let alike: Vec<_> = alike.map(|tasks| (unit[tasks[0]].kind.clone(), unit[tasks[0]].end(), tasks.len())).collect();
    for (kind, end, count) in alike {
        if let Some(end) = end {
            unit.tally_mut(&kind)[place::forgotten(end)] += count as i64;
        }
    }
    Ok(())
}
