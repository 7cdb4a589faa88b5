//! Rules go through a batch one task at a time. When one task needs a read of its own, those loaded
//! after it are likely to as well, and a remote store is told so that one round trip serves them all.

use super::{Entry, Task, Unit};
use crate::Result;
use crate::rules::keys;
use crate::store::Walk;
use crate::task::record::Record;

/// How far ahead it looks, in tasks and in bytes of their text.
const TASKS: usize = 512;
const BYTES: usize = 4 << 20;

impl Unit<'_> {
    /// The task's text is about to be read.
    pub(super) fn expect_texts(&mut self, task: Task) -> Result<()> {
        let mut bytes = 0;
        let records = from(&self.entries, task).take_while(|record| {
            bytes += record.weight();
            bytes <= BYTES
        });
        let mut keys = records.flat_map(|record| {
            record.texts().filter(|(_, text)| text.here().is_none()).map(|(field, _)| keys::text(record.id, field))
        });
        self.cells.source.expect_cells(&mut keys)
    }

    /// The task's `walk` is about to be made.
    pub(in crate::rules) fn expect_walks(&mut self, task: Task, walk: impl Fn(&Record) -> Option<Walk>) -> Result<()> {
        self.cells.source.expect_walks(&mut from(&self.entries, task).filter_map(walk))
    }
}

fn from(entries: &[Entry], task: Task) -> impl Iterator<Item = &Record> {
    entries[task.0 as usize..].iter().take(TASKS).map(|entry| &entry.record)
}
