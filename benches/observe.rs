//! Row G4: the rate with an advisor, a listener and the bridge on, as a share of the bare rate.
//!
//! `G4.sqlite` drains a backlog as Q1 does, and `G4.memory` submits and drains as M1.batch does. Their bridge
//! is ephemeral. `.viewer` adds a subscriber, and `.persistent` stores the events in the queue's own file.

mod harness;

use harness::rows::{self, WORKERS};
use harness::{Job, Scratch, job, time};
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use taskloom::Durability::ProcessCrash;
use taskloom::channel::{ChannelRegistry, PersistentChannels};
use taskloom::observe::{Bridge, LogContext};
use taskloom::{Builder, Kind, Listener, Queue, TaskRecord};

const JOB: Kind<Job> = Kind::new("job");
const NUMBER: Kind<u64> = Kind::new("number");

#[derive(Clone, Copy, PartialEq)]
enum Watch {
    Nothing,
    Ephemeral,
    Viewer,
    Persistent,
}

fn main() {
    compare("G4.sqlite", rows::Q1.count, Watch::Ephemeral, sqlite);
    compare("G4.viewer.sqlite", rows::Q1.count, Watch::Viewer, sqlite);
    compare("G4.persistent.sqlite", rows::Q1.count, Watch::Persistent, sqlite);
    compare("G4.memory", rows::M1.count, Watch::Ephemeral, memory);
    compare("G4.viewer.memory", rows::M1.count, Watch::Viewer, memory);
}

/// Bare and watched runs alternate, so that both meet the same noise.
fn compare(row: &str, count: usize, watch: Watch, run: fn(usize, Watch) -> Duration) {
    if harness::selected(row) {
        let rate = |watch| count as f64 / run(count, watch).as_secs_f64();
        let (bare, watched): (Vec<_>, Vec<_>) = (0..3).map(|_| (rate(Watch::Nothing), rate(watch))).unzip();
        let (bare, watched) = (harness::median(bare), harness::median(watched));
        harness::report(row, "bare", bare, "/s");
        harness::report(row, "watched", watched, "/s");
        harness::report(row, "ratio", watched / bare, "x");
    }
}

fn sqlite(count: usize, watch: Watch) -> Duration {
    let scratch = Scratch::new();
    let path = scratch.file("jobs.db");
    let filler = Queue::builder().durability(ProcessCrash).open(&path).unwrap();
    filler.submit_all((0..count).map(|n| JOB.task(job(n)))).unwrap();
    drop(filler);
    watching(count, watch, &scratch, |builder| {
        let queue = builder.open(&path).unwrap();
        time(|| {
            queue.register(JOB, |_, job| Ok(_ = black_box(job)));
            assert_eq!(queue.wait_idle().unwrap().completed, count as u64);
        })
    })
}

fn memory(count: usize, watch: Watch) -> Duration {
    watching(count, watch, &Scratch::new(), |builder| {
        let queue = builder.in_memory().unwrap();
        queue.register(NUMBER, |_, n| Ok(_ = black_box(n)));
        time(|| {
            queue.submit_all((0..count as u64).map(|n| NUMBER.task(n))).unwrap();
            assert_eq!(queue.wait_idle().unwrap().completed, count as u64);
        })
    })
}

#[derive(Default)]
struct Ends(AtomicUsize);

impl Listener for Ends {
    fn on_terminal(&self, _: &TaskRecord) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// Checks afterwards that the listener and the bridge had every task.
fn watching(count: usize, watch: Watch, scratch: &Scratch, run: impl FnOnce(Builder) -> Duration) -> Duration {
    let builder = Queue::builder().workers(WORKERS).durability(ProcessCrash);
    if watch == Watch::Nothing {
        return run(builder);
    }
    let ends = Arc::new(Ends::default());
    let builder = builder.advisor(LogContext::new()).listener(ends.clone());
    let (took, events) = if watch == Watch::Persistent {
        let channels = PersistentChannels::open_with(scratch.file("jobs.db"), ProcessCrash).unwrap();
        let took = run(builder.listener(Bridge::persistent(&channels, "tasks")));
        (took, channels.channel("tasks").last_seq().unwrap())
    } else {
        let registry = ChannelRegistry::new();
        let channel = registry.channel("tasks");
        let _viewer =
            (watch == Watch::Viewer).then(|| channel.subscribe(0, |event| _ = black_box(event.value())).unwrap());
        (run(builder.listener(Bridge::ephemeral(&registry, "tasks"))), channel.last_seq())
    };
    assert!(ends.0.load(Relaxed) == count && events >= 2 * count as u64);
    took
}
