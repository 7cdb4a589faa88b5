//! Turning format 1's chores into maintenance jobs.

use super::cells::decode_or_warn;
use super::format1::cells::{self, Chore, Space};
use super::format1::{MOST_ITEMS, Source};
use super::progress::{Cancel, Progress, Stage};
use crate::Result;
use crate::rules::Unit;
use crate::rules::jobs::{self, Job};
use crate::rules::life::cancel;
use crate::rules::upkeep::damage;
use crate::store::{Index, Position, Scan};
use crate::task::Direction;
use crate::task::record::{Cancellation, Seq};

/// Copies the next chores, up to a cancel that no job can stand for.
pub(super) fn copy(unit: &mut Unit, old: &dyn Source, after: &[u8]) -> Result<Progress> {
    let mut progress = Progress::start_of(Stage::Done);
    for (key, value) in cells::next(old, Space::Chore, after)? {
        progress = Progress { stage: Stage::Chores, after: key.to_vec() };
        let Some(chore) = decode_or_warn(&key, &value) else { continue };
        let job = match chore {
            Chore::Cancel { parent, after, before } => {
                let cancel = Cancel { parent, after, before };
                if is_overtaken(unit, cancel)? {
                    return Ok(Progress { stage: Stage::Cancel(cancel), ..progress });
                }
                Job::Cancel(parent, Some(position(after)))
            }
            Chore::TellWatchers(id) => Job::TellWaiters(id),
            Chore::Recover(node, blame) => Job::Recover(node, blame),
            // Every task has just been put under its kind's limits.
            Chore::Regroup | Chore::Refile => continue,
            Chore::Rewind => Job::RewindTimers(None),
            Chore::Purge(id, removal) => Job::Purge(id, removal, None),
            Chore::Reschedule(after) => Job::RewindSchedules(after),
        };
        jobs::add(unit, &job)?;
    }
    Ok(progress)
}

/// Does a step of a cancel, and returns the stage that comes next.
pub(super) fn cancel_now(unit: &mut Unit, cancel: Cancel) -> Result<Stage> {
    let scan = Scan::new(Index::Children(cancel.parent), MOST_ITEMS).after(Some(position(cancel.after)));
    let mut entries = unit.scan(scan)?;
    entries.retain(|entry| entry.position.seq < cancel.before.0);
    let Some(last) = entries.last() else { return Ok(Stage::Chores) };
    let children: Vec<_> = damage::load(unit, &entries)?.into_iter().flatten().collect();
    cancel::cancel(unit, &children, Some(Cancellation(cancel.before.0)))?;
    Ok(Stage::Cancel(Cancel { after: Seq(last.position.seq), ..cancel }))
}

/// Whether the parent has been queued again since. A job would then cancel the children of its later run too.
fn is_overtaken(unit: &mut Unit, cancel: Cancel) -> Result<bool> {
    let Some(parent) = unit.find(cancel.parent)? else { return Ok(false) };
    if unit[parent].end().is_none() && !unit[parent].extra().cancel_requested {
        return Ok(true);
    }
    let newest = Scan { direction: Direction::Backward, ..Scan::new(Index::Children(cancel.parent), 1) };
    Ok(unit.scan(newest)?.iter().any(|child| child.position.seq >= cancel.before.0))
}

fn position(seq: Seq) -> Position {
    Position { seq: seq.0, ..Position::default() }
}
