//! Delays, back-offs and deadlines falling due, whatever the clock does.

use super::chores::{self, Chore};
use super::keys::{self, Mark};
use super::merge::Merge;
use super::place::Shelf;
use super::{STEP, Unit, firings, life, query, wait};
use crate::Result;
use crate::task::record::{Phase, Seq};
use crate::task::{Direction, Name, Wake};
use crate::time::Time;
use std::time::Duration;

/// A clock that steps back by less than this delays timers by no more than that.
pub(super) const JUMP: Duration = Duration::from_secs(1);
/// Each node finds a jump for itself, by its next heartbeat at the latest, and so within this long of the first.
const SAME_JUMP: Duration = Duration::from_secs(10);

/// Makes due a step's worth of these kinds' tasks whose time has come, and notes when the next one's comes.
pub(crate) fn fire(unit: &mut Unit, kinds: &[Name]) -> Result<()> {
    let tallies = unit.tallies(Some(kinds))?;
    firings::watch(unit, &tallies)?;
    let mut timers = Merge::open(unit, query::stocked_in(&tallies, &Shelf::TIMED))?;
    let mut due = Vec::new();
    while let Some((_, run)) = timers.next(unit)? {
        let room = if Time(run.order()) <= unit.now { STEP - due.len() } else { 0 };
        due.extend(run.ids().take(room));
        if run.len > room as u64 {
            unit.effects.wake_by(Time(run.order()));
            break;
        }
    }
    let due = unit.indexed(due)?;
    let sleepers = due.iter().map(|&task| matches!(unit[task].phase, Phase::Suspended(_)).then_some(task));
    let (now, later) = due.split_at(unit.announceable(sleepers));
    if !later.is_empty() {
        unit.effects.wake_by(unit.now);
    }
    // A retry goes behind those that are waiting. One that has kept its slot is first in a strict group.
    let rejoins = |&task: &_| matches!(unit[task].phase, Phase::Deferred(_)) && unit[task].more().slot.is_none();
    let retries: Vec<super::Task> = now.iter().copied().filter(rejoins).collect();
    if !retries.is_empty() {
        let turns = unit.reserve(retries.len() as u64)?..;
        retries.into_iter().zip(turns).for_each(|(task, turn)| unit[task].more_mut().rejoined = Some(Seq(turn)));
    }
    for &task in now {
        match unit[task].phase {
            Phase::Suspended(_) => wait::wake(unit, task, Wake::Time)?,
            _ => life::enqueue(unit, task)?,
        }
    }
    Ok(())
}

/// Call with a time that the clock has shown before. If it has been set back since, the delays that
/// were running begin again, rather than last until it has caught up.
pub(crate) fn check_clock(unit: &mut Unit, earlier: Time) -> Result<()> {
    if earlier.since(unit.now) <= JUMP {
        return Ok(());
    }
    // A new mark ends every lock's lease, and those taken since this jump was first found must stand.
    let found: Option<Time> = unit.cells.get(keys::mark(Mark::SetBack))?;
    if found.is_none_or(|found| !(found..found.plus(SAME_JUMP)).contains(&unit.now)) {
        unit.cells.put(keys::mark(Mark::SetBack), &unit.now)?;
    }
    chores::add(unit, &Chore::Rewind(None))?;
    chores::add(unit, &Chore::Reschedule(Name::default()))
}

/// Looks at up to `limit` timers past `after`. Returns how many.
pub(super) fn rewind(unit: &mut Unit, after: Option<&[u8]>, limit: usize) -> Result<usize> {
    let shelves = query::stocked(unit, None, &Shelf::TIMED)?;
    let found = Merge::resume(unit, shelves, Direction::Forward, after)?.take(unit, limit)?;
    if let Some((_, position)) = found.last().filter(|_| found.len() == limit) {
        chores::add(unit, &Chore::Rewind(Some(position.to_vec())))?;
    }
    let now = unit.now;
    for task in unit.indexed(found.iter().map(|(id, _)| *id))? {
        let mut phase = unit[task].phase;
        if let Phase::Scheduled(timer) | Phase::Deferred(timer) | Phase::Throttled(timer) | Phase::Suspended(timer) =
            &mut phase
            && timer.since > now
        {
            *timer = timer.rewound(now);
            unit[task].phase = phase;
        }
    }
    Ok(found.len())
}
