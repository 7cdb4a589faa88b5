//! Sums up every node's transitions five times a second, for as long as any client listens.
//!
//! So a page has the same work to do however fast tasks pass.

use super::stream::Stream;
use super::threads::named_thread;
use super::views::millis;
use crate::channel::{Channel, ChannelRegistry};
use crate::{Change, Error, Queue, Result, Status, Transition, Watch};
use parking_lot::Mutex;
use serde::Serialize;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

/// Ticks end on multiples of this many milliseconds, so that each second has the same number.
const TICK_MILLIS: u64 = 200;
/// How many of its changes a tick lists.
const LISTED: usize = 20;
/// How many ticks can be replayed: a minute's worth, at least.
const KEPT: usize = 300;

/// What happened in one short while.
#[derive(Default, Serialize)]
struct Tick {
    /// When it began.
    at: u64,
    /// How many transitions were seen, and at least how many were not.
    seen: u64,
    missed: u64,
    /// How many tasks of each kind completed or failed.
    finished: BTreeMap<String, u64>,
    latest: VecDeque<Change>,
}

#[derive(Default)]
pub(super) struct Relay(Mutex<Weak<Pump>>);

/// Keeps the store watched until the last client drops it.
///
/// Each has a channel and ids of its own, so a client whose id is from before a time when nobody
/// watched is told to reload.
pub(super) struct Pump {
    ticks: Channel<Tick>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    /// Whatever is stored after this returns will be in a tick. `None` replays the ticks that are kept.
    pub fn listen(&self, queue: &Queue, after: Option<&str>) -> Result<(Stream, Arc<Pump>)> {
        let mut shared = self.0.lock();
        let pump = shared.upgrade().map_or_else(|| Pump::start(queue).map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&pump);
        drop(shared);
        Ok((Stream::new(&pump.ticks, after)?, pump))
    }
}

impl Pump {
    fn start(queue: &Queue) -> Result<Self> {
        let (ticks, stop) = (ChannelRegistry::builder().ring(KEPT).build()?.channel("ticks"), Arc::default());
        let (mut watch, mut totals) = (queue.watch()?, finished(queue)?);
        let (queue, published, stopped): (_, _, Arc<AtomicBool>) = (queue.clone(), ticks.clone(), Arc::clone(&stop));
        let thread = named_thread().spawn(move || {
            while !stopped.load(SeqCst) {
                let mut tick = Tick::gather(&mut watch);
                if tick.seen > 0 {
                    tick.make_up_for_missed(&queue, &mut totals);
                    published.publish(tick);
                }
            }
        });
        let thread = thread.map_err(|error| Error::Thread(error.to_string().into()))?;
        Ok(Self { ticks, stop, thread: Some(thread) })
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Tick {
    fn gather(watch: &mut Watch) -> Self {
        let mut tick = Self { at: millis(SystemTime::now()), ..Self::default() };
        let end = Instant::now() + Duration::from_millis(TICK_MILLIS - tick.at % TICK_MILLIS);
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            match watch.next_timeout(left) {
                Ok(change) => tick.add(change),
                // The page learns of a failing store or a closed queue from the overview.
                Err(_) => std::thread::sleep(end.saturating_duration_since(Instant::now())),
            }
        }
        tick
    }

    fn add(&mut self, change: Change) {
        self.seen += 1;
        self.missed += change.missed();
        if change.transition() == Transition::Terminal && change.status() != Status::Cancelled {
            match self.finished.get_mut(change.kind()) {
                Some(count) => *count += 1,
                None => _ = self.finished.insert(change.kind().into(), 1),
            }
        }
        if self.latest.len() == LISTED {
            self.latest.pop_front();
        }
        self.latest.push_back(change);
    }

    /// The growth of the counts misses nothing, but a purge hides some of it, so it only fills gaps.
    fn make_up_for_missed(&mut self, queue: &Queue, totals: &mut BTreeMap<String, u64>) {
        let Ok(now) = finished(queue) else { return };
        let before = std::mem::replace(totals, now);
        for (kind, total) in totals.iter().filter(|_| self.missed > 0) {
            let growth = total.saturating_sub(before.get(kind).copied().unwrap_or(0));
            if growth > self.finished.get(kind).copied().unwrap_or(0) {
                self.finished.insert(kind.clone(), growth);
            }
        }
    }
}

fn finished(queue: &Queue) -> Result<BTreeMap<String, u64>> {
    Ok(queue.kinds()?.into_iter().map(|kind| (kind.name, kind.counts.completed + kind.counts.failed)).collect())
}
