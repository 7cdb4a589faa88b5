//! Gathers a bridge's events for persistent channels, and sees them into the store.

use super::TaskEvent;
use super::commit::{Commit, Ends, warn_dropped};
use crate::channel::{Append, PersistentChannels, Step};
use crate::{Error, Json, Limit, Result, StoreFault, TaskId};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::Duration;

/// The most that is gathered, and so the largest commit.
const MOST_HELD: Step = Step { events: 4096, bytes: 2 << 20 };
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Outbox {
    channels: PersistentChannels<TaskEvent>,
    /// Locked throughout a flush, which keeps the order when two queues share a bridge.
    held: Mutex<Held>,
}

struct Held {
    by_channel: BTreeMap<String, Vec<Json>>,
    /// The task of the oldest event, if there is any.
    first: Option<TaskId>,
    room: Step,
    /// An older commit that an unusable store refused. It goes first, in case the store has been mended.
    refused: Option<Commit>,
    ends: Ends,
}

/// Why events are being sent, which decides what a failure means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    EndOfBatch,
    OutOfRoom,
    Closing,
}

impl Outbox {
    pub fn new(channels: &PersistentChannels<TaskEvent>) -> Self {
        let held =
            Held { by_channel: BTreeMap::new(), first: None, room: MOST_HELD, refused: None, ends: Ends::default() };
        Self { channels: channels.clone(), held: Mutex::new(held) }
    }

    pub fn add(&self, channel: &str, event: &TaskEvent) {
        let task = event.task();
        let json = match Limit::Name.check(channel.len()).and_then(|()| event.to_stored()) {
            Ok(json) => json,
            Err(error) => return warn_dropped(1, task.id(), &error),
        };
        let mut held = self.held.lock();
        let is_full = !held.room.spend(json.len());
        held.first.get_or_insert(task.id());
        match held.by_channel.get_mut(channel) {
            Some(events) => events.push(json),
            None => _ = held.by_channel.insert(channel.into(), vec![json]),
        }
        if is_full {
            self.send(&mut held, Occasion::OutOfRoom);
        }
    }

    /// Returns once each event is stored, or the store has been found unusable and that has been warned of.
    pub fn flush(&self) {
        self.send(&mut self.held.lock(), Occasion::EndOfBatch);
    }

    /// An unusable store may never recover, so it is not waited for. One commit is kept for it while there is room.
    fn send(&self, held: &mut Held, occasion: Occasion) {
        if let Some(mut commit) = held.refused.take() {
            match self.store(&mut commit, &mut held.ends, occasion) {
                Ok(()) => {}
                Err(_) if occasion == Occasion::EndOfBatch => {
                    held.refused = Some(commit);
                    return;
                }
                Err(error) => commit.give_up(&error),
            }
        }
        let Some(mut commit) = held.take_commit() else { return };
        match self.store(&mut commit, &mut held.ends, occasion) {
            Ok(()) => {}
            Err(error @ Error::Store(_)) if occasion != Occasion::Closing => {
                log::warn!(target: "taskloom", "the bridge keeps its events until its store is mended: {:?}", error.to_string());
                held.refused = Some(commit);
            }
            Err(error) => commit.give_up(&error),
        }
    }

    /// Waits out any fault that passes by itself, unless the bridge is closing.
    fn store(&self, commit: &mut Commit, ends: &mut Ends, occasion: Occasion) -> Result<()> {
        let mut pause = FIRST_PAUSE;
        while let Err(error) = commit.try_store(&self.channels, ends) {
            let may_pass = matches!(&error, Error::Store(store) if store.fault() != StoreFault::Unusable);
            if !may_pass || occasion == Occasion::Closing {
                return Err(error);
            }
            if pause == FIRST_PAUSE {
                log::warn!(target: "taskloom", "the bridge is waiting for its store: {:?}", error.to_string());
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(())
    }
}

impl Held {
    /// All that has been gathered, if there is anything.
    fn take_commit(&mut self) -> Option<Commit> {
        let first = self.first.take()?;
        let by_channel = std::mem::take(&mut self.by_channel);
        let batches = by_channel.into_iter().map(|(name, events)| Append { channel: name.into(), events });
        self.room = MOST_HELD;
        Some(Commit::new(batches.collect(), first))
    }
}

/// Something is left if the store was unusable, or a wrapper never passed on the end of a batch.
impl Drop for Outbox {
    fn drop(&mut self) {
        self.send(&mut self.held.lock(), Occasion::Closing);
    }
}
