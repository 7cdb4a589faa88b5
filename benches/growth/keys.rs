//! G9: the microseconds that each operation on keys and timing takes, with 10,000 and with 1,000,000 tasks stored.
//!
//! Every stored task has a key and an expiry. `BENCH_TASKS` names one other size.

use crate::harness::{self, job, time};
use crate::{JOB, US, builder, on_sqlite};
use std::time::{Duration, SystemTime};
use taskloom::{Failure, Queue, TaskId};

const DAY: Duration = Duration::from_secs(86_400);
const SAMPLES: usize = 500;
/// Tasks in one call of `take_many`.
const BATCH: usize = 10;

pub fn run() {
    let sizes = match std::env::var("BENCH_TASKS") {
        Ok(size) => vec![size.parse().expect("BENCH_TASKS is a number")],
        Err(_) => vec![10_000, 1_000_000],
    };
    for stored in sizes.into_iter().filter(|stored| harness::selected(&format!("G9.{stored}"))) {
        on_sqlite(builder(), |queue| measure(queue, stored));
    }
}

/// Scattered, as users' keys are.
fn key(n: usize) -> String {
    format!("{:016x}", fastrand::Rng::with_seed(n as u64).u64(..))
}

fn measure(queue: &Queue, stored: usize) {
    let task = |n| JOB.task(job(n)).expires_after(DAY);
    queue.submit_all((0..stored).map(|n| task(n).unique(key(n)))).unwrap();
    let samples = SAMPLES.min(stored / (2 * BATCH));
    let report = |name: &str, took: Duration| {
        harness::report(&format!("G9.{stored}.{name}"), US, took.as_secs_f64() * 1e6 / samples as f64, "us");
    };
    let row = |name: &str, operation: &dyn Fn(usize)| report(name, time(|| (0..samples).for_each(operation)));
    // The tasks that the operations name are spread over the whole store.
    let old_key = |n| key(n * (stored / samples));
    let ids: Vec<TaskId> = (0..samples).map(|n| queue.find(JOB, old_key(n)).unwrap().unwrap().id()).collect();

    row("find", &|n| assert!(queue.find(JOB, old_key(n)).unwrap().is_some()));
    row("unique", &|n| assert!(queue.submit(task(n).unique(key(stored + n))).unwrap().is_new()));
    row("replace", &|n| assert!(!queue.submit(task(n).replace(old_key(n)).after(DAY / 2)).unwrap().is_new()));
    row("set_input", &|n| assert!(queue.set_input(JOB, ids[n], job(n + 1)).unwrap()));
    row("reschedule", &|n| assert!(queue.reschedule(ids[n], SystemTime::now() + DAY / 4).unwrap()));

    let handles: Vec<_> = ids.iter().map(|&id| queue.handle(JOB, id).unwrap()).collect();
    row("try_wait", &|n| assert!(handles[n].try_wait().unwrap().is_none()));
    row("cancel", &|n| assert!(handles[n].cancel().unwrap()));
    row("delete", &|n| assert_eq!(queue.delete(ids[n]).unwrap(), 1));
    row("take_many", &|_| assert_eq!(queue.take_many(JOB, BATCH).unwrap().len(), BATCH));

    let started = queue.pop_many(JOB, samples).unwrap();
    let follow = |n: usize| queue.submit(task(n).replace(started[n].record().key().unwrap())).unwrap();
    row("replace_started", &|n| assert!(follow(n).is_new()));
    report("snooze", time(|| started.into_iter().for_each(|task| task.fail(Failure::snooze(DAY)).unwrap())));

    // From the submit until the handle is told, behind the whole backlog.
    row("expire", &|n| assert!(queue.submit(task(n).expires_after(Duration::ZERO)).unwrap().wait().is_err()));
}
