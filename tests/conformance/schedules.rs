//! Schedules on real stores and clocks: across nodes, restarts and kills.

use crate::support::*;
use std::time::SystemTime;
use taskloom::{Advisor, Failure, Missed, Schedule, Submission};

const TICK: Kind<u32> = Kind::new("tick");
const OTHER: Kind<u32> = Kind::new("other");
const PERIOD: Duration = Duration::from_millis(20);
const HOUR: Duration = Duration::from_secs(3600);

/// However late a node is, this misses no firing.
fn unbroken() -> Schedule {
    Schedule::every(PERIOD).missed(Missed::Backfill(10_000))
}

/// Pauses the schedule, and checks that each time since its first has one task.
#[track_caller]
fn assert_each_fired_once(queue: &Queue, first: SystemTime) {
    assert!(queue.pause_schedule("tick").unwrap());
    let times: Vec<_> = queue.records(TICK).map(|task| task.unwrap().scheduled_for().unwrap()).collect();
    assert_eq!(times, (0..times.len() as u32).map(|n| first + PERIOD * n).collect::<Vec<_>>());
    assert_eq!(queue.schedules().unwrap()[0].last_at, times.last().copied());
}

fn start(queue: &Queue) -> SystemTime {
    queue.schedule("tick", unbroken(), TICK.task(0)).unwrap();
    queue.schedules().unwrap()[0].next_at.unwrap()
}

/// Rejects the first submission, panics at the second, and numbers the rest.
struct Censor(Log<()>);

impl Advisor for Censor {
    fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
        match self.0.push(()) {
            1 => Err("not yet".into()),
            2 => panic!("not now either"),
            n => Ok(task.set_input(&n)?),
        }
    }
}

/// Holds each firing of `TICK`.
struct Stall(Gate);

impl Advisor for Stall {
    fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
        if task.kind() == TICK.name() {
            self.0.pass();
        }
        Ok(())
    }
}

