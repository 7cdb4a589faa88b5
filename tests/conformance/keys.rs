//! Keys that are held only while a task is live, and finding and deleting single tasks.

use crate::support::*;
use std::time::SystemTime;
use taskloom::testing::TestQueue;
use taskloom::{Advisor, Filter, Limits, Schedule, Submission, TaskHandle};

const JOB: Kind<u32> = Kind::new("job");
const PARENT: Kind<u32, Vec<TaskId>> = Kind::new("parent");
const SECOND: Duration = Duration::from_secs(1);

fn replace(queue: &Queue, input: u32) -> TaskHandle<()> {
    queue.submit(JOB.task(input).replace("doc")).unwrap()
}

fn holder(queue: &Queue) -> Option<TaskId> {
    queue.find(JOB, "doc").unwrap().map(|task| task.id())
}

fn pop(queue: &Queue) -> taskloom::Leased<u32> {
    queue.pop_timeout(JOB, PATIENCE).unwrap().unwrap()
}

on_every_backend!(
    fn a_unique_key_is_held_until_its_task_ends_in_any_way(backend: &Backend) {
        let queue = backend.queue(1);
        let submit = |n| queue.submit(JOB.task(n).unique("doc")).unwrap();
        let mut ids = Vec::new();
        for way in 0..3 {
            let task = submit(7);
            assert!(task.is_new() && !ids.contains(&task.id()));
            ids.push(task.id());
            assert_eq!((submit(8).id(), submit(8).is_new()), (task.id(), false));
            let running = pop(&queue);
            assert_eq!((*running.input(), submit(9).id(), holder(&queue)), (7, task.id(), Some(task.id())));
            match way {
                0 => running.finish(()).unwrap(),
                1 => running.fail("no").unwrap(),
                _ => assert!(running.put_back().is_ok() && task.cancel().unwrap()),
            }
            assert_eq!((holder(&queue), record(&queue, task.id()).key()), (None, Some("doc")));
        }
        let live = submit(1);
        assert_eq!(queue.purge(&Filter::new()).unwrap(), 3);
        assert_eq!(holder(&queue), Some(live.id()), "a purge of earlier holders leaves the key alone");
    }

    fn a_unique_submit_is_not_lost_to_a_task_that_is_being_cancelled(backend: &Backend) {
        let queue = backend.queue(1);
        let first = queue.submit(JOB.task(1).unique("doc")).unwrap();
        let running = pop(&queue);
        assert!(first.cancel().unwrap());
        assert!(queue.submit(JOB.task(2).unique("doc")).unwrap().is_new());
        assert!(queue.pop(JOB).unwrap().is_none());
        assert!(matches!(running.finish(()), Err(Error::Cancelled(_))));
        assert_eq!(queue.take(JOB).unwrap(), Some(2));
    }

    fn a_requeue_takes_the_key_back_unless_another_task_has_it(backend: &Backend) {
        let queue = backend.queue(1);
        let old = replace(&queue, 1);
        old.cancel().unwrap();
        let new = replace(&queue, 2);
        assert!(!queue.requeue(old.id()).unwrap());
        new.cancel().unwrap();
        assert_eq!(queue.requeue_all(&Filter::new()).unwrap(), 1);
        assert_eq!(holder(&queue), Some(old.id()));
    }

    fn a_replace_gives_a_waiting_task_its_input_time_and_options(backend: &Backend) {
        const TEXT: Kind<String> = Kind::new("text");
        let queue = backend.queue(1);
        let first = queue.submit(TEXT.task("x".repeat(50)).replace("doc").after(DAY).group("a")).unwrap();
        let due = SystemTime::UNIX_EPOCH + DAY * 100_000;
        // A store keeps short, middling and long inputs in different ways.
        for text in ["y".repeat(60), "z".repeat(100_000), "w".repeat(90_000), String::new(), "v".repeat(70)] {
            let again = queue.submit(TEXT.task(text.clone()).replace("doc").at(due).priority(3).group("b")).unwrap();
            assert_eq!((again.id(), again.is_new()), (first.id(), false));
            let task = queue.find(TEXT, "doc").unwrap().unwrap();
            assert_eq!((task.due_at(), task.priority(), task.group()), (Some(due), 3, Some("b")));
            assert!(task.input(TEXT).unwrap() == text);
        }
        let ran = note_inputs(&queue, TEXT);
        queue.submit(TEXT.task("u".repeat(80)).replace("doc")).unwrap();
        output(&first);
        assert_eq!((ran.all(), idle(&queue).total()), (vec!["u".repeat(80)], 1));
    }

    fn a_replace_moves_a_held_task_to_another_group(backend: &Backend) {
        let queue = backend.queue(1);
        queue.set_limits(JOB, Limits::new().concurrency_per_group(1)).unwrap();
        queue.submit_all([JOB.task(0).group("a"), JOB.task(1).group("a").replace("doc")]).unwrap();
        let _running = pop(&queue);
        assert!(queue.pop(JOB).unwrap().is_none());
        queue.submit(JOB.task(2).group("b").replace("doc")).unwrap();
        assert_eq!(queue.take_many(JOB, 9).unwrap(), [2]);
    }

    fn one_more_run_waits_behind_a_started_task_however_that_ends(backend: &Backend) {
        let queue = backend.open(eager(1));
        for way in 0..4 {
            let first = queue.submit(JOB.task(0).replace("doc").max_attempts(2)).unwrap();
            let running = pop(&queue);
            let [second, third] = [1, 2].map(|n| replace(&queue, n));
            assert!(second.is_new() && !third.is_new() && second.id() != first.id());
            assert_eq!((third.id(), holder(&queue)), (second.id(), Some(second.id())));
            assert_eq!(record(&queue, second.id()).status(), Status::Queued);
            assert!(queue.pop(JOB).unwrap().is_none());
            match way {
                0 => running.finish(()).unwrap(),
                1 => running.fail(Failure::permanent("no")).unwrap(),
                2 => assert!(first.cancel().unwrap() && running.finish(()).is_err()),
                _ => {
                    running.fail("again").unwrap();
                    let retry = pop(&queue);
                    assert_eq!((retry.id(), *retry.input()), (first.id(), 0));
                    assert!(queue.pop(JOB).unwrap().is_none());
                    retry.finish(()).unwrap();
                }
            }
            assert_eq!(queue.take_many(JOB, 9).unwrap(), [2]);
        }
    }

    fn the_next_run_waits_for_a_suspended_task_and_then_for_its_own_time(backend: &Backend) {
        let queue = backend.queue(2);
        let (ran, log) = Log::pair();
        queue.register_resumable(JOB, move |ctx, n| {
            log.push((n, ctx.is_resumed()));
            Ok(if n == 0 && !ctx.is_resumed() { Outcome::Suspend(Until::notified()) } else { Outcome::Done(()) })
        });
        let first = replace(&queue, 0);
        await_status(&queue, first.id(), Status::Suspended);
        let second = replace(&queue, 1);
        let_claims_pass(&queue);
        let due = SystemTime::UNIX_EPOCH + DAY * 100_000;
        assert!(queue.reschedule(second.id(), due).unwrap());
        queue.notify(first.id(), &()).unwrap();
        output(&first);
        assert_eq!(record(&queue, second.id()).due_at(), Some(due));
        replace(&queue, 2);
        output(&second);
        assert_eq!(ran.all(), [(0, false), (0, true), (2, false)]);
    }

    fn cancelling_the_next_run_gives_the_key_back(backend: &Backend) {
        let queue = backend.queue(1);
        let first = replace(&queue, 0);
        let running = pop(&queue);
        let second = replace(&queue, 1);
        assert!(second.cancel().unwrap());
        assert_eq!(holder(&queue), Some(first.id()));
        replace(&queue, 2);
        assert!(queue.pop(JOB).unwrap().is_none());
        running.finish(()).unwrap();
        assert_eq!(queue.take_many(JOB, 9).unwrap(), [2]);
        assert!(queue.requeue(second.id()).unwrap());
        assert_eq!(queue.take_many(JOB, 9).unwrap(), [1]);
    }

    fn a_batch_applies_its_keys_in_order(backend: &Backend) {
        let queue = backend.queue(1);
        let tasks = (0..6).map(|n| if n % 2 == 0 { JOB.task(n).unique("even") } else { JOB.task(n).replace("odd") });
        let submitted = queue.submit_all(tasks).unwrap();
        assert_eq!((submitted.new, submitted.existing), (2, 4));
        assert_eq!(queue.take_many(JOB, 9).unwrap(), [0, 5]);
    }

    fn racing_replaces_never_overlap_and_the_last_input_runs(backend: &Backend) {
        let queue = backend.queue(4);
        let (ran, log) = Log::pair();
        queue.register(JOB, move |_, n| {
            log.push(n);
            std::thread::yield_now();
            Ok(_ = log.push(n))
        });
        std::thread::scope(|scope| {
            for thread in 0..3 {
                let queue = &queue;
                scope.spawn(move || (0..20).for_each(|n| _ = replace(queue, thread * 100 + n)));
            }
        });
        output(&replace(&queue, 999));
        assert!(ran.all().chunks(2).all(|pair| pair[0] == pair[1]), "{:?}", ran.all());
        assert_eq!((ran.all().last(), holder(&queue)), (Some(&999), None));
    }

    fn a_round_replaces_at_its_commit(backend: &Backend) {
        let queue = backend.queue(1);
        let (gate, held) = Gate::pair();
        queue.register(PARENT, move |ctx, n| {
            let ids = vec![ctx.submit(JOB.task(n).replace("doc"))?, ctx.submit(JOB.task(n + 1).replace("doc"))?];
            if n == 30 {
                held.pass();
            }
            Ok(ids)
        });
        let run = |n| queue.submit(PARENT.task(n)).unwrap();
        let first = output(&run(0));
        assert_eq!(output(&run(10)), [first[0]; 2]);
        let running = pop(&queue);
        assert_eq!((running.id(), *running.input()), (first[0], 11));

        let next = output(&run(20));
        assert_eq!(next, [holder(&queue).unwrap(); 2]);
        running.finish(()).unwrap();

        // The task that this round means to replace starts before the round commits.
        let late = run(30);
        gate.await_arrivals(1);
        let running = pop(&queue);
        assert_eq!((running.id(), *running.input()), (next[0], 21));
        gate.open();
        output(&late);
        assert!(queue.pop(JOB).unwrap().is_none());
        running.finish(()).unwrap();
        assert_eq!(queue.take_many(JOB, 9).unwrap(), [31]);
    }

    fn a_task_can_ask_for_its_own_next_run(backend: &Backend) {
        let queue = backend.queue(2);
        let (ran, log) = Log::pair();
        queue.register(JOB, move |ctx, n| {
            let next = if n < 3 { Some(ctx.submit(JOB.task(n + 1).replace("doc"))?) } else { None };
            Ok(_ = log.push((ctx.id(), next)))
        });
        replace(&queue, 0);
        assert_eq!(idle(&queue).completed, 4);
        assert!(ran.all().windows(2).all(|pair| pair[0].1 == Some(pair[1].0)));
    }

    fn find_reads_a_lasting_key_and_makes_no_task(backend: &Backend) {
        let queue = backend.queue(1);
        assert_eq!((holder(&queue), queue.kinds().unwrap().len()), (None, 0));
        let task = queue.submit(JOB.task(1).key("doc")).unwrap();
        queue.take(JOB).unwrap();
        assert_eq!(queue.find(JOB, "doc").unwrap().unwrap().status(), Status::Completed);
        assert!(queue.find(PARENT, "doc").unwrap().is_none());
        assert!(matches!(queue.find(JOB, "k".repeat(70_000)), Err(Error::TooLarge(_))));

        let unique = queue.submit(JOB.task(1).unique("doc")).unwrap();
        assert_eq!((queue.delete(task.id()).unwrap(), holder(&queue)), (1, Some(unique.id())));
    }

    fn delete_takes_one_ended_tree_and_says_why_it_cannot(backend: &Backend) {
        let queue = backend.queue(1);
        let other = queue.submit(JOB.task(0)).unwrap();
        assert!(matches!(queue.delete(other.id()), Err(Error::Unfinished(_))));
        queue.register(PARENT, |ctx, _| Ok(vec![ctx.spawn(JOB.task(1))?, ctx.spawn(JOB.task(2))?]));
        let root = queue.submit(PARENT.task(0).key("root")).unwrap();
        let children = output(&root);
        assert!(matches!(queue.delete(root.id()), Err(Error::Invalid(why)) if why.contains("descendants")));
        assert_eq!(queue.take_many(JOB, 9).unwrap().len(), 3);
        assert!(matches!(queue.delete(children[0]), Err(Error::Invalid(why)) if why.contains("child")));

        assert_eq!(queue.delete(root.id()).unwrap(), 3);
        assert!(queue.get(children[1]).unwrap().is_none() && queue.find(PARENT, "root").unwrap().is_none());
        assert!(matches!(queue.delete(root.id()), Err(Error::NotFound(_))));
        assert_eq!(queue.counts(JOB).unwrap().total(), 1);
    }

    fn an_advisor_that_changes_a_key_keeps_its_meaning(backend: &Backend) {
        struct Prefix;
        impl Advisor for Prefix {
            fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
                task.set_key(format!("eu/{}", task.key().ok_or("no key")?));
                Ok(())
            }
        }
        let queue = backend.open(builder(1).advisor(Prefix));
        assert_eq!(replace(&queue, 1).id(), replace(&queue, 2).id());
        assert_eq!(queue.find(JOB, "eu/doc").unwrap().unwrap().input(JOB).unwrap(), 2);
    }

    fn the_firings_of_a_schedule_replace_one_another(backend: &Backend) {
        let queue = backend.queue(1);
        queue.pause(JOB).unwrap();
        note_inputs(&queue, JOB);
        queue.schedule("tick", Schedule::every(MOMENT), JOB.task(1).replace("doc")).unwrap();
        let fired_for = || queue.find(JOB, "doc").unwrap().and_then(|task| task.scheduled_for());
        eventually(|| fired_for().is_some());
        let first = fired_for();
        eventually(|| fired_for() > first);
        assert_eq!(queue.counts(JOB).unwrap().total(), 1);
    }
);

