//! One index, read a few ranges at a time and given out a task at a time.

use super::layout;
use super::map::{Mode, Walk};
use super::overlay::Overlay;
use super::range::Members;
use crate::store::{self, Entry, Key, Position, Scan, State, Value};
use crate::task::record::Seq;
use crate::task::{Direction, Name};
use crate::{Result, TaskId};
use std::collections::VecDeque;

/// Ranges may be long or single, so the first read of a long scan is short.
const FIRST_READ: usize = 8;

/// An index, with what it tells of each task in it.
#[derive(Clone)]
pub(super) struct Source {
    pub index: Key,
    pub kind: Name,
    pub state: Option<State>,
}

/// It reads ahead, so the index must not change while it is in use.
pub(super) struct Stream {
    source: Source,
    direction: Direction,
    after: Option<Position>,
    /// Each with its first position.
    ranges: VecDeque<(Position, Members)>,
    /// What has not been read yet.
    rest: Option<Walk>,
    /// How many tasks the ranges of the last read had on average.
    density: usize,
}

impl Stream {
    /// The streams that together have the scan's part of the index. Nothing is read yet.
    pub fn open(source: Source, scan: &Scan) -> impl Iterator<Item = Self> + use<> {
        let key = |position: Position| layout::stem(source.index.clone(), position).number(position.seq);
        let from = key(Position { rank: *scan.ranks.start(), turn: 0, seq: 0 });
        let to = key(Position { rank: *scan.ranks.end(), turn: u64::MAX, seq: u64::MAX });
        let mut walk = Walk { direction: scan.direction, ..Walk::between(from, to, scan.limit.min(FIRST_READ)) };
        let mut straddler = None;
        match (scan.after.map(key), scan.direction) {
            (None, _) => {}
            (Some(after), Direction::Forward) => walk.from = walk.from.max(after.successor()),
            (Some(after), Direction::Backward) => {
                // The range that holds the position has its key at or beyond it.
                let from = after.clone().max(walk.from.clone());
                straddler = Some(Walk::between(from, walk.to.clone(), 1));
                walk.to = walk.to.min(after);
            }
        }
        let (direction, after) = (scan.direction, scan.after);
        let stream = move |walk| Self {
            source: source.clone(),
            direction,
            after,
            ranges: VecDeque::new(),
            rest: Some(walk),
            density: 0,
        };
        [walk].into_iter().chain(straddler).map(stream)
    }

    pub fn in_mode(mut self, mode: Mode) -> Self {
        self.rest.iter_mut().for_each(|rest| rest.mode = mode);
        self
    }

    /// The position of its next task, among those that have been read.
    #[inline]
    pub fn head(&self) -> Option<Position> {
        let (first, members) = self.ranges.front()?;
        Some(match self.direction {
            Direction::Forward => *first,
            Direction::Backward => Position { seq: first.seq + members.len - 1, ..*first },
        })
    }

    /// Whether it must read before its head is known.
    #[inline]
    pub fn is_starved(&self) -> bool {
        self.ranges.is_empty() && self.rest.is_some()
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Entry> {
        let position = self.head()?;
        let (first, members) = self.ranges.front_mut()?;
        let entry = Entry {
            id: TaskId(members.first.0 + (position.seq - first.seq)),
            position,
            state: self.source.state,
            kind: self.source.kind.clone(),
            seq: Seq(position.seq.wrapping_sub(members.lag)),
            parent: members.parent,
            slot_in: members.slot_in.clone(),
        };
        members.len -= 1;
        if members.len == 0 {
            self.ranges.pop_front();
        } else if self.direction == Direction::Forward {
            first.seq += 1;
            members.first.0 += 1;
        }
        Some(entry)
    }

    /// Reads on in each of these streams that runs low, all at once. About so many more tasks are wanted of each.
    pub fn refill<'a>(overlay: &mut Overlay, streams: impl Iterator<Item = (&'a mut Self, usize)>) -> Result<()> {
        let mut low = Vec::new();
        let mut walks = Vec::new();
        for (stream, wanted) in streams.filter(|(stream, _)| stream.ranges.len() < FIRST_READ) {
            let Some(rest) = &mut stream.rest else { continue };
            if rest.mode == Mode::Take {
                // What it takes is kept from others, so it takes none ahead.
                if !stream.ranges.is_empty() {
                    continue;
                }
                rest.limit = wanted.max(1);
            } else if let Some(ranges) = wanted.checked_div(stream.density) {
                rest.limit = ranges.saturating_add(rest.limit);
            }
            walks.push(rest.clone());
            low.push(stream);
        }
        low.into_iter().zip(overlay.walk(walks)?).try_for_each(|(stream, found)| stream.fill(found))
    }

    fn fill(&mut self, found: Vec<(Key, Value)>) -> Result<()> {
        let Some(mut rest) = self.rest.take() else { return Ok(()) };
        let mut tasks = 0usize;
        let mut counted = 0;
        for (key, value) in &found {
            // The unit's own ranges may follow, and tasks that have not been taken yet may come before them.
            if counted >= rest.limit {
                break;
            }
            let last = key.get(self.source.index.len()..).and_then(layout::position);
            let last = last.ok_or_else(|| store::damaged("a key of the index is cut short"))?;
            let (seq, members) = Members::decode(last.seq, value)?;
            let first = Position { seq, ..last };
            tasks = tasks.saturating_add(members.len as usize);
            counted = if rest.mode == Mode::Take { tasks } else { counted + 1 };
            match self.direction {
                Direction::Forward => rest.from = key.clone().successor(),
                // By the next read, another unit may have split this range.
                Direction::Backward => rest.to = layout::stem(self.source.index.clone(), first).number(seq),
            }
            self.ranges.extend(self.past_cursor(first, members));
        }
        self.density = tasks / found.len().max(1);
        let may_have_more = counted >= rest.limit.max(1) && rest.direction == self.direction;
        self.rest = may_have_more.then_some(rest);
        Ok(())
    }

    /// The part of a range that the scan has not been over.
    fn past_cursor(&self, first: Position, members: Members) -> Option<(Position, Members)> {
        let Some(after) = self.after else { return Some((first, members)) };
        let holds_cursor = Position { seq: after.seq, ..first } == after && first.seq <= after.seq;
        match self.direction {
            Direction::Forward if holds_cursor => {
                let seen = after.seq - first.seq + 1;
                let rest = Members { first: TaskId(members.first.0 + seen), len: members.len - seen, ..members };
                Some((Position { seq: after.seq + 1, ..first }, rest))
            }
            Direction::Forward => Some((first, members)),
            Direction::Backward if first >= after => None,
            Direction::Backward if holds_cursor => {
                Some((first, Members { len: members.len.min(after.seq - first.seq), ..members }))
            }
            Direction::Backward => Some((first, members)),
        }
    }
}
