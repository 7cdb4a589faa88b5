//! The line of a group's held tasks: a sorted set, kept so that joining at the back and leaving at the
//! front seldom touch more than the group's own cell.
//!
//! It is cut into chunks. The first and the last are in that cell. Each of the others is *filed* in a
//! cell whose key ends with its last position.

use super::chunk::{CHUNK, Chunk, Entry, Move, Moves, Position, joiners};
use crate::Result;
use crate::rules::overlay::Overlay;
use crate::store::{self, Key, Walk};
use serde::{Deserialize, Serialize};

/// The back is filed when it has this many bytes, since each filing rewrites a page.
const BACK: usize = 3 * CHUNK;
/// The cells of spent chunks are deleted this many at a time, since each deletion rewrites a page.
const SWEEP: usize = if cfg!(test) { 2 } else { 6 };

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Line {
    front: Chunk,
    /// How many chunks are filed.
    filed: u64,
    /// How many cells before those have had their chunks moved to the front.
    spent: usize,
    back: Chunk,
    /// The last entry of the back.
    last: Option<Entry>,
    // The highest position that belongs in the front, and in a filed chunk.
    front_to: Option<Position>,
    filed_to: Option<Position>,
}

/// The filed chunks that a walk has found.
pub(super) type Found = Vec<(Key, Chunk)>;

impl Line {
    /// Puts moves in order, and keeps the last of each entry's.
    pub fn tidy(moves: &mut Moves) {
        moves.reverse();
        moves.sort_by_key(|(entry, _)| *entry);
        moves.dedup_by_key(|(entry, _)| *entry);
    }

    pub fn is_empty(&self) -> bool {
        self.front.0.is_empty() && self.filed == 0 && self.back.0.is_empty()
    }

    /// About how many tasks are in it.
    pub fn size(&self) -> usize {
        self.front.0.len() + (self.filed as usize).saturating_mul(CHUNK) + self.back.0.len()
    }

    /// Whether this could come before a task that has been taken.
    pub fn is_in_front(&self, entry: Entry) -> bool {
        Some(entry.position) <= self.front_to
    }

    /// The reads that `change` needs for these tidy moves.
    pub fn reads(&self, prefix: impl Fn() -> Key, moves: &[(Entry, Move)]) -> impl Iterator<Item = Walk> {
        let spent = self.must_sweep(moves).then(|| Walk::under(prefix(), self.spent));
        spent.into_iter().chain(self.parts(moves)[1].iter().map(move |(entry, _)| {
            let prefix = prefix();
            Walk { from: entry.position.key(&prefix), ..Walk::under(prefix, 1) }
        }))
    }

    /// Makes tidy moves. `found` gives the results of their `reads`.
    pub fn change(
        &mut self,
        cells: &mut Overlay,
        prefix: impl Fn() -> Key,
        moves: &[(Entry, Move)],
        found: &mut impl Iterator<Item = Found>,
    ) -> Result<()> {
        if self.must_sweep(moves) {
            found.next().into_iter().flatten().for_each(|(key, _)| cells.delete(key));
            self.spent = 0;
        }
        let [front, filed, back] = self.parts(moves);
        let found: Vec<_> = found.take(filed.len()).map(|mut chunks| chunks.pop()).collect();
        let mut rest = filed;
        for same in found.chunk_by(|a, b| a.as_ref().map(|(key, _)| key) == b.as_ref().map(|(key, _)| key)) {
            let moves;
            (moves, rest) = rest.split_at(same.len());
            let mut chunk = Chunk::default();
            if let Some((key, stored)) = &same[0] {
                self.filed = self.filed.saturating_sub(1);
                cells.delete(key.clone());
                chunk = stored.clone();
            }
            chunk.change(moves)?;
            self.file(cells, &prefix(), chunk.cut()?)?;
        }
        self.front.change(front)?;
        // A filed chunk may have come to the front this large. Only a move there has swept the spent cells.
        if !front.is_empty() && self.front.0.len() >= 2 * CHUNK {
            let mut pieces = self.front.cut()?;
            let (last, first) = pieces.remove(0);
            (self.front_to, self.front) = (Some(last), first);
            self.file(cells, &prefix(), pieces)?;
        }
        if back.first().is_none_or(|&(first, _)| Some(first) > self.last) {
            self.last = self.back.append(self.last, joiners(back))?;
        } else {
            self.back.change(back)?;
            self.last = self.back.last()?;
        }
        if self.back.0.len() >= BACK { self.file_back(cells, &prefix()) } else { Ok(()) }
    }

