//! Guesses what a node's next unit will ask for, so that its first round trip can bring it all.

use super::footprint::{Footprint, Read};
use super::query::Query;
use crate::backend::ordered::bundle::Edits;
use crate::backend::ordered::{Changes, Walk, is_bulky};
use crate::store::Key;

/// An edit of more bundles or cells than this is not followed up: beside its size, round trips matter little.
const SMALL_EDIT: usize = 32;

#[derive(Default)]
pub(super) struct ReadAhead {
    /// Each with a bit for each of the last four units, set if that one made it.
    reads: Vec<(Read, u8)>,
    /// How many numbers each of the last two units reserved.
    reserved: [u64; 2],
    /// What the last edit wrote. A node soon comes back to that: a claim is followed by its outcome.
    bundles: Vec<u64>,
    neighbours: Vec<Walk>,
}

impl ReadAhead {
    pub fn note(&mut self, footprint: &Footprint) {
        self.reads.retain_mut(|(_, made)| {
            *made = *made << 1 & 0b1111;
            *made != 0
        });
        for read in &footprint.reads {
            match self.reads.iter_mut().find(|(known, _)| known == read) {
                Some((_, made)) => *made |= 1,
                None => self.reads.push((read.clone(), 1)),
            }
        }
        self.reserved = [self.reserved[1], footprint.reserved_count()];
    }

    pub fn note_edit(&mut self, writes: &Changes) {
        self.bundles = Edits::new(writes.records.iter(), &[]).by_bundle().map(|change| change.number()).collect();
        // An index entry is looked for among those whose keys differ only in their last number.
        let put = writes.values.iter().filter(|(key, value)| value.is_some() && !is_bulky(key));
        let stems = put.filter_map(|(key, _)| key.split_last_chunk::<8>()).filter(|(stem, _)| !stem.is_empty());
        self.neighbours = stems.take(SMALL_EDIT + 1).map(|(stem, _)| Walk::under(Key::from_bytes(stem), 8)).collect();
        if self.bundles.len().max(self.neighbours.len()) > SMALL_EDIT {
            self.forget_edit();
        }
        self.neighbours.dedup();
    }

    pub fn forget_edit(&mut self) {
        self.bundles.clear();
        self.neighbours.clear();
    }

    /// A wrong guess costs a little reading, or a gap in the ids.
    pub fn guess(&self) -> Query {
        let mut query = Query { reserve: self.reserved[0].min(self.reserved[1]), ..Query::default() };
        for (read, _) in self.reads.iter().filter(|(_, made)| made.count_ones() >= 2) {
            match read.clone() {
                Read::Cell(key) => query.cells.push(key),
                Read::Walk(walk) => query.walks.push(walk),
                Read::Counters(kind) => query.counters.push(kind),
                Read::AllCounters => query.all_counters = true,
            }
        }
        query.bundles.clone_from(&self.bundles);
        query.walks.extend_from_slice(&self.neighbours);
        query
    }
}
