//! The queue rows. honker has no pool, so one thread claims, handles and acknowledges.

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use honker::{Database, EnqueueOpts, Queue, QueueOpts};

use crate::harness::{self, Job, Row, rows};
use crate::{File, Setup, WHO};

const WORKER: &str = "worker";
/// A claim's cost grows with the backlog, so large claims are fastest.
const CLAIM: usize = 10_000;

pub fn run() {
    rows::W1_PLAIN.rate(WHO, |count| {
        let file = File::new(Setup::PowerLoss);
        harness::time(|| {
            submit_all(&file.db, count);
            work(&file.db, count, CLAIM, no_op);
        })
    });
    rows::Q1.rate(WHO, |count| drain_backlog(count, CLAIM));
    rows::Q3.rate(WHO, |count| {
        let file = File::new(Setup::ProcessCrash);
        harness::time(|| submit_all(&file.db, count))
    });
    for row in rows::Q4 {
        row.rate(WHO, |_| submit_singly(row, &File::new(Setup::ProcessCrash).db));
    }
    for row in rows::Q5 {
        row.rate(WHO, |_| submit_singly(row, &File::new(Setup::PowerLoss).db));
    }
    for row in rows::Q6 {
        row.rate(WHO, |_| submit_while_working(row));
    }
    rows::Q7.latency(WHO, pickup);
    rows::L1.rate(WHO, |count| drain_backlog(count, rows::L1_BATCH));
}

fn queue(db: &Database) -> Queue {
    db.queue("bench", QueueOpts::default())
}

fn submit(queue: &Queue, n: usize) {
    queue.enqueue(&harness::job(n), EnqueueOpts::default()).unwrap();
}

fn submit_singly(row: Row, db: &Database) -> Duration {
    let queue = queue(db);
    row.time_on_threads(|n| submit(&queue, n))
}

fn submit_all(db: &Database, count: usize) {
    let (queue, tx) = (queue(db), db.transaction().unwrap());
    for n in 0..count {
        queue.enqueue_tx(&tx, &harness::job(n), EnqueueOpts::default()).unwrap();
    }
    tx.commit().unwrap();
}

/// Works until `count` tasks are acknowledged, waiting for a commit whenever it has caught up.
fn work(db: &Database, count: usize, claim: usize, handler: impl Fn(Job)) {
    let (queue, commits) = (queue(db), db.update_events());
    let mut finished = 0;
    while finished < count {
        let jobs = queue.claim_batch(WORKER, claim as i64).unwrap();
        if !jobs.is_empty() {
            jobs.iter().for_each(|job| handler(job.payload_as().unwrap()));
            let ids: Vec<i64> = jobs.iter().map(|job| job.id).collect();
            finished += queue.ack_batch(&ids, WORKER).unwrap() as usize;
        }
        if jobs.len() < claim && finished < count {
            commits.recv_timeout(harness::PATIENCE).unwrap().expect("tasks were lost");
        }
    }
}

fn no_op(job: Job) {
    black_box(job);
}

fn drain_backlog(count: usize, claim: usize) -> Duration {
    let file = File::new(Setup::ProcessCrash);
    submit_all(&file.db, count);
    harness::time(|| work(&file.db, count, claim, no_op))
}

fn submit_while_working(row: Row) -> Duration {
    let file = File::new(Setup::ProcessCrash);
    harness::time(|| {
        thread::scope(|scope| {
            scope.spawn(|| work(&file.db, row.count, CLAIM, no_op));
            submit_singly(row, &file.db)
        })
    })
}

fn pickup(samples: usize) -> Duration {
    let file = File::new(Setup::FastPoll);
    let queue = queue(&file.db);
    let (started, arrivals) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| work(&file.db, samples, CLAIM, |_| started.send(Instant::now()).unwrap()));
        harness::median_latency(samples, &arrivals, |n| submit(&queue, n))
    })
}