    /// Takes the first tasks until `room` is used up, or a read is needed for a `refill`.
    pub fn take(&mut self, room: &mut usize, each: &mut impl FnMut(Entry)) -> Result<Taken> {
        while *room > 0 {
            if self.front.0.is_empty() {
                if self.filed > 0 {
                    return Ok(Taken::NeedsChunks(self.spent + 1 + *room / 24));
                } else if self.back.0.is_empty() {
                    break;
                }
                self.front = std::mem::take(&mut self.back);
                self.front_to = self.last.take().map(|entry| entry.position);
                self.filed_to = self.front_to;
            }
            each(self.front.pop()?);
            *room -= 1;
        }
        Ok(Taken::All)
    }

    /// Goes on taking from the first filed chunks.
    pub fn refill(
        &mut self,
        cells: &mut Overlay,
        prefix: &Key,
        found: Found,
        room: &mut usize,
        each: &mut impl FnMut(Entry),
    ) -> Result<()> {
        if found.len() <= self.spent {
            return Err(store::damaged("a group has lost a part of its line"));
        }
        for (_, chunk) in &found[self.spent..] {
            (self.filed, self.spent) = (self.filed.saturating_sub(1), self.spent + 1);
            (self.front_to, self.front) = (chunk.last()?.map(|entry| entry.position), chunk.clone());
            if self.take(room, each)? == Taken::All {
                break;
            }
        }
        if self.spent >= SWEEP || self.filed == 0 {
            found.into_iter().take(std::mem::take(&mut self.spent)).for_each(|(key, _)| cells.delete(key));
        }
        // It would be written again with every task that leaves, long before it is needed.
        if self.filed > 0 { self.file_back(cells, prefix) } else { Ok(()) }
    }

    /// Every entry, in the order in which they would be taken.
    #[cfg(test)]
    pub fn entries(&self, filed: Found) -> Result<Vec<Entry>> {
        let filed = &filed[self.spent..];
        assert_eq!(filed.len() as u64, self.filed, "a line's chunks are miscounted");
        let chunks = std::iter::once(&self.front).chain(filed.iter().map(|(_, chunk)| chunk)).chain([&self.back]);
        Ok(chunks.map(Chunk::entries).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Spent cells must stay before all that are filed, and must not outlast them.
    fn must_sweep(&self, moves: &[(Entry, Move)]) -> bool {
        self.spent > 0 && self.parts(moves)[2].len() < moves.len()
    }

    /// The moves that fall in the front, among the filed chunks, and in the back.
    fn parts<'a>(&self, moves: &'a [(Entry, Move)]) -> [&'a [(Entry, Move)]; 3] {
        let up_to = |bound| moves.partition_point(|(entry, _)| Some(entry.position) <= bound);
        let (front, filed) = (up_to(self.front_to), up_to(self.filed_to));
        [&moves[..front], &moves[front..filed], &moves[filed..]]
    }

    fn file_back(&mut self, cells: &mut Overlay, prefix: &Key) -> Result<()> {
        let Some(last) = self.last.take() else { return Ok(()) };
        self.filed_to = Some(last.position);
        let pieces = std::mem::take(&mut self.back).cut()?;
        self.file(cells, prefix, pieces)
    }

    fn file(&mut self, cells: &mut Overlay, prefix: &Key, chunks: Vec<(Position, Chunk)>) -> Result<()> {
        self.filed += chunks.len() as u64;
        chunks.into_iter().try_for_each(|(last, chunk)| cells.put(last.key(prefix), &chunk))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Taken {
    All,
    /// About this many of the line's first cells hold the rest.
    NeedsChunks(usize),
}
