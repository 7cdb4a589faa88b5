//! Small cells with neighbouring keys are stored together, so that a batch costs a row for every few dozen.
//!
//! A leaf holds all the cells from its first key up to its end, which is the next leaf's first key. It is
//! a series of frames: a key's and a value's lengths in 16 bits each, little-endian, and then the two.
//! After the cells comes a frame with the end as its key and a checksum of all before that as its value, and then zeros.

use crate::Result;
use crate::backend::ordered::checksum;
use crate::store::{self, Key};

/// A row is padded to this size. SQLite then overwrites it in place, and two fill a page.
const ROW: usize = 2020;
const HEADER: usize = 4;
/// The end of the last leaf, above every key.
pub(super) const LAST: &[u8] = &[0xFF, 0xFF];

pub(super) type Cell<'a> = (&'a [u8], &'a [u8]);

/// Frames, in the order of their keys.
#[derive(Default)]
pub(super) struct Cells {
    bytes: Vec<u8>,
    frames: Vec<Frame>,
}

/// Where a key begins, where its value begins, and where that ends.
#[derive(Clone, Copy)]
struct Frame(u32, u32, u32);

impl Cells {
    /// The cells of a stored leaf, and its end.
    pub fn parse(stored: &[u8]) -> Result<(Self, Key)> {
        let cut_short = || store::damaged("a leaf of cells is cut short");
        let (mut frames, mut at) = (Vec::with_capacity(stored.len() / 24), 0);
        while let Some(&[k0, k1, v0, v1]) = stored[at..].first_chunk().filter(|header| **header != [0; HEADER]) {
            let value = at + HEADER + usize::from(u16::from_le_bytes([k0, k1]));
            let end = value + usize::from(u16::from_le_bytes([v0, v1]));
            if end > stored.len() {
                return Err(cut_short());
            }
            frames.push(Frame((at + HEADER) as u32, value as u32, end as u32));
            at = end;
        }
        let Frame(end, value, _) = frames.pop().ok_or_else(cut_short)?;
        checksum::verify(&stored[..at]).ok_or_else(|| store::damaged("a leaf does not match its checksum"))?;
        let (end, value) = (end as usize, value as usize);
        Ok((Self { bytes: stored[..end - HEADER].to_vec(), frames }, Key::from_bytes(&stored[end..value])))
    }

    pub fn len(&self) -> usize {
        self.frames.len()
    }

    /// Whether a leaf with only these should be joined to the next.
    pub fn is_sparse(&self) -> bool {
        self.bytes.len() < ROW / 4
    }

    /// Whether they would leave over a fifth of their leaves empty.
    pub fn are_loose(&self) -> bool {
        self.bytes.len() * 5 < self.bytes.len().next_multiple_of(ROW - 64) * 4
    }

