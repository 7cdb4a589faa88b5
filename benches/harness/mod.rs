//! The workloads, clocks and output format that taskloom's benchmarks share with the peer programs.
//!
//! It uses only `std`, so that any crate can include it. Each figure is one line on standard output,
//! `ROW<TAB>who<TAB>value<TAB>unit`, which `benches/peers/compare` reads.
//!
//! ```ignore
//! mod harness;
//! use harness::{Scratch, rows};
//!
//! rows::Q3.rate("taskloom", |count| {
//!     let scratch = Scratch::new();
//!     let queue = open(scratch.file("jobs.db"));
//!     harness::time(|| queue.submit_all((0..count).map(|n| KIND.task(harness::job(n)))))
//! });
//! ```

// Every program includes the whole module and uses a part of it.
#![allow(dead_code)]

pub mod rows;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Barrier, Condvar, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

/// How many times a row runs; the median is printed.
pub const RUNS: usize = 3;
/// The pause before each latency sample, long enough for idle threads to park.
const IDLE_GAP: Duration = Duration::from_millis(2);
/// How long a benchmark waits for work before it calls the work lost.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// An id, a recipient and a subject. A tuple, because serde knows it without a derive.
pub type Job = (u64, String, String);

/// The input of every task and persistent event: about 100 bytes as JSON.
pub fn job(n: usize) -> Job {
    let subject = "Your order has shipped and should reach you within three days";
    (n as u64, format!("customer-{n}@example.com"), subject.into())
}

/// Whether the command line asks for the row called `name`.
///
/// `Q4` selects `Q4.1` and `Q4.8`, `Q` every queue row, and no argument every row. A number is
/// matched whole, so `C1.1` does not select `C1.16`. Switches such as cargo's `--bench` are ignored.
pub fn selected(name: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    let mut asked = env::args().skip(1).filter(|arg| !arg.starts_with('-')).peekable();
    asked.peek().is_none()
        || asked.any(|prefix| {
            name.strip_prefix(&prefix).is_some_and(|rest| !(prefix.ends_with(digit) && rest.starts_with(digit)))
        })
}

/// Prints one figure.
pub fn report(name: &str, who: &str, value: f64, unit: &str) {
    let decimals = if value < 1000.0 { 2 } else { 0 };
    println!("{name}\t{who}\t{value:.decimals$}\t{unit}");
}

/// The middle one of `values`, which must not be empty.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median of three calls of `run`.
pub fn median_of_runs(mut run: impl FnMut() -> f64) -> f64 {
    median((0..RUNS).map(|_| run()))
}

/// One line of the comparison, with the size of its workload.
#[derive(Clone, Copy)]
pub struct Row {
    /// What the command line and the output call it.
    pub name: &'static str,
    /// Tasks, events or latency samples in one run, over all threads.
    pub count: usize,
    /// Submitting threads, or subscribers in a channel row.
    pub threads: usize,
}

impl Row {
    /// A row of `count` items on one thread.
    pub const fn new(name: &'static str, count: usize) -> Self {
        Self { name, count, threads: 1 }
    }

    /// The same row with more submitting threads or subscribers.
    pub const fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// If the row is selected, prints items a second. `run` gets `count`, sets up afresh, and
    /// returns how long that many items took.
    pub fn rate(self, who: &str, mut run: impl FnMut(usize) -> Duration) {
        self.measure(who, "/s", || self.count as f64 / run(self.count).as_secs_f64());
    }

    /// As [`Row::rate`], but an event counts once for each subscriber that it reaches.
    pub fn delivery_rate(self, who: &str, mut run: impl FnMut(usize) -> Duration) {
        self.rate(who, |count| run(count) / self.threads as u32);
    }

    /// If the row is selected, prints microseconds. `run` gets `count`, sets up afresh, and returns
    /// the result of [`median_latency`].
    pub fn latency(self, who: &str, mut run: impl FnMut(usize) -> Duration) {
        self.measure(who, "us", || run(self.count).as_secs_f64() * 1e6);
    }

