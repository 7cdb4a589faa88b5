//! Places in a group's line, and a compact list of them.

use crate::rules::place::Place;
use crate::store::{self, Key};
use crate::task::record::{Record, Seq};
use crate::{Result, TaskId};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A chunk is cut to about this many bytes.
pub(super) const CHUNK: usize = if cfg!(test) { 8 } else { 72 };

/// The order on the shelf, shifted so that common priorities are small numbers, and the seq.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Position(i32, Seq);

impl Position {
    pub fn key(self, prefix: &Key) -> Key {
        prefix.clone().number(self.0.abs_diff(i32::MIN).into()).number(self.1.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(super) position: Position,
    /// The seq less the id.
    lag: u64,
}

impl Entry {
    pub fn of(record: &Record, place: Place) -> Self {
        let position = Position(i32::MIN.wrapping_add_unsigned(place.order as u32), place.seq(record));
        Self { position, lag: position.1.0.wrapping_sub(record.id.0) }
    }

    pub fn id(self) -> TaskId {
        TaskId(self.position.1.0.wrapping_sub(self.lag))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    Join,
    Leave,
}

pub(super) type Moves = SmallVec<[(Entry, Move); 4]>;

/// Entries in order. They stay encoded, since most units use only the first.
///
/// Each is how far its seq is past that of the one before, if they differ in nothing else, or 0 and then itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Chunk(#[serde(with = "serde_bytes")] pub Vec<u8>);

#[inline]
fn encode(entry: Entry, before: Option<Entry>, bytes: &mut Vec<u8>) -> Result<()> {
    match before.filter(|before| (before.position.0, before.lag) == (entry.position.0, entry.lag)) {
        Some(before) => store::encode_into(&(entry.position.1.0 - before.position.1.0), bytes),
        None => store::encode_into(&(0u64, entry), bytes),
    }
}

#[inline]
fn decode(bytes: &[u8], before: Option<Entry>) -> Result<(Entry, &[u8])> {
    match (store::decode_first::<u64>(bytes)?, before) {
        ((step @ 1.., rest), Some(Entry { position: Position(order, Seq(seq)), lag })) => {
            Ok((Entry { position: Position(order, Seq(seq.saturating_add(step))), lag }, rest))
        }
        ((_, rest), _) => store::decode_first(rest),
    }
}

pub(super) fn joiners(moves: &[(Entry, Move)]) -> impl Iterator<Item = Entry> {
    moves.iter().filter(|(_, how)| *how == Move::Join).map(|(entry, _)| *entry)
}

impl Chunk {
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let (mut entries, mut rest) = (Vec::with_capacity(self.0.len()), &self.0[..]);
        while !rest.is_empty() {
            let entry;
            (entry, rest) = decode(rest, entries.last().copied())?;
            entries.push(entry);
        }
        Ok(entries)
    }

    pub fn last(&self) -> Result<Option<Entry>> {
        Ok(self.entries()?.pop())
    }

    pub fn of(entries: impl IntoIterator<Item = Entry>) -> Result<Self> {
        let mut chunk = Self(Vec::with_capacity(CHUNK));
        chunk.append(None, entries.into_iter()).map(|_| chunk)
    }

    /// Takes its last entry, and returns the new one.
    pub(super) fn append(
        &mut self,
        mut last: Option<Entry>,
        mut entries: impl Iterator<Item = Entry>,
    ) -> Result<Option<Entry>> {
        entries.try_for_each(|entry| encode(entry, last.replace(entry), &mut self.0)).map(|()| last)
    }

    /// It must not be empty.
    pub fn pop(&mut self) -> Result<Entry> {
        let (first, mut rest) = decode(&self.0, None)?;
        let mut second = None;
        if !rest.is_empty() {
            (second, rest) = decode(rest, Some(first)).map(|(second, rest)| (Some(second), rest))?;
        }
        // The second must now be written out in full. That is done at the end, and then turned to the front.
        let kept = rest.len();
        self.0.drain(..self.0.len() - kept);
        self.append(None, second.into_iter())?;
        self.0.rotate_left(kept);
        Ok(first)
    }

    /// Moves are in order, and each is of another entry.
    pub(super) fn change(&mut self, moves: &[(Entry, Move)]) -> Result<()> {
        if moves.is_empty() {
            return Ok(());
        }
        let mut entries = self.entries()?;
        entries.retain(|entry| moves.binary_search_by_key(entry, |(moved, _)| *moved).is_err());
        entries.extend(joiners(moves));
        entries.sort();
        Self::of(entries).map(|changed| *self = changed)
    }

    /// Its entries in chunks of the right size, each with its last position.
    pub(super) fn cut(&self) -> Result<Vec<(Position, Self)>> {
        let entries = self.entries()?;
        let pieces = entries.chunks(entries.len().div_ceil((self.0.len() / CHUNK).max(1)).max(1));
        pieces.map(|piece| Ok((piece[piece.len() - 1].position, Self::of(piece.iter().copied())?))).collect()
    }
}
