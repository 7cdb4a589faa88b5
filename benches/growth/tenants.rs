//! G8: what tenants, pools and deploys cost on SQLite, behind a backlog of three tenants.

use crate::harness::{self, Job, job, median, time};
use crate::{JOB, US, builder, on_sqlite};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use taskloom::{Kind, Limits, Queue, Schedule, ScheduleSet};

const SIZES: [(&str, usize); 2] = [("10k", 10_000), ("1M", 1_000_000)];
const TENANTS: [&str; 3] = ["a", "b", "c"];
const SAMPLES: usize = 21;
/// How long a task takes where a wait is measured.
const TASK_LENGTH: Duration = Duration::from_millis(50);
/// The one kind that has a pool of its own.
const URGENT: Kind<Job> = Kind::new("urgent");

/// It is given a queue that has this many tasks.
type Measure = fn(&Queue, usize) -> f64;

const ROWS: [(&str, &str, Measure); 9] = [
    ("fourth_tenant", "tasks", |queue, _| median_wait(queue, JOB).div_duration_f64(TASK_LENGTH)),
    ("reserved_pool", "ms", |queue, _| millis(median_wait(queue, URGENT))),
    ("set_limit", "ms", |queue, _| time_setting(queue, Limits::new().concurrency(4))),
    ("set_weight", "ms", |queue, _| time_setting(queue, Limits::new().weight(3))),
    ("drain", "/s", |queue, count| drain_rate(queue, JOB, count)),
    ("drain_limited", "/s", |queue, count| {
        queue.set_group_limits(JOB, TENANTS[0], Limits::new().concurrency(64).weight(3)).unwrap();
        drain_rate(queue, JOB, count)
    }),
    ("drain_renamed", "/s", |queue, count| drain_rate(queue, Kind::new("renamed").formerly(&["job"]), count)),
    ("declare_100", "ms", |queue, _| median_millis(|| _ = queue.declare_schedules(schedules(100)).unwrap())),
    ("fire", "ms", |queue, _| {
        queue.declare_schedules(schedules(1)).unwrap();
        median_millis(|| _ = queue.fire_schedule("0").unwrap().unwrap())
    }),
];

pub fn run() {
    for (row, unit, measure) in ROWS {
        for (size, count) in SIZES {
            let name = format!("G8.{row}.{size}");
            if harness::selected(&name) {
                let figure = on_sqlite(builder().pool("urgent", 1, [URGENT]), |queue| {
                    queue.submit_all((0..count).map(|n| JOB.task(job(n)).group(TENANTS[n * 3 / count]))).unwrap();
                    measure(queue, count)
                });
                harness::report(&name, US, figure, unit);
            }
        }
    }
}

/// From the submit of a fourth tenant's task of this kind to its start, while the others keep the workers busy.
fn median_wait(queue: &Queue, kind: Kind<Job>) -> Duration {
    let (started, starts) = mpsc::channel();
    for kind in [JOB, URGENT] {
        let started = started.clone();
        queue.register(kind, move |ctx, _| {
            match ctx.record().group() {
                Some("fourth") => _ = started.send(Instant::now()),
                _ => std::thread::sleep(TASK_LENGTH),
            }
            Ok(())
        });
    }
    let waits = (0..SAMPLES).map(|n| {
        // Each submit meets the turns at another point.
        std::thread::sleep(TASK_LENGTH.mul_f64(1.0 + 2.0 * fastrand::f64()));
        let began = Instant::now();
        queue.submit(kind.task(job(n)).group("fourth")).unwrap();
        (starts.recv().unwrap() - began).as_secs_f64()
    });
    Duration::from_secs_f64(median(waits))
}

fn time_setting(queue: &Queue, limits: Limits) -> f64 {
    millis(time(|| queue.set_group_limits(JOB, TENANTS[0], limits).unwrap()))
}

fn drain_rate(queue: &Queue, kind: Kind<Job>, count: usize) -> f64 {
    let took = time(|| {
        queue.register(kind, |_, job| Ok(_ = std::hint::black_box(job)));
        assert_eq!(queue.wait_idle().unwrap().completed, count as u64);
    });
    count as f64 / took.as_secs_f64()
}

fn schedules(count: usize) -> ScheduleSet {
    let add =
        |set: ScheduleSet, n: usize| set.schedule(&n.to_string(), Schedule::cron("@yearly", "UTC"), JOB.task(job(n)));
    (0..count).fold(ScheduleSet::new("bench", 1), add)
}

fn median_millis(call: impl Fn()) -> f64 {
    median((0..SAMPLES).map(|_| millis(time(&call))))
}

fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1e3
}
