//! taskloom's side, with its defaults. The URL is all that differs between the servers.

mod clients;
mod meter;
mod workload;

use crate::harness::rows::WORKERS;
use crate::harness::{Row, job, time};
use crate::plan::{self, Bulk, Fleet, Groups, Load, Plan, Work};
use anyhow::{Context, Result, bail};
use clients::Clients;
use meter::Meter;
use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use taskloom::{Limits, Queue};
use workload::{JOB, open_many, task};

pub fn follow(plan: Plan) -> Result<()> {
    match plan.work {
        Work::Bulk(bulk) => do_bulk(&plan.url, bulk),
        Work::Fleet { via, fleet, backlog, warm_up_seconds, window_seconds } => {
            let window = warm_up_seconds..warm_up_seconds + window_seconds;
            be_fleet(&plan.url, &via, fleet, backlog, window)
        }
    }
}

fn do_bulk(url: &str, bulk: Bulk) -> Result<()> {
    let queue = Queue::builder().workers(WORKERS).open(url)?;
    let fill = |tasks| queue.submit_all((0..tasks).map(|n| JOB.task(job(n)))).unwrap();
    plan::answer("prepare", || {
        if let Bulk::Drain { tasks } = bulk {
            fill(tasks);
        }
    });
    plan::answer("start", || {
        let (tasks, took) = match bulk {
            Bulk::Drain { tasks } => (tasks, time(|| drain(&queue, tasks))),
            Bulk::Batch { tasks } => (tasks, time(|| fill(tasks))),
            Bulk::Single { tasks, threads } => {
                let row = Row::new("single", tasks).with_threads(threads);
                (tasks, row.time_on_threads(|n| _ = queue.submit(JOB.task(job(n))).unwrap()))
            }
        };
        assert_eq!(queue.counts(JOB).unwrap().total(), tasks as u64);
        took.as_secs_f64()
    });
    Ok(())
}

fn drain(queue: &Queue, tasks: usize) {
    queue.register(JOB, |_, job| {
        black_box(job);
        Ok(())
    });
    assert_eq!(queue.wait_idle().unwrap().completed, tasks as u64);
}

/// `window` is in seconds from the start.
fn be_fleet(url: &str, via: &str, fleet: Fleet, backlog: usize, window: Range<f64>) -> Result<()> {
    let meter = Arc::new(Meter::new());
    let mut nodes = Vec::new();
    let mut clients = None;
    loop {
        match &*plan::next_request() {
            "prepare" => {
                prepare(url, fleet, backlog)?;
                plan::reply(());
            }
            "start" => {
                nodes.extend(open_many(via, fleet.nodes, fleet.workers)?);
                nodes.iter().for_each(|node| register(node, fleet.sleep, Arc::clone(&meter)));
                if let Load::Clients { count, per_second } = fleet.load {
                    clients = Some(Clients::start(via, count, per_second, fleet.groups, window.clone())?);
                }
                plan::reply(());
            }
            "read" => plan::reply(meter.read()),
            "offers" => plan::reply(clients.take().context("there are no clients")?.finish(url)?),
            other => bail!("unknown request {other:?}"),
        }
    }
}

fn prepare(url: &str, fleet: Fleet, backlog: usize) -> Result<()> {
    let queue = Queue::builder().open(url)?;
    let mut limits = Limits::new();
    if let Some(limit) = fleet.limit {
        limits = limits.concurrency(limit);
    }
    if let Groups::Limited { limit, .. } = fleet.groups {
        limits = limits.concurrency_per_group(limit);
    }
    if limits != Limits::new() {
        queue.set_limits(JOB, limits)?;
    }
    queue.submit_all((0..backlog).map(|n| task(n, backlog, fleet.groups)))?;
    Ok(())
}

fn register(node: &Queue, (least, most): (u64, u64), meter: Arc<Meter>) {
    node.register(JOB, move |_, job| {
        black_box(job);
        meter.enter();
        thread::sleep(Duration::from_millis(fastrand::u64(least..=most)));
        meter.leave();
        Ok(())
    });
}
