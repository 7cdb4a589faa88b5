//! Stores to run a suite on, and subscribers that record or stall.

#[cfg(feature = "postgres")]
#[path = "../support/postgres.rs"]
pub mod postgres;
#[cfg(feature = "redis")]
#[path = "../support/redis.rs"]
pub mod redis;

use std::ops::RangeInclusive;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use taskloom::channel::{Event, Events, PersistentChannels};
use taskloom::{Durability, Error};

/// An upper bound that a loaded machine stays under.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Makes a test of each named function, which takes a [`Store`], for every kind of store.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        crate::support::on_every_store!(@on memory: $($test)*);
        crate::support::on_every_store!(@on sqlite: $($test)*);
        #[cfg(feature = "redis")]
        crate::support::on_every_store!(@on redis: $($test)*);
        #[cfg(feature = "postgres")]
        crate::support::on_every_store!(@on postgres: $($test)*);
    };
    (@on $store:ident: $($test:ident)*) => {
        mod $store {
            $(#[test] fn $test() { super::$test(&crate::support::Store::$store()) })*
        }
    };
}
pub(crate) use on_every_store;

/// An empty store that can be opened any number of times.
pub struct Store(Box<dyn Fn() -> PersistentChannels<()> + Sync>);

impl Store {
    pub fn memory() -> Self {
        let channels = PersistentChannels::in_memory();
        Self(Box::new(move || channels.clone()))
    }

    pub fn sqlite() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let open = move || PersistentChannels::open_with(dir.path().join("events.db"), Durability::ProcessCrash);
        Self(Box::new(move || open().unwrap()))
    }

    #[cfg(feature = "redis")]
    pub fn redis() -> Self {
        let server = redis::Server::start("");
        Self(Box::new(move || PersistentChannels::open_with(server.url(), Durability::ProcessCrash).unwrap()))
    }

    #[cfg(feature = "postgres")]
    pub fn postgres() -> Self {
        let url = postgres::empty_store();
        Self(Box::new(move || PersistentChannels::open(&url).unwrap()))
    }

    pub fn open<E>(&self) -> PersistentChannels<E> {
        self.0().typed()
    }
}

/// An event's seq, value and `missed`.
pub type Seen<E = u64> = (u64, E, u64);

type Record<E> = Receiver<Seen<E>>;

pub fn seen<E: Clone>(event: &Event<E>) -> Seen<E> {
    (event.seq(), event.value().clone(), event.missed())
}

/// What is seen of events whose values are their seqs, when none is lost.
pub fn unbroken(seqs: RangeInclusive<u64>) -> Vec<Seen> {
    seqs.map(|seq| (seq, seq, 0)).collect()
}

/// The next `count` events.
pub fn take<E: Clone>(events: &mut Events<E>, count: u64) -> Vec<Seen<E>> {
    (0..count).map(|_| seen(&events.next_timeout(PATIENCE).unwrap())).collect()
}

/// The events that are ready now.
pub fn drain<E: Clone>(events: &mut Events<E>) -> Vec<Seen<E>> {
    let next = || match events.next_timeout(Duration::ZERO) {
        Err(Error::TimedOut) => None,
        event => Some(seen(&event.unwrap())),
    };
    std::iter::from_fn(next).collect()
}

/// A subscriber, and what it sees.
pub fn recorder<E: Clone + Send>() -> (impl FnMut(&Event<E>) + Send, Record<E>) {
    let (sender, record) = mpsc::channel();
    (move |event: &Event<E>| sender.send(seen(event)).unwrap(), record)
}

/// A [`recorder`] that stalls after its first event until the sender is dropped.
pub fn stalling<E: Clone + Send>() -> (impl FnMut(&Event<E>) + Send, Record<E>, Sender<()>) {
    let (mut record, recorded) = recorder();
    let (release, stall) = mpsc::channel();
    let subscriber = move |event: &Event<E>| {
        record(event);
        _ = stall.recv();
    };
    (subscriber, recorded, release)
}

pub fn receive<T>(receiver: &Receiver<T>) -> T {
    receiver.recv_timeout(PATIENCE).unwrap()
}

/// All that was sent. The sender must be gone, which for a subscriber means that its thread has ended.
pub fn finished<T>(receiver: &Receiver<T>) -> Vec<T> {
    let all = receiver.try_iter().collect();
    assert!(matches!(receiver.try_recv(), Err(mpsc::TryRecvError::Disconnected)), "the subscriber is still running");
    all
}

/// Polls for a change that gives no signal.
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never came true");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Checks that deliveries and `missed` account for every seq after `cursor`, in order, up to `last_seq`.
#[track_caller]
pub fn assert_accounted<E>(seen: &[Seen<E>], cursor: u64, last_seq: u64) {
    let mut position = cursor;
    for (seq, _, missed) in seen {
        assert_eq!(*seq, position + missed + 1, "after seq {position}, with {missed} missed");
        position = *seq;
    }
    assert_eq!(position, last_seq);
}
