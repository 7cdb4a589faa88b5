//! Doing the stored maintenance jobs.

use super::{clock, damage, purge, recovery};
use crate::Result;
use crate::rules::flow::{control, group_control, wait_lists};
use crate::rules::jobs::{self, Job, Sort};
use crate::rules::life::{cancel, requeue};
use crate::rules::schedules::state;
use crate::rules::workflow::{tree, wait};
use crate::rules::{STEP, Unit};
use crate::store::CellRange;

/// Each job costs reads of its own, which a remote store pays for in round trips. This is their worth in records.
const OVERHEAD: usize = 16;

/// Does a step's worth of the jobs of one sort, or of all. Says whether any may be left.
///
/// Each task that the unit has ended may leave a job some day, so it pays for one. A busy node then keeps up.
pub(crate) fn step(unit: &mut Unit, sort: Option<Sort>) -> Result<bool> {
    let mut budget = STEP + unit.effects.ended.len() * 2 * OVERHEAD;
    // A caller waits for its sort to be done, so only a node leaves jobs to another.
    let mut must_reserve = sort.is_none();
    while budget > 0 && !unit.has_announced_enough() && !unit.defers_jobs {
        let Some((address, job)) = unit.cells.list(CellRange::under(jobs::all(sort), 1))?.pop() else {
            return Ok(false);
        };
        if std::mem::take(&mut must_reserve) && !unit.cells.transaction.try_reserve(address.clone())? {
            return Ok(false);
        }
        // What is left of it is added again.
        unit.cells.delete(address);
        budget = budget.saturating_sub(OVERHEAD + run(unit, job, budget.min(STEP))?);
    }
    Ok(true)
}

/// Returns about how many records it touched.
fn run(unit: &mut Unit, job: Job, limit: usize) -> Result<usize> {
    match job {
        Job::Cancel(parent, after) => cancel::cancel_children(unit, parent, after, limit),
        Job::Restore(restore) => requeue::restore(unit, restore, limit),
        Job::TellWaiters(id) => unit.find(id)?.map_or(Ok(0), |task| wait::tell_waiters_of(unit, &[task], limit)),
        Job::CloseSubtree(id) => {
            let before = unit.size();
            unit.find(id)?.map_or(Ok(()), |task| tree::close_subtrees(unit, task))?;
            Ok((unit.size() - before) * OVERHEAD)
        }
        Job::Recover(node, blame) => recovery::recover(unit, node, blame, limit),
        Job::Regroup(kind, after) => control::regroup(unit, &kind, after, limit),
        Job::ReopenGroups(kind, after) => wait_lists::reopen(unit, &kind, after),
        Job::RegroupOne(job) => group_control::regroup(unit, job, limit),
        Job::RewindTimers(after) => clock::rewind_timers(unit, after, limit),
        Job::RewindSchedules(after) => state::rewind(unit, &after, limit),
        Job::Purge(id, removal, after) => purge::remove_below(unit, id, removal, after, limit),
        Job::SetAside(id, after) => damage::search(unit, id, after, limit),
    }
}
