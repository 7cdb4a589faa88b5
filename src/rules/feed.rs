//! The feed: while anyone has a watch open, each commit leaves its transitions there.
//!
//! A commit only reads who watches. The store puts the entries of all nodes in one order.

use super::Unit;
use super::unit::ChangedRange;
use crate::store::address::{self, Fact};
use crate::store::{self, FeedChange, FeedEnd};
use crate::time::Time;
use crate::{Change, Error, Result, TaskId};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A watch that has not been renewed for this long is taken to have died.
pub(crate) const LAPSE: Duration = Duration::from_secs(10);
/// About how large one commit's entry may be. Its oldest transitions are left out to fit.
const ENTRY_BYTES: usize = 16 << 10;
/// How many entries one read takes.
const READ: u64 = 256;
/// They are all in one cell, which must stay under 64 KiB.
const MOST_WATCHES: usize = 2048;

#[derive(Serialize, Deserialize)]
struct Watches {
    /// Tells this feed from one that was cleared before it.
    epoch: u64,
    /// Each with its last renewal, or with none if it cannot outlive the store.
    open: Vec<(u64, Option<Time>)>,
}

/// A place between two commits in the feed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    epoch: u64,
    end: FeedEnd,
}

pub(crate) type Changes = Box<dyn Iterator<Item = Change> + Send + Sync>;

/// Begins to record the unit's transitions if anyone watches.
pub(crate) fn open(unit: &mut Unit) -> Result<()> {
    unit.feed = unit.cells.get::<()>(address::fact(Fact::Watches))?.map(|()| Vec::new());
    Ok(())
}

/// What the unit does to the feed. Whoever finds that the last watch has gone clears it.
pub(super) fn close(unit: &mut Unit) -> Result<FeedChange> {
    let Some(mut ranges) = unit.feed.take() else { return Ok(FeedChange::None) };
    if watches(unit)?.is_none_or(|watches| watches.open.is_empty()) {
        unit.cells.delete(address::fact(Fact::Watches));
        return Ok(FeedChange::Clear);
    }
    if ranges.is_empty() {
        return Ok(FeedChange::None);
    }
    let transitions = count(&ranges);
    let mut bytes = 0;
    let too_old = ranges.iter().rposition(|range| {
        bytes += range.kind.len() + 8;
        bytes > ENTRY_BYTES
    });
    ranges.drain(..too_old.map_or(0, |index| index + 1));
    Ok(FeedChange::Append { transitions, entry: store::encode(&ranges)? })
}

/// Adds a watch or renews it, and returns where the feed ends. One that `lapses` must be renewed.
pub(crate) fn watch(unit: &mut Unit, id: u64, lapses: bool) -> Result<Position> {
    let mut watches = watches(unit)?.unwrap_or(Watches { epoch: id ^ unit.now.0, open: Vec::new() });
    watches.open.retain(|(other, _)| *other != id);
    if watches.open.len() >= MOST_WATCHES {
        return Err(Error::invalid(format!("a store can have at most {MOST_WATCHES} watches open")));
    }
    watches.open.push((id, lapses.then_some(unit.now)));
    unit.cells.put(address::fact(Fact::Watches), &watches)?;
    unit.feed.get_or_insert_default();
    Ok(Position { epoch: watches.epoch, end: unit.cells.transaction.feed(0, 0)?.end })
}

pub(crate) fn unwatch(unit: &mut Unit, id: u64) -> Result<()> {
    let Some(mut watches) = watches(unit)? else { return Ok(()) };
    watches.open.retain(|(other, _)| *other != id);
    unit.cells.put(address::fact(Fact::Watches), &watches)
}

/// The next changes after `from`, and the position after them, if there are any.
pub(crate) fn read(unit: &mut Unit, from: Position) -> Result<Option<(Changes, Position)>> {
    let Some(Watches { epoch, .. }) = watches(unit)? else { return Ok(None) };
    // Nobody counted while there was no feed, so a lapse counts as one.
    let has_lapsed = epoch != from.epoch;
    let mut at = if has_lapsed { FeedEnd::default() } else { from.end };
    let page = unit.cells.transaction.feed(at.commits, READ)?;
    if page.end.commits < at.commits {
        // The store has lost its newest commits. Go on from where it is, one short, so that the next is told.
        let end = FeedEnd { transitions: page.end.transitions.saturating_sub(1), ..page.end };
        return Ok(Some((Box::new(std::iter::empty()), Position { epoch, end })));
    }
    let mut found = Vec::new();
    let mut missed = u64::from(has_lapsed);
    for (end, entry) in page.entries {
        let ranges: Vec<ChangedRange> = store::decode(&entry)?;
        missed += end.transitions.saturating_sub(at.transitions + count(&ranges));
        found.extend(ranges.into_iter().map(|range| expand(range, std::mem::take(&mut missed))));
        at = end;
    }
    if found.is_empty() {
        return Ok(None);
    }
    Ok(Some((Box::new(found.into_iter().flatten()), Position { epoch, end: at })))
}

/// The changes of a range, of which the first comes after `missed` that were lost.
fn expand(range: ChangedRange, mut missed: u64) -> impl Iterator<Item = Change> {
    let ChangedRange { first, len, kind, transition, status } = range;
    let ids = (first.0..first.0.saturating_add(len)).map(TaskId);
    ids.map(move |id| Change { id, kind: kind.clone(), transition, status, missed: std::mem::take(&mut missed) })
}

/// Those that have not lapsed, if there is a feed.
fn watches(unit: &mut Unit) -> Result<Option<Watches>> {
    let Some(mut watches) = unit.cells.get::<Watches>(address::fact(Fact::Watches))? else { return Ok(None) };
    // The clock may have jumped either way.
    watches.open.retain(|(_, renewed)| renewed.is_none_or(|at| unit.now.since(at).max(at.since(unit.now)) <= LAPSE));
    Ok(Some(watches))
}

fn count(ranges: &[ChangedRange]) -> u64 {
    ranges.iter().map(|range| range.len).sum()
}
