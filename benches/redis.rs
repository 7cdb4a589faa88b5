//! The Redis rows, on the server in `BENCH_REDIS_URL`: the comparison (R1), more nodes and a longer
//! round trip (R2), and the cost of a large store (R3).

mod harness;
#[path = "../tests/support/proxy.rs"]
mod proxy;

use harness::rows::{self, WORKERS};
use harness::{Job, Row, job, time};
use proxy::Proxy;
use std::hint::black_box;
use std::time::Duration;
use taskloom::{Durability, Kind, Limits, Queue};

const US: &str = "taskloom";
const JOB: Kind<Job> = Kind::new("job");
const OTHER: Kind<Job> = Kind::new("other");
const BACKLOG: usize = 100_000;

type Named<T> = (&'static str, fn(&Queue, T));

fn main() {
    let Some(url) = harness::redis_url() else { return };
    rows::R1_SUBMIT.rate(US, |count| {
        let space = Space::new(&url);
        let queue = space.open(&url);
        time(|| fill(&queue, JOB, count))
    });
    rows::R1_DRAIN.rate(US, |count| drain(&url, &url, 1, count, Duration::ZERO));

    let address = redis::Client::open(&*url).unwrap().get_connection_info().addr().to_string();
    let proxy = Proxy::start(address, Duration::from_millis(1));
    for (distance, via, singles) in [("", url.clone(), 4000), (", +1 ms", proxy.url(), 200)] {
        for nodes in [1, 2, 4] {
            let who = format!("{nodes} nodes{distance}");
            Row::new("R2.drain", BACKLOG).rate(&who, |count| drain(&url, &via, nodes, count, Duration::ZERO));
            for (name, millis) in [("R2.sleep1", 1), ("R2.sleep50", 50)] {
                let row = Row::new(name, WORKERS * nodes * 400 / millis);
                row.rate(&who, |count| drain(&url, &via, nodes, count, Duration::from_millis(millis as u64)));
            }
            let row = Row::new("R2.submit", singles * nodes).with_threads(nodes);
            row.rate(&who, |_| {
                let space = Space::new(&url);
                let queues: Vec<_> = (0..nodes).map(|_| space.open(&via)).collect();
                row.time_on_threads(|n| _ = queues[n % nodes].submit(JOB.task(job(n))).unwrap())
            });
        }
        Row::new("R2.batch", BACKLOG).rate(&format!("1 node{distance}"), |count| {
            let space = Space::new(&url);
            let queue = space.open(&via);
            time(|| fill(&queue, JOB, count))
        });
    }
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
            let queue = space.open(url);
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

    fn open(&self, via: &str) -> Queue {
        let builder = Queue::builder().workers(WORKERS).durability(Durability::ProcessCrash);
        builder.open(format!("{via}?prefix={}", self.prefix)).unwrap()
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

/// Each task sleeps for `work`.
fn drain(url: &str, via: &str, nodes: usize, count: usize, work: Duration) -> Duration {
    let space = Space::new(url);
    fill(&space.open(url), JOB, count);
    let queues: Vec<_> = (0..nodes).map(|_| space.open(via)).collect();
    time(|| {
        queues.iter().for_each(|queue| {
            queue.register(JOB, move |_, job| {
                black_box(job);
                std::thread::sleep(work);
                Ok(())
            })
        });
        assert_eq!(queues[0].wait_idle().unwrap().completed, count as u64);
    })
}
