//! effectum's side of the SQLite rows. It fixes `synchronous=NORMAL`, so it has no `PowerLoss` row.

use std::convert::Infallible;
use std::future::ready;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use effectum::{Job, JobRunner, Queue, RunningJob, Worker};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::harness::{self, Row, Scratch, Tally, rows};

const WHO: &str = "effectum";
const KIND: &str = "bench";
/// Tasks in flight. effectum shares a commit among them, so it is fastest with many.
const CONCURRENCY: u16 = 1_000;

pub fn run() {
    // effectum needs a current runtime even to drop a queue.
    let runtime = crate::runtime();
    let _context = runtime.enter();
    rows::Q1.rate(WHO, |count| {
        let bench = Bench::new();
        bench.submit_all(count);
        bench.time_until_finished(count, || ())
    });
    rows::Q3.rate(WHO, |count| {
        let bench = Bench::new();
        harness::time(|| bench.submit_all(count))
    });
    for row in rows::Q4 {
        row.rate(WHO, |_| {
            let bench = Bench::new();
            harness::time(|| bench.submit_singly(row))
        });
    }
    for row in rows::Q6 {
        row.rate(WHO, |count| {
            let bench = Bench::new();
            bench.time_until_finished(count, || bench.submit_singly(row))
        });
    }
    rows::Q7.latency(WHO, pickup);
}

fn job(n: usize) -> Job {
    Job::builder(KIND).json_payload(&harness::job(n)).unwrap().build()
}

/// A queue on a fresh file.
struct Bench {
    queue: Arc<Queue>,
    runtime: Handle,
    _scratch: Scratch,
}

impl Bench {
    fn new() -> Self {
        let (scratch, runtime) = (Scratch::new(), Handle::current());
        let path = scratch.file("effectum.db");
        // effectum means to use WAL but misspells the pragma. The mode is kept in the file.
        rusqlite::Connection::open(&path)
            .unwrap()
            .pragma_update_and_check(None, "journal_mode", "wal", |_| Ok(()))
            .unwrap();
        let queue = Arc::new(runtime.block_on(Queue::new(&path)).unwrap());
        Self { queue, runtime, _scratch: scratch }
    }

    fn submit_all(&self, count: usize) {
        self.runtime.block_on(self.queue.add_jobs((0..count).map(job).collect())).unwrap();
    }

    /// Submits from tokio tasks in place of threads, as effectum's users would.
    fn submit_singly(&self, row: Row) {
        let mut submitters = JoinSet::new();
        for first in 0..row.threads {
            let queue = self.queue.clone();
            let submit = async move {
                for n in (first..row.count).step_by(row.threads) {
                    queue.add_job(job(n)).await.unwrap();
                }
            };
            submitters.spawn_on(submit, &self.runtime);
        }
        self.runtime.block_on(submitters.join_all());
    }

    /// Runs `during` beside a worker that calls `handler` for each task.
    fn with_worker<T>(&self, handler: impl Fn() + Clone + Send + Sync + 'static, during: impl FnOnce() -> T) -> T {
        let runner = JobRunner::builder(KIND, move |job: RunningJob, ()| {
            std::hint::black_box(job.json_payload::<harness::Job>().unwrap());
            handler();
            ready(Ok::<(), Infallible>(()))
        });
        let builder = Worker::builder(&self.queue, ()).max_concurrency(CONCURRENCY);
        let worker = self.runtime.block_on(builder.jobs([runner.build()]).build()).unwrap();
        let result = during();
        self.runtime.block_on(worker.unregister(None)).unwrap();
        result
    }

    /// Starts a worker, calls `submit`, and stops the clock when the file shows `count` tasks done.
    fn time_until_finished(&self, count: usize, submit: impl FnOnce()) -> Duration {
        let tally = Arc::new(Tally::new(count));
        let handled = tally.clone();
        let start = Instant::now();
        self.with_worker(
            move || handled.add(),
            || {
                submit();
                tally.wait_for(count);
                loop {
                    let active = self.runtime.block_on(self.queue.num_active_jobs()).unwrap();
                    if active.pending + active.running == 0 {
                        return start.elapsed();
                    }
                    std::thread::sleep(crate::STORE_POLL);
                }
            },
        )
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.runtime.block_on(self.queue.close(harness::PATIENCE)).unwrap();
    }
}

fn pickup(samples: usize) -> Duration {
    let bench = Bench::new();
    let (started, arrivals) = mpsc::channel();
    bench.with_worker(
        move || started.send(Instant::now()).unwrap(),
        || {
            harness::median_latency(samples, &arrivals, |n| {
                bench.runtime.block_on(bench.queue.add_job(job(n))).unwrap();
            })
        },
    )
}
