//! Storing, changing and listing schedules. [`firings`](super::firings) makes their tasks.
//!
//! A schedule has three cells: its state, its task, and, unless it is paused, an entry in the
//! agenda, which is in order of time.

use crate::rules::jobs::{self, Job};
use crate::rules::{STEP, Unit};
use crate::store::{CellRange, address};
use crate::task::{Calendar, Name};
use crate::time::Time;
use crate::{Result, Schedule, ScheduleInfo, Submission, TaskId};
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub name: Name,
    pub kind: Name,
    pub schedule: Schedule,
    /// Differs for each definition, and so stands for the task.
    pub revision: u64,
    /// The size of the task's input.
    pub weight: usize,
    /// `None` while it is paused.
    pub next: Option<Time>,
    pub last: Option<(Time, TaskId)>,
    pub spent: Spent,
}

/// An entry in the agenda.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub time: Time,
    pub name: Name,
    pub kind: Name,
}

/// The times for which a pattern may have fired, and so never fires again, whatever the clock does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spent {
    /// The first time after all of them.
    end: Time,
    /// The longest span among them that had no firing. A clock that leaps ahead in error leaves one,
    /// and the schedule goes on in it when the clock is put right.
    gap: Range<Time>,
}

impl Spent {
    pub fn contains(&self, time: Time) -> bool {
        time < self.end && !self.gap.contains(&time)
    }

    pub fn add(&mut self, time: Time) {
        let after = Time(time.0 + 1);
        if self.gap.contains(&time) {
            self.gap.start = after;
        } else if self.end > Time(0) && time.since(self.end) > self.gap.end.since(self.gap.start) {
            self.gap = self.end..time;
        }
        self.end = self.end.max(after);
    }

    /// The first firing after `time` that is not spent.
    pub fn next(&self, calendar: &Calendar, time: Time) -> Time {
        let from = |start: Time| calendar.after(time.max(Time(start.0.saturating_sub(1))));
        match calendar {
            // An interval is counted afresh, so none of its firings is one that has been made.
            Calendar::Every(_) => calendar.after(time),
            Calendar::Cron(..) => {
                let in_gap = (time < self.gap.end).then(|| from(self.gap.start));
                in_gap.filter(|next| self.gap.contains(next)).unwrap_or_else(|| from(self.end))
            }
        }
    }
}

/// Adds or replaces a schedule. It stays paused if it was, and keeps its next time unless its timing changes.
pub(crate) fn define(
    unit: &mut Unit,
    name: &Name,
    schedule: &Schedule,
    calendar: &Calendar,
    task: &Submission,
) -> Result<()> {
    let old = get(unit, name)?;
    let spent = old.as_ref().map(|old| old.spent.clone()).unwrap_or_default();
    let next = match &old {
        Some(old) if old.next.is_none() || old.schedule.timing == schedule.timing => old.next,
        _ => Some(spent.next(calendar, unit.now)),
    };
    let new = State {
        name: name.clone(),
        kind: task.kind.clone(),
        schedule: schedule.clone(),
        revision: unit.new_numbers(1)?,
        weight: task.input.len(),
        next,
        last: old.as_ref().and_then(|old| old.last),
        spent,
    };
    unit.cells.put(address::scheduled_task(name), task)?;
    save(unit, old.as_ref(), &new)
}

/// Says whether there is such a schedule. What falls due during a pause does not count as missed.
pub(crate) fn set_paused(unit: &mut Unit, name: &str, paused: bool) -> Result<bool> {
    let Some(old) = get(unit, name)? else { return Ok(false) };
    if old.next.is_none() != paused {
        let next = if paused { None } else { Some(old.spent.next(&old.schedule.timing.calendar()?, unit.now)) };
        save(unit, Some(&old), &State { next, ..old.clone() })?;
    }
    Ok(true)
}

/// Says whether there was such a schedule.
pub(crate) fn remove(unit: &mut Unit, name: &str) -> Result<bool> {
    let Some(old) = get(unit, name)? else { return Ok(false) };
    unfile(unit, &old);
    unit.cells.delete(address::schedule(name));
    unit.cells.delete(address::scheduled_task(name));
    Ok(true)
}

/// A step's worth of the schedules whose names come after `after`.
pub(crate) fn list(unit: &mut Unit, after: &str) -> Result<Vec<ScheduleInfo>> {
    let info = |state: State| ScheduleInfo {
        name: state.name.into(),
        kind: state.kind.into(),
        schedule: state.schedule,
        paused: state.next.is_none(),
        next_at: state.next.map(Into::into),
        last_at: state.last.map(|(time, _)| time.into()),
        last_task: state.last.map(|(_, id)| id),
    };
    Ok(page(unit, after, STEP)?.into_iter().map(info).collect())
}

/// After the clock was set back, brings forward up to `limit` schedules past `after`. Returns how many it saw.
pub(crate) fn rewind(unit: &mut Unit, after: &str, limit: usize) -> Result<usize> {
    let states = page(unit, after, limit)?;
    if let Some(last) = states.last().filter(|_| states.len() == limit) {
        jobs::add(unit, &Job::RewindSchedules(last.name.clone()))?;
    }
    for old in &states {
        let next = old.schedule.timing.calendar().map(|calendar| old.spent.next(&calendar, unit.now)).ok();
        if next.is_some() && next < old.next {
            save(unit, Some(old), &State { next, ..old.clone() })?;
        }
    }
    Ok(states.len())
}

pub(crate) fn save(unit: &mut Unit, old: Option<&State>, new: &State) -> Result<()> {
    if let Some(old) = old {
        unfile(unit, old);
    }
    if let Some(next) = new.next {
        let entry = Entry { time: next, name: new.name.clone(), kind: new.kind.clone() };
        unit.cells.put(address::firing(next, &new.name), &entry)?;
        unit.effects.wake_by(next);
    }
    unit.cells.put(address::schedule(&new.name), new)
}

fn unfile(unit: &mut Unit, state: &State) {
    if let Some(next) = state.next {
        unit.cells.delete(address::firing(next, &state.name));
    }
}

pub(super) fn get(unit: &mut Unit, name: &str) -> Result<Option<State>> {
    unit.cells.get(address::schedule(name))
}

fn page(unit: &mut Unit, after: &str, limit: usize) -> Result<Vec<State>> {
    let range = CellRange::under(address::schedule(""), limit).after(Some(address::schedule(after)));
    Ok(unit.cells.list(range)?.into_iter().map(|(_, state)| state).collect())
}
