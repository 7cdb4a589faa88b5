//! G10: what metadata, a secret kind, a retention for each status and finishing in the user's own transaction cost,
//! in microseconds for each task, with 10,000 and 1,000,000 tasks stored.

use crate::harness::{self, Job, Scratch, job, time};
use crate::{JOB, US, builder, fill, on_sqlite};
use std::hint::black_box;
use std::time::Duration;
use taskloom::rusqlite::{Connection, TransactionBehavior};
use taskloom::{Kind, NewTask, Queue, Status};

const SIZES: [usize; 2] = [10_000, 1_000_000];

/// How many tasks a row times, if it does not time all that are stored.
const SAMPLES: usize = 2000;

/// Gets the number of tasks to store, and gives the time for each that it has timed.
type Workload = fn(usize) -> Duration;

const WORKLOADS: [(&str, Workload); 6] = [
    ("plain", |count| submit_to_finish(JOB, count, |task| task)),
    ("meta", |count| submit_to_finish(JOB, count, |task| task.meta("request", "7f3a9c1e").meta("tenant", "acme"))),
    ("secret", |count| submit_to_finish(JOB.secret(), count, |task| task)),
    ("masked", masked_reads),
    ("retention", purge_behind_kept_trees),
    ("finish_in", finish_in_transactions),
];

/// `BENCH_TASKS` gives another size, for a quick look.
pub fn run() {
    let sizes = std::env::var("BENCH_TASKS").map_or(SIZES.to_vec(), |size| vec![size.parse().expect("a number")]);
    for (name, workload) in WORKLOADS {
        for &count in &sizes {
            let row = format!("G10.{name}.{count}");
            if harness::selected(&row) {
                harness::report(&row, US, workload(count).as_secs_f64() * 1e6, "us");
            }
        }
    }
}

fn submit_to_finish(kind: Kind<Job>, count: usize, dress: fn(NewTask<Job>) -> NewTask<Job>) -> Duration {
    let run = |queue: &Queue| {
        queue.submit_all((0..count).map(|n| dress(kind.task(job(n))))).unwrap();
        queue.register(kind, |ctx, _| Ok(_ = black_box(ctx.meta("request"))));
        assert_eq!(queue.wait_idle().unwrap().completed, count as u64);
    };
    on_sqlite(builder(), |queue| time(|| run(queue))) / count as u32
}

fn masked_reads(count: usize) -> Duration {
    on_sqlite(builder(), |queue| {
        queue.submit_all((0..count).map(|n| JOB.secret().task(job(n)))).unwrap();
        let read = || queue.get(fastrand::usize(1..=count).to_string().parse().unwrap()).unwrap().unwrap().masked();
        time(|| (0..SAMPLES).for_each(|_| assert!(read().is_secret()))) / SAMPLES as u32
    })
}

/// The stored tasks are in completed trees that a failed child keeps. The timed ones are run and purged.
fn purge_behind_kept_trees(count: usize) -> Duration {
    const ROOT: Kind<()> = Kind::new("root");
    const FAILURE: Kind<()> = Kind::new("failure");
    on_sqlite(builder().retention_for(Status::Completed, Duration::ZERO), |queue| {
        queue.register(ROOT, |ctx, ()| Ok(ctx.spawn(FAILURE.task(())).map(drop)?));
        queue.register(FAILURE, |_, ()| Err("it is kept".into()));
        queue.register(JOB, |_, _| Ok(()));
        queue.submit_all((0..count / 2).map(|_| ROOT.task(()))).unwrap();
        queue.wait_idle().unwrap();
        let run_and_purge = || {
            fill(queue, SAMPLES);
            while queue.counts(JOB).unwrap().total() > 0 {
                std::thread::sleep(Duration::from_millis(1));
            }
        };
        // The first purge to end has passed over all the kept trees.
        run_and_purge();
        time(run_and_purge) / SAMPLES as u32
    })
}

fn finish_in_transactions(count: usize) -> Duration {
    const CREDIT: Kind<u32> = Kind::new("credit");
    let scratch = Scratch::new();
    let path = scratch.file("jobs.db");
    let queue = builder().workers(1).open(&path).unwrap();
    fill(&queue, count);
    queue.submit_all((0..SAMPLES as u32).map(|n| CREDIT.task(n))).unwrap();
    let connect = move || {
        let connection = Connection::open(&path)?;
        connection.execute_batch("PRAGMA synchronous = NORMAL; CREATE TABLE IF NOT EXISTS ledger (n)")?;
        Ok(connection)
    };
    let drain = || {
        queue.register_with(CREDIT, connect, |connection, ctx, n| {
            let tx = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            tx.execute("INSERT INTO ledger VALUES (?1)", [n])?;
            ctx.finish_in(&tx, &())?;
            Ok(tx.commit()?)
        });
        assert_eq!(queue.wait_idle().unwrap().completed, SAMPLES as u64);
    };
    time(drain) / SAMPLES as u32
}
