//! Gathers a bridge's events for persistent channels, and sees them into the store.

use super::TaskEvent;
use crate::channel::PersistentChannels;
use crate::{Error, Limit, StoreFault};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::time::Duration;

/// Keeps the outbox small under a wrapper that does not pass on the end of a batch.
const MOST_HELD: usize = 2048;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Outbox {
    channels: PersistentChannels<TaskEvent>,
    /// Locked throughout a flush, which keeps the order when two queues share a bridge.
    held: Mutex<Held>,
}

type Held = VecDeque<(String, TaskEvent)>;

impl Outbox {
    pub fn new(channels: &PersistentChannels<TaskEvent>) -> Self {
        Self { channels: channels.clone(), held: Mutex::default() }
    }

    pub fn add(&self, channel: String, event: TaskEvent) {
        let mut held = self.held.lock();
        held.push_back((channel, event));
        if held.len() >= MOST_HELD {
            drop(held);
            self.flush();
        }
    }

    /// Returns once each event is stored, or is known never to be and has been warned of.
    pub fn flush(&self) {
        let (mut held, mut pause) = (self.held.lock(), FIRST_PAUSE);
        while let Err(error) = self.send(&mut held) {
            match &error {
                Error::Store(store) if store.fault() != StoreFault::Unusable => {
                    if pause == FIRST_PAUSE {
                        log::warn!(target: "taskloom", "the bridge is waiting for its store: {:?}", error.to_string());
                    }
                    std::thread::sleep(pause);
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                Error::Store(_) => give_up(&mut held, usize::MAX, &error),
                Error::TooLarge(Limit::Event) if held.front_mut().is_some_and(|(_, event)| shrink(event)) => {}
                _ => give_up(&mut held, 1, &error),
            }
        }
    }

    /// Leaves in `held` what was not stored. An error that is not the store's is about the first of those.
    fn send(&self, held: &mut Held) -> Result<(), Error> {
        let sent = self.channels.typed().publish_each(held.iter().map(|(channel, event)| (channel, event)));
        let (stored, verdict) = match sent {
            Ok(()) => (held.len(), Ok(())),
            Err(Error::Batch { stored, source }) => (stored as usize, Err(Error::clone(&source))),
            Err(error) => (0, Err(error)),
        };
        held.drain(..stored);
        verdict
    }
}

fn shrink(event: &mut TaskEvent) -> bool {
    !event.is_abridged() && event.abridge().is_ok()
}

fn give_up(held: &mut Held, most: usize, error: &Error) {
    let count = held.len().min(most);
    if let Some((_, first)) = held.drain(..count).next() {
        let (id, why) = (first.task().id(), error.to_string());
        log::warn!(target: "taskloom", "the bridge dropped {count} of its events, beginning with one of task {id}: {why:?}");
    }
}

/// Something is left only if a wrapper never passed on the end of a batch. A drop must not wait out an outage.
impl Drop for Outbox {
    fn drop(&mut self) {
        let mut held = std::mem::take(self.held.get_mut());
        if let Err(error) = self.send(&mut held) {
            give_up(&mut held, usize::MAX, &error);
        }
    }
}
