//! The channel rows, on async-broadcast and tokio's broadcast channel.

use std::hint::black_box;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::harness::{self, Row, Tally, rows};

/// Holds a whole burst, so that no event is lost.
const CAPACITY: usize = rows::C1_BURST.next_power_of_two();

pub fn run() {
    for row in rows::C1 {
        row.delivery_rate("async-broadcast", |_| async_broadcast(row));
        row.delivery_rate("tokio broadcast", |_| tokio_broadcast(row));
    }
    rows::C2.rate("async-broadcast", |count| {
        let (mut sender, _stalled) = async_broadcast::broadcast(CAPACITY);
        sender.set_overflow(true);
        harness::time(|| (0..count as u64).for_each(|n| assert!(sender.try_broadcast(n).is_ok())))
    });
    rows::C2.rate("tokio broadcast", |count| {
        let (sender, _stalled) = tokio::sync::broadcast::channel(CAPACITY);
        harness::time(|| (0..count as u64).for_each(|n| assert!(sender.send(n).is_ok())))
    });
}

/// Starts the row's subscribers, each with its own tally, and times the bursts.
fn deliver<T>(row: Row, mut subscribe: impl FnMut(Arc<Tally>), publish: impl Fn(u64) -> T) -> Duration {
    let tallies: Vec<_> = (0..row.threads).map(|_| Arc::new(Tally::new(rows::C1_BURST))).collect();
    tallies.iter().for_each(|tally| subscribe(tally.clone()));
    harness::time(|| {
        for sent in 1..=row.count {
            publish(sent as u64);
            if sent.is_multiple_of(rows::C1_BURST) {
                tallies.iter().for_each(|tally| tally.wait_for(sent));
            }
        }
    })
}

fn handle(event: u64, tally: &Tally) {
    black_box(event);
    tally.add();
}

/// Subscribers are threads: as tokio tasks they are no faster.
fn async_broadcast(row: Row) -> Duration {
    thread::scope(|scope| {
        let (sender, first) = async_broadcast::broadcast(CAPACITY);
        let _keeps_it_open = first.deactivate();
        let subscribe = |tally: Arc<Tally>| {
            let mut events = sender.new_receiver();
            scope.spawn(move || {
                while let Ok(event) = events.recv_blocking() {
                    handle(event, &tally);
                }
            });
        };
        deliver(row, subscribe, |n| sender.try_broadcast(n).unwrap())
    })
}

fn tokio_broadcast(row: Row) -> Duration {
    let runtime = crate::runtime();
    let sender = tokio::sync::broadcast::Sender::new(CAPACITY);
    let subscribe = |tally: Arc<Tally>| {
        let mut events = sender.subscribe();
        runtime.spawn(async move {
            while let Ok(event) = events.recv().await {
                handle(event, &tally);
            }
        });
    };
    deliver(row, subscribe, |n| sender.send(n).unwrap())
}
