//! Limits per group.
//!
//! A due task with a group is *held*, outside the ready index, until it gets one of its group's
//! slots. It keeps the slot until it ends or suspends. A group's counts follow from its tasks' places,
//! so a slot is freed however its holder goes.

use super::chores::{self, Chore};
use super::merge::Merge;
use super::place::{Place, Shelf};
use super::runs::{Run, RunCell};
use super::unit::Task;
use super::window::Window;
use super::{STEP, Unit, control, keys, life, query};
use crate::Result;
use crate::store::{Key, Walk};
use crate::task::record::{Phase, Timer};
use crate::task::{Direction, Name, Rate};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// A group's counts in its cell, or what a unit adds to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct GroupCounts {
    held: i64,
    slots: i64,
    /// The holders of slots that are not running.
    waiting: i64,
}

impl GroupCounts {
    pub fn count(&mut self, place: Place, sign: i64) {
        self.held += sign * i64::from(place.shelf == Shelf::Held);
        self.slots += sign * i64::from(place.slot);
        self.waiting += sign * i64::from(place.slot && place.shelf != Shelf::Running);
    }

    fn plus(self, other: Self) -> Self {
        Self { held: self.held + other.held, slots: self.slots + other.slots, waiting: self.waiting + other.waiting }
    }
}

/// Settles the unit, and gives the free slots of each group whose tasks have moved to those next in line.
pub(super) fn fill_slots(unit: &mut Unit) -> Result<()> {
    unit.settle()?;
    if unit.groups.is_empty() {
        return Ok(());
    }
    let stirred = std::mem::take(&mut unit.groups);
    let cells: Vec<_> = stirred.keys().map(|(kind, group)| keys::groups(kind).bytes(group.as_bytes())).collect();
    let stored = unit.cells.get_all::<GroupCounts>(&cells)?;
    let mut lines = Vec::new();
    for (((kind, group), change), stored) in stirred.iter().zip(&stored) {
        let counts = stored.unwrap_or_default().plus(*change);
        let limits = control::get(unit, kind)?.limits;
        let free = limits.concurrency_per_group.map_or(i64::MAX, |slots| i64::from(slots) - counts.slots);
        // Each claim makes way for the next, so a long line need not move all at once.
        let room = free.min(counts.held).min(STEP as i64 - counts.waiting);
        if room > 0 {
            lines.push((kind, group, limits.rate_per_group, counts.waiting, room));
        }
    }
    let rated = lines.iter().filter(|line| line.2.is_some());
    let windows: Vec<_> = rated.map(|(kind, group, ..)| window_key(kind, group)).collect();
    let mut windows = unit.cells.get_all::<Window>(&windows)?.into_iter();
    let mut walks = Vec::with_capacity(lines.len());
    for (kind, group, rate, waiting, mut room) in lines {
        if let Some(rate) = rate {
            // One goes ahead even when the rate is spent: it waits on a timer, and its claim calls the next.
            let allowed = windows.next().flatten().unwrap_or_default().room(rate, unit.now).max(1);
            room = room.min(i64::from(allowed) - waiting);
        }
        if room > 0 {
            walks.push(Walk::under(keys::shelf(kind, Shelf::Held).name(group), room as usize));
        }
    }
    let rooms: Vec<_> = walks.iter().map(|walk| walk.limit).collect();
    let next = unit.cells.walk_all::<RunCell>(walks)?.into_iter().zip(rooms);
    let next = next.flat_map(|(cells, room)| cells.into_iter().flat_map(|cell| Run::from_cell(cell).ids()).take(room));
    for task in unit.indexed(next)? {
        unit[task].more_mut().slot = Some(control::of(unit, task)?.revision);
        unit[task].phase = Phase::Ready;
    }
    unit.settle()?;
    let admitted = std::mem::take(&mut unit.groups);
    for (((name, change), stored), cell) in stirred.into_iter().zip(stored).zip(cells) {
        let counts = stored.unwrap_or_default().plus(change).plus(admitted.get(&name).copied().unwrap_or_default());
        if counts == GroupCounts::default() {
            unit.cells.delete(cell);
        } else if Some(counts) != stored {
            unit.cells.put(cell, &counts)?;
        }
    }
    Ok(())
}