    fn measure(self, who: &str, unit: &str, run: impl FnMut() -> f64) {
        if selected(self.name) {
            report(self.name, who, median_of_runs(run), unit);
        }
    }

    /// Times the calls `each(0)` to `each(count - 1)`, shared out over the row's threads.
    pub fn time_on_threads(self, each: impl Fn(usize) + Sync) -> Duration {
        let gate = Barrier::new(self.threads);
        let run = |first| {
            gate.wait();
            let start = Instant::now();
            (first..self.count).step_by(self.threads).for_each(&each);
            start
        };
        let start = thread::scope(|scope| {
            let threads: Vec<_> = (0..self.threads).map(|t| scope.spawn(move || run(t))).collect();
            threads.into_iter().map(|t| t.join().expect("a benchmark thread failed")).min()
        });
        start.expect("a row has at least one thread").elapsed()
    }
}

/// How long `work` takes. Dropping its result is not timed.
pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    let _result = work();
    start.elapsed()
}

/// The median time from calling `send` on an idle system to the instant that the handler or
/// subscriber then puts into `arrivals`.
pub fn median_latency(samples: usize, arrivals: &Receiver<Instant>, mut send: impl FnMut(usize)) -> Duration {
    Duration::from_secs_f64(median((0..samples).map(|n| {
        thread::sleep(IDLE_GAP);
        let sent = Instant::now();
        send(n);
        let arrived = arrivals.recv_timeout(PATIENCE).expect("nothing arrived");
        (arrived - sent).as_secs_f64()
    })))
}

/// Counts handled tasks or events, and wakes a waiting thread at each multiple of a step.
// Aligned so that the tallies of two subscribers never share a cache line.
#[repr(align(128))]
pub struct Tally {
    count: AtomicUsize,
    step: usize,
    lock: Mutex<()>,
    stepped: Condvar,
}

impl Tally {
    /// A tally whose waiter is woken after every `step` items.
    pub fn new(step: usize) -> Self {
        Self { count: AtomicUsize::new(0), step, lock: Mutex::new(()), stepped: Condvar::new() }
    }

    /// Counts one item.
    pub fn add(&self) {
        if (self.count.fetch_add(1, Ordering::AcqRel) + 1).is_multiple_of(self.step) {
            // The waiter reads the count under this lock, so it cannot miss the wake-up.
            drop(self.lock.lock());
            self.stepped.notify_all();
        }
    }

    /// Blocks until exactly `total` items, a multiple of the step, have been counted.
    pub fn wait_for(&self, total: usize) {
        let count = || self.count.load(Ordering::Acquire);
        let guard = self.lock.lock().expect("nothing panics under this lock");
        drop(self.stepped.wait_timeout_while(guard, PATIENCE, |()| count() < total));
        assert_eq!(count(), total, "items were lost or repeated");
    }
}

/// An empty directory that is removed on drop.
///
/// It lies beside the running program, in cargo's target directory, because the system's temporary
/// directory is often in memory. Set `BENCH_DIR` to measure another disk.
pub struct Scratch(PathBuf);

impl Scratch {
    /// Creates the directory.
    pub fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("scratch-{}-{}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let path = match env::var_os("BENCH_DIR") {
            Some(parent) => PathBuf::from(parent).join(name),
            None => env::current_exe().expect("find this program").with_file_name(name),
        };
        fs::create_dir(&path).expect("create the scratch directory");
        Self(path)
    }

    /// The path of a file in the directory.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.0) {
            eprintln!("could not remove {}: {error}", self.0.display());
        }
    }
}

/// The server for the Redis rows, from `BENCH_REDIS_URL`. Without one, says that they are left out.
pub fn redis_url() -> Option<String> {
    env::var("BENCH_REDIS_URL")
        .inspect_err(|_| eprintln!("Redis rows left out: set BENCH_REDIS_URL to a spare server"))
        .ok()
}
