//! The reading end of a subscriber's queue: first its backlog from the ring, then what is sent live.

use super::log::{Feed, Joined, Log, Pick};
use crate::channel::Event;
use crate::channel::chunk::Chunk;
use crate::channel::event::Storage;
use crate::channel::source::{Closer, Filter, Source};
use crate::channel::waker::{Sleeper, check_deadline};
use crate::{Error, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Less than parking a thread costs.
const BACKOFF_SPIN: Duration = Duration::from_micros(2);

pub(super) fn open<E: Send + Sync + 'static>(
    log: Arc<Log<E>>,
    after_seq: u64,
    filter: Option<Filter<E>>,
) -> Result<Box<dyn Source<E>>> {
    let Joined { id, backlog, first_seq, last_seq, missed, feed } = log.join(after_seq, filter.as_ref())?;
    let registration = Registration { log, id, sleeper: Sleeper::new() };
    let walk = Walk { backlog, next_seq: first_seq, missed, event: None };
    Ok(match feed {
        Feed::Chunks(chunks) => Box::new(PlainSource { registration, walk, chunks }),
        Feed::Picks(picks, filter) => {
            Box::new(FilteredSource { registration, walk, replay_to: last_seq, filter, picks, picked: 0 })
        }
    })
}

/// A place among a channel's subscribers, which is given up on drop.
struct Registration<E> {
    log: Arc<Log<E>>,
    id: u64,
    sleeper: Sleeper,
}

impl<E: Send + Sync + 'static> Registration<E> {
    fn closer(&self) -> Closer {
        let log = self.log.clone();
        let id = self.id;
        let waker = self.sleeper.waker.clone();
        Box::new(move || log.leave(id, &waker))
    }
}

impl<E> Drop for Registration<E> {
    fn drop(&mut self) {
        self.log.leave(self.id, &self.sleeper.waker);
        self.log.touch();
    }
}

/// A position in a run of chunks. One [`Event`] is moved along each chunk, so that delivering
/// touches no reference count.
struct Walk<E> {
    backlog: VecDeque<Arc<Chunk<E>>>,
    next_seq: u64,
    /// Lost since the last delivery.
    missed: u64,
    event: Option<Event<E>>,
}

impl<E> Walk<E> {
    fn chunk(&self) -> Option<&Chunk<E>> {
        match &self.event.as_ref()?.storage {
            Storage::Chunk(chunk) => Some(chunk),
            Storage::Own(_) => None,
        }
    }

    /// The value at `next_seq`, if it is out. Past the backlog, chunks come from `more`; if one
    /// begins further on, the events between were lost.
    fn peek(&mut self, more: impl FnOnce() -> Option<Arc<Chunk<E>>>) -> Option<&E> {
        if self.chunk().is_none_or(|chunk| chunk.seqs().end <= self.next_seq) {
            let chunk = self.backlog.pop_front().or_else(more)?;
            let seq = self.next_seq.max(chunk.seqs().start);
            self.missed += seq - self.next_seq;
            self.next_seq = seq;
            self.event = Some(Event { seq, missed: 0, storage: Storage::Chunk(chunk) });
        }
        self.chunk()?.get(self.next_seq)
    }

    /// Delivers what `peek` found.
    fn take(&mut self) -> Option<&Event<E>> {
        let event = self.event.as_mut()?;
        event.seq = self.next_seq;
        event.missed = std::mem::take(&mut self.missed);
        self.next_seq += 1;
        Some(event)
    }
}

/// A subscriber without a filter, which follows the publisher through shared chunks.
struct PlainSource<E> {
    registration: Registration<E>,
    walk: Walk<E>,
    chunks: Receiver<Arc<Chunk<E>>>,
}

impl<E: Send + Sync + 'static> Source<E> for PlainSource<E> {
    fn next(&mut self, deadline: Option<Instant>) -> Result<Option<&Event<E>>> {
        let Registration { log, sleeper, .. } = &self.registration;
        let mut looks = 0_u64;
        loop {
            let found = self.walk.peek(|| self.chunks.try_recv().ok()).is_some();
            // The last chunk goes on filling after a close.
            if self.walk.next_seq > sleeper.waker.end() {
                return Ok(None);
            }
            if found {
                return Ok(self.walk.take());
            }
            check_deadline(deadline)?;
            // In a burst the next event is moments away, and a wake-up would cost the publisher a system call.
            looks += 1;
            match looks {
                1 => back_off(),
                2 => std::thread::yield_now(),
                _ if log.wake_when(self.walk.next_seq, &sleeper.waker) => sleeper.sleep(deadline),
                _ => {}
            }
        }
    }

    fn closer(&self) -> Closer {
        self.registration.closer()
    }
}

/// Lets the publisher get ahead. A reader at its heels takes each cache line from it as it writes.
fn back_off() {
    let start = Instant::now();
    while start.elapsed() < BACKOFF_SPIN {
        std::hint::spin_loop();
    }
}

/// A subscriber with a filter. It filters its own backlog; publishers send it the rest one by one.
struct FilteredSource<E> {
    registration: Registration<E>,
    walk: Walk<E>,
    replay_to: u64,
    filter: Filter<E>,
    picks: Receiver<Pick<E>>,
    /// How many picks have been delivered or counted as lost.
    picked: u64,
}

impl<E: Send + Sync + 'static> Source<E> for FilteredSource<E> {
    fn next(&mut self, deadline: Option<Instant>) -> Result<Option<&Event<E>>> {
        while self.walk.next_seq <= self.replay_to {
            if self.walk.peek(|| None).is_some_and(|value| self.filter.wants(value)) {
                return Ok(self.walk.take());
            }
            self.walk.next_seq += 1;
        }
        // Leaving drops the sender, which ends the wait once the queue is empty.
        let received = match deadline {
            Some(deadline) => self.picks.recv_deadline(deadline),
            None => self.picks.recv().map_err(RecvTimeoutError::from),
        };
        let Pick { seq, ordinal, value } = match received {
            Ok(pick) => pick,
            Err(RecvTimeoutError::Timeout) => return Err(Error::TimedOut),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
        };
        let missed = std::mem::take(&mut self.walk.missed) + (ordinal - self.picked);
        self.picked = ordinal + 1;
        Ok(Some(self.walk.event.insert(Event { seq, missed, storage: Storage::Own(value) })))
    }

    fn closer(&self) -> Closer {
        self.registration.closer()
    }
}
