//! Indexes of tasks, stored as ranges.
//!
//! Tasks whose positions differ only in consecutive seqs, and whose ids are consecutive too, share one value. So a
//! batch costs one write and not one for each task. A range's key ends with its *last* seq: the range that holds a
//! seq is then the first at or after that seq's key.

use super::map::Walk;
use super::overlay::Overlay;
use crate::store::{self, Key, Value};
use crate::task::Name;
use crate::{Result, TaskId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub(crate) struct Range {
    /// Its key without the seq.
    pub stem: Key,
    /// The seq of its first position.
    pub seq: u64,
    pub members: Members,
}

/// The value of a range.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Members {
    pub first: TaskId,
    pub len: u64,
    /// How far each position's seq is past its record's.
    pub lag: u64,
    pub parent: Option<TaskId>,
    pub slot_in: Option<Name>,
}

impl Members {
    #[inline]
    pub fn is_followed_by(&self, next: &Self) -> bool {
        let is_alike = self.lag == next.lag && self.parent == next.parent && self.slot_in == next.slot_in;
        is_alike && self.first.0.wrapping_add(self.len) == next.first.0
    }

    /// Decodes a range whose key ends with `last`, and gives the seq of its first position.
    #[inline]
    pub fn decode(last: u64, value: &[u8]) -> Result<(u64, Self)> {
        let members: Self = store::decode(value)?;
        let fits = members.len > 0 && members.first.0.checked_add(members.len).is_some();
        let seq = last.checked_add(1).and_then(|end| end.checked_sub(members.len)).filter(|_| fits);
        Ok((seq.ok_or_else(|| store::damaged("a range of the index is out of bounds"))?, members))
    }
}

impl Range {
    pub fn decode((key, value): (Key, Value)) -> Result<Self> {
        let (seq, members) = Members::decode(key.last_number(), &value)?;
        Ok(Self { stem: Key::from_bytes(&key[..key.len().saturating_sub(size_of::<u64>())]), seq, members })
    }

    /// The seq after its last.
    pub fn end(&self) -> u64 {
        self.seq + self.members.len
    }

    pub fn key(&self) -> Key {
        self.stem.clone().number(self.end() - 1)
    }

    /// The part of it with seqs in `from..to`, if there is any.
    pub fn within(&self, from: u64, to: u64) -> Option<Self> {
        let from = from.max(self.seq);
        let len = to.min(self.end()).checked_sub(from).filter(|&len| len > 0)?;
        let first = TaskId(self.members.first.0 + (from - self.seq));
        Some(Self { stem: self.stem.clone(), seq: from, members: Members { first, len, ..self.members.clone() } })
    }

    fn compare(&self, other: &Self) -> std::cmp::Ordering {
        (&self.stem, self.seq).cmp(&(&other.stem, other.seq))
    }
}

pub(super) fn add(overlay: &mut Overlay, ranges: Vec<Range>) -> Result<()> {
    in_order(ranges).iter().try_for_each(|range| put(overlay, range))
}

/// Takes `gone` out of the stored ranges, which are split where they must be.
pub(super) fn remove(overlay: &mut Overlay, gone: Vec<Range>) -> Result<()> {
    let is_cut_by_map = overlay.map.overlapping().is_some();
    let mut gone = in_order(gone);
    for search in [Search::ByStem, Search::ByRange] {
        let parts = gone.chunk_by(|a, b| search == Search::ByStem && a.stem == b.stem);
        let walks = parts.flat_map(walks_for).collect();
        let found = if is_cut_by_map { overlay.walk_own(walks) } else { overlay.walk(walks)? };
        let mut stored = found.into_iter().flatten().map(Range::decode).collect::<Result<Vec<_>>>()?;
        if search == Search::ByRange {
            stored.sort_by(Range::compare);
            stored.dedup_by(|a, b| a.compare(b).is_eq());
        }
        gone = cut_out(overlay, stored, gone)?;
    }
    if let Some(map) = overlay.map.overlapping() {
        map.cut(gone);
    }
    Ok(())
}

/// How the stored ranges that hold some tasks are looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Search {
    /// One walk for each stem. Tasks mostly leave from the front, and then this finds them all.
    ByStem,
    /// One for each range of them, which is sure to.
    ByRange,
}

/// The stored ranges that end inside the first of these, and then as many as there are of these.
fn walks_for(ranges: &[Range]) -> impl Iterator<Item = Walk> {
    let first = &ranges[0];

    let len = first.members.len as usize;
    let inside = (len > 1).then(|| Walk::between(first.stem.clone().number(first.seq), first.key(), len));
    inside.into_iter().chain([Walk::between(first.key(), first.stem.end_of_prefix(), ranges.len())])
}

/// Both are in order. Returns what was not found.
fn cut_out(overlay: &mut Overlay, stored: Vec<Range>, gone: Vec<Range>) -> Result<Vec<Range>> {
    let mut gone = gone.into_iter();
    let mut missed = Vec::new();
    let mut next = gone.next();
    for range in stored {
        // What is kept of it begins here.
        let mut kept = range.seq;
        while let Some(hole) = next.take_if(|hole| (&hole.stem, hole.seq) < (&range.stem, range.end())) {
            if hole.stem != range.stem || hole.end() <= range.seq {
                missed.push(hole);
                next = gone.next();
                continue;
            }
            missed.extend(hole.within(0, range.seq));
            range.within(kept, hole.seq).map_or(Ok(()), |piece| put(overlay, &piece))?;
            kept = hole.end();
            next = hole.within(range.end(), u64::MAX).or_else(|| gone.next());
        }
        if kept > range.seq {
            match range.within(kept, u64::MAX) {
                Some(rest) => put(overlay, &rest)?,
                None => _ = overlay.written.insert(range.key(), None),
            }
        }
    }
    missed.extend(next.into_iter().chain(gone));
    Ok(missed)
}

/// Sorts ranges, and joins those that touch.
fn in_order(mut ranges: Vec<Range>) -> Vec<Range> {
    ranges.sort_by(Range::compare);
    ranges.dedup_by(|next, range| {
        let touches = range.end() == next.seq && range.members.is_followed_by(&next.members) && range.stem == next.stem;
        if touches {
            range.members.len += next.members.len;
        }
        touches
    });
    ranges
}

fn put(overlay: &mut Overlay, range: &Range) -> Result<()> {
    overlay.written.insert(range.key(), Some(store::encode(&range.members)?));
    Ok(())
}
