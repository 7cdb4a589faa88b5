//! Brings the indexes and tallies into line with the records that a unit has changed.

use super::{Fate, Unit};
use crate::rules::keys;
use crate::rules::line::Move;
use crate::rules::place::{PURGEABLE, Place, Shelf};
use crate::rules::runs::{self, Run};
use crate::store::{self, Key, Tally};
use crate::task::Name;
use crate::task::record::Record;
use crate::{Result, TaskId};

impl Unit<'_> {
    /// Must be called before an index is walked.
    pub fn settle(&mut self) -> Result<()> {
        self.open_inbox()?;
        if self.unsettled.is_empty() {
            return Ok(());
        }
        let mut unsettled = std::mem::take(&mut self.unsettled);
        unsettled.sort_by_key(|&task| self[task].seq);
        let (mut gone, mut added) = (Entries::default(), Entries::default());
        let (mut kind, mut delta, mut stirred) = (Name::default(), Tally::default(), false);
        for task in unsettled {
            if self[task].kind != kind {
                let next = self[task].kind.clone();
                self.add_to_tally(std::mem::replace(&mut kind, next), std::mem::take(&mut delta));
                gone.begin_kind();
                added.begin_kind();
                stirred = false;
            }
            let entry = &mut self.entries[task.0 as usize];
            let record = &entry.record;
            let new = (entry.fate != Fate::Removed).then(|| Place::of(record));
            let old = std::mem::replace(&mut entry.filed, new);
            entry.settled = true;
            if old == new {
                continue;
            }
            for (place, other, entries, sign) in [(old, new, &mut gone, -1), (new, old, &mut added, 1)] {
                let Some(place) = place else { continue };
                entries.shelve(record, place);
                if other.is_none() {
                    entries.list(record);
                }
                delta[place.shelf as usize] += sign;
                delta[PURGEABLE] += sign * place.purgeable as i64;
            }
            if let Some(group) = &record.more().group
                && [old, new].iter().flatten().any(|place| place.slot || place.shelf == Shelf::Held)
            {
                let group = self.groups.stir(&kind, group);
                old.into_iter().for_each(|old| group.note(record, old, Move::Leave));
                new.into_iter().for_each(|new| group.note(record, new, Move::Join));
            }
            if !stirred
                && (new.is_some_and(|new| new.shelf == Shelf::Ready)
                    || old.is_some_and(|old| old.shelf == Shelf::Running))
            {
                self.effects.stir(&kind);
                stirred = true;
            }
            if let Some(due) = new.and_then(|place| place.due()) {
                self.effects.wake_by(due);
            }
        }
        self.add_to_tally(kind, delta);
        runs::remove(&mut self.cells, &gone.runs)?;
        runs::add(&mut self.cells, &added.runs)
    }

    fn add_to_tally(&mut self, kind: Name, delta: Tally) {
        if !kind.is_empty() {
            store::add_tally(self.tally_mut(&kind), &delta);
        }
    }
}

/// Index entries on their way in or out, gathered into runs. Records come in seq order.
#[derive(Default)]
struct Entries {
    runs: Vec<Run>,
    /// For each index, the run that the next record may continue.
    shelf: Option<(Place, usize)>,
    listing: Option<((), usize)>,
    children: Option<(TaskId, usize)>,
}

impl Entries {
    fn begin_kind(&mut self) {
        (self.shelf, self.listing) = (None, None);
    }

    #[inline]
    fn shelve(&mut self, record: &Record, place: Place) {
        extend(&mut self.runs, &mut self.shelf, place, record, || place.prefix(record));
    }

    #[inline]
    fn list(&mut self, record: &Record) {
        extend(&mut self.runs, &mut self.listing, (), record, || keys::listing(&record.kind));
        if let Some(lineage) = record.more().lineage {
            extend(&mut self.runs, &mut self.children, lineage.parent, record, || keys::children(lineage.parent));
        }
    }
}

#[inline]
fn extend<T: PartialEq>(
    runs: &mut Vec<Run>,
    open: &mut Option<(T, usize)>,
    label: T,
    record: &Record,
    prefix: impl FnOnce() -> Key,
) {
    match open {
        Some((last, run)) if *last == label && runs[*run].is_continued_by(record) => runs[*run].len += 1,
        _ => {
            *open = Some((label, runs.len()));
            runs.push(Run::of(prefix(), record));
        }
    }
}
