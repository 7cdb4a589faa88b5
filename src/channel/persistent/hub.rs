//! One open store: shared commits, the topics of its readers, and the thread that watches for other writers.
//!
//! No append goes unnoticed. A reader registers its topic and then asks the store for the head; a
//! local publisher commits and then looks for the topic; the watcher hears of a change and then
//! lists the topics. In each race, one side sees what the other did.

use super::pages::Version;
use super::permits::ReadPermits;
use super::topic::Topic;
use super::{Append, ChannelStore, Retention, Step};
use crate::channel::waker::Waker;
use crate::channel::{ChannelInfo, Span};
use crate::group_commit::GroupCommit;
use crate::process::Opener;
use crate::threads::ticker::{self, Stop, Ticker};
use crate::{Error, Result, StoreFault, guard};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// The size of one read, one commit of a batch, and one deletion.
pub(super) const STEP: Step = Step { events: 2048, bytes: 1 << 20 };
const CHANNELS_PER_PAGE: usize = 512;
/// How soon the watcher sees that the last reader has gone, and how long it rests after a failure.
const WATCH: Duration = Duration::from_millis(100);
/// The pause between two steps of pruning, in which other writers get the store.
const PRUNE_PAUSE: Duration = Duration::from_millis(1);

/// What handles and readers hold. When the last of them goes, its threads end and the store closes.
pub(super) struct Hub {
    pub core: Arc<Core>,
    watcher: Mutex<Option<JoinHandle<()>>>,
    pruner: Mutex<Option<Ticker>>,
}

/// What the hub shares with its threads.
pub(super) struct Core {
    pub store: Box<dyn ChannelStore>,
    opener: Opener,
    commits: GroupCommit<Append, u64>,
    read_permits: ReadPermits,
    /// Locked before any topic.
    readers: Mutex<Readers>,
    /// The heads of the topics may be out of date, though the store will not say so.
    unsure: AtomicBool,
}

#[derive(Default)]
struct Readers {
    topics: HashMap<Arc<str>, Arc<Topic>>,
    watched: bool,
}

impl Hub {
    pub fn new(store: Box<dyn ChannelStore>) -> Self {
        let core = Core {
            store,
            opener: Opener::default(),
            commits: GroupCommit::default(),
            read_permits: ReadPermits::new(),
            readers: Mutex::default(),
            unsure: false.into(),
        };
        Self { core: Arc::new(core), watcher: Mutex::default(), pruner: Mutex::default() }
    }

    /// Adds a reader, which must later [`leave`](Self::leave).
    pub fn join(&self, channel: &Arc<str>) -> Result<(Arc<Topic>, Version)> {
        let mut readers = self.core.readers.lock();
        if !readers.watched {
            let core = self.core.clone();
            let watcher = ticker::spawn("taskloom-watch", move || core.watch())?;
            // An earlier watcher cleared `watched` as its last act, so this wait is short.
            if let Some(earlier) = self.watcher.lock().replace(watcher) {
                ticker::join(earlier);
            }
            readers.watched = true;
        }
        let topic = readers.topics.entry(channel.clone()).or_default();
        Ok((topic.clone(), topic.join()))
    }

    pub fn leave(&self, channel: &str, topic: &Topic, waker: &Arc<Waker>) {
        let mut readers = self.core.readers.lock();
        let remaining = topic.leave(waker);
        if remaining == 0 {
            readers.topics.remove(channel);
        }
    }

    pub fn set_retention(&self, retention: Retention, interval: Duration) -> Result<()> {
        let mut pruner = self.pruner.lock();
        // The old retention must have stopped deleting before this returns.
        *pruner = None;
        if retention != Retention::FOREVER {
            let core = self.core.clone();
            *pruner = Some(Ticker::start("taskloom-prune", interval, move |stop| {
                if let Err(error) = core.prune_all(retention, Some(stop)) {
                    guard::warn(format_args!("channels could not be pruned this time: {error}"));
                }
            })?);
        }
        Ok(())
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        if let Some(watcher) = self.watcher.get_mut().take() {
            let _ = self.core.ask(|store| {
                store.interrupt();
                Ok(())
            });
            watcher.thread().unpark();
            ticker::join(watcher);
        }
    }
}

impl Core {
    /// Calls the store, which may be user code.
    pub fn ask<T>(&self, call: impl FnOnce(&dyn ChannelStore) -> Result<T>) -> Result<T> {
        self.opener.check()?;
        guard::catch(|| call(&*self.store)).unwrap_or_else(|panic| {
            Err(Error::store(StoreFault::Unavailable, format_args!("the channel store panicked: {panic:?}")))
        })
    }

    /// Like [`ask`](Self::ask), for a call that only reads. It waits its turn among other reads.
    pub fn query<T>(&self, call: impl FnOnce(&dyn ChannelStore) -> Result<T>) -> Result<T> {
        self.opener.check()?;
        let _permit = self.read_permits.acquire()?;
        self.ask(call)
    }

    /// Stores a batch, in one commit with whatever other threads are publishing, and returns its last seq.
    pub fn append(&self, batch: Append) -> Result<u64> {
        self.opener.check()?;
        self.note_doubt(self.commits.run(batch, |batches| Ok(self.commit(&batches)?.into_iter().map(Ok).collect())))
    }

    /// Stores batches, all or none, in a commit of their own.
    pub fn append_all(&self, batches: &[Append]) -> Result<Vec<u64>> {
        let stored = guard::catch(|| self.commit(batches)).unwrap_or_else(|panic| {
            Err(Error::store(StoreFault::InDoubt, format_args!("the channel store panicked: {panic:?}")))
        });
        self.note_doubt(stored)
    }

