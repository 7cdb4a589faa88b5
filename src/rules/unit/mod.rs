//! The unit of work: records as the rules read and change them, until they are written all at once.

mod ahead;
mod ids;
mod inbox;
mod settle;
mod texts;

use super::control::Control;
use super::feed::Recorder;
use super::groups::Groups;
use super::overlay::Overlay;
use super::place::Place;
use super::{Effects, Transition, groups};
use crate::store::{self, InboxChange, Source, Tally, Writes};
use crate::task::Name;
use crate::task::record::{Bare, Origin, Record, Seq};
use crate::time::Time;
use crate::{Error, NodeId, Result, TaskId};
use ids::{Ids, Known};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::mem::take;

pub(crate) struct Unit<'a> {
    pub now: Time,
    pub effects: Effects,
    pub(super) cells: Overlay<'a>,
    /// The controls that have been read.
    pub(super) controls: FxHashMap<Name, Control>,
    pub(super) groups: Groups,
    /// The nodes that have been looked up, and whether each holds a lease.
    pub(super) leases: Vec<(NodeId, bool)>,
    /// `None` if nobody watches.
    pub(super) feed: Option<Recorder>,
    entries: Vec<Entry>,
    ids: Ids,
    /// The records that the store may have parted with, in the order of their entries.
    lent: Vec<(Task, Bare)>,
    unsettled: Vec<(Seq, Task)>,
    tallies: FxHashMap<Name, Tally>,
    /// Whether long text is stored apart from its record. In memory there is nothing to gain.
    spills: bool,
    /// The bytes of text that have been copied for listeners.
    announced: usize,
    /// `None` until the unit has looked at the inbox.
    inbox: Option<InboxChange>,
}

/// A record that the unit has loaded. Indexing the unit with it mutably marks the record as changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Task(u32);

struct Entry {
    record: Record,
    /// Where the indexes have it, as of the last `settle`.
    filed: Option<Place>,
    /// The fields that the store has apart, as bits.
    apart: u8,
    /// The bytes of its text when it was loaded, if it had ended.
    ended_bytes: u32,
    fate: Fate,
    settled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Unchanged,
    Changed,
    Removed,
}

impl<'a> Unit<'a> {
    pub fn new(source: &'a mut dyn Source, local: Time, spills: bool) -> Result<Self> {
        Ok(Self {
            now: source.now(local)?,
            effects: Effects::default(),
            cells: Overlay::new(source),
            controls: FxHashMap::default(),
            groups: Groups::default(),
            leases: Vec::new(),
            feed: None,
            entries: Vec::new(),
            ids: Ids::default(),
            lent: Vec::new(),
            unsettled: Vec::new(),
            tallies: FxHashMap::default(),
            spills,
            announced: 0,
            inbox: None,
        })
    }

    /// See [`Source::foreign_version`].
    pub fn foreign_version(&mut self) -> Result<u64> {
        self.cells.source.foreign_version()
    }

    /// See [`Source::rollbacks`].
    pub fn rollbacks(&self) -> u64 {
        self.cells.source.rollbacks()
    }

    /// See [`Source::was_doubtful_commit_stored`].
    pub fn was_doubtful_commit_stored(&self) -> bool {
        self.cells.source.was_doubtful_commit_stored()
    }

    /// Takes `count` numbers from the store's sequence, and returns the first.
    pub fn reserve(&mut self, count: u64) -> Result<u64> {
        self.cells.source.reserve(count)
    }

    /// Makes room for this many more records.
    pub fn expect(&mut self, records: usize) {
        self.entries.reserve(records);
        self.groups.expect(records);
        self.lent.reserve(records);
        self.unsettled.reserve(records);
    }

