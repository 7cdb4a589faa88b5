//! Reads several indexes as one, in the order of their positions.

use super::overlay::Overlay;
use super::stream::{Source, Stream};
use crate::Result;
use crate::store::{Entry, Position, Scan};
use crate::task::Direction;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Makes these scans of these indexes. They share their reads.
pub(super) fn scan<'a>(
    overlay: &mut Overlay,
    scans: impl Iterator<Item = (&'a Scan<'a>, Vec<Source>)>,
) -> Result<Vec<Vec<Entry>>> {
    let merge = |(scan, sources): (&Scan, Vec<Source>)| Merge {
        streams: sources.into_iter().flat_map(|source| Stream::open(source, scan)).collect(),
        direction: scan.direction,
        limit: scan.limit,
        found: Vec::new(),
    };
    let mut merges: Vec<_> = scans.map(merge).collect();
    while merges.iter().any(Merge::is_starved) {
        let starved = merges.iter_mut().filter(|merge| merge.is_starved());
        Stream::refill(overlay, starved.flat_map(Merge::shares))?;
        merges.iter_mut().filter(|merge| !merge.is_starved()).for_each(Merge::advance);
    }
    Ok(merges.into_iter().map(|merge| merge.found).collect())
}

struct Merge {
    streams: Vec<Stream>,
    direction: Direction,
    limit: usize,
    found: Vec<Entry>,
}

impl Merge {
    fn is_starved(&self) -> bool {
        self.found.len() < self.limit && self.streams.iter().any(Stream::is_starved)
    }

    /// Each stream, with its share of the tasks that are still wanted.
    fn shares(&mut self) -> impl Iterator<Item = (&mut Stream, usize)> {
        self.streams.retain(|stream| stream.is_starved() || stream.head().is_some());
        let share = (self.limit - self.found.len()) / self.streams.len();
        self.streams.iter_mut().map(move |stream| (stream, share))
    }

    /// Takes tasks until it has enough, or a stream must read.
    fn advance(&mut self) {
        let direction = self.direction;
        let head = |index: usize, stream: &Stream| Some(Reverse((order(stream.head()?, direction), index)));
        let heads = self.streams.iter().enumerate().filter_map(|(index, stream)| head(index, stream));
        let mut heads: BinaryHeap<_> = heads.collect();
        while self.found.len() < self.limit
            && let Some(Reverse((_, index))) = heads.pop()
        {
            let stream = &mut self.streams[index];
            self.found.extend(stream.pop());
            if stream.is_starved() {
                return;
            }
            heads.extend(head(index, stream));
        }
    }
}

/// The next position in this direction has the least of these.
fn order(position: Position, direction: Direction) -> Position {
    match direction {
        Direction::Forward => position,
        Direction::Backward => Position { rank: !position.rank, turn: !position.turn, seq: !position.seq },
    }
}
