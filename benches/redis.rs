//! The Redis rows, on the server in `BENCH_REDIS_URL`: the comparison (R1) and the cost of a large store (R3).

mod harness;

use harness::rows::{self, WORKERS};
use harness::{Job, job, time};
use std::hint::black_box;
use std::time::Duration;
use taskloom::{Durability, Kind, Limits, Queue};

const US: &str = "taskloom";
const JOB: Kind<Job> = Kind::new("job");
const OTHER: Kind<Job> = Kind::new("other");

type Named<T> = (&'static str, fn(&Queue, T));

fn main() {
    let Some(url) = harness::redis_url() else { return };
    rows::R1_SUBMIT.rate(US, |count| {
        let space = Space::new(&url);
        let queue = space.open();
        time(|| fill(&queue, JOB, count))
    });
    rows::R1_DRAIN.rate(US, |count| drain(&url, count));
    growth(&url);
}

/// Prints how many times dearer each call is with 1,000,000 tasks stored than with 10,000.
fn growth(url: &str) {
    let stocks: [Named<usize>; 6] = [
        ("ready", |queue, count| fill(queue, JOB, count)),
        ("delayed", |queue, count| {
            let later = |n| JOB.task(job(n)).after(Duration::from_secs(3600 + n as u64));
            queue.submit_all((0..count).map(later)).unwrap();
        }),
        ("finished", |queue, count| {
            fill(queue, JOB, count);
            while pull(queue, 10_000) > 0 {}
        }),
        ("paused", |queue, count| {
            queue.pause(OTHER).unwrap();
            fill(queue, OTHER, count);
            assert!(queue.pop(OTHER).unwrap().is_none());
        }),
        ("blocked", |queue, count| {
            queue.set_limits(JOB, Limits::new().concurrency_per_group(1)).unwrap();
            queue.submit_all((0..count).map(|n| JOB.task(job(n)).priority(-1).group("busy"))).unwrap();
        }),
        ("other", |queue, count| fill(queue, OTHER, count)),
    ];
    for (stock, store) in stocks {
        let name = format!("R3.{stock}");
        if !harness::selected(&name) {
            continue;
        }
        let spaces = [10_000, 1_000_000].map(|count| (Space::new(url), count));
        let queues = spaces.each_ref().map(|(space, count)| {
            let queue = space.open();
            store(&queue, *count);
            (queue.submit(JOB.task(job(0))).unwrap().id(), queue)
        });
        let calls: [Named<taskloom::TaskId>; 4] = [
            ("submit", |queue, _| _ = queue.submit(JOB.task(job(0))).unwrap()),
            ("claim", |queue, _| assert_eq!(pull(queue, 1), 1)),
            ("get", |queue, id| _ = black_box(queue.get(id).unwrap())),
            ("counts", |queue, _| _ = black_box(queue.counts(JOB).unwrap())),
        ];
        for (call, run) in calls {
            // The two sizes take turns, so that both meet the same noise.
            let ratios = (0..15).map(|_| {
                let [small, large] =
                    queues.each_ref().map(|(id, queue)| time(|| (0..40).for_each(|_| run(queue, *id))));
                large.div_duration_f64(small)
            });
            harness::report(&name, call, harness::median(ratios), "x");
        }
    }
}

/// A fresh prefix, whose keys are deleted when this is dropped.
struct Space<'a> {
    url: &'a str,
    prefix: String,
}

impl<'a> Space<'a> {
    fn new(url: &'a str) -> Self {
        Self { url, prefix: format!("bench-{}", fastrand::u64(..)) }
    }

    fn open(&self) -> Queue {
        let builder = Queue::builder().workers(WORKERS).durability(Durability::ProcessCrash);
        builder.open(format!("{}?prefix={}", self.url, self.prefix)).unwrap()
    }
}

impl Drop for Space<'_> {
    fn drop(&mut self) {
        let mut connection = redis::Client::open(self.url).unwrap().get_connection().unwrap();
        let pattern = format!("{{{}}}:*", self.prefix);
        let keys: Vec<String> = redis::cmd("KEYS").arg(pattern).query(&mut connection).unwrap();
        redis::cmd("DEL").arg(keys).exec(&mut connection).unwrap();
    }
}

fn fill(queue: &Queue, kind: Kind<Job>, count: usize) {
    queue.submit_all((0..count).map(|n| kind.task(job(n)))).unwrap();
}

/// Claims and finishes up to `most` tasks, and returns how many.
fn pull(queue: &Queue, most: usize) -> usize {
    let tasks = queue.pop_many(JOB, most).unwrap();
    let count = tasks.len();
    queue.finish_all(tasks.into_iter().map(|task| (task, ()))).unwrap();
    count
}

fn drain(url: &str, count: usize) -> Duration {
    let space = Space::new(url);
    fill(&space.open(), JOB, count);
    let queue = space.open();
    time(|| {
        queue.register(JOB, |_, job| {
            black_box(job);
            Ok(())
        });
        assert_eq!(queue.wait_idle().unwrap().completed, count as u64);
    })
}
