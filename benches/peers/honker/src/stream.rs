//! The persistent channel rows, on honker's streams.

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use honker::Database;

use crate::harness::{self, Job, rows};
use crate::{File, Setup, WHO};

const TOPIC: &str = "bench";
/// Events in one read of a replay. A subscription would read only 100 at a time.
const PAGE: i64 = 1_000;

pub fn run() {
    for (row, setup) in [(rows::P1_CRASH, Setup::ProcessCrash), (rows::P1_POWER, Setup::PowerLoss)] {
        row.rate(WHO, |_| {
            let file = File::new(setup);
            let stream = file.db.stream(TOPIC);
            row.time_on_threads(|n| {
                stream.publish(&harness::job(n)).unwrap();
            })
        });
    }
    rows::P2_BATCH.rate(WHO, |count| {
        let file = File::new(Setup::ProcessCrash);
        harness::time(|| publish_all(&file.db, count))
    });
    rows::P2_REPLAY.rate(WHO, replay);
    rows::P3.latency(WHO, live_delivery);
}

fn publish_all(db: &Database, count: usize) {
    let (stream, tx) = (db.stream(TOPIC), db.transaction().unwrap());
    for n in 0..count {
        stream.publish_tx(&tx, &harness::job(n)).unwrap();
    }
    tx.commit().unwrap();
}

fn replay(count: usize) -> Duration {
    let file = File::new(Setup::ProcessCrash);
    publish_all(&file.db, count);
    let stream = file.db.stream(TOPIC);
    harness::time(|| {
        let (mut seen, mut offset) = (0, 0);
        while seen < count {
            let events = stream.read_since(offset, PAGE).unwrap();
            offset = events.last().expect("events were lost").offset;
            seen += events.len();
            for event in events {
                black_box(event.payload_as::<Job>().unwrap());
            }
        }
    })
}

fn live_delivery(samples: usize) -> Duration {
    let file = File::new(Setup::FastPoll);
    let stream = file.db.stream(TOPIC);
    let subscription = stream.subscribe("reader").unwrap().save_every(0);
    let (delivered, arrivals) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| {
            for event in subscription.take(samples) {
                black_box(event.unwrap().payload_as::<Job>().unwrap());
                delivered.send(Instant::now()).unwrap();
            }
        });
        harness::median_latency(samples, &arrivals, |n| {
            stream.publish(&harness::job(n)).unwrap();
        })
    })
}
