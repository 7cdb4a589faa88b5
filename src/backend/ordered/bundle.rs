//! Records with neighbouring ids are stored together, so that a batch costs a row for every few tasks.
//!
//! A bundle is a series of frames in id order: the id's remainder in one byte, a 32-bit little-endian
//! length, and the record.

use crate::store;
use crate::task::record::{Record, Text};
use crate::{Result, TaskId};

const SIZE: u64 = 8;
const HEADER: usize = 5;

#[derive(Clone, Copy)]
pub(super) struct Bundle<'a>(pub &'a [u8]);

impl<'a> Bundle<'a> {
    pub const EMPTY: Bundle<'static> = Bundle(&[]);

    /// Calls `found` with those of `ids` that are here.
    pub fn read(self, ids: &[TaskId], found: &mut dyn FnMut(Record)) -> Result<()> {
        let frames = self.frames()?;
        for frame in ids.iter().filter_map(|&id| frames[slot(id)]) {
            found(store::decode(&frame[HEADER..])?);
        }
        Ok(())
    }

    fn frames(self) -> Result<[Option<&'a [u8]>; SIZE as usize]> {
        let (mut frames, mut rest) = ([None; SIZE as usize], self.0);
        while !rest.is_empty() {
            let split = rest.first_chunk::<HEADER>().and_then(|&[slot, len @ ..]| {
                let end = HEADER.checked_add(u32::from_le_bytes(len) as usize)?;
                Some((frames.get_mut(usize::from(slot))?, rest.split_at_checked(end)?))
            });
            let (place, (frame, after)) = split.ok_or_else(|| store::damaged("a bundle of records is cut short"))?;
            (*place, rest) = (Some(frame), after);
        }
        Ok(frames)
    }
}

/// Splits sorted ids by the number of their bundle.
pub(super) fn group(ids: &[TaskId]) -> impl Iterator<Item = (u64, &[TaskId])> {
    ids.chunk_by(|a, b| a.0 / SIZE == b.0 / SIZE).map(|ids| (ids[0].0 / SIZE, ids))
}

/// A unit's records and removals, in id order.
pub(super) struct Changes<'a>(Vec<(TaskId, Option<&'a Record>)>);

pub(super) fn changes<'a>(records: impl Iterator<Item = &'a Record>, removed: &[TaskId]) -> Changes<'a> {
    let removed = removed.iter().map(|&id| (id, None));
    let mut all: Vec<_> = records.map(|record| (record.id, Some(record))).chain(removed).collect();
    all.sort_by_key(|(id, _)| *id);
    Changes(all)
}

impl Changes<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn by_bundle(&self) -> impl Iterator<Item = Change<'_>> {
        self.0.chunk_by(|(a, _), (b, _)| a.0 / SIZE == b.0 / SIZE).map(Change)
    }
}

/// What a unit changes in one bundle.
pub(super) struct Change<'a>(&'a [(TaskId, Option<&'a Record>)]);

impl Change<'_> {
    pub fn number(&self) -> u64 {
        self.0[0].0.0 / SIZE
    }

    /// Whether nothing of the old bundle is kept, so that it need not be read.
    pub fn is_whole(&self) -> bool {
        self.0.len() == SIZE as usize
    }

    /// The first byte of each frame that it replaces or removes, for a store that merges bundles itself.
    #[cfg(feature = "redis")]
    pub fn slots(&self) -> impl Iterator<Item = u8> {
        self.0.iter().map(|(id, _)| slot(*id) as u8)
    }

    /// Appends the new bundle to `bytes`, each record with the `input` given for it. If that is nothing, the
    /// bundle is to be deleted.
    pub fn apply(&self, old: Bundle<'_>, input: impl Fn(&Record) -> &Text, bytes: &mut Vec<u8>) -> Result<()> {
        let mut changes = self.0.iter().peekable();
        for (at, kept) in old.frames()?.into_iter().enumerate() {
            match changes.next_if(|(id, _)| slot(*id) == at) {
                None => bytes.extend_from_slice(kept.unwrap_or_default()),
                Some((_, None)) => {}
                Some((_, Some(record))) => {
                    let start = bytes.len();
                    bytes.extend_from_slice(&[at as u8, 0, 0, 0, 0]);
                    store::encode_into(&record.with_input(input(record)), bytes)?;
                    let len = (bytes.len() - start - HEADER) as u32;
                    bytes[start + 1..start + HEADER].copy_from_slice(&len.to_le_bytes());
                }
            }
        }
        Ok(())
    }
}

fn slot(id: TaskId) -> usize {
    (id.0 % SIZE) as usize
}
