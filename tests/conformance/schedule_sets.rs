//! Declaring a program's whole set of schedules, and firing one by hand.

use crate::support::*;
use taskloom::{Schedule, ScheduleSet};

const REPORT: Kind<String> = Kind::new("report");

fn set(program: &str, version: u64, names: &[&str]) -> ScheduleSet {
    let add = |set: ScheduleSet, name: &&str| set.schedule(name, Schedule::every(DAY), REPORT.task(name.to_string()));
    names.iter().fold(ScheduleSet::new(program, version), add)
}

fn names(queue: &Queue) -> Vec<String> {
    queue.schedules().unwrap().into_iter().map(|schedule| schedule.name).collect()
}

on_every_backend!(
    fn a_schedule_that_leaves_the_set_is_removed_and_the_rest_are_as_they_were(backend: &Backend) {
        let queue = backend.queue(1);
        queue.schedule("by hand", Schedule::every(DAY), REPORT.task(String::new())).unwrap();
        assert!(queue.declare_schedules(set("other", 9, &["theirs"])).unwrap());
        assert!(queue.declare_schedules(set("app", 1, &["gone", "kept", "paused"])).unwrap());
        queue.pause_schedule("paused").unwrap();
        let mut expected = queue.schedules().unwrap();
        expected.retain(|schedule| schedule.name != "gone");

        assert!(queue.declare_schedules(set("app", 1, &["kept", "paused"])).unwrap());
        assert_eq!(queue.schedules().unwrap(), expected);
        assert_eq!(names(&queue), ["by hand", "kept", "paused", "theirs"]);
    }

    fn an_older_version_that_starts_late_changes_nothing(backend: &Backend) {
        let queue = backend.queue(1);
        for new in [&["new"][..], &[]] {
            assert!(queue.declare_schedules(set("app", 2, new)).unwrap());
            assert!(!queue.declare_schedules(set("app", 1, &["old"])).unwrap());
            assert_eq!(names(&queue), new);
        }
    }

    fn a_set_with_a_mistake_changes_nothing(backend: &Backend) {
        let queue = backend.queue(1);
        queue.declare_schedules(set("app", 1, &["ours"])).unwrap();
        queue.declare_schedules(set("other", 1, &["theirs"])).unwrap();
        let bad_pattern = set("app", 2, &["a"]).schedule("b", Schedule::cron("x", "UTC"), REPORT.task(String::new()));
        for set in [bad_pattern, set("app", 2, &["a", "a"]), set("app", 2, &["a", "theirs"]), set("", 2, &["a"])] {
            assert!(matches!(queue.declare_schedules(set), Err(Error::Invalid(_))));
            assert_eq!(names(&queue), ["ours", "theirs"]);
        }
    }

    fn a_schedule_is_fired_by_hand_even_when_paused_and_keeps_its_next_time(backend: &Backend) {
        let queue = backend.queue(1);
        assert_eq!(queue.fire_schedule("sales").unwrap(), None);
        queue.declare_schedules(set("app", 1, &["sales"])).unwrap();
        let next_at = queue.schedules().unwrap()[0].next_at;

        let task = record(&queue, queue.fire_schedule("sales").unwrap().unwrap());
        let info = queue.schedules().unwrap().remove(0);
        assert_eq!(task.input(REPORT).unwrap(), "sales");
        assert_eq!((info.next_at, info.last_task, info.last_at), (next_at, Some(task.id()), task.scheduled_for()));

        queue.pause_schedule("sales").unwrap();
        queue.fire_schedule("sales").unwrap().unwrap();
        assert_eq!(queue.counts(REPORT).unwrap().queued, 2);
        assert!(queue.schedules().unwrap()[0].paused);
    }

    fn a_firing_by_hand_does_not_overlap_where_that_is_forbidden(backend: &Backend) {
        let queue = backend.queue(1);
        queue.schedule("sales", Schedule::every(DAY).forbid_overlap(), REPORT.task(String::new())).unwrap();
        let fire = || queue.fire_schedule("sales").unwrap().unwrap();
        let first = fire();
        assert_eq!(fire(), first);
        queue.take(REPORT).unwrap().unwrap();
        assert_ne!(fire(), first);
    }
);

on_shared_backends!(
    fn the_highest_version_wins_among_nodes_that_start_together(backend: &Backend) {
        let nodes = [1, 4, 2, 3].map(|version| (version, backend.queue(1)));
        std::thread::scope(|scope| {
            for (version, node) in &nodes {
                scope.spawn(move || node.declare_schedules(set("app", *version, &[&version.to_string()])).unwrap());
            }
        });
        assert_eq!(names(&nodes[0].1), ["4"]);
    }
);