on_shared_backends!(
    fn the_last_input_outlasts_the_crash_of_the_run_before_it(backend: &Backend) {
        let start = backend.child(|| hang_on_every_task(&backend.open(builder(2).lease(LEASE)), JOB));
        let queue = backend.open(builder(2).lease(LEASE));
        let first = replace(&queue, 1);
        let child = start();
        assert_eq!(child.hear::<TaskId>(), first.id());
        let [_, last] = [2, 3].map(|n| replace(&queue, n));
        let ran = note_inputs(&queue, JOB);
        assert!(child.kill().is_empty());
        output(&last);
        assert_eq!(ran.all(), [1, 3]);
    }

    fn nodes_that_race_for_a_unique_key_get_one_task(backend: &Backend) {
        let nodes = [(); 3].map(|()| backend.queue(1));
        let submit = |queue: &Queue| {
            Vec::from_iter((0..10).map(|n| queue.submit(JOB.task(n).unique(n.to_string())).unwrap().id()))
        };
        let ids = std::thread::scope(|scope| {
            nodes.each_ref().map(|queue| scope.spawn(move || submit(queue))).map(|thread| thread.join().unwrap())
        });
        assert!(ids[0] == ids[1] && ids[1] == ids[2]);
        assert_eq!(nodes[0].counts(JOB).unwrap().total(), 10);
    }
);

#[test]
fn a_longest_wait_bounds_a_debounce() {
    let edits = |longest_wait| {
        let queue = TestQueue::new();
        let ran = note_inputs(&queue, JOB);
        for n in 0..10 {
            queue.submit(JOB.task(n).replace("doc").after(SECOND * 10).longest_wait(longest_wait)).unwrap();
            queue.advance(SECOND * 4);
        }
        queue.advance(SECOND * 10);
        ran.all()
    };
    assert_eq!(edits(DAY), [9]);
    assert_eq!(edits(SECOND * 15), [3, 7, 9]);
}
