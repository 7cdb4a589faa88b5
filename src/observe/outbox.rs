//! Gathers a bridge's events for persistent channels, and sees them into the store.

use super::TaskEvent;
use crate::channel::{Append, PersistentChannels, Step};
use crate::{Error, Json, Limit, StoreFault, TaskId, TaskRecord, Transition};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::Duration;

/// The most that is held, and so the largest commit.
const MOST_HELD: Step = Step { events: 4096, bytes: 2 << 20 };
/// The room that is kept for encoding between batches.
const BUFFER_KEPT: usize = 64 << 10;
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
    buffer: Vec<u8>,
}

impl Outbox {
    pub fn new(channels: &PersistentChannels<TaskEvent>) -> Self {
        let held = Held { by_channel: BTreeMap::new(), first: None, room: MOST_HELD, buffer: Vec::new() };
        Self { channels: channels.clone(), held: Mutex::new(held) }
    }

    pub fn add(&self, channel: &str, transition: Transition, task: &TaskRecord) {
        let mut held = self.held.lock();
        let encoded =
            Limit::Name.check(channel.len()).and_then(|()| TaskEvent::encode(transition, task, &mut held.buffer));
        let json = match encoded {
            Ok(json) => json,
            Err(error) => return warn_dropped(1, task.id(), &error),
        };
        let is_full = !held.room.spend(json.len());
        held.first.get_or_insert(task.id());
        match held.by_channel.get_mut(channel) {
            Some(events) => events.push(json),
            None => _ = held.by_channel.insert(channel.into(), vec![json]),
        }
        drop(held);
        if is_full {
            self.flush();
        }
    }

    /// Returns once each event is stored, or is known never to be and has been warned of.
    pub fn flush(&self) {
        let mut pause = FIRST_PAUSE;
        self.send(|error| {
            let may_pass = matches!(error, Error::Store(store) if store.fault() != StoreFault::Unusable);
            if may_pass {
                if pause == FIRST_PAUSE {
                    log::warn!(target: "taskloom", "the bridge is waiting for its store: {:?}", error.to_string());
                }
                std::thread::sleep(pause);
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            may_pass
        });
    }

    /// Stores all that is held in one commit, or drops it after an error that `try_again` gives up on.
    fn send(&self, mut try_again: impl FnMut(&Error) -> bool) {
        let mut held = self.held.lock();
        let Some(first) = held.first.take() else { return };
        let batches = Vec::from_iter(
            std::mem::take(&mut held.by_channel)
                .into_iter()
                .map(|(name, events)| Append { channel: name.into(), events }),
        );
        held.room = MOST_HELD;
        held.buffer.clear();
        held.buffer.shrink_to(BUFFER_KEPT);
        while let Err(error) = self.channels.append_all(&batches) {
            if !try_again(&error) {
                return warn_dropped(batches.iter().map(|batch| batch.events.len()).sum(), first, &error);
            }
        }
    }
}

fn warn_dropped(count: usize, first: TaskId, error: &Error) {
    let why = error.to_string();
    log::warn!(target: "taskloom", "the bridge dropped {count} of its events, beginning with one of task {first}: {why:?}");
}

/// Something is left only if a wrapper never passed on the end of a batch. A drop must not wait out an outage.
impl Drop for Outbox {
    fn drop(&mut self) {
        self.send(|_| false);
    }
}
