//! The line of a group's held tasks: a sorted set, kept so that joining at the back and leaving at the
//! front seldom touch more than the group's own cell.
//!
//! It is cut into chunks. The first and the last are in that cell. Each of the others is *filed* in a
//! cell whose key ends with its last position.

use super::overlay::Overlay;
use super::place::Place;
use crate::store::{self, Key, Walk};
use crate::task::record::{Record, Seq};
use crate::{Result, TaskId};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A chunk has about this many bytes, and fewer than twice as many.
const CHUNK: usize = if cfg!(test) { 8 } else { 128 };

/// The order on the shelf, shifted so that common priorities are small numbers, and the seq.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Position(i32, Seq);

impl Position {
    fn key(self, prefix: &Key) -> Key {
        prefix.clone().number(self.0.abs_diff(i32::MIN).into()).number(self.1.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Entry {
    position: Position,
    /// The seq less the id.
    lag: u64,
}

impl Entry {
    pub fn of(record: &Record, place: Place) -> Self {
        let position = Position(i32::MIN.wrapping_add_unsigned(place.order as u32), record.seq);
        Self { position, lag: record.seq.0.wrapping_sub(record.id.0) }
    }

    fn id(self) -> TaskId {
        TaskId(self.position.1.0.wrapping_sub(self.lag))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    Join,
    Leave,
}

pub(super) type Moves = SmallVec<[(Entry, Move); 1]>;

/// Entries in order. They stay encoded, since most units use only one at either end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Chunk(#[serde(with = "serde_bytes")] Vec<u8>);

impl Chunk {
    fn entries(&self) -> Result<Vec<Entry>> {
        store::decode_all(&self.0)
    }

    fn push(&mut self, entry: Entry) -> Result<()> {
        store::encode_into(&entry, &mut self.0)
    }

    fn of(entries: &[Entry]) -> Result<Self> {
        let mut chunk = Self::default();
        entries.iter().try_for_each(|&entry| chunk.push(entry)).map(|()| chunk)
    }

    /// Moves are in order, and each is of another entry.
    fn change(&mut self, moves: &[(Entry, Move)]) -> Result<()> {
        if !moves.is_empty() {
            let mut entries = self.entries()?;
            entries.retain(|entry| moves.binary_search_by_key(entry, |(moved, _)| *moved).is_err());
            entries.extend(moves.iter().filter(|(_, how)| *how == Move::Join).map(|(entry, _)| *entry));
            entries.sort();
            *self = Self::of(&entries)?;
        }
        Ok(())
    }

    /// Its entries in chunks of the right size, each with its last position.
    fn cut(&self) -> Result<Vec<(Position, Self)>> {
        let entries = self.entries()?;
        let pieces = entries.chunks(entries.len().div_ceil((self.0.len() / CHUNK).max(1)).max(1));
        pieces.map(|piece| Ok((piece[piece.len() - 1].position, Self::of(piece)?))).collect()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Line {
    front: Chunk,
    /// How many chunks are filed.
    filed: u64,
    back: Chunk,
    // The highest position that belongs in the front, in a filed chunk, and so far in the back.
    front_to: Option<Position>,
    filed_to: Option<Position>,
    back_to: Option<Position>,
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

    /// The reads that `change` needs for these tidy moves.
    pub fn reads(&self, prefix: impl Fn() -> Key, moves: &[(Entry, Move)]) -> impl Iterator<Item = Walk> {
        self.parts(moves)[1].iter().map(move |(entry, _)| {
            let prefix = prefix();
            Walk { from: entry.position.key(&prefix), ..Walk::under(prefix, 1) }
        })
    }

    /// Makes tidy moves. `found` gives the results of their `reads`.
    pub fn change(
        &mut self,
        cells: &mut Overlay,
        prefix: impl Fn() -> Key,
        moves: &[(Entry, Move)],
        found: &mut impl Iterator<Item = Found>,
    ) -> Result<()> {
        let [front, filed, back] = self.parts(moves);
        let found: Vec<_> = found.take(filed.len()).map(|mut chunks| chunks.pop()).collect();
        let mut rest = filed;
        for same in found.chunk_by(|a, b| a.as_ref().map(|(key, _)| key) == b.as_ref().map(|(key, _)| key)) {
            let moves;
            (moves, rest) = rest.split_at(same.len());
            let mut chunk = Chunk::default();
            if let Some((key, stored)) = &same[0] {
                self.unfile(cells, key.clone());
                chunk = stored.clone();
            }
            chunk.change(moves)?;
            self.file(cells, &prefix(), chunk.cut()?)?;
        }
        self.front.change(front)?;
        if self.front.0.len() >= 2 * CHUNK {
            let mut pieces = self.front.cut()?;
            let (last, first) = pieces.remove(0);
            (self.front_to, self.front) = (Some(last), first);
            self.file(cells, &prefix(), pieces)?;
        }
        if back.iter().all(|(entry, how)| *how == Move::Join && Some(entry.position) > self.back_to) {
            back.iter().try_for_each(|(entry, _)| self.back.push(*entry))?;
        } else {
            self.back.change(back)?;
        }
        self.back_to = self.back_to.max(back.last().map(|(entry, _)| entry.position));
        if self.back.0.len() >= CHUNK {
            let pieces = std::mem::take(&mut self.back).cut()?;
            self.file(cells, &prefix(), pieces)?;
            self.filed_to = self.back_to;
        }
        Ok(())
    }

    /// Takes the first tasks until `room` is used up, or a read is needed for a `refill`.
    pub fn take(&mut self, room: &mut usize, ids: &mut Vec<TaskId>) -> Result<Taken> {
        while *room > 0 {
            if self.front.0.is_empty() {
                if self.filed > 0 {
                    return Ok(Taken::NeedsChunks(1 + *room / 16));
                } else if self.back.0.is_empty() {
                    break;
                }
                (self.front, self.front_to, self.filed_to) =
                    (std::mem::take(&mut self.back), self.back_to, self.back_to);
            }
            let (entry, rest) = store::decode_first::<Entry>(&self.front.0)?;
            self.front.0.drain(..self.front.0.len() - rest.len());
            ids.push(entry.id());
            *room -= 1;
        }
        Ok(Taken::All)
    }

    /// Goes on taking from the first filed chunks.
    pub fn refill(&mut self, cells: &mut Overlay, found: Found, room: &mut usize, ids: &mut Vec<TaskId>) -> Result<()> {
        if found.is_empty() {
            return Err(store::damaged("a group has lost a part of its line"));
        }
        for (key, chunk) in found {
            self.unfile(cells, key);
            (self.front_to, self.front) = (chunk.entries()?.last().map(|entry| entry.position), chunk);
            if self.take(room, ids)? == Taken::All {
                break;
            }
        }
        Ok(())
    }

    /// Every entry, in the order in which they would be taken.
    #[cfg(test)]
    pub fn entries(&self, filed: Found) -> Result<Vec<Entry>> {
        assert_eq!(filed.len() as u64, self.filed, "a line's chunks are miscounted");
        let chunks = std::iter::once(&self.front).chain(filed.iter().map(|(_, chunk)| chunk)).chain([&self.back]);
        Ok(chunks.map(Chunk::entries).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The moves that fall in the front, among the filed chunks, and in the back.
    fn parts<'a>(&self, moves: &'a [(Entry, Move)]) -> [&'a [(Entry, Move)]; 3] {
        let up_to = |bound| moves.partition_point(|(entry, _)| Some(entry.position) <= bound);
        let (front, filed) = (up_to(self.front_to), up_to(self.filed_to));
        [&moves[..front], &moves[front..filed], &moves[filed..]]
    }

    fn file(&mut self, cells: &mut Overlay, prefix: &Key, chunks: Vec<(Position, Chunk)>) -> Result<()> {
        self.filed += chunks.len() as u64;
        chunks.into_iter().try_for_each(|(last, chunk)| cells.put(last.key(prefix), &chunk))
    }

    fn unfile(&mut self, cells: &mut Overlay, key: Key) {
        self.filed = self.filed.saturating_sub(1);
        cells.delete(key);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Taken {
    All,
    /// About this many of the first filed chunks hold the rest.
    NeedsChunks(usize),
}
