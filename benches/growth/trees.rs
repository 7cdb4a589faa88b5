//! G3: the cost of a task in a tree, as a multiple of that of a flat task.

use crate::harness::{Job, job, median_of_runs, time};
use crate::{JOB, builder, drain, fill, on_sqlite, row};
use taskloom::{Kind, Outcome, Queue, Until};

const WIDE: Kind<usize> = Kind::new("wide");
const DEEP: Kind<(usize, Job)> = Kind::new("deep");
const CHILDREN: usize = 100_000;
const LEVELS: usize = 10_000;

pub fn run() {
    let flat = |count: usize| {
        seconds(|queue| {
            fill(queue, count);
            drain(queue, count);
        })
    };
    row("G3.wide", "x", || seconds(wide) / flat(CHILDREN));
    row("G3.deep", "x", || seconds(deep) / flat(LEVELS));
    // Levels cannot overlap, so this compares them with flat tasks that do not either.
    row("G3.serial", "x", || seconds(deep) / seconds(one_by_one));
}

fn seconds(work: impl Fn(&Queue)) -> f64 {
    median_of_runs(|| on_sqlite(builder(), |queue| time(|| work(queue)).as_secs_f64()))
}

fn wide(queue: &Queue) {
    queue.register(JOB, |_, _| Ok(()));
    queue.register_resumable(WIDE, |ctx, children| {
        if ctx.is_resumed() {
            return Ok(Outcome::Done(ctx.child_outputs(JOB).collect::<Result<(), _>>()?));
        }
        (0..children).try_for_each(|n| ctx.spawn(JOB.task(job(n))).map(drop))?;
        Ok(Outcome::Suspend(Until::children()))
    });
    queue.submit(WIDE.task(CHILDREN)).unwrap().wait().unwrap();
}

fn deep(queue: &Queue) {
    queue.register_resumable(DEEP, |ctx, (below, job)| {
        if below == 0 || ctx.is_resumed() {
            return Ok(Outcome::Done(()));
        }
        ctx.spawn(DEEP.task((below - 1, job)))?;
        Ok(Outcome::Suspend(Until::children()))
    });
    queue.submit(DEEP.task((LEVELS - 1, job(0)))).unwrap().wait().unwrap();
}

fn one_by_one(queue: &Queue) {
    queue.register(JOB, |_, _| Ok(()));
    (0..LEVELS).for_each(|n| queue.submit(JOB.task(job(n))).unwrap().wait().unwrap());
}
