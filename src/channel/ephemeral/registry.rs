//! The channels of one event type by name: creation on first use, eviction, and news of both.

use super::Channel;
use super::log::{Capacities, Log};
use super::tombstones::Tombstones;
use crate::channel::ChannelInfo;
use crate::guard::Guarded;
use crate::threads::ticker::Ticker;
use crate::{Error, Result, guard};
use parking_lot::{Mutex, MutexGuard, RwLock};
use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const DEFAULT_CAPACITIES: Capacities = Capacities { ring: 2048, queue: 4096 };
/// A queue is allocated whole when its subscriber joins.
const LARGEST_QUEUE: usize = 1 << 24;

/// Hears of a registry's channels coming and going, in the order that they did.
///
/// It runs on a thread that is using the registry, with no lock held, so it may call the registry.
pub trait RegistryListener: Send + Sync + 'static {
    /// A channel was used for the first time, or for the first time since it was evicted.
    fn on_created(&self, _name: &str) {}

    /// An idle channel was dropped, with its events.
    fn on_evicted(&self, _name: &str) {}
}

impl<T: RegistryListener + ?Sized> RegistryListener for Arc<T> {
    fn on_created(&self, name: &str) {
        (**self).on_created(name);
    }

    fn on_evicted(&self, name: &str) {
        (**self).on_evicted(name);
    }
}

/// In-memory channels of `E`, by name. Clones share them. An idle channel costs no thread.
///
/// ```
/// use std::time::Duration;
///
/// let registry = taskloom::channel::ChannelRegistry::new();
/// assert_eq!(registry.channel("run-1").publish("started"), 1);
/// assert_eq!(registry.evict_idle(Duration::ZERO), 1);
/// assert_eq!(registry.channel("run-1").publish("started again"), 2);
/// ```
pub struct ChannelRegistry<E>(Arc<Registry<E>>);

/// Lock order: `table`, then a channel's lock or `news`.
struct Registry<E> {
    capacities: Capacities,
    listeners: Vec<Guarded<Box<dyn RegistryListener>>>,
    table: RwLock<Table<E>>,
    news: Mutex<News>,
    evictor: OnceLock<Ticker>,
}

struct Table<E> {
    channels: HashMap<Arc<str>, Arc<Log<E>>>,
    tombstones: Tombstones,
}

#[derive(Clone, Copy)]
enum Change {
    Created,
    Evicted,
}

/// Changes are queued under the table's lock and told by one thread at a time, which keeps their order.
#[derive(Default)]
struct News {
    untold: VecDeque<(Change, Arc<str>)>,
    telling: bool,
}

impl<E: Send + Sync + 'static> ChannelRegistry<E> {
    /// A registry with the default capacities, which evicts only when asked to.
    pub fn new() -> Self {
        Self::builder().assemble()
    }

    /// Sets capacities, listeners or automatic eviction.
    pub fn builder() -> RegistryBuilder<E> {
        RegistryBuilder { capacities: DEFAULT_CAPACITIES, listeners: Vec::new(), evict_after: None, event: PhantomData }
    }

    /// The channel of this name, which is created if there is none.
    pub fn channel(&self, name: impl AsRef<str>) -> Channel<E> {
        let name = name.as_ref();
        self.get(name).unwrap_or_else(|| self.create(name))
    }

    /// The channel of this name, if there is one.
    pub fn get(&self, name: &str) -> Option<Channel<E>> {
        self.0.table.read().channels.get(name).cloned().map(Channel)
    }

    fn create(&self, name: &str) -> Channel<E> {
        let mut table = self.0.table.write();
        let Table { channels, tombstones } = &mut *table;
        let log = channels.entry(name.into()).or_insert_with_key(|name| {
            self.note(Change::Created, name);
            Arc::new(Log::new(name.clone(), tombstones.key(name), self.0.capacities, tombstones.seqs(name)))
        });
        let channel = Channel(log.clone());
        drop(table);
        self.tell();
        channel
    }

    /// The figures of every channel, in order of name.
    pub fn list(&self) -> Vec<ChannelInfo> {
        let mut all: Vec<_> = self.0.table.read().channels.values().map(|log| log.info()).collect();
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Drops the channels that have had no subscriber and no handle for `idle`, and returns how many.
    ///
    /// If such a name is used again its seqs go on rising, so an old cursor is told what it missed.
    pub fn evict_idle(&self, idle: Duration) -> usize {
        let mut table = self.0.table.write();
        let Table { channels, tombstones } = &mut *table;
        let now = Instant::now();
        // Handles and subscribers hold the log, and the first of them can only be made under the table's lock.
        let unused = |log: &mut Arc<Log<E>>| Arc::get_mut(log).is_some_and(|log| log.idle(now) >= idle);
        let evicted: Vec<_> = channels.extract_if(|_, log| unused(log)).collect();
        for (name, log) in &evicted {
            tombstones.bury(name, log.seqs());
            self.note(Change::Evicted, name);
        }
        channels.shrink_to(channels.len() * 2);
        drop(table);
        self.tell();
        evicted.len()
    }

    fn note(&self, change: Change, name: &Arc<str>) {
        if !self.0.listeners.is_empty() {
            self.0.news.lock().untold.push_back((change, name.clone()));
        }
    }

    fn tell(&self) {
        let mut news = self.0.news.lock();
        if std::mem::replace(&mut news.telling, true) {
            return;
        }
        while let Some((change, name)) = news.untold.pop_front() {
            MutexGuard::unlocked(&mut news, || {
                for listener in &self.0.listeners {
                    guard::shield("a registry listener", || match change {
                        Change::Created => listener.on_created(&name),
                        Change::Evicted => listener.on_evicted(&name),
                    });
                }
            });
        }
        *news = News::default();
    }
}