    pub fn at(&self, index: usize) -> Cell<'_> {
        self.cell(self.frames[index])
    }

    /// How many have keys below this one.
    pub fn rank(&self, key: &[u8]) -> usize {
        self.frames.partition_point(|&frame| self.cell(frame).0 < key)
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let (found, value) = self.cell(*self.frames.get(self.rank(key))?);
        (found == key).then_some(value)
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.frames.clear();
    }

    /// Appends `old` under these writes, which are in order. Returns how many made a difference.
    pub fn merge<'a>(
        &mut self,
        old: &Self,
        writes: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    ) -> Result<usize> {
        let (mut next, mut changes) = (0, 0);
        for (key, value) in writes {
            let below = old.frames[next..].iter().take_while(|&&frame| old.cell(frame).0 < key).count();
            self.copy(old, next, next + below);
            next += below;
            let was = old.frames.get(next).map(|&frame| old.cell(frame)).filter(|(found, _)| *found == key);
            next += usize::from(was.is_some());
            changes += usize::from(was.map(|(_, value)| value) != value);
            if let Some(value) = value {
                let start = (self.bytes.len() + HEADER) as u32;
                put_frame(&mut self.bytes, key, value)?;
                self.frames.push(Frame(start, start + key.len() as u32, self.bytes.len() as u32));
            }
        }
        self.copy(old, next, old.len());
        Ok(changes)
    }

    /// Shares the cells out evenly over as few leaves as hold them, which together reach from `first` to `end`.
    /// Gives `each` the first key and the stored form of every leaf.
    pub fn split(&self, first: &[u8], end: &[u8], mut each: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let (mut first, mut from, mut stored) = (first, 0, Vec::with_capacity(ROW));
        loop {
            // The key that ends it is not known yet. If that is long, the row is a little larger than it should be.
            let room = ROW.saturating_sub(first.len() + HEADER + checksum::LEN + end.len().max(32)).max(ROW / 2);
            let (start, left) = (self.offset(from), self.bytes.len() - self.offset(from));
            let share = left.div_ceil(left.div_ceil(room).max(1));
            let fits = |frame: &Frame| frame.0 as usize - HEADER < start + share && frame.2 as usize <= start + room;
            let to = self.len().min(from + self.frames[from..].partition_point(fits).max(1));
            let next = if to < self.len() { separator(self.at(to - 1).0, self.at(to).0) } else { end };
            stored.clear();
            stored.extend_from_slice(&self.bytes[start..self.offset(to)]);
            put_frame(&mut stored, next, &[0; checksum::LEN])?;
            stored.truncate(stored.len() - checksum::LEN);
            stored.extend_from_slice(&checksum::of(&stored));
            stored.resize(stored.len().max(ROW.saturating_sub(first.len())), 0);
            each(first, &stored)?;
            if to == self.len() {
                return Ok(());
            }
            first = next;
            from = to;
        }
    }

    fn cell(&self, Frame(key, value, end): Frame) -> Cell<'_> {
        self.bytes[key as usize..end as usize].split_at((value - key) as usize)
    }

    /// Where the frame with this index begins.
    fn offset(&self, index: usize) -> usize {
        self.frames.get(index).map_or(self.bytes.len(), |frame| frame.0 as usize - HEADER)
    }

    fn copy(&mut self, other: &Self, from: usize, to: usize) {
        let shift = (self.bytes.len() as u32).wrapping_sub(other.offset(from) as u32);
        self.bytes.extend_from_slice(&other.bytes[other.offset(from)..other.offset(to)]);
        let moved = |&Frame(key, value, end): &Frame| {
            Frame(key.wrapping_add(shift), value.wrapping_add(shift), end.wrapping_add(shift))
        };
        self.frames.extend(other.frames[from..to].iter().map(moved));
    }
}

fn put_frame(bytes: &mut Vec<u8>, key: &[u8], value: &[u8]) -> Result<()> {
    for part in [key, value] {
        let len = u16::try_from(part.len()).map_err(|_| store::damaged("a cell is too large for a leaf"))?;
        bytes.extend_from_slice(&len.to_le_bytes());
    }
    bytes.extend_from_slice(key);
    bytes.extend_from_slice(value);
    Ok(())
}

/// The shortest key that is above `below` and not above `key`.
fn separator<'a>(below: &[u8], key: &'a [u8]) -> &'a [u8] {
    let shared = below.iter().zip(key).take_while(|(a, b)| a == b).count();
    key.get(..shared + 1).unwrap_or(key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::for_each_seed;
    use crate::simulation::mutation::mutate;

    #[test]
    fn a_garbled_leaf_is_refused_or_reads_as_it_was_written() {
        for_each_seed(3000, |rng| {
            let written: Vec<_> = (0..rng.u8(..60)).map(|n| ([n; 9], vec![rng.u8(..); rng.usize(..16)])).collect();
            let mut cells = Cells::default();
            cells.merge(&Cells::default(), written.iter().map(|(key, value)| (&key[..], Some(&value[..])))).unwrap();
            let checked = cells.split(&[], LAST, |_, stored| {
                assert_eq!(Cells::parse(stored)?.0.bytes, cells.bytes);
                if let Ok((read, end)) = Cells::parse(&mutate(stored, rng)) {
                    assert_eq!((&read.bytes, read.len(), &end[..]), (&cells.bytes, cells.len(), LAST));
                }
                Ok(())
            });
            checked.unwrap();
        });
    }
}