on_every_backend!(
    fn each_time_gets_one_task_with_the_options_of_the_definition(backend: &Backend) {
        let queue = backend.queue(1);
        queue.schedule("tick", unbroken(), TICK.task(0).priority(4)).unwrap();
        let first = queue.schedules().unwrap()[0].next_at.unwrap();
        let (log, writer) = Log::pair();
        queue.register(TICK, move |ctx, _| Ok(_ = writer.push((ctx.scheduled_for(), ctx.record().priority()))));
        assert_eq!(log.await_len(5)[0], (Some(first), 4));
        assert_each_fired_once(&queue, first);
    }

    fn a_bad_definition_is_refused_and_leaves_the_old_one(backend: &Backend) {
        let queue = backend.queue(1);
        queue.schedule("tick", Schedule::every(HOUR), TICK.task(0)).unwrap();
        let before = queue.schedules().unwrap();
        let refused = |schedule, task, complaint: &str| {
            let error = queue.schedule("tick", schedule, task).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        };
        for pattern in ["", "* * * *", "61 * * * *", "0 0 0 1 1 * 2090", "@reboot", "*/0 * * * *", "é * * * MÖN"] {
            refused(Schedule::cron(pattern, "UTC"), TICK.task(0), "not a cron pattern");
        }
        refused(Schedule::cron("0 0 30 FEB *", "UTC"), TICK.task(0), "never fire");
        refused(Schedule::cron("@daily", "Mars/Olympus"), TICK.task(0), "not a time zone");
        refused(Schedule::cron(&"1,".repeat(600), "UTC"), TICK.task(0), "1 KiB");
        refused(Schedule::every(Duration::ZERO), TICK.task(0), "at least 1 ms");
        refused(Schedule::every(Duration::MAX), TICK.task(0), "never fire");
        refused(Schedule::every(HOUR).missed(Missed::Backfill(0)), TICK.task(0), "from 1 to");
        refused(unbroken().forbid_overlap(), TICK.task(0), "concurrency_per_group");
        refused(Schedule::every(HOUR), TICK.task(0).key("k"), "cannot have a key");
        assert!(queue.schedule("", Schedule::every(HOUR), TICK.task(0)).is_err());
        assert_eq!(queue.schedules().unwrap(), before);
    }

    fn defining_again_keeps_the_next_time_and_the_pause(backend: &Backend) {
        let queue = backend.queue(1);
        let define = |interval, kind: Kind<u32>| {
            queue.schedule("tick", Schedule::every(interval), kind.task(0)).unwrap();
            queue.schedules().unwrap().remove(0)
        };
        let first = define(HOUR, TICK);
        assert_eq!(define(HOUR, TICK), first);
        let moved = define(HOUR, OTHER);
        assert_eq!((moved.kind.as_str(), moved.next_at), ("other", first.next_at));
        assert!(define(HOUR * 2, TICK).next_at >= first.next_at.map(|time| time + HOUR));
        queue.pause_schedule("tick").unwrap();
        let paused = define(HOUR, TICK);
        assert_eq!((paused.paused, paused.next_at), (true, None));
        assert!(queue.remove_schedule("tick").unwrap());
        let again = [queue.remove_schedule("tick"), queue.pause_schedule("tick"), queue.resume_schedule("tick")];
        assert_eq!((again.map(Result::unwrap), queue.schedules().unwrap()), ([false; 3], vec![]));
    }

    fn thousands_of_schedules_are_listed_in_order_and_all_fire(backend: &Backend) {
        let queue = backend.queue(1);
        let names: Vec<_> = (0..2100).map(|n| format!("{n:04}")).collect();
        names.iter().for_each(|name| queue.schedule(name, Schedule::every(PERIOD * 100), TICK.task(0)).unwrap());
        assert!(queue.schedules().unwrap().iter().map(|info| &info.name).eq(&names));
        queue.register(TICK, |_, _| Ok(()));
        eventually(|| queue.counts(TICK).unwrap().total() >= 2100);
        eventually(|| queue.schedules().unwrap().iter().all(|info| info.last_task.is_some()));
    }

    fn advisors_change_or_reject_each_firing_and_the_schedule_goes_on(backend: &Backend) {
        let (queue, warnings) = (backend.open(builder(1).advisor(Censor(Log::new()))), warnings());
        let first = start(&queue);
        assert_eq!(note_inputs(&queue, TICK).await_len(2)[..2], [3, 4]);
        assert_each_fired_once(&queue, first + PERIOD * 2);
        eventually(|| {
            warnings.all().iter().any(|line| line.contains("\"tick\" skipped a firing") && line.contains("not yet"))
        });
    }

    fn a_slow_advisor_holds_up_no_task_and_its_firing_yields_to_a_removal(backend: &Backend) {
        let (gate, held) = Gate::pair();
        let queue = backend.open(builder(1).advisor(Stall(held)));
        let (ticks, others) = (note_inputs(&queue, TICK), note_inputs(&queue, OTHER));
        start(&queue);
        gate.await_arrivals(1);
        output(&queue.submit(OTHER.task(1).after(PERIOD)).unwrap());
        queue.remove_schedule("tick").unwrap();
        queue.schedule("later", Schedule::every(PERIOD), OTHER.task(2)).unwrap();
        gate.open();
        others.await_len(2);
        assert_eq!((ticks.all(), queue.counts(TICK).unwrap().total()), (vec![], 0));
    }

    fn dropping_the_queue_ends_although_firings_outpace_the_handler(backend: &Backend) {
        let queue = backend.queue(1);
        let (gate, held) = Gate::pair();
        queue.register(TICK, move |_, _| {
            held.pass();
            std::thread::sleep(PERIOD / 4);
            Ok(())
        });
        queue.schedule("tick", Schedule::every(PERIOD / 10), TICK.task(0)).unwrap();
        eventually(|| queue.counts(TICK).unwrap().queued > 5);
        gate.open();
        let dropping = std::thread::spawn(move || drop(queue));
        eventually(|| dropping.is_finished());
    }
);

on_shared_backends!(
    fn racing_nodes_fire_each_time_once(backend: &Backend) {
        let nodes = [(); 3].map(|()| backend.queue(1));
        let first = start(&nodes[0]);
        nodes.iter().for_each(|node| node.register(TICK, |_, _| Ok(())));
        eventually(|| nodes[0].counts(TICK).unwrap().completed >= 30);
        assert_each_fired_once(&nodes[1], first);
    }

    fn killed_nodes_neither_lose_nor_repeat_a_firing(backend: &Backend) {
        let child = backend.child(|| {
            let queue = backend.queue(1);
            queue.schedule("tick", unbroken(), TICK.task(0)).unwrap();
            queue.register(TICK, |_, _| Ok(()));
            stay()
        });
        let queue = backend.queue(1);
        let first = start(&queue);
        for _ in 0..3 {
            let before = queue.counts(TICK).unwrap().total();
            let _killed_on_drop = [child(), child()];
            eventually(|| queue.counts(TICK).unwrap().total() >= before + 8);
        }
        assert_each_fired_once(&queue, first);
    }

    fn a_running_node_follows_what_a_client_defines_and_changes(backend: &Backend) {
        let (service, client) = (backend.queue(1), backend.queue(1));
        let inputs = note_inputs(&service, TICK);
        client.schedule("tick", Schedule::every(HOUR), TICK.task(1)).unwrap();
        output(&client.submit(TICK.task(0)).unwrap());
        client.schedule("tick", Schedule::cron("* * * * * *", "UTC"), TICK.task(2)).unwrap();
        assert_eq!(inputs.await_len(2)[..2], [0, 2]);
        client.pause_schedule("tick").unwrap();
        client.schedule("tick", Schedule::every(PERIOD), TICK.task(3)).unwrap();
        client.resume_schedule("tick").unwrap();
        eventually(|| inputs.all().contains(&3));
    }

    fn only_nodes_that_run_its_kind_fire_a_schedule(backend: &Backend) {
        let (client, stranger) = (backend.queue(1), backend.queue(1));
        start(&client);
        client.schedule("other", Schedule::every(PERIOD), OTHER.task(0)).unwrap();
        note_inputs(&stranger, OTHER).await_len(3);
        assert_eq!(client.counts(TICK).unwrap().total(), 0);
        assert!(client.pop_timeout(TICK, PATIENCE).unwrap().unwrap().record().scheduled_for().is_some());
    }
);