impl<E: Send + Sync + 'static> Default for ChannelRegistry<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E> Clone for ChannelRegistry<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<E> fmt::Debug for ChannelRegistry<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelRegistry").field("channels", &self.0.table.read().channels.len()).finish()
    }
}

/// The settings of a [`ChannelRegistry`].
///
/// ```
/// use std::time::Duration;
/// use taskloom::channel::ChannelRegistry;
///
/// let registry = ChannelRegistry::<String>::builder().ring(100).evict_after(Duration::from_secs(600)).build()?;
/// # Ok::<(), taskloom::Error>(())
/// ```
#[must_use]
pub struct RegistryBuilder<E> {
    capacities: Capacities,
    listeners: Vec<Guarded<Box<dyn RegistryListener>>>,
    evict_after: Option<Duration>,
    event: PhantomData<fn() -> E>,
}

impl<E: Send + Sync + 'static> RegistryBuilder<E> {
    /// How many of its newest events each channel can replay. The default is 2,048; 0 turns replay off.
    pub fn ring(mut self, events: usize) -> Self {
        self.capacities.ring = events;
        self
    }

    /// How far a subscriber can fall behind before it loses events: 1 to 16,777,216, by default 4,096.
    pub fn subscriber_capacity(mut self, events: usize) -> Self {
        self.capacities.queue = events;
        self
    }

    /// Adds a listener.
    pub fn listener(mut self, listener: impl RegistryListener) -> Self {
        self.listeners.push(Guarded::new(Box::new(listener)));
        self
    }

    /// Calls [`evict_idle(idle)`](ChannelRegistry::evict_idle) every half of `idle`, on one thread
    /// that ends with the registry.
    pub fn evict_after(mut self, idle: Duration) -> Self {
        self.evict_after = Some(idle);
        self
    }

    /// Makes the registry.
    pub fn build(self) -> Result<ChannelRegistry<E>> {
        let (queue, evict_after) = (self.capacities.queue, self.evict_after);
        if !(1..=LARGEST_QUEUE).contains(&queue) {
            return Err(Error::invalid(format!("subscriber_capacity must be from 1 to {LARGEST_QUEUE}, not {queue}")));
        }
        let registry = self.assemble();
        if let Some(idle) = evict_after {
            let weak = Arc::downgrade(&registry.0);
            let evictor = Ticker::start("taskloom-evict", idle / 2, move |_| {
                if let Some(registry) = weak.upgrade() {
                    ChannelRegistry(registry).evict_idle(idle);
                }
            })?;
            registry.0.evictor.get_or_init(|| evictor);
        }
        Ok(registry)
    }

    fn assemble(self) -> ChannelRegistry<E> {
        ChannelRegistry(Arc::new(Registry {
            capacities: self.capacities,
            listeners: self.listeners,
            table: RwLock::new(Table { channels: HashMap::new(), tombstones: Tombstones::default() }),
            news: Mutex::default(),
            evictor: OnceLock::new(),
        }))
    }
}

impl<E> fmt::Debug for RegistryBuilder<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegistryBuilder").field("capacities", &self.capacities).finish_non_exhaustive()
    }
}
