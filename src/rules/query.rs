//! Reading tasks: lookups, listings and counts.

use super::control::Control;
use super::merge::Merge;
use super::place::{self, Shelf};
use super::unit::Task;
use super::{STEP, Unit, firings, keys};
use crate::store::{self, Key, Space, Tally, Walk};
use crate::task::record::{End, Phase, Record, Seq};
use crate::task::{Counts, Cursor, Direction, Filter, Name, Page, Status};
use crate::time::Time;
use crate::{Error, Json, Result, TaskId, TaskRecord};
use std::collections::BTreeMap;

/// A page is cut once its text passes this.
const PAGE_BYTES: usize = 8 << 20;

pub(crate) fn get(unit: &mut Unit, id: TaskId) -> Result<Option<TaskRecord>> {
    match unit.named(id) {
        Ok(task) => unit.snapshot(task).map(Some),
        Err(Error::NotFound(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The counts of these kinds together.
pub(crate) fn counts(unit: &mut Unit, kinds: &[Name]) -> Result<Counts> {
    Ok(place::counts(&sum(&unit.tallies(Some(kinds))?)))
}

/// Every kind that has had a task or has a control.
pub(crate) fn kinds(unit: &mut Unit) -> Result<BTreeMap<Name, (Counts, Control)>> {
    let tallies = unit.tallies(None)?.into_iter();
    let mut kinds: BTreeMap<_, _> =
        tallies.map(|(kind, tally)| (kind, (place::counts(&tally), Control::default()))).collect();
    let prefix_len = keys::control("").len();
    for (key, control) in unit.cells.walk(Walk::under(Key::new(Space::Control), usize::MAX))? {
        kinds.entry(String::from_utf8_lossy(&key[prefix_len..]).into()).or_default().1 = control;
    }
    Ok(kinds)
}

/// The counts of these kinds, if none of their tasks is due, running, retrying, sleeping or joining.
pub(crate) fn idle_counts(unit: &mut Unit, kinds: &[Name]) -> Result<Option<Counts>> {
    let tallies = unit.tallies(Some(kinds))?;
    let total = sum(&tallies);
    let busy = [Shelf::Ready, Shelf::Running, Shelf::Held, Shelf::Deferred, Shelf::Sleeping];
    let idle = place::shelved(&total, &busy) == 0 && !has_due_timer(unit, kinds)? && !firings::any_due(unit, &tallies)?;
    Ok(idle.then(|| place::counts(&total)))
}

fn has_due_timer(unit: &mut Unit, kinds: &[Name]) -> Result<bool> {
    let shelves = stocked(unit, Some(kinds), &Shelf::TIMED)?;
    Ok(Merge::open(unit, shelves)?.next(unit)?.is_some_and(|(_, run)| Time(run.order()) <= unit.now))
}

/// Up to `limit` of the parent's children with seqs above `after`, in spawn order.
pub(crate) fn children(unit: &mut Unit, parent: TaskId, after: Seq, limit: usize) -> Result<Vec<Task>> {
    let position = after.0.to_be_bytes();
    let found =
        Merge::resume(unit, vec![keys::children(parent)], Direction::Forward, Some(&position))?.take(unit, limit)?;
    unit.indexed(found.into_iter().map(|(id, _)| id))
}

/// A page of the parent's children.
pub(crate) fn list_children(unit: &mut Unit, parent: TaskId, after: Option<&Cursor>, limit: usize) -> Result<Page> {
    let found = scan(unit, vec![keys::children(parent)], Direction::Forward, after, limit)?;
    page(unit, found, |_| true)
}

/// A page of the tasks that `filter` selects: in submit order, or with a status, in the order of its shelves.
pub(crate) fn list(unit: &mut Unit, filter: &Filter, after: Option<&Cursor>, limit: usize) -> Result<Page> {
    let kinds = filter.kind.as_ref().map(std::slice::from_ref);
    let tallies = unit.tallies(kinds)?;
    let prefixes = match filter.status {
        Some(status) => stocked(unit, kinds, Shelf::with_status(status))?,
        None => tallies.keys().map(|kind| keys::listing(kind)).collect(),
    };
    let found = scan(unit, prefixes, filter.direction, after, limit)?;
    let cutoff = filter.age.map_or(Time::NEVER, |age| unit.now.minus(age));
    let page = page(unit, found, |record| dates_from(record) <= cutoff)?;
    let total = sum(&tallies);
    let mut ends = [End::Completed, End::Failed, End::Cancelled].into_iter();
    let selected = |end| filter.status.is_none_or(|status| status == Status::of(Phase::Ended(end, Time(0))));
    Ok(Page { forgotten: ends.any(|end| selected(end) && total[place::forgotten(end)] > 0), ..page })
}

/// Which tasks one pass of a bulk operation takes, by the time that their age is counted from.
#[derive(Clone, Copy)]
pub(crate) enum Dated {
    UpTo(Time),
    /// Those that were stored or ended before the clock was set back.
    InTheFuture,
}

/// One step of a bulk operation: the tasks past `after` that have one of these statuses and are
/// so dated, and where to go on.
pub(crate) fn select(
    unit: &mut Unit,
    kind: Option<&Name>,
    statuses: &[Status],
    dated: Dated,
    after: Option<&Cursor>,
) -> Result<(Vec<Task>, Option<Cursor>)> {
    let shelves: Vec<_> = statuses.iter().flat_map(|&status| Shelf::with_status(status)).copied().collect();
    let prefixes = stocked(unit, kind.map(std::slice::from_ref), &shelves)?;
    let (ended, now) = (statuses.iter().all(|status| status.is_terminal()), unit.now);
    // Starting past the present, a pass never chases the tasks that are ending meanwhile.
    let present = Cursor([now.0.to_be_bytes(), u64::MAX.to_be_bytes()].concat());
    let after = match dated {
        Dated::InTheFuture if ended => Some(after.filter(|after| after.0 > present.0).unwrap_or(&present)),
        _ => after,
    };
    let Scan { mut tasks, mut next } = scan(unit, prefixes, Direction::Forward, after, STEP)?;
    let room = unit.announceable(tasks.iter().map(|&(task, _)| Some(task)));
    if room < tasks.len() {
        tasks.truncate(room);
        next = tasks.last().map(|(_, position)| Cursor(position.to_vec()));
    }
    let mut tasks: Vec<_> = tasks.into_iter().map(|(task, _)| task).collect();
    let seen = tasks.len();
    tasks.retain(|&task| match dated {
        Dated::UpTo(cutoff) => dates_from(&unit[task]) <= cutoff,
        Dated::InTheFuture => dates_from(&unit[task]) > now,
    });
    // Ended tasks are shelved by their time, so after one that is too new all are.
    if tasks.len() < seen && ended {
        next = None;
    }
    Ok((tasks, next))
}

/// The prefixes of those among these shelves, of these kinds or of all, that have tasks on them.
pub(super) fn stocked(unit: &mut Unit, kinds: Option<&[Name]>, shelves: &[Shelf]) -> Result<Vec<Key>> {
    Ok(stocked_in(&unit.tallies(kinds)?, shelves))
}

pub(super) fn stocked_in(tallies: &BTreeMap<Name, Tally>, shelves: &[Shelf]) -> Vec<Key> {
    let each = tallies.iter().flat_map(|(kind, tally)| shelves.iter().map(move |&shelf| (kind, tally, shelf)));
    each.filter(|(_, tally, shelf)| tally[*shelf as usize] > 0)
        .map(|(kind, _, shelf)| keys::shelf(kind, shelf))
        .collect()
}

struct Scan {
    /// Each with its position.
    tasks: Vec<(Task, Key)>,
    next: Option<Cursor>,
}

fn scan(
    unit: &mut Unit,
    prefixes: Vec<Key>,
    direction: Direction,
    after: Option<&Cursor>,
    limit: usize,
) -> Result<Scan> {
    let limit = limit.clamp(1, STEP);
    let mut found =
        Merge::resume(unit, prefixes, direction, after.map(|cursor| &cursor.0[..]))?.take(unit, limit + 1)?;
    let more = found.len() > limit;
    found.truncate(limit);
    let next = found.last().filter(|_| more).map(|(_, position)| Cursor(position.to_vec()));
    let (ids, positions): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    Ok(Scan { tasks: unit.indexed(ids)?.into_iter().zip(positions).collect(), next })
}

fn page(unit: &mut Unit, scan: Scan, wanted: impl Fn(&Record) -> bool) -> Result<Page> {
    let (mut tasks, mut next, mut bytes) = (Vec::new(), scan.next, 0);
    for (task, position) in scan.tasks.into_iter().filter(|(task, _)| wanted(&unit[*task])) {
        tasks.push(task);
        bytes += unit[task].weight();
        if bytes > PAGE_BYTES {
            next = Some(Cursor(position.to_vec()));
            break;
        }
    }
    Ok(Page { records: unit.snapshots(&tasks)?, next, forgotten: false })
}

/// The time that a task's age is counted from.
fn dates_from(record: &Record) -> Time {
    match record.phase {
        Phase::Ended(_, at) => at,
        _ => record.submitted_at,
    }
}

fn sum(tallies: &BTreeMap<Name, Tally>) -> Tally {
    let mut total = Tally::default();
    tallies.values().for_each(|tally| store::add_tally(&mut total, tally));
    total
}

/// For each task, what a wait for it gives, or `None` while it is live.
pub(crate) fn results(unit: &mut Unit, ids: &[TaskId]) -> Result<Vec<Option<Result<Json>>>> {
    unit.fetch(ids.iter().copied())?;
    let result = |&id| match unit.named(id) {
        Ok(task) if unit[task].end().is_none() => Ok(None),
        Ok(task) => Ok(unit.snapshot(task)?.ending().map(|ending| ending.into_output(id))),
        Err(error @ Error::Store(_)) => Err(error),
        Err(error) => Ok(Some(Err(error))),
    };
    ids.iter().map(result).collect()
}

/// Those of these tasks that have not ended.
pub(crate) fn still_open(unit: &mut Unit, ids: &[TaskId]) -> Result<Vec<TaskId>> {
    unit.fetch(ids.iter().copied())?;
    let open = |&id| Ok(unit.find(id)?.filter(|&task| unit[task].end().is_none()).map(|_| id));
    ids.iter().map(open).filter_map(Result::transpose).collect()
}
