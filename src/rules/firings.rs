//! Firing schedules, each time exactly once.
//!
//! Advisors come between reading what is due and committing it. The commit stores a plan's tasks and
//! moves its schedule on together, and only if the schedule is still as it was read. So nodes may
//! race, and a commit that is in doubt may be made again.
//!
//! Nodes of two versions may know different zones. One that cannot work out a schedule's times leaves it due
//! for the others.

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
    advanced: State,
    pub tasks: Vec<Submission>,
}

impl Plan {
    pub fn name(&self) -> &str {
        &self.read.name
    }
}

/// A schedule that is due, but whose times this node cannot work out.
pub(crate) struct Unreadable {
    pub name: Name,
    pub error: Error,
}

/// A schedule that this node can fire now.
struct Due {
    since: Time,
    state: State,
    calendar: Calendar,
}

/// The head of the index of some kinds' schedules.
#[derive(Default)]
struct Agenda {
    /// The longest due first.
    due: Vec<Due>,
    unreadable: Vec<Unreadable>,
    /// When the first of the others fires, if the search got that far.
    next: Option<Time>,
}

/// Notes when the next schedule of the tallied kinds fires, or that one is due.
pub(super) fn watch(unit: &mut Unit, tallies: &BTreeMap<Name, Tally>) -> Result<()> {
    let agenda = agenda(unit, tallies, 1)?;
    unit.effects.firings |= !agenda.due.is_empty() || !agenda.unreadable.is_empty();
    if !agenda.due.is_empty() {
        unit.effects.wake_by(unit.now.plus(REMINDER));
    } else if let Some(next) = agenda.next {
        unit.effects.wake_by(next);
    }
    Ok(())
}

pub(super) fn any_due(unit: &mut Unit, tallies: &BTreeMap<Name, Tally>) -> Result<bool> {
    Ok(!agenda(unit, tallies, 1)?.due.is_empty())
}

/// The schedules of these kinds that [`plan`] leaves to other nodes.
pub(crate) fn unreadable(unit: &mut Unit, kinds: &[Name]) -> Result<Vec<Unreadable>> {
    let tallies = unit.tallies(Some(kinds))?;
    Ok(agenda(unit, &tallies, 1)?.unreadable)
}

/// Plans a commit's worth of the firings of these kinds that are due, the longest due first.
pub(crate) fn plan(unit: &mut Unit, kinds: &[Name]) -> Result<Vec<Plan>> {
    let tallies = unit.tallies(Some(kinds))?;
    let mut plans = Vec::new();
    let mut firings = 0;
    let mut bytes = 0;
    for Due { since, state: read, calendar } in agenda(unit, &tallies, MOST_FIRINGS)?.due {
        let room = (MOST_FIRINGS - firings).min(MOST_BYTES.saturating_sub(bytes) / read.weight.max(1));
        if room == 0 && !plans.is_empty() {
            break;
        }
        let mut advanced = read.clone();
        let times = advance(&mut advanced, &calendar, since, unit.now, room.max(1));
        firings += times.len().max(1);
        bytes += times.len().max(1) * read.weight;
        plans.push((Plan { read, advanced, tasks: Vec::new() }, times));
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

/// Moves a schedule that has been due since `stored` past up to `room` firings, and returns those to make.
fn advance(state: &mut State, calendar: &Calendar, stored: Time, now: Time, room: usize) -> Vec<Time> {
    let missed = state.schedule.missed;
    // Under other rules for the zone, the same firing has another time. It must not be made at both.
    let first = calendar.nearest(stored);
    let mut times = calendar.latest(first, now, if let Missed::Backfill(most) = missed { most as usize } else { 1 });
    times.truncate(room);
    let reached = times.last().copied().unwrap_or(first);
    if let Calendar::Cron(..) = calendar {
        times.retain(|&time| !state.spent.contains(time));
        times.iter().for_each(|&time| state.spent.add(time));
    }
    if let Some(time) = times.first_mut().filter(|time| **time == first) {
        *time = stored;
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

/// Reads the indexes until it has `wanted` schedules that this node can fire, or all that are due.
fn agenda(unit: &mut Unit, tallies: &BTreeMap<Name, Tally>, wanted: usize) -> Result<Agenda> {
    let mut limit = wanted;
    loop {
        let entries = first(unit, tallies, limit)?;
        let is_all = entries.len() < limit;
        let mut agenda = sort_out(unit, &entries)?;
        if is_all || agenda.next.is_some() || agenda.due.len() >= wanted {
            agenda.due.truncate(wanted);
            return Ok(agenda);
        }
        limit *= 2;
    }
}

/// Reads the schedules of the entries that are due.
fn sort_out(unit: &mut Unit, entries: &[Entry]) -> Result<Agenda> {
    let (due, later) = entries.split_at(entries.partition_point(|&(time, _)| time <= unit.now));
    let mut agenda = Agenda { next: later.first().map(|&(time, _)| time), ..Agenda::default() };
    if due.is_empty() {
        return Ok(agenda);
    }
    let cells: Vec<_> = due.iter().map(|(_, name)| keys::schedule(name)).collect();
    for (&(since, _), state) in due.iter().zip(unit.cells.get_all::<State>(&cells)?) {
        let state = state.ok_or_else(|| store::damaged("a schedule has lost its state"))?;
        match state.schedule.timing.calendar() {
            Ok(calendar) => agenda.due.push(Due { since, state, calendar }),
            Err(error) => agenda.unreadable.push(Unreadable { name: state.name, error }),
        }
    }
    Ok(agenda)
}

/// The first `limit` entries in the indexes of the tallied kinds.
fn first(unit: &mut Unit, tallies: &BTreeMap<Name, Tally>, limit: usize) -> Result<Vec<Entry>> {
    let kinds = tallies.iter().filter(|(_, tally)| tally[SCHEDULES] > 0);
    let walks = kinds.map(|(kind, _)| Walk::under(keys::firings(kind), limit)).collect();
    let mut entries: Vec<Entry> = unit.cells.walk_all(walks)?.into_iter().flatten().map(|(_, entry)| entry).collect();
    entries.sort();
    entries.truncate(limit);
    Ok(entries)
}