    fn commit(&self, batches: &[Append]) -> Result<Vec<u64>> {
        let seqs = self.store.append(batches)?;
        for (batch, &seq) in batches.iter().zip(&seqs) {
            let topic = self.readers.lock().topics.get(&batch.channel).cloned();
            if let Some(topic) = topic {
                topic.advance(seq, &batch.events);
            }
        }
        Ok(seqs)
    }

    /// After a commit that is in doubt, has the watcher look at the store.
    fn note_doubt<T>(&self, outcome: Result<T>) -> Result<T> {
        if outcome.as_ref().is_err_and(Error::is_in_doubt) {
            self.unsure.store(true, Ordering::SeqCst);
        }
        outcome
    }

    pub fn span(&self, channel: &str) -> Result<Span> {
        let span = self.query(|store| store.spans(&[channel]))?.pop();
        span.ok_or_else(|| Error::store(StoreFault::Unusable, "the channel store returned no span"))
    }

    /// Refuses a cursor that the channel cannot have given out, and returns the channel's span.
    pub fn admit(&self, channel: &str, cursor: u64) -> Result<Span> {
        let span = self.span(channel)?;
        if let Err(future) = span.admit(cursor) {
            self.query(|store| store.leaps(channel))?.iter().find(|leap| leap.contains(&cursor)).ok_or(future)?;
        }
        Ok(span)
    }

    /// How many events the channel has had after one seq and up to another.
    pub fn count(&self, channel: &str, after: u64, up_to: u64) -> Result<u64> {
        if up_to <= after {
            return Ok(0);
        }
        // A leap that goes on past `up_to` begins with events that the store has lost.
        let leaps = self.query(|store| store.leaps(channel))?.into_iter().filter(|leap| leap.end <= up_to + 1);
        let unused: u64 = leaps.map(|leap| leap.end.saturating_sub(leap.start.max(after + 1))).sum();
        Ok((up_to - after).saturating_sub(unused))
    }

    pub fn info(&self, channel: &str, span: Span) -> ChannelInfo {
        let subscribers = self.readers.lock().topics.get(channel).map_or(0, |topic| topic.readers());
        ChannelInfo::new(channel, span, subscribers, 0)
    }

    /// Every channel in the store, a page at a time. It ends after an error.
    pub fn channels(&self) -> impl Iterator<Item = Result<(String, Span)>> {
        let page = |after: Option<&str>| self.query(|store| store.channels(after, CHANNELS_PER_PAGE));
        let pages = std::iter::successors(Some(page(None)), move |previous| {
            let (name, _) = previous.as_ref().ok()?.last()?;
            Some(page(Some(name)))
        });
        pages.flat_map(|page| match page {
            Ok(channels) => channels.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    pub fn prune_all(&self, retention: Retention, stop: Option<&Stop>) -> Result<u64> {
        let mut deleted = 0;
        for channel in self.channels() {
            if stop.is_some_and(|stop| stop.wait(Duration::ZERO)) {
                break;
            }
            let (name, span) = channel?;
            deleted += self.prune(&name, span, retention, stop)?;
        }
        Ok(deleted)
    }

    /// Stops once it has deleted as many as `span` held, so that a busy publisher cannot keep it here.
    pub fn prune(&self, channel: &str, span: Span, retention: Retention, stop: Option<&Stop>) -> Result<u64> {
        let mut deleted = 0;
        while deleted < span.last_seq.saturating_sub(span.pruned) {
            let count = self.ask(|store| store.prune(channel, retention, STEP))?;
            deleted += count;
            if count == 0 || stop.is_some_and(|stop| stop.wait(Duration::ZERO)) {
                break;
            }
            if count >= STEP.events as u64 {
                thread::sleep(PRUNE_PAUSE);
            }
        }
        Ok(deleted)
    }

    /// Says whether the channel is gone. The store is asked first, so that one that cannot remove loses no events.
    pub fn remove(&self, channel: &str) -> Result<bool> {
        let remove_if_empty = || self.ask(|store| store.remove_if_empty(channel));
        if remove_if_empty()? {
            return Ok(true);
        }
        self.prune(channel, self.span(channel)?, Retention::count(0), None)?;
        remove_if_empty()
    }

    /// Passes other writers' appends on to the topics, until there are no readers.
    fn watch(&self) {
        let mut failing = false;
        while self.keep_watching() {
            let looked = self.ask(|store| store.wait_for_others(WATCH)).and_then(|changed| {
                let was_unsure = self.unsure.swap(false, Ordering::SeqCst);
                if changed || was_unsure { self.refresh() } else { Ok(()) }
            });
            if let Err(error) = &looked {
                if !failing {
                    guard::warn(format_args!("other processes' events are held up until the store is back: {error}"));
                }
                self.unsure.store(true, Ordering::SeqCst);
                thread::park_timeout(WATCH);
            }
            failing = looked.is_err();
        }
    }

    fn keep_watching(&self) -> bool {
        let mut readers = self.readers.lock();
        readers.watched = !readers.topics.is_empty();
        readers.watched
    }

    fn refresh(&self) -> Result<()> {
        let topics = self.readers.lock().topics.clone();
        let names: Vec<&str> = topics.keys().map(|name| &**name).collect();
        for (name, span) in names.iter().zip(self.query(|store| store.spans(&names))?) {
            topics[*name].advance(span.last_seq, &[]);
        }
        Ok(())
    }
}
