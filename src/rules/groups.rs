//! Limits per group.
//!
//! A due task with a group is *held*, outside the ready index, until it gets one of its group's
//! slots. It keeps the slot until it ends or suspends. A group's counts follow from its tasks' places,
//! so a slot is freed however its holder goes.

use super::chores::{self, Chore};
use super::line::{Entry, Line, Move, Moves, Taken};
use super::merge::Merge;
use super::overlay::Overlay;
use super::place::{Place, Shelf};
use super::window::Window;
use super::{STEP, Unit, control, keys, life, query};
use crate::store::Walk;
use crate::task::record::{Phase, Record};
use crate::task::{Direction, Name};
use crate::{Result, TaskId};
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

/// The groups whose tasks a unit has moved. Each is read once and written once.
#[derive(Default)]
pub(super) struct Groups {
    all: Vec<Group>,
    by_name: HashTable<usize>,
    /// How many, from the first, have been read. The counts of the others are what the unit adds.
    read: usize,
    /// Those with moves since their slots were last filled.
    stirred: Vec<usize>,
}

pub(super) struct Group {
    kind: Name,
    name: Name,
    state: State,
    /// Those that its line does not show yet.
    moves: Moves,
    is_stirred: bool,
}

/// A group's cell.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    pub held: i64,
    pub slots: i64,
    /// The holders of slots that are not running.
    pub waiting: i64,
    pub line: Line,
}

impl Groups {
    pub fn stir(&mut self, kind: &Name, name: &Name) -> &mut Group {
        let hash = FxBuildHasher.hash_one(name.as_bytes());
        let is_it = |&index: &usize| self.all[index].name == *name && self.all[index].kind == *kind;
        let index = self.by_name.find(hash, is_it).copied().unwrap_or(self.all.len());
        if index == self.all.len() {
            let (kind, name) = (kind.clone(), name.clone());
            self.all.push(Group { kind, name, state: State::default(), moves: Moves::new(), is_stirred: false });
            self.by_name.insert_unique(hash, index, |&index| FxBuildHasher.hash_one(self.all[index].name.as_bytes()));
        }
        if !std::mem::replace(&mut self.all[index].is_stirred, true) {
            self.stirred.push(index);
        }
        &mut self.all[index]
    }

    fn take_stirred(&mut self) -> Vec<usize> {
        self.stirred.iter().for_each(|&index| self.all[index].is_stirred = false);
        std::mem::take(&mut self.stirred)
    }

    fn read_new(&mut self, cells: &mut Overlay) -> Result<()> {
        let new = &mut self.all[self.read..];
        let keys: Vec<_> = new.iter().map(|group| keys::group(&group.kind, &group.name)).collect();
        for (Group { state, .. }, stored) in new.iter_mut().zip(cells.get_all::<State>(&keys)?) {
            if let Some(State { held, slots, waiting, line }) = stored {
                *state = State {
                    held: held + state.held,
                    slots: slots + state.slots,
                    waiting: waiting + state.waiting,
                    line,
                };
            }
        }
        self.read = self.all.len();
        Ok(())
    }

    fn update_lines(&mut self, cells: &mut Overlay, stirred: &[usize]) -> Result<()> {
        let mut walks = Vec::new();
        for &index in stirred {
            let Group { kind, name, state, moves, .. } = &mut self.all[index];
            Line::tidy(moves);
            walks.extend(state.line.reads(|| keys::line(kind, name), moves));
        }
        let mut found = cells.walk_all(walks)?.into_iter();
        for &index in stirred {
            let Group { kind, name, state, moves, .. } = &mut self.all[index];
            if !moves.is_empty() {
                state.line.change(cells, || keys::line(kind, name), moves, &mut found)?;
                moves.clear();
            }
        }
        Ok(())
    }

    /// Takes from the line of each of these groups as many tasks as it has room for.
    fn call(&mut self, cells: &mut Overlay, mut rooms: Vec<(usize, usize)>) -> Result<Vec<TaskId>> {
        let mut ids = Vec::with_capacity(rooms.len());
        while !rooms.is_empty() {
            let (mut short, mut walks) = (Vec::new(), Vec::new());
            for (index, mut room) in rooms {
                let Group { kind, name, state, .. } = &mut self.all[index];
                if let Taken::NeedsChunks(chunks) = state.line.take(&mut room, &mut ids)? {
                    short.push((index, room));
                    walks.push(Walk::under(keys::line(kind, name), chunks));
                }
            }
            for ((index, room), found) in short.iter_mut().zip(cells.walk_all(walks)?) {
                let Group { kind, name, state, .. } = &mut self.all[*index];
                state.line.refill(cells, &keys::line(kind, name), found, room, &mut ids)?;
            }
            rooms = short;
        }
        Ok(ids)
    }
}

