//! F: the rate of tasks with a key or under a limit, as a share of that of plain tasks, from the first
//! submit until all have finished.

use crate::harness::{self, Job, job, median, time};
use crate::{JOB, US, builder, drain, on_sqlite};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;
use taskloom::{Limits, NewTask};

/// Gives the task with this number its key or its group.
type Shape = fn(NewTask<Job>, usize) -> NewTask<Job>;

const PLAIN: Shape = |task, _| task;
const IN_TURN: Shape = |task, n| task.group(format!("account-{}", n % 1000));
const SECOND: Duration = Duration::from_secs(1);

pub fn run() {
    let none = Limits::new();
    compare("keyed", none, |task, n| task.key(format!("order-{n}")));
    compare("hashed", none, |task, n| task.key(format!("{:016x}", hash(n))));
    compare("concurrency", none.concurrency(8), PLAIN);
    compare("serial", none.concurrency(1), PLAIN);
    compare("rate", none.rate(10_000_000, SECOND), PLAIN);
    compare("groups", none.concurrency_per_group(1), IN_TURN);
    compare("group_slots", none.concurrency_per_group(4), IN_TURN);
    compare("group_rate", none.rate_per_group(10_000, SECOND), IN_TURN);
    compare("scattered", none.concurrency_per_group(1), |task, n| task.group(format!("account-{}", hash(n) % 1000)));
    compare("few_slots", none.concurrency_per_group(4), |task, n| task.group(format!("account-{}", n % 10)));
    compare("few_lines", none.concurrency_per_group(1), |task, n| task.group(format!("account-{}", n % 10)));
}

fn compare(name: &str, limits: Limits, shape: Shape) {
    for (size, count, runs) in [("10k", 10_000, 9), ("1M", 1_000_000, 3)] {
        let row = format!("F.{size}.{name}");
        if harness::selected(&row) {
            let shares = (0..runs).map(|_| seconds(count, Limits::new(), PLAIN) / seconds(count, limits, shape));
            harness::report(&row, US, median(shares), "x");
        }
    }
}

fn seconds(count: usize, limits: Limits, shape: Shape) -> f64 {
    on_sqlite(builder(), |queue| {
        queue.set_limits(JOB, limits).unwrap();
        let took = time(|| {
            queue.submit_all((0..count).map(|n| shape(JOB.task(job(n)), n))).unwrap();
            drain(queue, count);
        });
        took.as_secs_f64()
    })
}

fn hash(n: usize) -> u64 {
    let mut hasher = DefaultHasher::new();
    n.hash(&mut hasher);
    hasher.finish()
}
