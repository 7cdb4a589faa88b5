//! Takes ready tasks in the order that [`ReadyQuery`] gives.

use super::map::Mode;
use super::overlay::Overlay;
use super::stream::{Source, Stream};
use crate::Result;
use crate::store::{Index, Position, ReadyQuery, ReadyTask, Scan, State, TURN_LENGTH};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Each kind comes with its two indexes of ready tasks.
pub(super) fn take<'a>(
    overlay: &mut Overlay,
    kinds: impl Iterator<Item = (&'a ReadyQuery<'a>, Vec<Source>)>,
    most: usize,
) -> Result<Vec<ReadyTask>> {
    let mode = if overlay.map.overlapping().is_some() { Mode::Take } else { Mode::Read };
    let kinds = kinds.enumerate().map(|(index, (query, sources))| Kind::new(index, query, sources, mode));
    let mut kinds: Vec<_> = kinds.collect();
    let mut taken = Vec::new();
    while taken.len() < most && kinds.iter().any(Kind::is_starved) {
        let share =
            (most - taken.len()) / kinds.iter().filter(|kind| kind.is_starved() || kind.order().is_some()).count();
        Stream::refill(overlay, kinds.iter_mut().flat_map(|kind| kind.streams(share)))?;
        let heads = kinds.iter().enumerate().filter_map(|(index, kind)| Some(Reverse((kind.order()?, index))));
        let mut heads: BinaryHeap<_> = heads.collect();
        while taken.len() < most
            && let Some(Reverse((_, index))) = heads.pop()
        {
            let kind = &mut kinds[index];
            taken.extend(kind.pop());
            if kind.is_starved() {
                break;
            }
            heads.extend(kind.order().map(|order| Reverse((order, index))));
        }
    }
    Ok(taken)
}

struct Kind<'a> {
    index: usize,
    query: &'a ReadyQuery<'a>,
    left: usize,
    with_group: Option<Stream>,
    without_group: Option<Stream>,
    /// The priority and turn of the last task without a group that had to take turns.
    last_turn: Option<(i32, u64)>,
}

/// Which task of a kind is next.
#[derive(Clone, Copy)]
enum Next {
    WithGroup(Position),
    /// With its turn, if it has to take turns.
    WithoutGroup(Position, Option<u64>),
}

impl<'a> Kind<'a> {
    fn new(index: usize, query: &'a ReadyQuery<'a>, sources: Vec<Source>, mode: Mode) -> Self {
        let mut kind = Self { index, query, left: query.most, with_group: None, without_group: None, last_turn: None };
        let scan = Scan::new(Index::States(None, &State::READY), usize::MAX);
        for source in sources {
            let stream =
                if source.state == Some(State::Ready) { &mut kind.without_group } else { &mut kind.with_group };
            *stream = Stream::open(source, &scan).next().map(|stream| stream.in_mode(mode));
        }
        kind
    }

    #[inline]
    fn is_starved(&self) -> bool {
        self.left > 0 && self.with_group.iter().chain(&self.without_group).any(Stream::is_starved)
    }

    fn streams(&mut self, share: usize) -> impl Iterator<Item = (&mut Stream, usize)> {
        let left = self.left;
        let streams = self.with_group.iter_mut().chain(&mut self.without_group);
        streams.filter(move |_| left > 0).map(move |stream| (stream, share.min(left)))
    }

    #[inline]
    fn next(&self) -> Option<Next> {
        let with_group = self.with_group.as_ref().and_then(Stream::head);
        let Some(plain) = self.without_group.as_ref().and_then(Stream::head) else {
            return with_group.map(Next::WithGroup);
        };
        let priority = plain.priority();
        let Some(rival) = with_group.filter(|rival| rival.priority() >= priority) else {
            return Some(Next::WithoutGroup(plain, None));
        };
        let turn = match self.last_turn {
            Some((last_priority, last)) if last_priority == priority => last.saturating_add(TURN_LENGTH),
            _ => self.query.rotation.next_without_group(priority),
        };
        let rival_is_first = rival.priority() > priority || (rival.turn, rival.seq) < (turn, plain.seq);
        Some(if rival_is_first { Next::WithGroup(rival) } else { Next::WithoutGroup(plain, Some(turn)) })
    }

    /// How its next task compares with those of other kinds.
    #[inline]
    fn order(&self) -> Option<(u64, u64)> {
        let (Next::WithGroup(position) | Next::WithoutGroup(position, _)) = self.next().filter(|_| self.left > 0)?;
        Some((position.rank, position.seq))
    }

    #[inline]
    fn pop(&mut self) -> Option<ReadyTask> {
        let (stream, turn) = match self.next()? {
            Next::WithGroup(position) => (&mut self.with_group, Some(position.turn)),
            Next::WithoutGroup(position, turn) => {
                self.last_turn = turn.map(|turn| (position.priority(), turn));
                (&mut self.without_group, turn)
            }
        };
        self.left -= 1;
        Some(ReadyTask { kind: self.index, entry: stream.as_mut()?.pop()?, turn })
    }
}
