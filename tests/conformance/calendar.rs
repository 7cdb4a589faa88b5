//! When schedules fire, on a clock that is moved by hand.

use crate::support::*;
use jiff::Timestamp;
use std::time::SystemTime;
use taskloom::testing::TestQueue;
use taskloom::{Missed, Outcome, Schedule, Until};

const TICK: Kind<()> = Kind::new("tick");
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

/// Times are written in UTC, like `2031-03-09 07:00`.
fn at(time: &str) -> SystemTime {
    format!("{time}Z").parse::<Timestamp>().unwrap().try_into().unwrap()
}

struct Scene {
    queue: TestQueue,
    /// When each task was scheduled for, and when it ran.
    log: Log<(SystemTime, SystemTime)>,
}

impl Scene {
    fn new(now: &str, schedule: Schedule) -> Self {
        let (queue, (log, writer)) = (TestQueue::new(), Log::pair());
        queue.set_time(at(now));
        queue.register(TICK, move |ctx, ()| Ok(_ = writer.push((ctx.scheduled_for().unwrap(), ctx.now()))));
        queue.schedule("tick", schedule, TICK.task(())).unwrap();
        Self { queue, log }
    }

    fn advance(self, span: Duration) -> Self {
        self.queue.advance(span);
        self
    }

    fn jump(self, time: &str) -> Self {
        self.queue.set_time(at(time));
        self.advance(Duration::ZERO)
    }

    fn times(&self) -> Vec<SystemTime> {
        self.log.all().into_iter().map(|(scheduled, _)| scheduled).collect()
    }

    #[track_caller]
    fn fired(&self, times: &[&str]) {
        let text = |time| Timestamp::try_from(time).unwrap().strftime("%F %R").to_string();
        assert_eq!(self.times().into_iter().map(text).collect::<Vec<_>>(), times);
    }
}

fn hourly() -> Schedule {
    Schedule::cron("@hourly", "UTC")
}

#[test]
fn each_firing_runs_at_its_own_time() {
    let scene = Scene::new("2031-01-03 08:59:59.5", Schedule::cron("0 9 * jan Mon-Fri", "UTC")).advance(DAY * 4);
    scene.fired(&["2031-01-03 09:00", "2031-01-06 09:00"]);
    assert!(scene.log.all().iter().all(|(scheduled, ran)| scheduled == ran));
}

#[test]
fn a_sixth_field_gives_the_seconds() {
    let scene = Scene::new("2031-01-01 00:00", Schedule::cron("*/20 * * * * *", "UTC")).advance(MINUTE);
    assert_eq!(scene.times(), ["2031-01-01 00:00:20", "2031-01-01 00:00:40", "2031-01-01 00:01"].map(at));
}

#[test]
fn a_daily_job_runs_once_on_both_daylight_saving_days() {
    let new_york = |pattern| Schedule::cron(pattern, "America/New_York");
    // There is no 02:30 on 9 March, and 01:30 comes twice on 2 November.
    let spring = Scene::new("2031-03-08 00:00", new_york("30 2 * * *")).advance(DAY * 3);
    spring.fired(&["2031-03-08 07:30", "2031-03-09 07:00", "2031-03-10 06:30"]);
    let autumn = Scene::new("2031-11-01 00:00", new_york("30 1,13 * * *")).advance(DAY * 2);
    autumn.fired(&["2031-11-01 05:30", "2031-11-01 17:30", "2031-11-02 05:30", "2031-11-02 18:30"]);
}

#[test]
fn an_hourly_job_runs_every_real_hour_as_clocks_change() {
    for start in ["2031-03-08 12:00", "2031-11-01 12:00"] {
        let scene = Scene::new(start, Schedule::cron("0 * * * *", "America/New_York")).advance(DAY * 2);
        assert_eq!(scene.times(), (1..=48).map(|n| at(start) + HOUR * n).collect::<Vec<_>>());
    }
}

#[test]
fn a_backfill_makes_the_same_firings_as_a_node_that_was_there() {
    for (start, end) in [("2031-03-08 00:00", "2031-03-11 00:00"), ("2031-11-01 00:00", "2031-11-04 00:00")] {
        for pattern in ["30 2 * * *", "30 1 * * *", "0,30 1-3 * * *", "*/7 * * * *"] {
            let schedule = Schedule::cron(pattern, "America/New_York").missed(Missed::Backfill(1000));
            let present = Scene::new(start, schedule.clone()).advance(DAY * 3).times();
            assert!(present.len() >= 3);
            assert_eq!(Scene::new(start, schedule).jump(end).times(), present, "{pattern} from {start}");
        }
    }
}

#[test]
fn the_29th_of_february_comes_in_leap_years_only() {
    let scene = Scene::new("2095-01-01 00:00", Schedule::cron("0 0 29 2 *", "UTC")).advance(DAY * 3653);
    scene.fired(&["2096-02-29 00:00", "2104-02-29 00:00"]);
}

#[test]
fn missed_firings_collapse_or_are_skipped_or_backfilled() {
    for schedule in [hourly(), Schedule::every(HOUR)] {
        let back_at = |time, missed| Scene::new("2031-01-01 00:00", schedule.clone().missed(missed)).jump(time);
        let late = |missed| back_at("2031-01-01 05:30", missed).advance(HOUR);
        late(Missed::Collapse).fired(&["2031-01-01 05:00", "2031-01-01 06:00"]);
        late(Missed::Skip).fired(&["2031-01-01 06:00"]);
        late(Missed::Backfill(2)).fired(&["2031-01-01 04:00", "2031-01-01 05:00", "2031-01-01 06:00"]);
        back_at("2031-01-01 05:00:59", Missed::Skip).fired(&["2031-01-01 05:00"]);
    }
}

