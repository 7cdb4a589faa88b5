//! Delays, back-offs and deadlines falling due.

use crate::Result;
use crate::rules::upkeep::damage;
use crate::rules::workflow::wait;
use crate::rules::{STEP, Task, Unit};
use crate::store::address::{self, Fact};
use crate::store::{Entry, Index, Scan, State};
use crate::task::record::{Phase, Seq};
use crate::task::{Name, Wake};
use crate::time::Time;

/// How long a node leaves timers to another that is firing them.
pub(super) const LEFT_TO_PEER: std::time::Duration = std::time::Duration::from_millis(50);

/// When the first timer of these kinds is due.
pub(crate) fn next(unit: &mut Unit, kinds: &[Name]) -> Result<Option<Time>> {
    Ok(first(unit, kinds)?.map(|entry| Time(entry.position.rank)))
}

fn first(unit: &mut Unit, kinds: &[Name]) -> Result<Option<Entry>> {
    Ok(unit.scan(Scan::new(Index::States(Some(kinds), &State::TIMED), 1))?.pop())
}

/// Makes due a step's worth of these kinds' tasks whose time has come, and notes when the next one's comes.
pub(crate) fn fire(unit: &mut Unit, kinds: &[Name]) -> Result<()> {
    let Some(first) = first(unit, kinds)? else { return Ok(()) };
    if Time(first.position.rank) > unit.now {
        unit.effects.wake_by(Time(first.position.rank));
        return Ok(());
    }
    if !unit.cells.transaction.try_reserve(address::fact(Fact::Timers).item(&first.kind))? {
        unit.effects.wake_by(unit.now.plus(LEFT_TO_PEER));
        return Ok(());
    }
    let timers = Index::States(Some(kinds), &State::TIMED);
    let scans = [Scan::new(timers, STEP).ranks(0..=unit.now.0), Scan::new(timers, 1).ranks(unit.now.0 + 1..=u64::MAX)];
    let [entries, later] = unit.scan_all(&scans)?.try_into().unwrap_or_default();
    let due: Vec<_> = damage::load(unit, &entries)?.into_iter().flatten().collect();
    let sleepers = due.iter().map(|&task| matches!(unit[task].phase, Phase::Suspended(_)).then_some(task));
    let count = unit.announceable(sleepers);
    if entries.len() == STEP || count < due.len() {
        unit.effects.wake_by(unit.now);
    }
    later.iter().for_each(|entry| unit.effects.wake_by(Time(entry.position.rank)));

    let mut retries: Vec<Task> = Vec::new();
    for &task in &due[..count] {
        match unit[task].phase {
            Phase::Suspended(_) => wait::wake(unit, task, Wake::Time)?,
            Phase::BackingOff(_) => retries.push(task),
            // It was only keeping the time. The first on its group's wait list goes next, which may be another by now.
            Phase::Throttled(_) => unit[task].extra_mut().has_slot = false,
            _ => {}
        }
        unit[task].phase = Phase::Ready;
    }
    if !retries.is_empty() {
        // A retry goes behind those that are waiting.
        let seqs = unit.new_numbers(retries.len() as u64)?..;
        retries.into_iter().zip(seqs).for_each(|(task, seq)| unit[task].extra_mut().rejoined = Some(Seq(seq)));
    }
    Ok(())
}
