//! The groups whose tasks a unit has moved. Each one's cell is read once and written once, if at all.

use super::chunk::{Chunk, Entry, Move, Moves};
use super::line::{Line, Taken};
use crate::Result;
use crate::rules::overlay::Overlay;
use crate::rules::place::{Place, Shelf};
use crate::rules::{STEP, keys};
use crate::store::Walk;
use crate::task::Name;
use crate::task::record::Record;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

#[derive(Default)]
pub(crate) struct Groups {
    pub(super) all: Vec<Group>,
    by_name: HashTable<usize>,
    /// Those with moves since their slots were last filled.
    stirred: Vec<usize>,
    /// How many there may come to be, if there are any.
    expected: usize,
}

#[derive(Default)]
pub(crate) struct Group {
    pub(super) kind: Name,
    pub(super) name: Name,
    /// Until its cell is read, the counts are what the unit adds.
    pub(super) state: State,
    pub(super) is_read: bool,
    /// Those that its line does not show yet.
    pub(super) moves: Moves,
    /// The followers of a task that has just lost its slot.
    pub(super) followers: Chunk,
    /// How often its tasks have come to a place or left one since its slots were last filled.
    pub(super) churn: usize,
    is_stirred: bool,
}

/// A group's cell.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    pub slots: i64,
    /// The holders of slots that are not running.
    pub waiting: i64,
    pub line: Line,
    /// A task that was given a slot with followers, and those. One of them holds it now.
    pub party: Chunk,
}

impl Groups {
    /// Says that this many tasks are about to move. Room is made only if one of them has a group.
    pub fn expect(&mut self, tasks: usize) {
        self.expected = self.expected.max(tasks.min(STEP));
    }

    pub fn stir(&mut self, kind: &Name, name: &Name) -> &mut Group {
        if self.all.is_empty() {
            (self.all, self.by_name) = (Vec::with_capacity(self.expected), HashTable::with_capacity(self.expected));
        }
        let hash_of = |kind: &str, name: &str| FxBuildHasher.hash_one((kind, name));
        let (hash, all) = (hash_of(kind, name), &mut self.all);
        let found = self.by_name.find(hash, |&index| all[index].name == *name && all[index].kind == *kind);
        let index = found.copied().unwrap_or(all.len());
        if index == all.len() {
            all.push(Group { kind: kind.clone(), name: name.clone(), ..Group::default() });
            self.by_name.insert_unique(hash, index, |&index| hash_of(&all[index].kind, &all[index].name));
        }
        if !std::mem::replace(&mut all[index].is_stirred, true) {
            self.stirred.push(index);
        }
        &mut all[index]
    }

    pub(super) fn take_stirred(&mut self) -> Vec<usize> {
        self.stirred.iter().for_each(|&index| self.all[index].is_stirred = false);
        std::mem::take(&mut self.stirred)
    }

    /// Reads the cells of these groups, unless that is done.
    pub(super) fn read(&mut self, cells: &mut Overlay, groups: &[usize]) -> Result<()> {
        let unread: Vec<_> = groups.iter().copied().filter(|&index| !self.all[index].is_read).collect();
        let keys: Vec<_> =
            unread.iter().map(|&index| keys::group(&self.all[index].kind, &self.all[index].name)).collect();
        for (index, stored) in unread.into_iter().zip(cells.get_all::<State>(&keys)?) {
            self.all[index].add(stored.unwrap_or_default());
        }
        Ok(())
    }

    pub(super) fn write(mut self, cells: &mut Overlay) -> Result<()> {
        let changed: Vec<_> = (0..self.all.len()).filter(|&index| self.all[index].needs_cell()).collect();
        self.read(cells, &changed)?;
        for Group { kind, name, state, .. } in changed.into_iter().map(|index| &self.all[index]) {
            match state {
                State { slots: 0, line, .. } if line.is_empty() => cells.delete(keys::group(kind, name)),
                state => cells.put(keys::group(kind, name), state)?,
            }
        }
        Ok(())
    }

    pub(super) fn update_lines(&mut self, cells: &mut Overlay, stirred: &[usize]) -> Result<()> {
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

    /// Takes from the line of each of these groups as many tasks as it has room for. Each comes
    /// with its group.
    pub(super) fn call(&mut self, cells: &mut Overlay, mut rooms: Vec<(usize, usize)>) -> Result<Vec<(usize, Entry)>> {
        let mut called = Vec::with_capacity(rooms.len());
        while !rooms.is_empty() {
            let (mut short, mut walks) = (Vec::new(), Vec::new());
            for (index, mut room) in rooms {
                let Group { kind, name, state, .. } = &mut self.all[index];
                if let Taken::NeedsChunks(chunks) =
                    state.line.take(&mut room, &mut |entry| called.push((index, entry)))?
                {
                    short.push((index, room));
                    walks.push(Walk::under(keys::line(kind, name), chunks));
                }
            }
            for ((index, room), found) in short.iter_mut().zip(cells.walk_all(walks)?) {
                let Group { kind, name, state, .. } = &mut self.all[*index];
                state
                    .line
                    .refill(cells, &keys::line(kind, name), found, room, &mut |entry| called.push((*index, entry)))?;
            }
            rooms = short;
        }
        Ok(called)
    }
}

impl Group {
    /// Notes that a task of the group has come to a place, or has left it.
    pub fn note(&mut self, record: &Record, place: Place, how: Move) {
        let sign = if how == Move::Join { 1 } else { -1 };
        self.churn += 1;
        self.state.slots += sign * i64::from(place.slot);
        self.state.waiting += sign * i64::from(place.slot && place.shelf != Shelf::Running);
        if place.shelf == Shelf::Held {
            self.moves.push((Entry::of(record, place), how));
        }
    }

    /// Takes in what its cell holds.
    pub(super) fn add(&mut self, stored: State) {
        let State { slots, waiting, .. } = self.state;
        self.state = State { slots: slots + stored.slots, waiting: waiting + stored.waiting, ..stored };
        self.is_read = true;
    }

    /// If not, whatever its tasks have done cancels out.
    pub(super) fn needs_cell(&self) -> bool {
        self.is_read || self.state.slots != 0 || self.state.waiting != 0 || !self.moves.is_empty()
    }
}
