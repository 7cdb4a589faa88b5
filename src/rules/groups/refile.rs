//! Putting a kind's waiting tasks in line again after its limits on groups have changed.

use super::table::State;
use crate::Limits;
use crate::Result;
use crate::rules::chores::{self, Chore};
use crate::rules::control::Control;
use crate::rules::merge::Merge;
use crate::rules::place::Shelf;
use crate::rules::{STEP, Task, Unit, control, keys, life, query};
use crate::store::Walk;
use crate::task::record::Phase;
use crate::task::{Direction, Name};

/// Looks at up to `limit` of the kind's waiting tasks past `after`, and takes from each the rank, the slot or
/// the wait for a rate that older limits gave it. Returns how many.
pub(crate) fn refile(unit: &mut Unit, kind: &Name, after: Option<&[u8]>, limit: usize) -> Result<usize> {
    // Only claims under a rate sweep the windows, so without one they go here.
    if after.is_none() && control::get(unit, kind)?.limits.rate_per_group.is_none() {
        let windows = unit.cells.walk::<()>(Walk::under(keys::windows(kind), limit))?;
        let more = windows.len() == limit;
        windows.into_iter().for_each(|(key, ())| unit.cells.delete(key));
        if more {
            return chores::add(unit, &Chore::Refile(kind.clone(), None)).map(|()| limit);
        }
    }
    let waiting = [Shelf::Ready, Shelf::Held, Shelf::Deferred];
    let shelves = query::stocked(unit, Some(std::slice::from_ref(kind)), &waiting)?;
    let found = Merge::resume(unit, shelves, Direction::Forward, after)?.take(unit, limit)?;
    let next = match found.last().filter(|_| found.len() == limit) {
        Some((_, position)) => Chore::Refile(kind.clone(), Some(position.to_vec())),
        None => Chore::Regroup(kind.clone(), Name::default()),
    };
    chores::add(unit, &next)?;
    let Control { revision, limits, .. } = control::get(unit, kind)?;
    for task in unit.indexed(found.iter().map(|(id, _)| *id))? {
        if unit[task].more().group.is_some() && unit[task].more().slot != Some(revision) {
            refile_one(unit, task, limits)?;
        }
    }
    Ok(found.len())
}

fn refile_one(unit: &mut Unit, task: Task, limits: Limits) -> Result<()> {
    let back_off = match unit[task].phase {
        Phase::Deferred(timer) => Some(timer),
        _ => life::take_time_ahead(unit, task),
    };
    life::free_slot(unit, task);
    match back_off {
        // It takes its place in line, and waits out what is left of its back-off once it has the slot.
        Some(timer) if limits.keeps_groups_in_order() => {
            unit[task].more_mut().not_before = Some(timer);
            life::enqueue(unit, task)
        }
        Some(timer) => {
            unit[task].phase = Phase::Deferred(timer);
            Ok(())
        }
        None => life::enqueue(unit, task),
    }
}

/// Stirs some of the kind's groups, and leaves a chore for the rest. Returns the work that this may cost.
pub(crate) fn regroup(unit: &mut Unit, kind: &Name, from: &Name) -> Result<usize> {
    const GROUPS: usize = 64;
    super::store(unit)?;
    let prefix = keys::groups(kind);
    let walk = Walk { from: prefix.clone().bytes(from.as_bytes()), ..Walk::under(prefix.clone(), GROUPS + 1) };
    let cells = unit.cells.walk::<State>(walk)?;
    let mut cost = 0;
    for (index, (key, state)) in cells.into_iter().enumerate() {
        let group = Name::new(String::from_utf8_lossy(&key[prefix.len()..]));
        if index == GROUPS || cost >= STEP {
            return chores::add(unit, &Chore::Regroup(kind.clone(), group)).map(|()| cost);
        }
        cost += 1 + STEP.min(state.line.size() + state.party.0.len());
        unit.groups.stir(kind, &group).add(state);
    }
    Ok(cost)
}
