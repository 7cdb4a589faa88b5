//! The feed: while anyone watches, each commit leaves its transitions in a ring of cells.
//!
//! The head cell exists only while there are watchers. Every commit that appends reads and writes it,
//! which puts the appends of all nodes in one order. Whoever removes the last watcher removes it all.

use super::keys::{self, Mark};
use super::{Task, Transition, Unit};
use crate::task::Name;
use crate::time::Time;
use crate::{Error, Result, Status, TaskId};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A watcher that has not renewed for this long is taken to have died.
pub(crate) const LAPSE: Duration = Duration::from_secs(10);
/// How many commits the ring holds.
const RING: u64 = 4096;
/// About how large one commit's cell may be. Its oldest transitions are left out to fit.
const CELL_BYTES: usize = 16 << 10;
/// How many cells one read takes.
const READ: u64 = 256;
/// They are all in one cell, which is not bulky and so must stay under 64 KiB.
const MOST_WATCHERS: usize = 2048;

#[derive(Serialize, Deserialize)]
struct Head {
    end: Position,
    /// Each with its last renewal, or with none if it cannot outlive the store.
    watchers: Vec<(u64, Option<Time>)>,
}

/// A place between two commits in the feed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    /// Tells this feed from one that was removed before it.
    epoch: u64,
    cells: u64,
    transitions: u64,
}

#[derive(Serialize, Deserialize)]
struct Cell {
    /// Where the feed ended after this commit.
    end: Position,
    streaks: Vec<Streak>,
}

/// The same transition of tasks with consecutive ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Streak {
    pub first: TaskId,
    pub len: u64,
    pub kind: Name,
    pub transition: Transition,
    pub status: Status,
}

/// The feed as one unit has it.
pub(super) struct Recorder {
    head: Head,
    head_changed: bool,
    streaks: Vec<Streak>,
}

impl Unit<'_> {
    /// Tells the watchers, if there are any.
    #[inline]
    pub(super) fn relay(&mut self, transition: Transition, task: Task) {
        if self.feed.is_some() {
            record(self, transition, task);
        }
    }
}

fn record(unit: &mut Unit, transition: Transition, task: Task) {
    let (id, kind, status) = (unit[task].id, unit[task].kind.clone(), Status::of(unit[task].phase));
    let Some(Recorder { streaks, .. }) = &mut unit.feed else { return };
    match streaks.last_mut() {
        Some(last)
            if (last.first.0 + last.len, last.transition, last.status, &last.kind)
                == (id.0, transition, status, &kind) =>
        {
            last.len += 1;
        }
        _ => streaks.push(Streak { first: id, len: 1, kind, transition, status }),
    }
}

/// Begins to record the unit's transitions if anyone watches. `unwatched_at` is what [`close`] gave for
/// this node's last commit: while no other node has committed, there is no need to look.
pub(crate) fn open(unit: &mut Unit, unwatched_at: Option<u64>) -> Result<()> {
    if !unit.cells.source.is_exclusive() || unwatched_at != Some(unit.foreign_version()?) {
        let head = unit.cells.get(keys::mark(Mark::Feed))?;
        unit.feed = head.map(|head| Recorder { head, head_changed: false, streaks: Vec::new() });
    }
    Ok(())
}

/// Appends what was recorded. If nobody watches, returns the foreign version at which that holds.
pub(crate) fn close(unit: &mut Unit) -> Result<Option<u64>> {
    let Some(Recorder { mut head, head_changed, mut streaks }) = unit.feed.take() else {
        return unit.foreign_version().map(Some);
    };
    let now = unit.now;
    // The clock may have jumped either way.
    head.watchers.retain(|(_, renewed)| renewed.is_none_or(|at| now.since(at).max(at.since(now)) <= LAPSE));
    if head.watchers.is_empty() {
        (0..head.end.cells.min(RING)).for_each(|slot| unit.cells.delete(keys::feed(slot)));
        unit.cells.delete(keys::mark(Mark::Feed));
        return unit.foreign_version().map(Some);
    }
    let appends = !streaks.is_empty();
    if appends {
        let slot = head.end.cells % RING;
        head.end.cells += 1;
        head.end.transitions += count(&streaks);
        let mut bytes = 0;
        let too_old = streaks.iter().rposition(|streak| {
            bytes += streak.kind.len() + 8;
            bytes > CELL_BYTES
        });
        streaks.drain(..too_old.map_or(0, |index| index + 1));
        unit.cells.put(keys::feed(slot), &Cell { end: head.end, streaks })?;
    }
    if appends || head_changed {
        unit.cells.put(keys::mark(Mark::Feed), &head)?;
    }
    Ok(None)
}

/// Adds a watcher or renews it, and returns where the feed ends. One that `lapses` must be renewed.
pub(crate) fn watch(unit: &mut Unit, watcher: u64, lapses: bool) -> Result<Position> {
    let (renewed, epoch) = (lapses.then_some(unit.now), watcher ^ unit.now.0);
    unwatch(unit, watcher);
    let feed = unit.feed.get_or_insert_with(|| Recorder {
        head: Head { end: Position { epoch, cells: 0, transitions: 0 }, watchers: Vec::new() },
        head_changed: true,
        streaks: Vec::new(),
    });
    if feed.head.watchers.len() >= MOST_WATCHERS {
        return Err(Error::invalid(format!("a store can have at most {MOST_WATCHERS} watches open")));
    }
    feed.head.watchers.push((watcher, renewed));
    Ok(feed.head.end)
}

pub(crate) fn unwatch(unit: &mut Unit, watcher: u64) {
    if let Some(feed) = &mut unit.feed {
        feed.head.watchers.retain(|(id, _)| *id != watcher);
        feed.head_changed = true;
    }
}

/// Streaks, each with how many transitions were lost just before it.
pub(crate) type Streaks = Vec<(u64, Streak)>;

/// The next streaks after `from`, and the position after them, if there are any.
pub(crate) fn read(unit: &mut Unit, from: Position) -> Result<Option<(Streaks, Position)>> {
    let Some(Head { end, .. }) = unit.cells.get(keys::mark(Mark::Feed))? else { return Ok(None) };
    // Nobody counted while there was no feed, so a lapse counts as one.
    let lapsed = end.epoch != from.epoch;
    if !lapsed && end.cells < from.cells {
        // The store has lost its newest commits. Go on from where it is, one short, so that the next is told.
        return Ok(Some((Vec::new(), Position { transitions: end.transitions.saturating_sub(1), ..end })));
    }
    let mut at = if lapsed { Position { epoch: end.epoch, cells: 0, transitions: 0 } } else { from };
    let first = at.cells.max(end.cells.saturating_sub(RING));
    let numbers = first..end.cells.min(first + READ);
    let keys: Vec<_> = numbers.clone().map(|number| keys::feed(number % RING)).collect();
    let (mut found, mut missed) = (Vec::new(), u64::from(lapsed));
    for (number, cell) in numbers.zip(unit.cells.get_all::<Cell>(&keys)?) {
        // A store whose reads are no snapshot may have moved on since the head was read.
        let Some(cell) = cell.filter(|cell| (cell.end.epoch, cell.end.cells) == (end.epoch, number + 1)) else {
            continue;
        };
        missed += cell.end.transitions.saturating_sub(at.transitions + count(&cell.streaks));
        found.extend(cell.streaks.into_iter().map(|streak| (std::mem::take(&mut missed), streak)));
        at = cell.end;
    }
    Ok((!found.is_empty()).then_some((found, at)))
}

fn count(streaks: &[Streak]) -> u64 {
    streaks.iter().map(|streak| streak.len).sum()
}
