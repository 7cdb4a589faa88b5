//! The tasks and queues that nodes and clients share.

use crate::harness::{Job, Row, job};
use crate::plan::Groups;
use anyhow::Result;
use parking_lot::Mutex;
use taskloom::{Kind, NewTask, Queue};

pub const JOB: Kind<Job> = Kind::new("job");

/// The `n`th of `total` tasks.
pub fn task(n: usize, total: usize, groups: Groups) -> NewTask<Job> {
    let task = JOB.task(job(n));
    match groups {
        Groups::None => task,
        Groups::Limited { count, .. } => task.group(format!("group-{}", fastrand::usize(..count))),
        Groups::Tenants(count) => task.group(format!("tenant-{}", n * count / total)),
    }
}

/// A few at a time, since each open is several round trips.
pub fn open_many(url: &str, count: usize, workers: usize) -> Result<Vec<Queue>> {
    let opened = Mutex::new(Vec::new());
    Row::new("open", count).with_threads(8).time_on_threads(|_| {
        let queue = Queue::builder().workers(workers).open(url);
        opened.lock().push(queue);
    });
    Ok(opened.into_inner().into_iter().collect::<Result<_, _>>()?)
}
