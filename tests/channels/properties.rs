//! Whatever is done to a channel, what is delivered plus `missed()` accounts for every event, in order.

use crate::support::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;
use taskloom::channel::{ChannelRegistry, Event, Events, Reader, Retention};

/// Runs a property on the same cases every time.
fn check<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let holds = |case| {
        property(case);
        Ok(())
    };
    runner.run(&strategy, holds).unwrap();
}

#[derive(Clone, Debug)]
enum Move {
    Publish(u64),
    /// A reader joins this far behind.
    Join(u64),
    /// A reader takes up to this many.
    Read(usize, usize),
    /// Every reader leaves, the channel is evicted or pruned to this many, and they come back at their cursors.
    Evict(u64),
    /// The channel is evicted or pruned under its readers.
    Prune(u64),
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let one = prop_oneof![
        3 => (1..5u64).prop_map(Move::Publish),
        2 => (1..700u64).prop_map(Move::Publish),
        2 => (0..900u64).prop_map(Move::Join),
        4 => (0..8usize, 1..400usize).prop_map(|(reader, count)| Move::Read(reader, count)),
        1 => (0..50u64).prop_map(Move::Evict),
        1 => (0..50u64).prop_map(Move::Prune),
    ];
    prop::collection::vec(one, 1..30)
}

/// A reader that checks each event against its cursor.
struct Auditor {
    cursor: u64,
    events: Events<u64>,
}

impl Auditor {
    fn read(&mut self, most: usize) {
        for event in std::iter::from_fn(|| self.events.next_timeout(Duration::ZERO).ok()).take(most) {
            assert_eq!((event.seq(), *event.value()), (self.cursor + event.missed() + 1, event.seq()));
            self.cursor = event.seq();
        }
    }
}

/// Plays the moves on a channel whose values are their seqs.
fn play(moves: Vec<Move>, publish: impl Fn(u64, u64), reader: impl Fn(u64) -> Reader<u64>, shed: impl Fn(u64)) {
    let join = |cursor: u64| {
        let reader = if cursor % 3 == 1 { reader(cursor).filter(|_| true) } else { reader(cursor) };
        Auditor { cursor, events: reader.events().unwrap() }
    };
    let (mut last_seq, mut auditors) = (0, vec![join(0)]);
    for step in moves.into_iter().chain([Move::Publish(1)]) {
        match step {
            Move::Publish(count) => {
                publish(last_seq + 1, last_seq + count);
                last_seq += count;
            }
            Move::Join(behind) => auditors.push(join(last_seq.saturating_sub(behind))),
            Move::Read(index, most) => {
                let index = index % auditors.len();
                auditors[index].read(most);
            }
            Move::Evict(keep) => {
                let cursors: Vec<_> = auditors.drain(..).map(|auditor| auditor.cursor).collect();
                shed(keep);
                auditors.extend(cursors.into_iter().map(join));
            }
            Move::Prune(keep) => shed(keep),
        }
    }
    for mut auditor in auditors {
        auditor.read(usize::MAX);
        assert_eq!(auditor.cursor, last_seq);
    }
}

#[test]
fn overflow_late_joins_and_eviction_are_accounted_for() {
    check(150, (0..300usize, prop_oneof![1..8usize, 1..600usize], moves()), |(ring, capacity, moves)| {
        let registry = ChannelRegistry::builder().ring(ring).subscriber_capacity(capacity).build().unwrap();
        let channel = || registry.channel("test");
        let publish = |first, last| (first..=last).for_each(|seq| assert_eq!(channel().publish(seq), seq));
        play(moves, publish, |cursor| channel().reader(cursor), |_| _ = registry.evict_idle(Duration::ZERO));
    });
}

/// Has threads each join at some moment and publish, and checks every subscriber's account.
fn race(publishers: u64, publish: impl Fn(u64) + Sync, reader: impl Fn() -> Reader<u64> + Sync) {
    const EACH: u64 = 200;
    let take_part = |index: u64| {
        let joins_at = index * EACH / publishers;
        (0..joins_at).for_each(&publish);
        let (mut record, recorded) = recorder();
        let slow = move |event: &Event<u64>| {
            if event.seq().is_multiple_of(index * 20 + 7) {
                thread::yield_now();
            }
            record(event);
        };
        let subscription = if index == 1 { reader().filter(|_| true) } else { reader() }.subscribe(slow).unwrap();
        (joins_at..EACH).for_each(&publish);
        (subscription, recorded)
    };
    let subscribers: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..publishers).map(|index| scope.spawn(move || take_part(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    // With a ring of 0, a loss at the very end is told only by a later event.
    publish(1);
    for (subscription, recorded) in subscribers {
        subscription.close().unwrap();
        assert_accounted(&finished(&recorded), 0, publishers * EACH + 1);
    }
}

#[test]
fn racing_publishers_and_slow_subscribers_are_accounted_for() {
    check(40, (0..100usize, 1..200usize, 1..5u64), |(ring, capacity, publishers)| {
        let channel = ChannelRegistry::builder().ring(ring).subscriber_capacity(capacity).build().unwrap().channel("a");
        race(publishers, |n| _ = channel.publish(n), || channel.reader(0));
    });
}

on_every_store!(late_joins_and_pruning_are_accounted_for, publishers_racing_with_pruning_are_accounted_for);

fn fresh_name() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed).to_string()
}

fn late_joins_and_pruning_are_accounted_for(store: &Store) {
    let channels = store.open();
    check(40, moves(), |moves| {
        let channel = channels.channel(fresh_name());
        let publish = |first, last| assert_eq!(channel.publish_all(first..=last).unwrap(), last);
        play(
            moves,
            publish,
            |cursor| channel.reader(cursor),
            |keep| _ = channel.prune(Retention::count(keep)).unwrap(),
        );
    });
}

fn publishers_racing_with_pruning_are_accounted_for(store: &Store) {
    let (channels, pruner) = (store.open(), store.open::<u64>());
    check(5, (1..30u64, 2..5u64), |(keep, publishers)| {
        pruner.set_retention(Retention::count(keep), Duration::ZERO).unwrap();
        let channel = channels.channel(fresh_name());
        race(publishers, |n| _ = channel.publish(n).unwrap(), || channel.reader(0));
    });
}