#[test]
fn a_pause_leaves_nothing_to_make_up() {
    let scene = Scene::new("2031-01-01 00:30", hourly().missed(Missed::Backfill(9))).advance(HOUR);
    scene.queue.pause_schedule("tick").unwrap();
    scene.queue.advance(HOUR * 3);
    scene.queue.resume_schedule("tick").unwrap();
    scene.advance(HOUR).fired(&["2031-01-01 01:00", "2031-01-01 05:00"]);
}

#[test]
fn a_clock_that_is_set_back_repeats_no_firing() {
    let scene = Scene::new("2031-01-01 00:30", hourly()).advance(HOUR * 2).jump("2031-01-01 00:10").advance(HOUR * 3);
    scene.fired(&["2031-01-01 01:00", "2031-01-01 02:00", "2031-01-01 03:00"]);
}

#[test]
fn a_clock_that_leaps_ahead_and_is_put_right_stalls_nothing_and_repeats_nothing() {
    let scene = Scene::new("2031-01-01 00:30", hourly()).advance(HOUR).jump("2031-01-01 05:30");
    let scene = scene.jump("2031-01-01 00:40").advance(HOUR * 6);
    let hours = [1, 5, 2, 3, 4, 6].map(|hour| at("2031-01-01 00:00") + HOUR * hour);
    assert_eq!(scene.times(), hours);
}

#[test]
fn an_interval_begins_again_when_the_clock_is_set_back() {
    let scene = Scene::new("2031-01-02 00:00", Schedule::every(HOUR)).advance(HOUR).jump("2031-01-01 00:15");
    scene.advance(HOUR).fired(&["2031-01-02 01:00", "2031-01-01 01:15"]);
}

#[test]
fn a_firing_that_may_not_overlap_is_skipped_while_any_of_the_last_tree_is_live() {
    const SLEEP: Kind<()> = Kind::new("sleep");
    let scene = Scene::new("2031-01-01 00:00", hourly().forbid_overlap());
    let writer = scene.log.clone();
    scene.queue.register(TICK, move |ctx, ()| {
        writer.push((ctx.scheduled_for().unwrap(), ctx.now()));
        Ok(_ = ctx.spawn(SLEEP.task(()))?)
    });
    scene.queue.register_resumable(SLEEP, |ctx, ()| {
        Ok(if ctx.is_resumed() { Outcome::Done(()) } else { Outcome::Suspend(Until::elapsed(MINUTE * 150)) })
    });
    scene.advance(HOUR * 7).fired(&["2031-01-01 01:00", "2031-01-01 04:00", "2031-01-01 07:00"]);
}

#[test]
fn a_step_that_its_field_cannot_keep_is_refused() {
    let queue = TestQueue::new();
    let define = |pattern| queue.schedule("tick", Schedule::cron(pattern, "UTC"), TICK.task(()));
    let too_long = ["*/90 * * * *", "*/90 * * * * *", "0 */36 * * *", "0 0 */45 * *", "0 0 1 */18 *", "0 0 * * */14"];
    let subtle = ["0 0 ?/31 * *", "5,*/61 * * * *"];
    let past_the_range = ["10-20/30 * * * *", "0-59/90 * * * *", "0 0 * * mon-fri/5", "0 0 * * +1-2/3#2"];
    for pattern in [&too_long[..], &subtle, &past_the_range].concat() {
        assert!(matches!(define(pattern), Err(Error::Invalid(why)) if why.contains("Schedule::every")), "{pattern}");
    }
    for backwards in ["0 22-2 * * *", "0 22-2/2 * * *", "0 0 * * FRI-MON", "0 0-25/5 * * *", "5/90 * * * *"] {
        assert!(matches!(define(backwards), Err(Error::Invalid(_))), "{backwards}");
    }
    for pattern in ["*/60 */24 * */12 */7", "5-59/60 * * * *", "*/30 */12 */2 */6 *", "0 9-17/8 * * MON-FRI/2"] {
        define(pattern).unwrap();
    }
}

#[cfg(unix)]
#[test]
fn the_hosts_time_zones_do_not_matter() {
    // A database with one zone, in which Tokyo keeps UTC.
    let zones = tempfile::tempdir().unwrap();
    let counts = [0, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    std::fs::create_dir(zones.path().join("Asia")).unwrap();
    std::fs::write(zones.path().join("Asia/Tokyo"), [&b"TZif"[..], &[0; 16], &counts, &[0; 6], b"UTC\0"].concat())
        .unwrap();
    let backend = Backend::sqlite();
    let start = backend.child_under(&["env", &format!("TZDIR={}", zones.path().display())], || {
        let noon = |zone| Scene::new("2031-01-01 00:00", Schedule::cron("0 12 * * *", zone)).advance(DAY);
        noon("Asia/Tokyo").fired(&["2031-01-01 03:00"]);
        noon("US/Eastern").fired(&["2031-01-01 17:00"]);
    });
    assert!(start().exit_status().success());
}
