//! Guesses what a node's next unit will ask for, so that its first round trip can bring it all.

use super::query::Query;
use super::view::Footprint;
use crate::store::{Key, Walk};
use crate::task::Name;

/// How many reads are kept track of. Those that a node makes in every turn come early and are few.
pub(super) const MOST_READS: usize = 48;

/// A small read.
#[derive(Clone, PartialEq)]
pub(super) enum Read {
    Cell(Key),
    Walk(Walk),
    Tally(Name),
    AllTallies,
}

#[derive(Default)]
pub(super) struct Habits {
    /// Each with a bit for each of the last four units, set if that one made it.
    reads: Vec<(Read, u8)>,
    /// How many numbers each of the last two units reserved.
    reserved: [u64; 2],
}

impl Habits {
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
        self.reserved = [self.reserved[1], footprint.reserved.iter().map(|range| range.end - range.start).sum()];
    }

    /// A wrong guess costs a little reading, or a gap in the ids.
    pub fn guess(&self) -> Query {
        let mut query = Query { reserve: self.reserved[0].min(self.reserved[1]), ..Query::default() };
        for (read, _) in self.reads.iter().filter(|(_, made)| made.count_ones() >= 2) {
            match read.clone() {
                Read::Cell(key) => query.cells.push(key),
                Read::Walk(walk) => query.walks.push(walk),
                Read::Tally(kind) => query.tallies.push(kind),
                Read::AllTallies => query.all_tallies = true,
            }
        }
        query
    }
}
