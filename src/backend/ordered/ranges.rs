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
    pub fn of(prefix: Key, first: &Record, len: u64) -> Self {
        Self { prefix, seq: first.seq, id: first.id, len }
    }

    pub fn from_cell((key, (id, len)): (Key, RunCell)) -> Self {
        let prefix = Key::from_bytes(&key[..key.len().saturating_sub(size_of::<u64>())]);
        Self { prefix, seq: Seq((key.last_number() + 1).saturating_sub(len)), id, len }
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
        let id = || TaskId(self.id.0 + (from - self.seq.0));
        (from < to).then(|| Self { prefix: self.prefix.clone(), seq: Seq(from), id: id(), len: to - from })
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = TaskId> + use<> {
        (self.id.0..self.id.0 + self.len).map(TaskId)
    }

    fn compare(&self, other: &Self) -> std::cmp::Ordering {
        (&self.prefix, self.seq).cmp(&(&other.prefix, other.seq))
    }

    fn key_at(&self, seq: u64) -> Key {
        self.prefix.clone().number(seq)
    }
}

pub(super) fn add(cells: &mut Overlay, runs: Vec<Run>) -> Result<()> {
    in_order(runs).iter().try_for_each(|run| put(cells, run))
}

/// Takes `gone` out of the stored runs, which are split where they must be.
pub(super) fn remove(cells: &mut Overlay, gone: Vec<Run>) -> Result<()> {
    let mut gone = in_order(gone);
    for reach in [Reach::Index, Reach::Run] {
        let parts = gone.chunk_by(|a, b| reach == Reach::Index && a.prefix == b.prefix);
        let walks = parts.flat_map(|part| reach.walks(part)).collect();
        let found = cells.walk_all::<RunCell>(walks)?.into_iter().flatten().map(Run::from_cell);
        let mut stored: Vec<_> = found.collect();
        if reach == Reach::Run {
            stored.sort_by(Run::compare);
            stored.dedup_by(|a, b| a.compare(b).is_eq());
        }
        gone = cut_out(cells, stored, gone)?;
    }
    Ok(())
}

/// How the stored runs that hold some tasks are looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// One walk for each index. Tasks mostly leave from the front, and then this finds them all.
    Index,
    /// For each run of them, which is sure to.
    Run,
}

impl Reach {
    fn walks(self, runs: &[Run]) -> impl Iterator<Item = Walk> {
        let (first, direction) = (&runs[0], Direction::Forward);
        let (start, limit) = (first.key_at(first.seq.0), runs.len());
        // The runs that end inside the first, and then those from its last seq on.
        let inside =
            (first.len > 1).then(|| Walk { from: start, to: first.key(), direction, limit: first.len as usize });
        inside.into_iter().chain([Walk { from: first.key(), to: first.prefix.end_of_prefix(), direction, limit }])
    }
}

/// Both are in order. Returns what was not found.
fn cut_out(cells: &mut Overlay, stored: Vec<Run>, gone: Vec<Run>) -> Result<Vec<Run>> {
    let (mut gone, mut missed) = (gone.into_iter(), Vec::new());
    let mut next = gone.next();
    for run in stored {
        // What is kept of it begins here.
        let mut kept = run.seq.0;
        while let Some(hole) = next.take_if(|hole| (&hole.prefix, hole.seq.0) < (&run.prefix, run.end())) {
            if hole.prefix != run.prefix || hole.end() <= run.seq.0 {
                missed.push(hole);
                next = gone.next();
                continue;
            }
            missed.extend(hole.within(0, run.seq.0));
            run.within(kept, hole.seq.0).map_or(Ok(()), |piece| put(cells, &piece))?;
            kept = hole.end();
            next = hole.within(run.end(), u64::MAX).or_else(|| gone.next());
        }
        if kept > run.seq.0 {
            match run.within(kept, u64::MAX) {
                Some(rest) => put(cells, &rest)?,
                None => cells.delete(run.key()),
            }
        }
    }
    missed.extend(next.into_iter().chain(gone));
    Ok(missed)
}

/// Sorts runs, and joins those that touch.
fn in_order(mut runs: Vec<Run>) -> Vec<Run> {
    runs.sort_by(Run::compare);
    runs.dedup_by(|next, run| {
        let touches = (run.end(), run.id.0 + run.len) == (next.seq.0, next.id.0) && run.prefix == next.prefix;
        run.len += if touches { next.len } else { 0 };
        touches
    });
    runs
}

fn put(cells: &mut Overlay, run: &Run) -> Result<()> {
    cells.put::<RunCell>(run.key(), &(run.id, run.len))
}