impl Group {
    /// Notes that a task of the group has come to a place, or has left it.
    pub fn note(&mut self, record: &Record, place: Place, how: Move) {
        let sign = if how == Move::Join { 1 } else { -1 };
        self.state.slots += sign * i64::from(place.slot);
        self.state.waiting += sign * i64::from(place.slot && place.shelf != Shelf::Running);
        if place.shelf == Shelf::Held {
            self.state.held += sign;
            self.moves.push((Entry::of(record, place), how));
        }
    }
}

/// Settles the unit, and gives the free slots of each group whose tasks have moved to those next in line.
pub(super) fn fill_slots(unit: &mut Unit) -> Result<()> {
    unit.settle()?;
    let stirred = unit.groups.take_stirred();
    if stirred.is_empty() {
        return Ok(());
    }
    unit.groups.read_new(&mut unit.cells)?;
    unit.groups.update_lines(&mut unit.cells, &stirred)?;
    let rooms = rooms(unit, &stirred)?;
    let next = unit.groups.call(&mut unit.cells, rooms)?;
    for task in unit.indexed(next)? {
        unit[task].more_mut().slot = Some(control::of(unit, task)?.revision);
        unit[task].phase = Phase::Ready;
    }
    unit.settle()?;
    // The lines are without these tasks already.
    unit.groups.take_stirred().into_iter().for_each(|index| unit.groups.all[index].moves.clear());
    Ok(())
}

/// Fills the slots, and writes the groups' cells.
pub(super) fn store(unit: &mut Unit) -> Result<()> {
    fill_slots(unit)?;
    for Group { kind, name, state, .. } in std::mem::take(&mut unit.groups).all {
        match state {
            State { held: 0, slots: 0, .. } => unit.cells.delete(keys::group(&kind, &name)),
            state => unit.cells.put(keys::group(&kind, &name), &state)?,
        }
    }
    Ok(())
}

/// Those of these groups that may let tasks out of their lines, each with how many.
fn rooms(unit: &mut Unit, groups: &[usize]) -> Result<Vec<(usize, usize)>> {
    let (mut rooms, mut rated, mut windows) = (Vec::new(), Vec::new(), Vec::new());
    for &index in groups {
        let limits = control::get(unit, &unit.groups.all[index].kind.clone())?.limits;
        let Group { kind, name, state, .. } = &unit.groups.all[index];
        let free = limits.concurrency_per_group.map_or(i64::MAX, |slots| i64::from(slots) - state.slots);
        // Each claim makes way for the next, so a long line need not move all at once.
        let room = free.min(state.held).min(STEP as i64 - state.waiting);
        match limits.rate_per_group {
            _ if room <= 0 => {}
            None => rooms.push((index, room as usize)),
            Some(rate) => {
                rated.push((index, room, rate, state.waiting));
                windows.push(keys::window(kind, name));
            }
        }
    }
    for ((index, room, rate, waiting), window) in rated.into_iter().zip(unit.cells.get_all::<Window>(&windows)?) {
        // One goes ahead even when the rate is spent: it waits on a timer, and its claim calls the next.
        let allowed = window.unwrap_or_default().room(rate, unit.now).max(1);
        rooms.push((index, room.min(i64::from(allowed) - waiting).max(0) as usize));
    }
    Ok(rooms)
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
    store(unit)?;
    let prefix = keys::groups(kind);
    let walk = Walk { from: prefix.clone().bytes(from.as_bytes()), ..Walk::under(prefix.clone(), GROUPS + 1) };
    let cells = unit.cells.walk::<State>(walk)?;
    let mut cost = 0;
    for (index, (key, counts)) in cells.iter().enumerate() {
        let group = Name::new(String::from_utf8_lossy(&key[prefix.len()..]));
        if index == GROUPS || cost >= STEP {
            return chores::add(unit, &Chore::Regroup(kind.clone(), group)).map(|()| cost);
        }
        unit.groups.stir(kind, &group);
        cost += 1 + counts.held.clamp(0, STEP as i64) as usize;
    }
    Ok(cost)
}
