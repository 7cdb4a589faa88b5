//! Format 1's indexes of tasks.
//!
//! Tasks with consecutive seqs and ids share a cell. Its key ends with the last seq, and it holds the first id and
//! their number.

use super::cells::{self, Space};
use super::source::{MOST_ITEMS, Source};
use crate::store::{self, Key};
use crate::task::record::Seq;
use crate::{Result, TaskId};

pub(crate) struct Indexed {
    /// The key that it would have in a cell of its own.
    pub key: Key,
    pub id: TaskId,
    pub seq: Seq,
}

/// The next tasks of an index, after the one with this key.
pub(crate) fn next(old: &dyn Source, space: Space, after: &[u8]) -> Result<Vec<Indexed>> {
    let mut tasks = Vec::new();
    for (key, value) in cells::next(old, space, after)? {
        let out_of_bounds = || store::damaged("an entry of the index is out of bounds");
        let (first_id, len): (u64, u64) = store::decode(&value)?;
        let (stem, _) = key.split_last_chunk::<8>().ok_or_else(out_of_bounds)?;
        let last_seq = key.last_number();
        let more = len.checked_sub(1).filter(|_| first_id.checked_add(len).is_some());
        let first_seq = more.and_then(|more| last_seq.checked_sub(more)).ok_or_else(out_of_bounds)?;

        let from = match after.split_last_chunk() {
            Some((other, seq)) if other == stem => first_seq.max(u64::from_be_bytes(*seq) + 1),
            _ => first_seq,
        };
        tasks.extend((from..=last_seq).take(MOST_ITEMS - tasks.len()).map(|seq| Indexed {
            key: Key::from_bytes(stem).number(seq),
            id: TaskId(first_id + (seq - first_seq)),
            seq: Seq(seq),
        }));
    }
    Ok(tasks)
}
