//! The queue's rows of the comparison: SQLite (W1, Q1 to Q7, L1) and memory (M1).

mod harness;

use harness::rows::{self, WORKERS};
use harness::{Job, Scratch, job, time};
use std::hint::black_box;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use taskloom::Durability::{self, PowerLoss, ProcessCrash};
use taskloom::{Kind, Limits, Queue};

const US: &str = "taskloom";
const JOB: Kind<Job> = Kind::new("job");
const NUMBER: Kind<u64> = Kind::new("number");

fn main() {
    for row in rows::W1 {
        row.rate(US, |count| on_sqlite(PowerLoss, |queue| service_workload(queue, count)));
    }
    for (row, durability) in [(rows::Q1, ProcessCrash), (rows::Q2, PowerLoss)] {
        row.rate(US, |count| {
            on_sqlite(durability, |queue| {
                fill(queue, count);
                time(|| {
                    work(queue);
                    drain(queue, count);
                })
            })
        });
    }
    rows::Q3.rate(US, |count| on_sqlite(ProcessCrash, |queue| time(|| fill(queue, count))));
    for (rows, durability) in [(rows::Q4, ProcessCrash), (rows::Q5, PowerLoss)] {
        for row in rows {
            row.rate(US, |_| on_sqlite(durability, |queue| row.time_on_threads(|n| submit(queue, n))));
        }
    }
    for row in rows::Q6 {
        row.rate(US, |count| {
            on_sqlite(ProcessCrash, |queue| {
                work(queue);
                row.time_on_threads(|n| submit(queue, n)) + time(|| drain(queue, count))
            })
        });
    }
    rows::Q7.latency(US, |samples| {
        on_sqlite(ProcessCrash, |queue| {
            let (started, starts) = mpsc::channel();
            queue.register(JOB, move |_, _| Ok(started.send(Instant::now())?));
            harness::median_latency(samples, &starts, |n| submit(queue, n))
        })
    });
    rows::L1.rate(US, |count| {
        on_sqlite(ProcessCrash, |queue| {
            fill(queue, count);
            time(|| pull(queue, count))
        })
    });
    rows::M1.rate(US, |count| {
        in_memory(count, |queue| {
            for n in 0..count as u64 {
                queue.submit(NUMBER.task(n)).unwrap();
            }
        })
    });
    rows::M1_BATCH.rate(US, |count| {
        in_memory(count, |queue| {
            queue.submit_all((0..count as u64).map(|n| NUMBER.task(n))).unwrap();
        })
    });
}

/// Times tasks with keys, groups, kinds and priorities. The seed is fixed, so every run gets the same ones.
fn service_workload(queue: &Queue, count: usize) -> Duration {
    let kinds: Vec<Kind<Job>> = (0..rows::W1_KINDS).map(|n| Kind::new(format!("kind-{n}").leak())).collect();
    for &kind in &kinds {
        queue.set_limits(kind, Limits::new().concurrency_per_group(rows::W1_GROUP_LIMIT)).unwrap();
    }
    let mut random = fastrand::Rng::with_seed(1);
    let tasks = (0..count).map(|n| {
        kinds[random.usize(..kinds.len())]
            .task(job(n))
            .key(format!("{:032x}", random.u128(..)))
            .group(format!("tenant-{}", random.usize(..rows::W1_GROUPS)))
            .priority(random.i32(0..rows::W1_PRIORITIES))
    });
    time(|| {
        queue.submit_all(tasks).unwrap();
        for &kind in &kinds {
            queue.register(kind, |_, job| Ok(_ = black_box(job)));
        }
        drain(queue, count);
    })
}

/// Times `submit`, with the workers running, and the wait until its `count` tasks have finished.
fn in_memory(count: usize, submit: impl FnOnce(&Queue)) -> Duration {
    let queue = Queue::builder().workers(WORKERS).in_memory().unwrap();
    queue.register(NUMBER, |_, n| Ok(_ = black_box(n)));
    time(|| {
        submit(&queue);
        drain(&queue, count);
    })
}

fn on_sqlite<T>(durability: Durability, run: impl FnOnce(&Queue) -> T) -> T {
    let scratch = Scratch::new();
    run(&Queue::builder().workers(WORKERS).durability(durability).open(scratch.file("jobs.db")).unwrap())
}

fn submit(queue: &Queue, n: usize) {
    queue.submit(JOB.task(job(n))).unwrap();
}

fn fill(queue: &Queue, count: usize) {
    queue.submit_all((0..count).map(|n| JOB.task(job(n)))).unwrap();
}

fn work(queue: &Queue) {
    queue.register(JOB, |_, job| Ok(_ = black_box(job)));
}

fn drain(queue: &Queue, count: usize) {
    assert_eq!(queue.wait_idle().unwrap().completed, count as u64);
}

fn pull(queue: &Queue, count: usize) {
    while let tasks = queue.pop_many(JOB, rows::L1_BATCH).unwrap()
        && !tasks.is_empty()
    {
        queue.finish_all(tasks.into_iter().map(|task| (task, ()))).unwrap();
    }
    assert_eq!(queue.counts(JOB).unwrap().completed, count as u64);
}
