//! Limits per group.
//!
//! A due task with a group is *held*, outside the ready index, until it gets one of its group's
//! slots. It keeps the slot until it ends or suspends. A group's counts follow from its tasks' places,
//! so a slot is freed however its holder goes.

#[cfg(test)]
pub(super) mod audit;
mod chunk;
mod followers;
mod gate;
mod line;
mod refile;
mod table;

pub(super) use chunk::Move;
pub(super) use followers::leave_behind;
pub(super) use gate::{Gate, sweep_windows};
pub(super) use refile::{refile, regroup};
pub(super) use table::Groups;

use super::window::Window;
use super::{STEP, Unit, control, keys, life};
use crate::Result;
use crate::task::Limits;
use crate::task::record::Phase;
use table::Group;

/// Settles the unit, and gives the free slots of each group whose tasks have moved to those next in line.
pub(super) fn fill_slots(unit: &mut Unit) -> Result<()> {
    unit.settle()?;
    let mut stirred = unit.groups.take_stirred();
    if stirred.is_empty() {
        return Ok(());
    }
    let mut next = followers::hand_on(unit, &mut stirred)?;
    stirred.retain(|&index| unit.groups.all[index].needs_cell());
    unit.groups.read(&mut unit.cells, &stirred)?;
    followers::recall(unit, &stirred)?;
    unit.groups.update_lines(&mut unit.cells, &stirred)?;
    let rooms = rooms(unit, &stirred)?;
    let called = unit.groups.call(&mut unit.cells, rooms)?;
    followers::gather(unit, called, &mut next)?;
    for (task, (_, followers)) in unit.indexed(next.iter().map(|(id, _)| *id))?.into_iter().zip(next) {
        let (slot, record) = (Some(control::of(unit, task)?.revision), &mut unit[task]);
        let more = record.more_mut();
        (more.slot, more.followers) = (slot, followers.0.into());
        unit[task].phase = life::take_time_ahead(unit, task).map_or(Phase::Ready, Phase::Deferred);
    }
    unit.settle()?;
    // The lines are without these tasks already.
    for index in unit.groups.take_stirred() {
        let group = &mut unit.groups.all[index];
        group.moves.clear();
        group.churn = 0;
    }
    Ok(())
}

/// Fills the slots, and writes the groups' cells.
pub(super) fn store(unit: &mut Unit) -> Result<()> {
    fill_slots(unit)?;
    std::mem::take(&mut unit.groups).write(&mut unit.cells)
}

fn limits_of(unit: &mut Unit, group: usize) -> Result<Limits> {
    Ok(control::get(unit, &unit.groups.all[group].kind.clone())?.limits)
}

/// Those of these groups that may let tasks out of their lines, each with how many.
fn rooms(unit: &mut Unit, groups: &[usize]) -> Result<Vec<(usize, usize)>> {
    let (mut rooms, mut rated, mut windows) = (Vec::new(), Vec::new(), Vec::new());
    // Enough for all the groups that one step of `regroup` stirs.
    let mut spare = 2 * STEP;
    for &index in groups {
        let limits = limits_of(unit, index)?;
        let Group { kind, name, state, .. } = &unit.groups.all[index];
        let free = limits.concurrency_per_group.map_or(i64::MAX, |slots| i64::from(slots) - state.slots);
        // Each claim makes way for the next, so a long line need not move all at once.
        let room = free.min(STEP as i64 - state.waiting);
        match limits.rate_per_group {
            _ if room <= 0 || state.line.is_empty() => {}
            None if followers::are_taken(limits) => rooms.push((index, 1 + followers::MOST)),
            None => rooms.push((index, ration(&unit.groups.all[index], room, &mut spare))),
            Some(rate) => {
                rated.push((index, room, rate, state.waiting));
                windows.push(keys::window(kind, name));
            }
        }
    }
    for ((index, room, rate, waiting), window) in rated.into_iter().zip(unit.cells.get_all::<Window>(&windows)?) {
        // One goes ahead even when the rate is spent: it waits on a timer, and its claim calls the next.
        let allowed = window.unwrap_or_default().room(rate, unit.now).max(1);
        rooms.push((index, ration(&unit.groups.all[index], room.min(i64::from(allowed) - waiting), &mut spare)));
    }
    Ok(rooms)
}

/// How much of its room a group may use now. It can always keep up with its own tasks' moves. Beyond that the
/// groups share `spare`, or a looser limit would have one unit move a step's worth for each of thousands.
fn ration(group: &Group, room: i64, spare: &mut usize) -> usize {
    let (room, own) = (room.max(0) as usize, group.churn.max(1));
    let (extra, left) = (room.min(group.state.line.size()).saturating_sub(own), *spare);
    *spare = left.saturating_sub(extra);
    if extra <= left { room } else { own + left }
}