    /// How many records it has.
    pub fn size(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn find(&mut self, id: TaskId) -> Result<Option<Task>> {
        if *self.ids.of(id) == Known::Nothing {
            self.fetch([id])?;
        }
        Ok(self.ids.of(id).task())
    }

    /// Loads a task that a user has named.
    pub fn named(&mut self, id: TaskId) -> Result<Task> {
        match self.find(id)? {
            Some(task) => Ok(task),
            None if super::purge::may_be_forgotten(self, id)? => Err(Error::Forgotten),
            None => Err(Error::NotFound(id)),
        }
    }

    /// Loads the tasks that an index has named, in that order.
    pub fn indexed(&mut self, ids: impl IntoIterator<Item = TaskId>) -> Result<Vec<Task>> {
        let ids: Vec<_> = ids.into_iter().collect();
        self.fetch(ids.iter().copied())?;
        let mut tasks = Vec::with_capacity(ids.len());
        for id in ids {
            let lost = || store::damaged(format_args!("task {id} has no record"));
            tasks.push(self.ids.of(id).task().ok_or_else(lost)?);
        }
        Ok(tasks)
    }

    /// Loads these records in one read, so that finding each of them needs none.
    pub fn fetch(&mut self, ids: impl IntoIterator<Item = TaskId>) -> Result<()> {
        let mut wanted: Vec<_> = ids.into_iter().collect();
        wanted.retain(|&id| *self.ids.of(id) == Known::Nothing);
        if wanted.is_empty() {
            return Ok(());
        }
        if self.open_inbox()? {
            wanted.retain(|&id| *self.ids.of(id) == Known::Nothing);
        }
        wanted.sort();
        wanted.dedup();
        self.expect(wanted.len());
        let before = self.entries.len();
        let Self { cells, entries, ids, lent, .. } = self;
        cells.source.lend(&wanted, &mut |record| {
            let task = Task(entries.len() as u32);
            *ids.of(record.id) = Known::Loaded(task);
            lent.extend(record.bare().map(|bare| (task, bare)));
            let (filed, apart) = (Some(Place::of(&record)), texts::apart(&record));
            entries.push(Entry {
                ended_bytes: ended_bytes(&record),
                record,
                filed,
                apart,
                fate: Fate::Unchanged,
                settled: true,
            });
        })?;
        if entries.len() - before < wanted.len() {
            wanted.retain(|&id| *ids.of(id) == Known::Nothing);
            wanted.into_iter().for_each(|id| *ids.of(id) = Known::Absent);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn insert(&mut self, record: Record) -> Task {
        let task = Task(self.entries.len() as u32);
        *self.ids.of(record.id) = Known::Loaded(task);
        self.unsettled.push((record.seq, task));
        let apart = texts::apart(&record);
        self.entries.push(Entry { record, filed: None, apart, ended_bytes: 0, fate: Fate::Changed, settled: false });
        task
    }

    /// Inserts a record whose id this very unit may have removed: no store can both write and remove one.
    pub(super) fn insert_again(&mut self, mut record: Record) -> Result<Task> {
        let Some(index) = self.entries.iter().position(|entry| entry.record.id == record.id) else {
            return Ok(self.insert(record));
        };
        // This takes the old one out of the indexes.
        self.settle()?;
        let task = Task(index as u32);
        *self.ids.of(record.id) = Known::Loaded(task);
        let entry = self.touch(task);
        if entry.record.origin != Origin::New {
            record.origin = Origin::OwnInput;
        }
        (entry.record, entry.fate) = (record, Fate::Changed);
        Ok(task)
    }

    /// Deletes the record, its text and its index entries.
    pub(super) fn remove(&mut self, task: Task) {
        let entry = self.touch(task);
        entry.fate = Fate::Removed;
        let id = entry.record.id;
        *self.ids.of(id) = Known::Absent;
    }

    /// Has the cells under the task's id go when it is purged.
    pub(super) fn own_cells(&mut self, task: Task) {
        if !self[task].more().owns_cells {
            self[task].more_mut().owns_cells = true;
        }
    }

    /// Tells the watchers and listeners, if there are any, with the record as it is now.
    #[inline]
    pub(super) fn announce(&mut self, transition: Transition, task: Task) -> Result<()> {
        self.relay(transition, task);
        if self.effects.heard.is_some() {
            let record = self.snapshot(task)?;
            self.announced += record.0.weight();
            self.effects.heard.get_or_insert_default().push((transition, record));
        }
        Ok(())
    }

    /// The tallies of these kinds or of all, with this unit's changes, by name.
    pub(super) fn tallies(&mut self, kinds: Option<&[Name]>) -> Result<BTreeMap<Name, Tally>> {
        self.settle()?;
        let mut tallies: BTreeMap<_, _> = self.cells.source.tallies(kinds)?.into_iter().collect();
        for (kind, delta) in self.tallies.iter().filter(|(kind, _)| kinds.is_none_or(|kinds| kinds.contains(kind))) {
            store::add_tally(tallies.entry(kind.clone()).or_default(), delta);
        }
        Ok(tallies)
    }

    /// What this unit adds to the kind's tally.
    pub(super) fn tally_mut(&mut self, kind: &Name) -> &mut Tally {
        self.tallies.entry(kind.clone()).or_default()
    }

    /// Gives free slots to held tasks, and takes the kinds that may have become claimable.
    pub fn take_stirred(&mut self) -> Result<FxHashSet<Name>> {
        groups::fill_slots(self)?;
        Ok(take(&mut self.effects.stirred))
    }

    pub fn finish(mut self) -> Result<(Writes, Effects)> {
        if !self.leave_in_inbox()? {
            groups::store(&mut self)?;
        }
        if self.spills {
            let mut changed = self.entries.iter_mut().filter(|entry| entry.fate != Fate::Unchanged);
            changed.try_for_each(|entry| texts::spill(entry, &mut self.cells))?;
        }
        let (records, inbox) = (Vec::with_capacity(self.entries.len()), self.inbox.unwrap_or_default());
        let mut writes = Writes { records, inbox, ..Writes::default() };
        for entry in take(&mut self.entries) {
            let kept = if entry.fate == Fate::Removed { 0 } else { ended_bytes(&entry.record) };
            self.effects.ended_bytes += i64::from(kept) - i64::from(entry.ended_bytes);
            match entry.fate {
                Fate::Unchanged => self.cells.source.give_back(entry.record),
                Fate::Changed => writes.records.push(entry.record),
                Fate::Removed => writes.removed.push(entry.record.id),
            }
        }
        writes.cells = take(&mut self.cells.written);
        writes.tallies = self.tallies.drain().filter(|(_, delta)| *delta != Tally::default()).collect();
        Ok((writes, take(&mut self.effects)))
    }

    #[inline]
    fn touch(&mut self, task: Task) -> &mut Entry {
        let entry = &mut self.entries[task.0 as usize];
        if entry.settled {
            entry.settled = false;
            self.unsettled.push((entry.record.seq, task));
        }
        if entry.fate == Fate::Unchanged {
            entry.fate = Fate::Changed;
        }
        entry
    }
}

#[inline]
fn ended_bytes(record: &Record) -> u32 {
    record.end().map_or(0, |_| record.weight() as u32)
}

/// A unit that only read, or was abandoned, leaves the store as it was.
impl Drop for Unit<'_> {
    fn drop(&mut self) {
        let mut lent = self.lent.iter().peekable();
        for (index, Entry { mut record, fate, .. }) in self.entries.drain(..).enumerate() {
            if let Some(&(_, bare)) = lent.next_if(|(task, _)| task.0 as usize == index) {
                if fate != Fate::Unchanged {
                    record.revert(bare);
                }
                self.cells.source.give_back(record);
            }
        }
    }
}

impl std::ops::Index<Task> for Unit<'_> {
    type Output = Record;

    #[inline]
    fn index(&self, task: Task) -> &Record {
        &self.entries[task.0 as usize].record
    }
}

impl std::ops::IndexMut<Task> for Unit<'_> {
    #[inline]
    fn index_mut(&mut self, task: Task) -> &mut Record {
        &mut self.touch(task).record
    }
}
