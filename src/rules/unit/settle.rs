//! Brings the indexes and tallies into line with the records that a unit has changed.

use super::{Fate, Task, Unit};
use crate::rules::groups::Move;
use crate::rules::keys;
use crate::rules::place::{PURGEABLE, Place, Shelf};
use crate::rules::runs::{self, Run};
use crate::task::Name;
use crate::task::record::Record;
use crate::{Result, TaskId};

/// Tasks of one kind and parent, with consecutive seqs and ids, that have made the same move.
struct Stretch {
    first: Task,
    len: u64,
    old: Option<Place>,
    new: Option<Place>,
}

impl Unit<'_> {
    /// Must be called before an index is walked.
    pub fn settle(&mut self) -> Result<()> {
        self.open_inbox()?;
        if self.unsettled.is_empty() {
            return Ok(());
        }
        let (mut gone, mut added) = (Vec::new(), Vec::new());
        for Stretch { first, len, old, new } in self.stretches() {
            let record = &self.entries[first.0 as usize].record;
            let tally = self.tallies.entry(record.kind.clone()).or_default();
            for (place, other, runs, sign) in [(old, new, &mut gone, -1), (new, old, &mut added, 1)] {
                let Some(place) = place else { continue };
                runs.push(Run { seq: place.seq(record), ..Run::of(place.prefix(record), record, len) });
                if other.is_none() {
                    runs.push(Run::of(keys::listing(&record.kind), record, len));
                    runs.extend(parent(record).map(|parent| Run::of(keys::children(parent), record, len)));
                }
                tally[place.shelf as usize] += sign * len as i64;
                tally[PURGEABLE] += sign * (len * place.purgeable) as i64;
            }
            if new.is_some_and(|new| new.shelf == Shelf::Ready) || old.is_some_and(|old| old.shelf == Shelf::Running) {
                self.effects.stir(&record.kind);
            }
            if let Some(due) = new.and_then(|place| place.due()) {
                self.effects.wake_by(due);
            }
        }
        runs::remove(&mut self.cells, gone)?;
        runs::add(&mut self.cells, added)
    }

    /// Files each unsettled task in its new place, and tells its group.
    fn stretches(&mut self) -> Vec<Stretch> {
        let mut unsettled = std::mem::take(&mut self.unsettled);
        unsettled.sort_by_key(|&(seq, _)| seq);
        let mut stretches: Vec<Stretch> = Vec::new();
        for &(_, task) in &unsettled {
            let entry = &mut self.entries[task.0 as usize];
            let new = (entry.fate != Fate::Removed).then(|| Place::of(&entry.record));
            let old = std::mem::replace(&mut entry.filed, new);
            entry.settled = true;
            if old == new {
                continue;
            }
            let record = &self.entries[task.0 as usize].record;
            if let Some(group) = &record.more().group
                && [old, new].iter().flatten().any(|place| place.slot || place.shelf == Shelf::Held)
            {
                let group = self.groups.stir(&record.kind, group);
                old.into_iter().for_each(|old| group.note(record, old, Move::Leave));
                new.into_iter().for_each(|new| group.note(record, new, Move::Join));
            }
            match stretches.last_mut() {
                Some(last) if (last.old, last.new) == (old, new) && follows(&self[last.first], last.len, record) => {
                    last.len += 1;
                }
                _ => stretches.push(Stretch { first: task, len: 1, old, new }),
            }
        }
        unsettled.clear();
        self.unsettled = unsettled;
        stretches
    }
}

#[inline]
fn follows(first: &Record, by: u64, record: &Record) -> bool {
    (first.seq.0 + by, first.id.0 + by) == (record.seq.0, record.id.0)
        && is_same(&first.kind, &record.kind)
        && parent(first) == parent(record)
}

#[inline]
fn is_same(a: &Name, b: &Name) -> bool {
    std::ptr::eq(a.as_str(), b.as_str()) || a == b
}

#[inline]
fn parent(record: &Record) -> Option<TaskId> {
    record.more().lineage.map(|lineage| lineage.parent)
}
