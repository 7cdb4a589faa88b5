//! The speed of ephemeral and persistent channels, and the memory that an idle channel takes.
//!
//! Run `cargo bench --bench channels`, with `-- ROW` for some of the rows.

mod harness;

use harness::{Job, PATIENCE, Row, Scratch, Tally, rows};
use std::hint::black_box;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use taskloom::Durability;
use taskloom::channel::{ChannelRegistry, PersistentChannel, PersistentChannels};

const WHO: &str = "taskloom";
const IDLE_CHANNELS: usize = 100_000;

fn main() {
    // First, while the allocator has no freed memory to reuse.
    idle_memory();
    for row in rows::C1 {
        row.delivery_rate(WHO, |count| fan_out(count, row.threads));
    }
    rows::C2.rate(WHO, past_a_stalled_subscriber);
    single_publishes(rows::P1_CRASH, Durability::ProcessCrash);
    single_publishes(rows::P1_POWER, Durability::PowerLoss);
    rows::P2_BATCH.rate(WHO, |count| {
        let (_scratch, channel) = on_disk(Durability::ProcessCrash);
        harness::time(|| fill(&channel, count))
    });
    rows::P2_REPLAY.rate(WHO, replay);
    rows::P3.latency(WHO, live_latency);
}

/// Bytes of resident memory for each channel that has a name and one event.
fn idle_memory() {
    if !harness::selected("C.idle") {
        return;
    }
    let Some(before) = resident_bytes() else { return eprintln!("C.idle left out: it needs Linux's /proc") };
    let registry = ChannelRegistry::new();
    for n in 0..IDLE_CHANNELS {
        registry.channel(format!("conversation-{n}")).publish(n);
    }
    let grown = resident_bytes().expect("it was readable a moment ago") - before;
    harness::report("C.idle", WHO, grown / IDLE_CHANNELS as f64, "bytes");
}

fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<f64>().ok()? * 1024.0)
}

fn fan_out(count: usize, subscribers: usize) -> Duration {
    let channel = ChannelRegistry::<u64>::new().channel("bench");
    let tallies: Vec<_> = (0..subscribers).map(|_| Arc::new(Tally::new(rows::C1_BURST))).collect();
    let subscribe = |tally: Arc<Tally>| {
        channel.subscribe(0, move |event| {
            black_box(event.value());
            tally.add();
        })
    };
    let _subscriptions: Vec<_> = tallies.iter().cloned().map(|tally| subscribe(tally).expect("subscribe")).collect();
    harness::time(|| {
        for sent in 1..=count {
            channel.publish(sent as u64);
            if sent.is_multiple_of(rows::C1_BURST) {
                tallies.iter().for_each(|tally| tally.wait_for(sent));
            }
        }
    })
}

fn past_a_stalled_subscriber(count: usize) -> Duration {
    let channel = ChannelRegistry::<u64>::new().channel("bench");
    let (release, stall) = mpsc::channel::<()>();
    let _subscription = channel.subscribe(0, move |_| _ = stall.recv()).expect("subscribe");
    let elapsed = harness::time(|| (0..count as u64).for_each(|n| _ = channel.publish(n)));
    drop(release);
    elapsed
}

fn on_disk(durability: Durability) -> (Scratch, PersistentChannel<Job>) {
    let scratch = Scratch::new();
    let channels = PersistentChannels::open_with(scratch.file("events.db"), durability).expect("open");
    (scratch, channels.channel("bench"))
}

fn fill(channel: &PersistentChannel<Job>, count: usize) {
    assert_eq!(channel.publish_all((0..count).map(harness::job)).expect("publish"), count as u64);
}

fn single_publishes(row: Row, durability: Durability) {
    row.rate(WHO, |_| {
        let (_scratch, channel) = on_disk(durability);
        row.time_on_threads(|n| _ = channel.publish(harness::job(n)).expect("publish"))
    });
}

fn replay(count: usize) -> Duration {
    let (_scratch, channel) = on_disk(Durability::ProcessCrash);
    fill(&channel, count);
    harness::time(|| {
        let mut events = channel.events(0).expect("subscribe");
        for n in 0..count {
            assert_eq!(events.next_timeout(PATIENCE).expect("replay").value().0, n as u64);
        }
        events
    })
}

fn live_latency(samples: usize) -> Duration {
    let (_scratch, channel) = on_disk(Durability::ProcessCrash);
    let (arrived, arrivals) = mpsc::channel();
    let _subscription = channel.subscribe(0, move |_| arrived.send(Instant::now()).expect("send")).expect("subscribe");
    harness::median_latency(samples, &arrivals, |n| _ = channel.publish(harness::job(n)).expect("publish"))
}
