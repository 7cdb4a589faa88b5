//! For tests: works out from the records what every index, count and cell should be, and compares.

use super::jobs::Job;
use super::address::{self, Owned};
use super::place::{PURGEABLE, Place, SCHEDULES};
use super::runs::{Run, RunCell};
use super::schedules::{Entry, State};
use super::wait::{WaitId, wait_id};
use super::{Unit, groups};
use crate::store::{Key, Space, Tally, Walk};
use crate::task::Name;
use crate::task::record::{Phase, Record, WaitOn};
use crate::{Result, TaskId, TaskRecord};
use serde::de::DeserializeOwned;
use std::collections::{BTreeMap, BTreeSet};

pub(super) type Records = BTreeMap<TaskId, Record>;

/// Panics unless the store is in order. `ids` is every id that it has had. Returns its records.
pub(crate) fn audit(unit: &mut Unit, ids: &[TaskId]) -> Result<Vec<TaskRecord>> {
    unit.settle()?;
    unit.fetch(ids.iter().copied())?;
    let tasks: Vec<_> = ids.iter().filter_map(|&id| unit.find(id).transpose()).collect::<Result<_>>()?;
    let records: Records = tasks.iter().map(|&task| (unit[task].id, unit[task].clone())).collect();
    let jobs: Vec<Job> = all(unit, Space::Job)?.into_iter().map(|(_, job)| job).collect();
    indexes(unit, &records)?;
    tallies(unit, &records)?;
    groups::audit::check(unit, &records, &jobs)?;
    belongings(unit, &records, &jobs)?;
    trees(&records, &jobs);
    waits(unit, &records, &jobs)?;
    unit.snapshots(&tasks)
}

/// The cells that are neither settings nor facts about the whole store, nor keys that a round has reserved.
pub(crate) fn leftovers(unit: &mut Unit) -> Result<Vec<Key>> {
    use Space::*;
    let mut left = Vec::new();
    let of_tasks = [Job, Stop, Group, Line, Children, Place, Listing, Text, Owned];
    for space in of_tasks.into_iter().chain([Firing, Schedule, ScheduledTask, Shared, Node, NodeStatus, Feed]) {
        left.extend(all::<()>(unit, space)?.into_iter().map(|(key, ())| key));
    }
    Ok(left)
}

pub(super) fn all<T: DeserializeOwned>(unit: &mut Unit, space: Space) -> Result<Vec<(Key, T)>> {
    unit.cells.list(CellRange::under(Key::new(space), usize::MAX))
}

fn indexes(unit: &mut Unit, records: &Records) -> Result<()> {
    let (mut stored, mut expected) = (Vec::new(), Vec::new());
    for space in [Space::Children, Space::Place, Space::Listing] {
        for run in all::<RunCell>(unit, space)?.into_iter().map(Run::from_cell) {
            stored.extend(run.ids().zip(run.seq.0..).map(|(id, seq)| (run.prefix.clone(), seq, id)));
        }
    }
    for record in records.values() {
        let family = record.extra().lineage.map(|lineage| address::children(lineage.parent));
        let place = Place::of(record);
        expected.push((place.prefix(record), place.seq(record).0, record.id));
        let prefixes = [address::listing(&record.kind)].into_iter().chain(family);
        expected.extend(prefixes.map(|prefix| (prefix, record.seq.0, record.id)));
    }
    stored.sort();
    expected.sort();
    assert_eq!(stored, expected, "the indexes differ from the records");
    Ok(())
}

fn tallies(unit: &mut Unit, records: &Records) -> Result<()> {
    let mut expected = BTreeMap::<Name, Tally>::new();
    for record in records.values() {
        let (place, tally) = (Place::of(record), expected.entry(record.kind.clone()).or_default());
        tally[place.shelf as usize] += 1;
        tally[PURGEABLE] += place.purgeable as i64;
    }
    let mut entries = BTreeSet::new();
    for (_, state) in all::<State>(unit, Space::Schedule)? {
        expected.entry(state.kind).or_default()[SCHEDULES] += i64::from(state.next.is_some());
        entries.extend(state.next.map(|next| (next, state.name)));
    }
    let firings: Vec<_> = all::<Entry>(unit, Space::Firing)?.into_iter().map(|(_, entry)| entry).collect();
    assert!(firings.len() == entries.len() && firings.iter().all(|entry| entries.contains(entry)), "{firings:?}");
    let mut stored = unit.tallies(None)?;
    stored.values_mut().for_each(|tally| tally[PURGEABLE + 1..SCHEDULES].fill(0));
    [&mut stored, &mut expected].into_iter().for_each(|all| all.retain(|_, tally| *tally != Tally::default()));
    assert_eq!(stored, expected, "the tallies differ from the records");
    Ok(())
}

