//! G1: the cost of each operation with 1,000,000 tasks stored, as a multiple of that with 10,000.

use crate::harness::{self, job, median, time};
use crate::{JOB, US, builder, fill, on_sqlite};
use std::hint::black_box;
use std::time::Duration;
use taskloom::{Kind, Limits, Queue};

const OTHER: Kind<harness::Job> = Kind::new("other");
const OPERATIONS: [&str; 4] = ["submit", "claim", "get", "counts"];
const SAMPLES: usize = 1000;

/// Stores this many tasks that are in the way.
type Backlog = fn(&Queue, usize);

const BACKLOGS: [(&str, Backlog); 6] = [
    ("ready", fill),
    ("delayed", |queue, count| {
        let later = |n| JOB.task(job(n)).after(Duration::from_secs(3600 + n as u64));
        queue.submit_all((0..count).map(later)).unwrap();
    }),
    ("finished", |queue, count| {
        fill(queue, count);
        while let tasks = queue.pop_many(JOB, 4096).unwrap()
            && !tasks.is_empty()
        {
            queue.finish_all(tasks.into_iter().map(|task| (task, ()))).unwrap();
        }
    }),
    ("paused", |queue, count| {
        queue.pause(OTHER).unwrap();
        queue.register(OTHER, |_, _| Ok(()));
        queue.submit_all((0..count).map(|n| OTHER.task(job(n)))).unwrap();
    }),
    ("held", |queue, count| {
        queue.set_limits(JOB, Limits::new().rate_per_group(1, Duration::from_secs(3600))).unwrap();
        queue.submit_all((0..count).map(|n| JOB.task(job(n)).group("busy"))).unwrap();
    }),
    ("other", |queue, count| _ = queue.submit_all((0..count).map(|n| OTHER.task(job(n)))).unwrap()),
];

pub fn run() {
    for (name, backlog) in BACKLOGS.into_iter().filter(|(name, _)| harness::selected(&format!("G1.{name}"))) {
        let [small, large] = [10_000, 1_000_000].map(|count| {
            on_sqlite(builder(), |queue| {
                backlog(queue, count);
                costs(queue, count)
            })
        });
        for (index, operation) in OPERATIONS.iter().enumerate() {
            harness::report(&format!("G1.{name}.{operation}"), US, large[index] / small[index], "x");
        }
    }
}

fn costs(queue: &Queue, stored: usize) -> [f64; 4] {
    let cost =
        |operation: &dyn Fn(usize)| median((0..5).map(|_| time(|| (0..SAMPLES).for_each(operation)).as_secs_f64()));
    [
        cost(&|n| _ = queue.submit(JOB.task(job(n))).unwrap()),
        cost(&|_| queue.pop(JOB).unwrap().unwrap().finish(()).unwrap()),
        cost(&|_| _ = black_box(queue.get(fastrand::usize(1..stored).to_string().parse().unwrap()).unwrap())),
        cost(&|_| _ = black_box(queue.counts(JOB).unwrap())),
    ]
}
