//! Indexes of tasks, stored as runs.
//!
//! An index maps a prefix and a seq to a task. Tasks that share a prefix and have consecutive seqs and
//! ids share one cell, so a batch costs one index write and not one per task. A run's key ends with its
//! *last* seq: the run that holds a seq is then the first cell at or after that seq's key.

use super::overlay::Overlay;
use crate::store::{Key, Walk};
use crate::task::Direction;
use crate::task::record::{Record, Seq};
use crate::{Result, TaskId};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub(super) struct Run {
    pub prefix: Key,
    pub seq: Seq,
    pub id: TaskId,
    pub len: u64,
}

/// The first id and the length.
pub(super) type RunCell = (TaskId, u64);

impl Run {
    pub fn of(prefix: Key, record: &Record) -> Self {
        Self { prefix, seq: record.seq, id: record.id, len: 1 }
    }

    pub fn from_cell((key, (id, len)): (Key, RunCell)) -> Self {
        let prefix = Key::from_bytes(&key[..key.len().saturating_sub(size_of::<u64>())]);
        Self { prefix, seq: Seq((key.last_number() + 1).saturating_sub(len)), id, len }
    }

    pub fn is_continued_by(&self, record: &Record) -> bool {
        self.seq.0 + self.len == record.seq.0 && self.id.0 + self.len == record.id.0
    }

    /// The seq after its last.
    pub fn end(&self) -> u64 {
        self.seq.0 + self.len
    }

    pub fn key(&self) -> Key {
        self.key_at(self.end() - 1)
    }

    /// The number that the prefix ends with: for a shelf, the place's order.
    pub fn order(&self) -> u64 {
        self.prefix.last_number()
    }

    /// The part of it with seqs in `from..to`, if there is any.
    pub fn within(&self, from: u64, to: u64) -> Option<Self> {
        let (from, to) = (from.max(self.seq.0), to.min(self.end()));
        let id = TaskId(self.id.0 + (from - self.seq.0));
        (from < to).then(|| Self { prefix: self.prefix.clone(), seq: Seq(from), id, len: to - from })
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = TaskId> + use<> {
        (self.id.0..self.id.0 + self.len).map(TaskId)
    }

    fn key_at(&self, seq: u64) -> Key {
        self.prefix.clone().number(seq)
    }
}

pub(super) fn add(cells: &mut Overlay, runs: &[Run]) -> Result<()> {
    runs.iter().try_for_each(|run| put(cells, run))
}

/// Takes `gone` out of the stored runs, which are split where they must be.
pub(super) fn remove(cells: &mut Overlay, gone: &[Run]) -> Result<()> {
    let mut walks = Vec::with_capacity(gone.len());
    for run in gone {
        // The runs that end inside it, and then the one that holds its last seq.
        let direction = Direction::Forward;
        if run.len > 1 {
            walks.push(Walk { from: run.key_at(run.seq.0), to: run.key(), direction, limit: run.len as usize });
        }
        walks.push(Walk { from: run.key(), to: run.prefix.end_of_prefix(), direction, limit: 1 });
    }
    let found = cells.walk_all::<RunCell>(walks)?.into_iter().flatten();
    let mut stored: BTreeMap<Key, Run> = found.map(|cell| (cell.0.clone(), Run::from_cell(cell))).collect();
    for run in gone {
        let first = run.key_at(run.seq.0);
        while let Some((key, hit)) = stored.range::<Key, _>(&first..).next()
            && hit.prefix == run.prefix
            && hit.seq.0 < run.end()
        {
            let (key, rest) = (key.clone(), [hit.within(0, run.seq.0), hit.within(run.end(), u64::MAX)]);
            stored.remove(&key);
            cells.delete(key);
            for piece in rest.into_iter().flatten() {
                put(cells, &piece)?;
                stored.insert(piece.key(), piece);
            }
        }
    }
    Ok(())
}

fn put(cells: &mut Overlay, run: &Run) -> Result<()> {
    cells.put::<RunCell>(run.key(), &(run.id, run.len))
}
