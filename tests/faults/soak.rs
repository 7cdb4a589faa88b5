//! A process that works on and on with retention. `PROOF_ROUNDS` is how many seconds it lasts.

use crate::probe::*;
use crate::support::*;
use crate::workload::{self, GATHER, IN_LINE, SUM};
use fastrand::Rng;
use std::time::Instant;
use std::{fs, thread};
use taskloom::channel::{PersistentChannels, Retention};
use taskloom::{Durability, listener_fn};

const FLAKY: Kind<String> = Kind::new("flaky").max_attempts(2);
const KEPT_FOR: Duration = Duration::from_millis(200);
const EVENTS_KEPT: u64 = 50;
/// A burst of work begins no more often than this.
const PACE: Duration = Duration::from_millis(500);
const FEWEST_BURSTS: usize = 8;

/// What is measured, and by how much its peak in the second half of the run may pass that in the first.
const GAUGES: [(&str, u64); 6] =
    [("memory KiB", 4096), ("threads", 2), ("descriptors", 10), ("file KiB", 256), ("WAL KiB", 2048), ("rows", 12)];
type Sample = [u64; GAUGES.len()];

fn sample(backend: &Backend) -> Sample {
    let file = connect(backend);
    let rows = ["tasks", "task_updates", "leaves", "blobs", "cursors", "segments"];
    [
        own_status("VmRSS"),
        own_status("Threads"),
        fs::read_dir("/proc/self/fd").unwrap().count() as u64,
        number(&file, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size") >> 10,
        wal_bytes(backend) >> 10,
        rows.iter().map(|table| number(&file, &format!("SELECT count(*) FROM taskloom_{table}"))).sum(),
    ]
}

/// Uses new keys, groups and names each time, and a client and a subscriber that come and go.
fn burst(backend: &Backend, queue: &Queue, channels: &PersistentChannels<String>, rng: &mut Rng) {
    let (name, text) = (rng.u64(..).to_string(), "x".repeat(2000));
    let client = patiently(|| builder(1).open(backend.location()));
    let (events, (heard, log)) = (channels.channel("events"), Log::pair());
    let subscription = events.subscribe(events.last_seq().unwrap(), move |_| _ = log.push(())).unwrap();
    let lock = patiently(|| client.try_lock(&name, DAY)).unwrap();

    let from = rng.u64(..1000);
    let tree = patiently(|| queue.submit(SUM.task((from, from + 8)).key(&name)));
    let gatherer = patiently(|| queue.submit(GATHER.task(())));
    let later = patiently(|| client.submit(FLAKY.task(text.clone()).after(DAY)));
    for n in 0..10 {
        patiently(|| client.submit(FLAKY.task(text.clone()).key(format!("{name}-{n}"))));
        patiently(|| client.submit(IN_LINE.task(()).group(&name)));
        patiently(|| client.notify(later.id(), &text));
        patiently(|| client.notify(gatherer.id(), &(n < 9).then_some(n)));
        patiently(|| events.publish(text.clone()));
    }
    patiently(|| client.cancel(later.id()));
    assert_eq!((output(&tree), output(&gatherer)), ((from..from + 8).sum(), Vec::from_iter(0..9)));
    heard.await_len(10);
    subscription.close().unwrap();
    lock.release().unwrap();
    idle(queue);
    patiently(|| queue.shared_map::<TaskId>("latest").remove(&name));
}

fn soak(backend: &Backend) {
    let (failed, log) = Log::pair();
    let listener = listener_fn(move |_, task| {
        if task.status() == Status::Failed {
            log.push(task.clone());
        }
    });
    let queue = backend.open(eager(4).durability(Durability::PowerLoss).retention(KEPT_FOR).listener(listener));
    workload::install(&queue);
    queue.register(FLAKY, |ctx, text| if ctx.attempt() == 1 { Err(text.into()) } else { Ok(ctx.update_state(&text)?) });
    let channels = PersistentChannels::open(backend.location()).unwrap();
    channels.set_retention(Retention::count(EVENTS_KEPT), KEPT_FOR).unwrap();
    let _consumer = channels.channel("events").consumer("reader").subscribe(|_| {}).unwrap();

    let mut rng = Rng::with_seed(seed());
    loop {
        let began = Instant::now();
        burst(backend, &queue, &channels, &mut rng);
        // Each sample is taken at the same point, so that the speed of the machine does not show in it.
        eventually(|| {
            thread::sleep(KEPT_FOR / 4);
            let events = channels.channel("events").info().unwrap();
            let kinds = queue.kinds().unwrap();
            let left = kinds.iter().filter(|kind| kind.name != workload::TICK.name()).map(|kind| kind.counts.total());
            left.sum::<u64>() == 0 && events.last_seq - events.first_seq < EVENTS_KEPT
        });
        assert!(failed.all().is_empty(), "{:?}", failed.all());
        say(serde_json::to_string(&sample(backend)).unwrap());
        thread::sleep(PACE.saturating_sub(began.elapsed()));
    }
}

#[test]
fn with_retention_memory_threads_descriptors_and_files_level_off() {
    let backend = Backend::sqlite();
    let child = backend.child(|| soak(&backend))();
    let (began, mut samples) = (Instant::now(), Vec::<Sample>::new());
    while samples.len() < FEWEST_BURSTS || began.elapsed().as_secs() < rounds(5) {
        samples.push(serde_json::from_str(&child.hear::<String>()).unwrap());
    }
    child.kill();
    println!("{} bursts in {:.0?}; the peak of each quarter:", samples.len(), began.elapsed());
    let peaks: [Vec<u64>; GAUGES.len()] = std::array::from_fn(|gauge| {
        let quarters = (0..4).map(|n| &samples[samples.len() * n / 4..samples.len() * (n + 1) / 4]);
        quarters.map(|quarter| quarter.iter().map(|sample| sample[gauge]).max().unwrap()).collect()
    });
    GAUGES.iter().zip(&peaks).for_each(|((name, _), peaks)| println!("{name:>12}: {peaks:?}"));
    for ((name, slack), peaks) in GAUGES.iter().zip(&peaks) {
        let (early, late) = peaks.split_at(2);
        assert!(*late.iter().max().unwrap() <= early.iter().max().unwrap() + slack, "{name} kept growing");
    }
    assert_intact(&backend);
}
