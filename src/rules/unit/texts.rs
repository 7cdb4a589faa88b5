//! Long text is stored apart from its record, so that a transition never rewrites a payload.

use super::{Entry, Fate, Task, Unit};
use crate::rules::keys;
use crate::rules::overlay::Overlay;
use crate::store;
use crate::task::record::{Field, Record, Text};
use crate::{Json, Result, TaskRecord};

/// The longest text that stays in its record.
const INLINE: usize = 400;
/// A step of work on many tasks ends once it has read this much text for listeners.
const ANNOUNCED: usize = 8 << 20;

impl Unit<'_> {
    /// Whether it has read all the text for listeners that one step should.
    pub fn is_laden(&self) -> bool {
        self.spills && self.announced > ANNOUNCED
    }

    /// How many of these tasks, from the first, one step may announce: at least one. `None` stands for a
    /// task that will not be announced.
    pub fn announceable(&self, tasks: impl ExactSizeIterator<Item = Option<Task>>) -> usize {
        let (all, mut bytes) = (tasks.len(), self.announced);
        if !self.spills || self.effects.heard.is_none() {
            return all;
        }
        let last = tasks.map(|task| task.map_or(0, |task| self[task].weight())).position(|weight| {
            bytes += weight;
            bytes > ANNOUNCED
        });
        last.map_or(all, |last| last + 1)
    }

    pub fn text(&mut self, task: Task, field: Field) -> Result<Option<Json>> {
        match self[task].text(field) {
            Some(Text::Apart { .. }) => {
                self.expect_texts(task)?;
                self.cells.get(keys::text(self[task].id, field))
            }
            text => Ok(text.and_then(Text::here).cloned()),
        }
    }

    /// A copy of the record with all its text.
    pub fn snapshot(&mut self, task: Task) -> Result<TaskRecord> {
        let mut record = [TaskRecord(self[task].clone())];
        if self.entries[task.0 as usize].apart != 0 {
            self.expect_texts(task)?;
            self.read_texts(&mut record)?;
        }
        let [record] = record;
        Ok(record)
    }

    /// Copies of the records with all their text, for one read.
    pub fn snapshots(&mut self, tasks: &[Task]) -> Result<Vec<TaskRecord>> {
        let mut records: Vec<_> = tasks.iter().map(|&task| TaskRecord(self[task].clone())).collect();
        if tasks.iter().any(|task| self.entries[task.0 as usize].apart != 0) {
            self.read_texts(&mut records)?;
        }
        Ok(records)
    }

    fn read_texts(&mut self, records: &mut [TaskRecord]) -> Result<()> {
        let each = records.iter().enumerate();
        let wanted: Vec<_> =
            each.flat_map(|(at, record)| fields(apart(&record.0)).map(move |field| (at, field))).collect();
        let keys: Vec<_> = wanted.iter().map(|&(at, field)| keys::text(records[at].id(), field)).collect();
        for ((at, field), json) in wanted.into_iter().zip(self.cells.get_all(&keys)?) {
            let lost = || store::damaged(format_args!("task {} has lost its {field:?}", records[at].id()));
            let json = json.ok_or_else(lost)?;
            records[at].0.set_text(field, Text::Here(json));
        }
        Ok(())
    }
}

/// The fields of `record` that are apart, as bits.
#[inline]
pub(super) fn apart(record: &Record) -> u8 {
    record.texts().filter(|(_, text)| text.here().is_none()).fold(0, |bits, (field, _)| bits | 1 << field as u8)
}

fn fields(bits: u8) -> impl Iterator<Item = Field> {
    Field::ALL.into_iter().filter(move |&field| bits & 1 << field as u8 != 0)
}

/// Moves the record's long text into cells, and deletes the cells that it no longer points to.
#[inline]
pub(super) fn spill(entry: &mut Entry, cells: &mut Overlay) -> Result<()> {
    let record = &mut entry.record;
    if entry.apart == 0 && record.weight() <= INLINE {
        return Ok(());
    }
    let kept = if entry.fate == Fate::Removed { 0 } else { apart(record) };
    fields(entry.apart & !kept).for_each(|field| cells.delete(keys::text(record.id, field)));
    for field in Field::ALL {
        if let Some(Text::Here(json)) = record.text(field)
            && json.len() > INLINE
            && entry.fate != Fate::Removed
        {
            cells.put(keys::text(record.id, field), json)?;
            record.set_text(field, Text::Apart { len: json.len() });
        }
    }
    Ok(())
}
