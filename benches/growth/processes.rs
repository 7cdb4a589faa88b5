//! Untuned workloads in which several processes drain one stored backlog, on SQLite under `ProcessCrash`.

use crate::harness::{Job, Row, Scratch, job, median_of_runs, time};
use crate::{US, builder, drain, fill, row, start};
use std::ops::Range;
use std::path::Path;
use std::process::Child;
use std::thread;
use std::time::{Duration, SystemTime};
use taskloom::Kind;

const NO_OPS: usize = 200_000;

/// Its output is when its handler began and ended.
const SLEEP: Kind<Job, Range<SystemTime>> = Kind::new("sleep");
const SLEEP_TIME: Duration = Duration::from_millis(100);
const PROCESSES: usize = 32;
const WORKERS_EACH: usize = 8;
/// Five seconds of work for every worker.
const SLEEPS: usize = PROCESSES * WORKERS_EACH * 50;
/// Not measured, because processes are still starting.
const WARM_UP: Duration = Duration::from_secs(1);

pub fn run() {
    Row::new("U.processes", NO_OPS).rate(US, four_processes);
    row("U.32_processes", "% busy", || median_of_runs(busy_share));
}

fn four_processes(count: usize) -> Duration {
    let scratch = Scratch::new();
    let file = scratch.file("jobs.db");
    fill(&builder().open(&file).unwrap(), count);
    time(|| run_processes(4, "drain", &file))
}

/// The share of workers that are in a handler, from the end of the warm-up until the last task starts.
fn busy_share() -> f64 {
    let scratch = Scratch::new();
    let file = scratch.file("jobs.db");
    builder().open(&file).unwrap().submit_all((0..SLEEPS).map(|n| SLEEP.task(job(n)))).unwrap();
    run_processes(PROCESSES, "sleep", &file);

    let queue = builder().open(&file).unwrap();
    let spans: Vec<_> = queue.records(SLEEP).map(|task| task.unwrap().output(SLEEP).unwrap()).collect();
    let from = spans.iter().map(|span| span.start).min().unwrap() + WARM_UP;
    let until = spans.iter().map(|span| span.start).max().unwrap();
    let overlap = |span: &Range<SystemTime>| span.end.min(until).duration_since(span.start.max(from));
    let busy: Duration = spans.iter().map(|span| overlap(span).unwrap_or_default()).sum();
    let available = until.duration_since(from).unwrap() * (PROCESSES * WORKERS_EACH) as u32;
    busy.div_duration_f64(available) * 100.0
}

fn run_processes(count: usize, role: &str, file: &Path) {
    let processes: Vec<Child> = (0..count).map(|_| start(role, file)).collect();
    for mut process in processes {
        assert!(process.wait().unwrap().success());
    }
}

/// In a process of its own.
pub fn drain_alongside(file: &Path) {
    drain(&builder().open(file).unwrap(), NO_OPS);
}

/// In a process of its own.
pub fn sleep_alongside(file: &Path) {
    let queue = builder().workers(WORKERS_EACH).open(file).unwrap();
    queue.register(SLEEP, |_, _| {
        let began = SystemTime::now();
        thread::sleep(SLEEP_TIME);
        Ok(began..SystemTime::now())
    });
    assert_eq!(queue.wait_idle().unwrap().completed, SLEEPS as u64);
}
