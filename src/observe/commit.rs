//! One commit of a bridge's events, which is stored once however often it is tried.

use super::TaskEvent;
use crate::channel::{Append, PersistentChannels};
use crate::{Error, Result, TaskId};
use std::collections::HashMap;
use std::sync::Arc;

/// Past this many channels their ends are forgotten, and a search begins at the start of its channel.
const MOST_ENDS: usize = 16_384;

pub(super) struct Commit {
    batches: Vec<Append>,
    /// The task of the oldest event.
    first: TaskId,
    is_in_doubt: bool,
}

/// The seq of the bridge's last event on each channel. A commit that is in doubt can only lie after it.
#[derive(Default)]
pub(super) struct Ends(HashMap<Arc<str>, u64>);

impl Commit {
    pub fn new(batches: Vec<Append>, first: TaskId) -> Self {
        Self { batches, first, is_in_doubt: false }
    }

    pub fn try_store(&mut self, channels: &PersistentChannels<TaskEvent>, ends: &mut Ends) -> Result<()> {
        let found = if self.is_in_doubt { self.find(channels, ends)? } else { None };
        let seqs = match found {
            Some(seqs) => seqs,
            None => channels.append_all(&self.batches).inspect_err(|error| self.is_in_doubt = error.is_in_doubt())?,
        };
        if ends.0.len() > MOST_ENDS {
            ends.0.clear();
        }
        ends.0.extend(self.batches.iter().map(|batch| batch.channel.clone()).zip(seqs));
        Ok(())
    }

    /// The last seq of each batch, if the try that was in doubt stored them.
    fn find(&self, channels: &PersistentChannels<TaskEvent>, ends: &Ends) -> Result<Option<Vec<u64>>> {
        // After an empty commit, the earlier one can no longer be on its way.
        channels.append_all(&[])?;
        let end = |batch: &Append| ends.0.get(&batch.channel).copied().unwrap_or(0);
        self.batches.iter().map(|batch| channels.find(batch, end(batch))).collect()
    }

    pub fn give_up(self, error: &Error) {
        warn_dropped(self.batches.iter().map(|batch| batch.events.len()).sum(), self.first, error);
    }
}

pub(super) fn warn_dropped(count: usize, first: TaskId, error: &Error) {
    let why = error.to_string();
    log::warn!(target: "taskloom", "the bridge dropped {count} of its events, beginning with one of task {first}: {why:?}");
}
