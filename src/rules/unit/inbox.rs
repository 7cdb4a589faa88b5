//! The store's inbox, where a few new tasks wait to be filed together; see
//! [`Source::inbox`](crate::store::Source::inbox).

use super::{Entry, Unit};
use crate::Result;
use crate::store::InboxChange;
use crate::task::record::Phase;

/// About what a record takes besides its names and text.
const OVERHEAD: usize = 48;

impl Unit<'_> {
    /// Takes in the inbox's records as if this unit had submitted them. It comes before any look at a
    /// record, index or tally, so no rule can tell that they were not filed. Says whether there were any.
    #[inline]
    pub(super) fn open_inbox(&mut self) -> Result<bool> {
        if self.inbox.is_some() {
            return Ok(false);
        }
        let records = self.cells.source.inbox()?;
        let any = !records.is_empty();
        self.inbox = Some(if any { InboxChange::Clear } else { InboxChange::None });
        records.into_iter().for_each(|record| _ = self.insert(record));
        Ok(any)
    }

    /// Sends the unit's records to the inbox, if they are all new and plain, and fit.
    pub(super) fn leave_in_inbox(&mut self) -> Result<bool> {
        // A unit that has not opened the inbox has loaded no record.
        if self.inbox.is_some() || self.entries.is_empty() {
            return Ok(false);
        }
        let fits = |room: usize, Entry { record, .. }: &Entry| {
            let size =
                OVERHEAD + record.kind.len() + record.weight() + record.more().key.as_ref().map_or(0, |key| key.len());
            room.checked_sub(size).filter(|_| record.phase == Phase::Ready)
        };
        if self.entries.iter().try_fold(self.cells.source.inbox_room()?, fits).is_none() {
            return Ok(false);
        }
        self.entries.iter().for_each(|entry| self.effects.stir(&entry.record.kind));
        self.inbox = Some(InboxChange::Add);
        Ok(true)
    }
}