/// Looks at up to `limit` of the kind's waiting tasks past `after`, and takes from each the rank, the slot or
/// the wait for a rate that older limits gave it. Returns how many.
pub(super) fn refile(unit: &mut Unit, kind: &Name, after: Option<&[u8]>, limit: usize) -> Result<usize> {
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
    let revision = control::get(unit, kind)?.revision;
    for task in unit.indexed(found.iter().map(|(id, _)| *id))? {
        let is_stale = unit[task].more().group.is_some() && unit[task].more().slot != Some(revision);
        if is_stale && !matches!(unit[task].phase, Phase::Deferred(_)) {
            life::free_slot(unit, task);
            life::enqueue(unit, task)?;
        }
    }
    Ok(found.len())
}

/// Stirs some of the kind's groups, and leaves a chore for the rest. Returns the work that this may cost.
pub(super) fn regroup(unit: &mut Unit, kind: &Name, from: &Name) -> Result<usize> {
    const GROUPS: usize = 64;
    let prefix = keys::groups(kind);
    let walk = Walk { from: prefix.clone().bytes(from.as_bytes()), ..Walk::under(prefix.clone(), GROUPS + 1) };
    let cells = unit.cells.walk::<GroupCounts>(walk)?;
    let mut cost = 0;
    for (index, (key, counts)) in cells.iter().enumerate() {
        let group = Name::new(String::from_utf8_lossy(&key[prefix.len()..]));
        if index == GROUPS || cost >= STEP {
            return chores::add(unit, &Chore::Regroup(kind.clone(), group)).map(|()| cost);
        }
        unit.groups.entry((kind.clone(), group)).or_default();
        cost += 1 + counts.held.clamp(0, STEP as i64) as usize;
    }
    Ok(cost)
}

/// Decides, for one claim, which ready tasks their groups let through.
#[derive(Default)]
pub(super) struct Gate {
    windows: FxHashMap<Key, Window>,
}

impl Gate {
    /// Reads what deciding on these tasks needs.
    pub fn open(unit: &mut Unit, tasks: &[Task]) -> Result<Self> {
        let mut keys = Vec::new();
        for &task in tasks {
            keys.extend(rated(unit, task)?.map(|(key, _)| key));
        }
        keys.sort();
        keys.dedup();
        let found = unit.cells.get_all(&keys)?.into_iter().map(Option::unwrap_or_default);
        Ok(Self { windows: keys.into_iter().zip(found).collect() })
    }

    /// Whether the task may be claimed. If not, it has left the ready index.
    #[inline]
    pub fn admits(&mut self, unit: &mut Unit, task: Task) -> Result<bool> {
        let Some(revision) = unit[task].more().slot else { return Ok(true) };
        if revision != control::of(unit, task)?.revision {
            life::free_slot(unit, task);
            return life::enqueue(unit, task).map(|()| false);
        }
        let Some((key, rate)) = rated(unit, task)? else { return Ok(true) };
        let (window, now) = (self.windows.entry(key).or_default(), unit.now);
        if window.room(rate, now) == 0 {
            unit[task].phase = Phase::Throttled(Timer { due: window.opens_at(rate), since: now });
            return Ok(false);
        }
        window.add(rate, now, 1);
        Ok(true)
    }

    /// Stores the windows. Returns how many there are.
    pub fn close(self, unit: &mut Unit) -> Result<usize> {
        let count = self.windows.len();
        self.windows.into_iter().try_for_each(|(key, window)| unit.cells.put(key, &window)).map(|()| count)
    }
}

/// Looks at up to `limit` of the kind's windows from `from` on, and deletes those that no longer count.
/// Returns where to go on. A claim that sweeps more than it wrote keeps idle groups from piling up.
pub(super) fn sweep_windows(unit: &mut Unit, kind: &str, rate: Rate, from: &[u8], limit: usize) -> Result<Vec<u8>> {
    let prefix = keys::windows(kind);
    let walk = Walk { from: prefix.clone().bytes(from), ..Walk::under(prefix.clone(), limit) };
    let cells = unit.cells.walk::<Window>(walk)?;
    let next = cells.last().filter(|_| cells.len() == limit).map(|(key, _)| key[prefix.len()..].to_vec());
    for (key, mut window) in cells {
        window.room(rate, unit.now);
        if window.is_empty() {
            unit.cells.delete(key);
        }
    }
    Ok(next.unwrap_or_default())
}

#[inline]
fn rated(unit: &mut Unit, task: Task) -> Result<Option<(Key, Rate)>> {
    let Some(group) = unit[task].more().group.clone() else { return Ok(None) };
    let rate = control::of(unit, task)?.limits.rate_per_group;
    Ok(rate.map(|rate| (window_key(&unit[task].kind, &group), rate)))
}

fn window_key(kind: &str, group: &str) -> Key {
    keys::windows(kind).bytes(group.as_bytes())
}