/// Replaces a text in a closed store, to make it what another version of the program would have written.
#[track_caller]
fn rewrite(backend: &Backend, old: &str, new: &str) {
    let file = taskloom::rusqlite::Connection::open(backend.location()).unwrap();
    let mut select = file.prepare("SELECT rowid, value FROM taskloom_blobs WHERE instr(value, ?1)").unwrap();
    let rows = select.query_map([old.as_bytes()], |row| <(i64, Vec<u8>)>::try_from(row)).unwrap();
    let rows = Vec::from_iter(rows.map(Result::unwrap));
    assert!(!rows.is_empty());
    for (row, mut value) in rows {
        let (bytes, checksum) = value.split_last_chunk_mut().unwrap();
        let at = bytes.windows(old.len()).position(|text| text == old.as_bytes()).unwrap();
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
        *checksum = crc32fast::hash(bytes).to_le_bytes();
        file.execute("UPDATE taskloom_blobs SET value = ?2 WHERE rowid = ?1", (row, value)).unwrap();
    }
}

#[test]
fn a_stored_pattern_that_would_now_be_refused_goes_on_firing() {
    let backend = Backend::sqlite();
    backend.queue(1).schedule("tick", Schedule::cron("* 0-59,*/30 * * * *", "UTC"), TICK.task(0)).unwrap();
    rewrite(&backend, "0-59,*/30", "0-59,*/90");
    let queue = backend.queue(1);
    note_inputs(&queue, TICK).await_len(2);
    assert_eq!(queue.schedules().unwrap()[0].schedule.to_string(), "* 0-59,*/90 * * * * (UTC)");
}

#[test]
fn a_schedule_in_a_zone_that_this_node_lacks_is_left_due_for_others() {
    let (backend, warnings) = (Backend::sqlite(), warnings());
    backend.queue(1).schedule("elsewhere", Schedule::cron("* * * * * *", "Asia/Tokyo"), TICK.task(1)).unwrap();
    rewrite(&backend, "Asia/Tokyo", "Mars/Tokyo");
    let queue = backend.queue(1);
    let before = queue.schedules().unwrap().remove(0);
    let inputs = note_inputs(&queue, TICK);
    let told = || warnings.all().iter().filter(|line| line.contains("Mars/Tokyo")).count();
    eventually(|| told() > 0);

    start(&queue);
    assert_eq!(inputs.await_len(5)[..5], [0; 5]);
    queue.remove_schedule("tick").unwrap();
    idle(&queue);
    assert_eq!((queue.schedules().unwrap(), told()), (vec![before], 1));
}

#[test]
fn a_daily_job_fires_once_although_its_time_was_set_by_other_zone_rules() {
    // By the rules of the node that fires, the job's time is an hour later, or an hour earlier.
    for (zone, until_next) in [("Etc/GMT+1", HOUR * 25), ("Etc/GMT-1", HOUR * 23)] {
        let backend = Backend::sqlite();
        let mut due = SystemTime::now();
        eventually(|| {
            let queue = backend.queue(1);
            let soon = jiff::Timestamp::try_from(SystemTime::now() + Duration::from_secs(2)).unwrap();
            let daily = Schedule::cron(&soon.strftime("%-S %-M %-H * * *").to_string(), "Etc/GMT+0");
            queue.schedule("tick", daily, TICK.task(0)).unwrap();
            due = queue.schedules().unwrap()[0].next_at.unwrap();
            due < SystemTime::now() + HOUR
        });
        rewrite(&backend, "Etc/GMT+0", zone);
        let queue = backend.queue(1);
        note_inputs(&queue, TICK).await_len(1);
        let info = queue.schedules().unwrap().remove(0);
        assert_eq!((info.last_at, info.next_at), (Some(due), Some(due + until_next)), "{zone}");
    }
}
