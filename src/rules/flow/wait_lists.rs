//! Letting held tasks off their groups' wait lists.
//!
//! Whenever a task of a group with a wait list moves, the first on the list become ready, as many as could run. More
//! may be ready than can run, since the gate decides at the claim. That is how a higher priority gets past them.

use crate::Result;
use crate::rules::jobs::{self, Job};
use crate::rules::life::end;
use crate::rules::unit::groups::{GroupId, Tally};
use crate::rules::upkeep::damage;
use crate::rules::{STEP, Unit};
use crate::store::{Address, CellRange, Family, Index, Scan, State, address, wait_list_rank};
use crate::task::Name;
use crate::task::record::Phase;

/// Settles the unit, and lets tasks off the wait list of each group whose tasks have moved.
pub(crate) fn promote(unit: &mut Unit) -> Result<()> {
    unit.settle()?;
    let mut flagged = unit.groups.take_flagged();
    while !flagged.is_empty() {
        let were_damaged = unit.effects.damaged.len();
        promote_in(unit, &flagged)?;
        unit.settle()?;
        flagged = unit.groups.take_flagged();
        // Those moves were ours, and call for no more unless they only cleared damage away.
        if unit.effects.damaged.len() == were_damaged {
            break;
        }
    }
    Ok(())
}

fn promote_in(unit: &mut Unit, groups: &[GroupId]) -> Result<()> {
    // Each group may keep up with its own tasks, but thousands of them must not each move a whole step.
    let share = (unit.size().max(STEP) / groups.len()).max(1);
    let rooms = groups.iter().map(|&id| (id, room(unit, id).min(share)));
    let rooms: Vec<_> = rooms.filter(|&(_, room)| room > 0).collect();
    let kinds: Vec<_> = rooms.iter().map(|&(id, _)| [unit.groups[id].kind.clone()]).collect();
    let wait_list = |(&(id, room), kind): (&(GroupId, usize), _)| {
        let rank = wait_list_rank(&unit.groups[id].name);
        Scan::new(Index::States(Some(<[Name; 1]>::as_slice(kind)), &[State::Held]), room + 1).ranks(rank..=rank)
    };
    let scans: Vec<_> = rooms.iter().zip(&kinds).map(wait_list).collect();

    let mut first = Vec::new();
    for (&(id, room), held) in rooms.iter().zip(unit.scan_all(&scans)?) {
        unit.groups.tally_mut(id).has_held = held.len() > room;
        first.extend(held.into_iter().take(room));
    }
    let tasks = damage::load(unit, &first)?;
    for &task in tasks.iter().flatten() {
        unit[task].extra_mut().has_slot = true;
        unit[task].phase = end::take_time_ahead(unit, task).map_or(Phase::Ready, Phase::BackingOff);
    }
    if tasks.contains(&None) {
        groups.iter().for_each(|&id| unit.groups.flag(id));
    }
    Ok(())
}

/// How many tasks may leave the group's wait list now.
fn room(unit: &mut Unit, id: GroupId) -> usize {
    let control = unit.groups.control(&unit.groups[id].kind);
    let Tally { running, ready, deferred, ref window, .. } = unit.groups[id].tally;
    if control.is_regrouping || deferred > 0 {
        return 0;
    }
    if control.limits.keeps_groups_in_order() {
        return usize::from(running == 0 && ready == 0);
    }
    let free = control.limits.concurrency_per_group.map_or(u32::MAX, |slots| slots.saturating_sub(running));
    // One goes ahead even when the rate is spent, to keep the time.
    let allowed = control.limits.rate_per_group.map_or(u32::MAX, |rate| window.clone().room(rate, unit.now).max(1));
    free.min(allowed.min(STEP as u32).saturating_sub(ready)) as usize
}

/// Has some of a kind's groups look at their wait lists, and leaves a job for the rest. Returns the work that this may cost.
pub(crate) fn reopen(unit: &mut Unit, kind: &Name, after: Option<Address>) -> Result<usize> {
    unit.groups.read_kinds(&mut unit.cells, std::iter::once(kind))?;
    let prefix = address::groups(kind);
    let cells = unit.cells.list::<()>(CellRange::under(prefix.clone(), STEP).after(after))?;
    let ids: Vec<_> =
        cells.iter().map(|(address, ())| unit.groups.id(kind, &address.item_under(&prefix).into())).collect();
    unit.groups.read(&mut unit.cells, ids.clone())?;
    ids.into_iter().for_each(|id| unit.groups.flag(id));
    if let Some((last, ())) = cells.get(STEP - 1) {
        jobs::add(unit, &Job::ReopenGroups(kind.clone(), Some(last.clone())))?;
    }
    Ok(2 * cells.len())
}

/// Deletes the cells, among a step's worth, of groups that hold only a rate window that has run out. Returns where
/// to go on. It must be the unit's first dealing with groups.
pub(crate) fn sweep_windows(unit: &mut Unit, after: Option<Address>) -> Result<Option<Address>> {
    let cells = unit.cells.list::<Tally>(CellRange::under(Address::all(Family::Group), STEP).after(after))?;
    let next = cells.get(STEP - 1).map(|(address, _)| address.clone());
    for (address, tally) in cells {
        if tally.window.has_expired(unit.now) {
            unit.cells.put_unless_default(address, &Tally { window: Default::default(), ..tally })?;
        }
    }
    Ok(next)
}
