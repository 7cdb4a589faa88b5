//! Going through an index a step at a time.

use super::upkeep::damage;
use super::{Task, Unit};
use crate::Result;
use crate::store::{Position, Scan};

/// As many of the scan's tasks as one step may announce, and where to go on if there may be more.
pub(super) fn step(unit: &mut Unit, scan: Scan) -> Result<(Vec<Task>, Option<Position>)> {
    let limit = scan.limit;
    let entries = unit.scan(scan)?;
    let tasks = damage::load(unit, &entries)?;
    let count = unit.announceable(tasks.iter().copied());
    let may_have_more = entries.len() == limit || count < entries.len();
    let next = entries[..count].last().filter(|_| may_have_more).map(|last| last.position);
    Ok((tasks.into_iter().take(count).flatten().collect(), next))
}
