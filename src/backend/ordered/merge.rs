//! Walks several indexes as one, in the order of what follows their prefixes.

use super::Unit;
use super::runs::{Run, RunCell};
use crate::store::{Key, Walk};
use crate::task::Direction;
use crate::{Result, TaskId};
use std::collections::{BTreeSet, VecDeque};

/// It reads ahead, so the indexes must not change while it is in use.
pub(super) struct Merge {
    lanes: Vec<Lane>,
    /// The position of each lane's next run.
    heads: BTreeSet<(Key, usize)>,
    direction: Direction,
}

struct Lane {
    prefix_len: usize,
    runs: VecDeque<Run>,
    /// What has not been read yet.
    rest: Option<Walk>,
}

impl Merge {
    /// Begins at the front of each index.
    pub fn open(unit: &mut Unit, prefixes: Vec<Key>) -> Result<Self> {
        Self::resume(unit, prefixes, Direction::Forward, None)
    }

    /// Begins just past `after`, a position that [`Merge::take`] gave.
    pub fn resume(unit: &mut Unit, prefixes: Vec<Key>, direction: Direction, after: Option<&[u8]>) -> Result<Self> {
        unit.settle()?;
        let mut merge = Self { lanes: Vec::with_capacity(prefixes.len()), heads: BTreeSet::new(), direction };
        let mut straddlers = Vec::new();
        for prefix in prefixes {
            let prefix_len = prefix.len();
            let mut rest = Walk { direction, ..Walk::under(prefix.clone(), 4) };
            match (after.map(|after| prefix.bytes(after)), direction) {
                (None, _) => {}
                (Some(after), Direction::Forward) => rest.from = after.successor(),
                (Some(after), Direction::Backward) => {
                    // The run that holds the position has its key at or beyond it.
                    let to = std::mem::replace(&mut rest.to, after.clone());
                    straddlers.push(Walk { from: after, to, direction: Direction::Forward, limit: 1 });
                }
            }
            merge.lanes.push(Lane { prefix_len, runs: VecDeque::new(), rest: Some(rest) });
        }
        let firsts = unit.cells.walk_all(merge.lanes.iter().filter_map(|lane| lane.rest.clone()).collect())?;
        let mut straddlers = unit.cells.walk_all::<RunCell>(straddlers)?.into_iter();
        for (index, (lane, cells)) in merge.lanes.iter_mut().zip(firsts).enumerate() {
            let straddler = straddlers.next().and_then(|mut cells| cells.pop()).map(Run::from_cell);
            lane.fill(cells);
            if let Some(after) = after {
                lane.trim(Key::from_bytes(after), direction, straddler);
            }
            merge.heads.extend(lane.head().map(|head| (head, index)));
        }
        Ok(merge)
    }

    /// The next run, and the index of the prefix that it is under.
    pub fn next(&mut self, unit: &mut Unit) -> Result<Option<(usize, Run)>> {
        let head = if self.direction == Direction::Forward { self.heads.pop_first() } else { self.heads.pop_last() };
        let Some((_, index)) = head else { return Ok(None) };
        let lane = &mut self.lanes[index];
        let run = lane.runs.pop_front();
        if lane.runs.is_empty()
            && let Some(rest) = lane.rest.clone()
        {
            lane.fill(unit.cells.walk(rest)?);
        }
        self.heads.extend(lane.head().map(|head| (head, index)));
        Ok(run.map(|run| (index, run)))
    }

    /// Takes no more from under this prefix.
    pub fn close(&mut self, index: usize) {
        if let Some(head) = self.lanes[index].head() {
            self.heads.remove(&(head, index));
        }
        self.lanes[index].runs.clear();
    }

    pub fn has_more(&self, index: usize) -> bool {
        !self.lanes[index].runs.is_empty()
    }

    /// Up to `limit` tasks, each with its position.
    pub fn take(mut self, unit: &mut Unit, limit: usize) -> Result<Vec<(TaskId, Key)>> {
        let mut tasks = Vec::new();
        while tasks.len() < limit
            && let Some((index, run)) = self.next(unit)?
        {
            let order = Key::from_bytes(&run.prefix[self.lanes[index].prefix_len..]);
            let each = run.ids().map(|id| (id, order.clone().number(run.seq.0 + (id.0 - run.id.0))));
            let room = limit - tasks.len();
            match self.direction {
                Direction::Forward => tasks.extend(each.take(room)),
                Direction::Backward => tasks.extend(each.rev().take(room)),
            }
        }
        Ok(tasks)
    }
}

impl Lane {
    fn head(&self) -> Option<Key> {
        self.runs.front().map(|run| Key::from_bytes(&run.prefix[self.prefix_len..]).number(run.end() - 1))
    }

    fn fill(&mut self, cells: Vec<(Key, RunCell)>) {
        self.rest = self.rest.take().filter(|rest| cells.len() == rest.limit);
        if let (Some(rest), Some((last, _))) = (&mut self.rest, cells.last()) {
            match rest.direction {
                Direction::Forward => rest.from = last.clone().successor(),
                Direction::Backward => rest.to = last.clone(),
            }
            // Runs may be long or single, so reads start small and grow.
            rest.limit = (rest.limit * 8).min(super::STEP);
        }
        self.runs.extend(cells.into_iter().map(Run::from_cell));
    }

    /// Cuts the run that `after` lies in down to what comes past it.
    fn trim(&mut self, after: Key, direction: Direction, straddler: Option<Run>) {
        let (order, seq) = (&after[..after.len().saturating_sub(size_of::<u64>())], after.last_number());
        let holds = |run: &Run| &run.prefix[self.prefix_len..] == order;
        let rest = match direction {
            Direction::Forward if self.runs.front().is_some_and(holds) => {
                self.runs.pop_front().and_then(|run| run.within(seq.saturating_add(1), u64::MAX))
            }
            Direction::Forward => None,
            Direction::Backward => straddler.filter(holds).and_then(|run| run.within(0, seq)),
        };
        if let Some(rest) = rest {
            self.runs.push_front(rest);
        }
    }
}