/// Every cell under a task's id or key has that task, and the other way round.
fn belongings(unit: &mut Unit, records: &Records, jobs: &[Job]) -> Result<()> {
    let (mut texts, mut stops, mut mail) = (Vec::new(), BTreeMap::new(), Vec::new());
    let named = BTreeMap::<Key, TaskId>::from_iter(all(unit, Space::Key)?);
    for (&id, record) in records {
        let extra = record.extra();
        texts.extend(record.texts().filter(|(_, text)| text.here().is_none()).map(|(field, _)| address::text(id, field)));
        mail.extend((extra.mail.read..extra.mail.sent).map(|_| id));
        if extra.cancel_requested {
            let claim = record.claim().expect("a cancel waits only for a claimed task");
            stops.insert(address::stops(claim.node).number(id.0), claim.number);
        }
        if let Some(key) = &extra.key {
            assert_eq!(named.get(&address::task_key(&record.kind, key)), Some(&id), "a task has lost its key");
        }
        if let Some(claim) = record.claim() {
            let recovering = jobs.iter().any(|job| matches!(job, Job::Recover(node, _) if *node == claim.node));
            assert!(recovering || super::nodes::is_alive(unit, claim.node)?, "nobody holds {record:?}");
        }
    }
    assert!(all::<()>(unit, Space::Text)?.into_iter().map(|(key, ())| key).eq(texts), "text is lost or left over");
    assert_eq!(BTreeMap::from_iter(all(unit, Space::Stop)?), stops);
    let mut stored_mail = Vec::new();
    for (key, ()) in all(unit, Space::Owned)? {
        let id = owner(&key);
        match records.get(&id) {
            Some(record) => assert!(record.extra().owns_cells, "a purge would leave {key:?}"),
            None => assert!(is_being_purged(jobs, id), "{key:?} has no task"),
        }
        if records.contains_key(&id) && key.starts_with(&address::owned(id, Owned::Mail)) {
            stored_mail.push(id);
        }
    }
    assert_eq!(stored_mail, mail, "mail is lost or left over");
    Ok(())
}

fn trees(records: &Records, jobs: &[Job]) {
    // Open children, descendants and open descendants.
    let mut sums = BTreeMap::<TaskId, [u64; 3]>::new();
    for record in records.values() {
        let Some(lineage) = record.extra().lineage else { continue };
        let elder = |id| records.get(&id).filter(|elder| elder.seq < record.seq);
        let (open, parent) = (u64::from(record.end().is_none()), elder(lineage.parent));
        assert!(parent.is_some() || is_being_purged(jobs, lineage.parent), "an orphan: {record:?}");
        assert!(!is_being_purged(jobs, lineage.parent) || open == 0, "a purge will take {record:?}");
        if elder(lineage.root).is_none() {
            assert_eq!(open, 0, "a live task has no root: {record:?}");
            continue;
        }
        sums.entry(lineage.root).or_default()[1] += 1;
        sums.entry(lineage.root).or_default()[2] += open;
        if parent.is_some_and(|parent| parent.extra().era < record.seq) {
            sums.entry(lineage.parent).or_default()[0] += open;
        }
    }
    for (id, record) in records {
        let extra = record.extra();
        let stored = [extra.open_children, extra.descendants, extra.open_descendants];
        assert_eq!(stored, sums.get(id).copied().unwrap_or_default(), "a tree is miscounted: {record:?}");
    }
}

/// No task waits for what has happened.
fn waits(unit: &mut Unit, records: &Records, jobs: &[Job]) -> Result<()> {
    let mut watches = BTreeMap::<(TaskId, WaitId), u64>::new();
    for (&id, record) in records.iter().filter(|(_, record)| record.extra().watched) {
        let telling = jobs.iter().any(|job| matches!(job, Job::TellWatchers(ended) if *ended == id));
        for (key, wait) in unit.cells.list(CellRange::under(address::owned(id, Owned::Watchers), usize::MAX))? {
            assert!(record.end().is_none() || telling, "the watchers of {record:?} were not told");
            *watches.entry((TaskId(key.last_number()), wait)).or_default() += 1;
        }
    }
    for record in records.values().filter(|record| matches!(record.phase, Phase::Suspended(_))) {
        if record.extra().comeback.is_some() {
            let is_restored = |job: &Job| matches!(job, Job::Restore(restore) if restore.parent == record.id);
            assert!(jobs.iter().any(is_restored), "nothing will resume {record:?}");
            continue;
        }
        let (more, wait) = (record.extra(), record.extra().wait.expect("a suspended task has a wait"));
        let waits = match wait.on {
            WaitOn::Children => extra.open_children > 0,
            WaitOn::Tasks { open } => watches.get(&(record.id, wait_id(record))) == Some(&open),
            WaitOn::Mail | WaitOn::Time => true,
        };
        let has_mail = wait.notified && extra.mail.sent > extra.mail.read.max(extra.mail.announced);
        assert!(waits && !has_mail, "a task is stranded: {record:?}");
    }
    Ok(())
}

fn owner(key: &Key) -> TaskId {
    TaskId(Key::from_bytes(&key[..address::all_owned(TaskId(0)).len()]).last_number())
}

fn is_being_purged(jobs: &[Job], id: TaskId) -> bool {
    jobs.iter().any(|job| matches!(job, Job::Purge(purged, ..) if *purged == id))
}
