//! Workloads that nothing was tuned for, in tasks a second, on SQLite under `ProcessCrash` or in
//! memory. Unless a row says otherwise, the clock runs from the first submit until all have finished.

use crate::harness::{Job, Row, job, time};
use crate::{JOB, US, builder, drain, fill, on_sqlite};
use std::sync::mpsc;
use std::time::Duration;
use taskloom::{Filter, Kind, Limits, NewTask, Queue};

const TEXT: Kind<String> = Kind::new("text");
const COUNT: usize = 50_000;

pub fn run() {
    shaped("U.plain", |task, _| task);
    shaped("U.priorities", |task, n| task.priority((n * 7919 % 1000) as i32));
    for (name, count, bytes) in [("U.10KB", 10_000, 10_000), ("U.1MB", 200, 1_000_000)] {
        whole(name, count, |queue| {
            queue.submit_all((0..count).map(|_| TEXT.task("x".repeat(bytes)))).unwrap();
            queue.register(TEXT, |_, _| Ok(()));
        });
    }
    interleaved_kinds("U.kinds", 200, COUNT);
    interleaved_kinds("U.10k_kinds", 10_000, 10_000);
    ten_groups("U.strict_groups", 1);
    ten_groups("U.few_groups", 4);
    Row::new("U.workers", COUNT).rate(US, |count| {
        on_sqlite(builder().workers(64), |queue| {
            time(|| {
                fill(queue, count);
                drain(queue, count);
            })
        })
    });
    Row::new("U.map", COUNT).rate(US, |count| {
        on_sqlite(builder(), |queue| {
            queue.register(JOB, |_, _| Ok(()));
            time(|| queue.map(JOB, (0..count).map(job)).for_each(Result::unwrap))
        })
    });
    in_memory("U.memory.submit", |queue, count| (0..count).for_each(|n| _ = queue.submit(JOB.task(job(n))).unwrap()));
    in_memory("U.memory.map", |queue, count| queue.map(JOB, (0..count).map(job)).for_each(Result::unwrap));
    in_memory("U.memory.wait", |queue, count| {
        (0..count).for_each(|n| queue.submit(JOB.task(job(n))).unwrap().wait().unwrap());
    });
    Row::new("U.mixed", COUNT).rate(US, mixed);
    Row::new("U.retry", COUNT).rate(US, |count| {
        on_sqlite(builder().backoff(|_| Duration::ZERO).rest_after(u32::MAX, Duration::ZERO), |queue| {
            fill(queue, count);
            time(|| {
                queue.register(
                    JOB.max_attempts(2),
                    |ctx, _| if ctx.attempt() == 1 { Err("once".into()) } else { Ok(()) },
                );
                assert_eq!(queue.wait_idle().unwrap().completed, count as u64);
            })
        })
    });
    Row::new("U.cancel", COUNT).rate(US, |count| {
        on_sqlite(builder(), |queue| {
            fill(queue, count);
            time(|| assert_eq!(queue.cancel_all(&Filter::new()).unwrap(), count as u64))
        })
    });
    Row::new("U.purge", COUNT).rate(US, |count| {
        on_sqlite(builder(), |queue| {
            fill(queue, count);
            drain(queue, count);
            time(|| assert_eq!(queue.purge(&Filter::new()).unwrap(), count as u64))
        })
    });
}

fn whole(name: &'static str, count: usize, start: impl Fn(&Queue)) {
    Row::new(name, count).rate(US, |_| {
        on_sqlite(builder(), |queue| {
            time(|| {
                start(queue);
                assert_eq!(queue.wait_idle().unwrap().completed, count as u64);
            })
        })
    });
}

fn in_memory(name: &'static str, submit: fn(&Queue, usize)) {
    Row::new(name, COUNT).rate(US, |count| {
        let queue = builder().in_memory().unwrap();
        queue.register(JOB, |_, _| Ok(()));
        time(|| {
            submit(&queue, count);
            assert_eq!(queue.wait_idle().unwrap().completed, count as u64);
        })
    });
}

fn shaped(name: &'static str, shape: fn(NewTask<Job>, usize) -> NewTask<Job>) {
    whole(name, COUNT, |queue| {
        queue.submit_all((0..COUNT).map(|n| shape(JOB.task(job(n)), n))).unwrap();
        queue.register(JOB, |_, _| Ok(()));
    });
}

fn interleaved_kinds(name: &'static str, kinds: usize, count: usize) {
    let kinds: Vec<Kind<Job>> = (0..kinds).map(|n| Kind::new(format!("kind-{n}").leak())).collect();
    whole(name, count, |queue| {
        queue.submit_all((0..count).map(|n| kinds[n % kinds.len()].task(job(n)))).unwrap();
        kinds.iter().for_each(|&kind| queue.register(kind, |_, _| Ok(())));
    });
}

/// Few tasks may run at once, so few can share a commit.
fn ten_groups(name: &'static str, limit: u32) {
    whole(name, COUNT, |queue| {
        queue.set_limits(JOB, Limits::new().concurrency_per_group(limit)).unwrap();
        queue.submit_all((0..COUNT).map(|n| JOB.task(job(n)).group(format!("account-{}", n % 10)))).unwrap();
        queue.register(JOB, |_, _| Ok(()));
    });
}

/// The rate of no-ops while four tasks of the same kind each hold one of eight workers for a second.
fn mixed(count: usize) -> Duration {
    on_sqlite(builder().workers(8), |queue| {
        fill(queue, count);
        let (done, all_done) = mpsc::channel();
        time(|| {
            queue.register(JOB, move |_, (n, ..)| {
                if n % (count as u64 / 4) == 100 {
                    std::thread::sleep(Duration::from_secs(1));
                } else if n == count as u64 - 1 {
                    done.send(())?;
                }
                Ok(())
            });
            all_done.recv().unwrap();
        })
    })
}
