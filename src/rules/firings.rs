//! Firing schedules, each time exactly once.
//!
//! Advisors come between reading what is due and committing it. The commit stores a plan's tasks and
//! moves its schedule on together, and only if the schedule is still as it was read. So nodes may
//! race, and a commit that is in doubt may be made again.

use super::place::{Place, SCHEDULES};
use super::schedules::{self, Entry, State};
use super::{Unit, keys, submit};
use crate::store::{self, Tally, Walk};
use crate::task::{Calendar, Name};
use crate::time::Time;
use crate::{Error, Missed, Result, Submission};
use std::collections::BTreeMap;
use std::time::Duration;

/// One commit makes no more firings than this, and passes this many bytes only for a single one.
const MOST_FIRINGS: usize = 512;
const MOST_BYTES: usize = 4 << 20;
/// How late a firing may be under [`Missed::Skip`].
const GRACE: Duration = Duration::from_secs(60);
/// A firing that is due is looked for again after this long, in case it could not be made.
const REMINDER: Duration = Duration::from_secs(1);

/// What one schedule is to do now.
pub(crate) struct Plan {
    read: State,
    /// Why this node cannot work out its times, in which case it is paused.
    pub error: Option<Error>,
    advanced: State,
    pub tasks: Vec<Submission>,
}

impl Plan {
    pub fn name(&self) -> &str {
        &self.read.name
    }
}

/// Notes when the next schedule of the tallied kinds fires, or that one is due.
pub(super) fn watch(unit: &mut Unit, tallies: &BTreeMap<Name, Tally>) -> Result<()> {
    if let Some(&(time, _)) = first(unit, tallies, 1, Time::NEVER)?.first() {
        let is_due = time <= unit.now;
        unit.effects.firings |= is_due;
        unit.effects.wake_by(if is_due { unit.now.plus(REMINDER) } else { time });
    }
    Ok(())
}

pub(super) fn any_due(unit: &mut Unit, tallies: &BTreeMap<Name, Tally>) -> Result<bool> {
    Ok(!first(unit, tallies, 1, unit.now)?.is_empty())
}

/// Plans a commit's worth of the firings of these kinds that are due, the longest due first.
pub(crate) fn plan(unit: &mut Unit, kinds: &[Name]) -> Result<Vec<Plan>> {
    let tallies = unit.tallies(Some(kinds))?;
    let due = first(unit, &tallies, MOST_FIRINGS, unit.now)?.into_iter();
    let (times, cells): (Vec<_>, Vec<_>) = due.map(|(time, name)| (time, keys::schedule(&name))).unzip();
    let (mut plans, mut firings, mut bytes) = (Vec::new(), 0, 0);
    for (first, read) in times.into_iter().zip(unit.cells.get_all::<State>(&cells)?) {
        let read = read.ok_or_else(|| store::damaged("a schedule has lost its state"))?;
        let room = (MOST_FIRINGS - firings).min(MOST_BYTES.saturating_sub(bytes) / read.weight.max(1));
        if room == 0 && !plans.is_empty() {
            break;
        }
        let (mut advanced, mut times) = (State { next: None, ..read.clone() }, Vec::new());
        let calendar = read.schedule.timing.calendar();
        let error =
            calendar.map(|calendar| times = advance(&mut advanced, &calendar, first, unit.now, room.max(1))).err();
        (firings, bytes) = (firings + times.len().max(1), bytes + times.len().max(1) * read.weight);
        plans.push((Plan { read, error, advanced, tasks: Vec::new() }, times));
    }
    let cells: Vec<_> = plans.iter().map(|(plan, _)| keys::scheduled_task(plan.name())).collect();
    let filled = plans.into_iter().zip(unit.cells.get_all::<Submission>(&cells)?).map(|((plan, times), task)| {
        let mut task = task.ok_or_else(|| store::damaged("a schedule has lost its task"))?;
        let each = times.into_iter().map(|time| {
            task.options.scheduled_for = Some(time);
            task.clone()
        });
        Ok(Plan { tasks: each.collect(), ..plan })
    });
    filled.collect()
}

/// Moves a schedule that has been due since `first` past up to `room` firings, and returns those to make.
fn advance(state: &mut State, calendar: &Calendar, first: Time, now: Time, room: usize) -> Vec<Time> {
    let missed = state.schedule.missed;
    let mut times = calendar.latest(first, now, if let Missed::Backfill(most) = missed { most as usize } else { 1 });
    times.truncate(room);
    let reached = times.last().copied().unwrap_or(first);
    if let Calendar::Cron(..) = calendar {
        times.retain(|&time| !state.spent.contains(time));
        times.iter().for_each(|&time| state.spent.add(time));
    }
    times.retain(|&time| missed != Missed::Skip || now.since(time) <= GRACE);
    state.next = Some(state.spent.next(calendar, reached));
    times
}

/// Carries out the plans whose schedules have not changed since they were read. Says which those were.
pub(crate) fn fire(unit: &mut Unit, plans: &[Plan]) -> Result<Vec<bool>> {
    let cells: Vec<_> = plans.iter().map(|plan| keys::schedule(plan.name())).collect();
    let stored = unit.cells.get_all::<State>(&cells)?;
    let holds: Vec<_> = plans.iter().zip(stored).map(|(plan, stored)| stored.as_ref() == Some(&plan.read)).collect();
    let plans = plans.iter().zip(&holds).filter_map(|(plan, holds)| holds.then_some(plan));
    let rival = |plan: &Plan| plan.read.last.filter(|_| plan.read.schedule.forbids_overlap).map(|(_, id)| id);
    unit.fetch(plans.clone().filter_map(rival))?;
    let mut firing = Vec::new();
    for plan in plans {
        let rival = rival(plan).map(|id| unit.find(id)).transpose()?.flatten();
        let overlaps = rival.is_some_and(|task| Place::of(&unit[task]).purgeable == 0);
        firing.push((plan, if overlaps { &[][..] } else { &plan.tasks }));
    }
    let tasks: Vec<_> = firing.iter().flat_map(|(_, tasks)| *tasks).map(|task| (None, task)).collect();
    let mut stored = submit::submit(unit, tasks.into_iter(), u64::MAX)?.into_iter();
    for (plan, tasks) in firing {
        let made = tasks.iter().zip(stored.by_ref()).last();
        let last = made.and_then(|(task, stored)| Some((task.options.scheduled_for?, stored.id))).or(plan.read.last);
        schedules::save(unit, Some(&plan.read), &State { last, ..plan.advanced.clone() })?;
    }
    Ok(holds)
}

/// The first `limit` entries in the indexes of the tallied kinds, with times up to `until`.
fn first(unit: &mut Unit, tallies: &BTreeMap<Name, Tally>, limit: usize, until: Time) -> Result<Vec<Entry>> {
    let kinds = tallies.iter().filter(|(_, tally)| tally[SCHEDULES] > 0);
    let walks = kinds
        .map(|(kind, _)| Walk {
            to: keys::firings(kind).number(until.0 + 1),
            ..Walk::under(keys::firings(kind), limit)
        })
        .collect();
    let mut entries: Vec<Entry> = unit.cells.walk_all(walks)?.into_iter().flatten().map(|(_, entry)| entry).collect();
    entries.sort();
    entries.truncate(limit);
    Ok(entries)
}
