//! What happens when the clock is set back.

use super::damage;
use crate::Result;
use crate::rules::Unit;
use crate::rules::jobs::{self, Job};
use crate::store::address::{self, Fact};
use crate::store::{Index, Position, Scan, State};
use crate::task::Name;
use crate::task::record::Phase;
use crate::time::Time;
use std::time::Duration;

/// A clock that steps back by less than this delays timers by no more than that.
pub(crate) const JUMP: Duration = Duration::from_secs(1);
/// Each node finds a jump for itself, by its next heartbeat at the latest, and so within this long of the first.
const SAME_JUMP: Duration = Duration::from_secs(10);

/// Call with a time that the clock has shown before. If it has been set back since, the delays that
/// were running begin again, rather than last until it has caught up.
pub(crate) fn check(unit: &mut Unit, earlier: Time) -> Result<()> {
    if earlier.since(unit.now) <= JUMP {
        return Ok(());
    }
    // A new mark ends every lock's lease, and those taken since this jump was first found must stand.
    let found: Option<Time> = unit.cells.get(address::fact(Fact::SetBack))?;
    if found.is_none_or(|found| !(found..found.plus(SAME_JUMP)).contains(&unit.now)) {
        unit.cells.put(address::fact(Fact::SetBack), &unit.now)?;
    }
    jobs::add(unit, &Job::RewindTimers(None))?;
    jobs::add(unit, &Job::RewindSchedules(Name::default()))
}

/// Looks at up to `limit` timers past `after`. Returns how many.
pub(super) fn rewind_timers(unit: &mut Unit, after: Option<Position>, limit: usize) -> Result<usize> {
    let entries = unit.scan(Scan::new(Index::States(None, &State::TIMED), limit).after(after))?;
    if let Some(last) = entries.get(limit - 1) {
        jobs::add(unit, &Job::RewindTimers(Some(last.position)))?;
    }
    for task in damage::load(unit, &entries)?.into_iter().flatten() {
        let mut phase = unit[task].phase;
        if let Phase::Scheduled(timer) | Phase::BackingOff(timer) | Phase::Throttled(timer) | Phase::Suspended(timer) =
            &mut phase
            && timer.since > unit.now
        {
            *timer = timer.rewound(unit.now);
            unit[task].phase = phase;
        }
    }
    Ok(entries.len())
}
