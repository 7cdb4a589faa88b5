//! Groups take turns within a kind and priority, and priority holds across and within them.

use crate::support::*;
use taskloom::{Limits, NewTask};

const JOB: Kind<String> = Kind::new("job");

/// The input is the group's name and a number. The group `-` stands for none.
fn job(group: char, n: usize) -> NewTask<String> {
    let task = JOB.task(format!("{group}{n}"));
    if group == '-' { task } else { task.group(group.to_string()) }
}

fn submit(queue: &Queue, group: char, count: usize) {
    queue.submit_all((0..count).map(|n| job(group, n))).unwrap();
}

/// Takes this many tasks, one at a time.
fn take(queue: &Queue, count: usize) -> Vec<String> {
    (0..count).map(|_| queue.take(JOB).unwrap().unwrap()).collect()
}

/// Checks that each of these groups has one task in every turn, and that each keeps its own order.
#[track_caller]
fn assert_turns(ran: &[String], groups: &str) {
    for (n, turn) in ran.chunks(groups.len()).enumerate() {
        assert!(groups.chars().all(|group| turn.contains(&format!("{group}{n}"))), "turn {n} of {ran:?}");
    }
}

/// Checks how many tasks each group has had. A count may be out by one, as the last turn may be under way.
#[track_caller]
fn assert_shares<const GROUPS: usize>(ran: &[String], shares: [(char, usize); GROUPS]) {
    for (group, share) in shares {
        let count = ran.iter().filter(|input| input.starts_with(group)).count();
        assert!(count.abs_diff(share) <= 1, "{group} had {count} of {ran:?}");
    }
}

/// No limit, a limit, and a strict order.
fn limits_on_groups() -> [Limits; 3] {
    [Limits::new(), Limits::new().concurrency_per_group(2), Limits::new().concurrency_per_group(1)]
}

on_every_backend!(
    fn groups_take_turns_by_default(backend: &Backend) {
        let queue = backend.queue(1);
        "abc".chars().for_each(|group| submit(&queue, group, 100));
        assert_turns(&note_inputs(&queue, JOB).await_len(300), "abc");
    }

    fn a_woken_task_does_not_wait_behind_the_backlog_of_its_group(backend: &Backend) {
        let queue = backend.queue(1);
        let (ran, log) = Log::pair();
        queue.register_resumable(JOB, move |ctx, name| {
            log.push(name.clone());
            let must_wait = name == "a1000" && !ctx.is_resumed();
            Ok(if must_wait { Outcome::Suspend(Until::notified()) } else { Outcome::Done(()) })
        });
        let sleeper = queue.submit(job('a', 1000)).unwrap();
        idle(&queue);
        queue.pause(JOB).unwrap();
        submit(&queue, 'a', 100);
        queue.notify(sleeper.id(), &()).unwrap();
        queue.resume(JOB).unwrap();
        assert!(ran.await_len(102)[1..3].contains(&"a1000".into()));
    }

    fn groups_take_turns_under_their_limits(backend: &Backend) {
        let queue = backend.queue(1);
        for limits in limits_on_groups() {
            queue.set_limits(JOB, limits).unwrap();
            "abc".chars().for_each(|group| submit(&queue, group, 10));
            assert_turns(&take(&queue, 30), "abc");
        }
    }

    fn tasks_without_a_group_take_turns_as_one(backend: &Backend) {
        let queue = backend.queue(1);
        "-ab".chars().for_each(|group| submit(&queue, group, 100));
        assert_turns(&note_inputs(&queue, JOB).await_len(300), "-ab");
    }

    fn a_newcomer_does_not_wait_behind_a_backlog_or_make_up_for_the_past(backend: &Backend) {
        let queue = backend.queue(1);
        for (old, new) in [('a', 'b'), ('-', 'b'), ('a', '-')] {
            submit(&queue, old, 3000);
            take(&queue, 20);
            submit(&queue, new, 10);
            let ran = take(&queue, 10);
            let of_newcomer = ran.iter().filter(|input| input.starts_with(new)).count();
            assert!(ran[..2].contains(&format!("{new}0")) && (4..=6).contains(&of_newcomer), "{ran:?}");
            queue.cancel_all(&taskloom::Filter::new()).unwrap();
        }
    }

    fn tasks_that_are_put_back_stay_ahead_of_later_ones_of_their_group(backend: &Backend) {
        let queue = backend.queue(1);
        submit(&queue, 'a', 3);
        let claimed = queue.pop_many(JOB, 9).unwrap();
        queue.submit(job('a', 3)).unwrap();
        claimed.into_iter().for_each(|task| task.put_back().unwrap());
        assert_eq!(take(&queue, 4), ["a0", "a1", "a2", "a3"]);
    }

    fn tasks_that_were_claimed_ahead_and_went_back_keep_their_turns(backend: &Backend) {
        let queue = backend.queue(1);
        "-ab".chars().for_each(|group| submit(&queue, group, 100));
        let (ran, log) = Log::pair();
        let weak = queue.downgrade();
        queue.register(JOB, move |_, input| {
            // It outlasts the patience of whatever has been claimed behind it.
            if log.push(input) % 41 == 0 {
                eventually(|| weak.upgrade().is_none_or(|queue| queue.counts(JOB).unwrap().running == 1));
            }
            Ok(())
        });
        assert_turns(&ran.await_len(300), "-ab");
    }

    fn a_fourth_tenant_waits_for_two_tasks_of_three_that_flood(backend: &Backend) {
        let queue = backend.queue(1);
        "abc".chars().for_each(|group| submit(&queue, group, 20_000));
        let ((gate, held), (ran, log)) = (Gate::pair(), Log::pair());
        queue.register(JOB, move |_, input| {
            log.push(input);
            held.pass();
            Ok(())
        });
        gate.await_arrivals(1);
        submit(&queue, 'd', 1);
        gate.open();
        // The first was running already.
        let ran = ran.await_len(4);
        assert!(ran[1..4].contains(&"d0".into()), "{:?}", &ran[..4]);
        queue.shutdown(PATIENCE).unwrap();
    }

    fn a_group_has_as_many_turns_as_its_weight(backend: &Backend) {
        let queue = backend.queue(1);
        queue.set_group_limits(JOB, "a", Limits::new().weight(4)).unwrap();
        for limits in limits_on_groups() {
            queue.set_limits(JOB, limits).unwrap();
            "ab-".chars().for_each(|group| submit(&queue, group, 50));
            assert_shares(&take(&queue, 36), [('a', 24), ('b', 6), ('-', 6)]);
            queue.cancel_all(&taskloom::Filter::new()).unwrap();
        }
    }

    fn a_new_weight_holds_for_the_tasks_that_already_wait(backend: &Backend) {
        let queue = backend.queue(1);
        "ab".chars().for_each(|group| submit(&queue, group, 2500));
        let mut ran = take(&queue, 10);
        for (weight, shares) in [(3, [('a', 24), ('b', 8)]), (1, [('a', 16), ('b', 16)])] {
            queue.set_group_limits(JOB, "a", Limits::new().weight(weight)).unwrap();
            ran.extend(take(&queue, 32));
            assert_shares(&ran[ran.len() - 32..], shares);
        }
        ran.retain(|input| input.starts_with('a'));
        assert!(ran.iter().enumerate().all(|(n, input)| *input == format!("a{n}")), "{ran:?}");
    }

    fn a_child_has_the_group_of_its_parent_unless_it_names_one(backend: &Backend) {
        const PARENT: Kind<(), [TaskId; 3]> = Kind::new("parent");
        let queue = backend.queue(1);
        queue.register(PARENT, |ctx, ()| {
            Ok([ctx.spawn(job('-', 0))?, ctx.spawn(job('b', 0))?, ctx.submit(job('-', 1))?])
        });
        let made = output(&queue.submit(PARENT.task(()).group("a")).unwrap()).map(|id| record(&queue, id));
        assert_eq!(made.each_ref().map(|task| task.group()), [Some("a"), Some("b"), None]);
    }

    fn one_group_alone_keeps_every_worker_busy(backend: &Backend) {
        let queue = backend.queue(4);
        submit(&queue, 'a', 10);
        let gate = hold_at_gate(&queue, JOB);
        assert_eq!(gate.await_arrivals(4), 4);
        gate.open();
    }

    fn priority_holds_across_groups_and_within_them(backend: &Backend) {
        let queue = backend.queue(1);
        for limits in &limits_on_groups()[..2] {
            queue.set_limits(JOB, *limits).unwrap();
            let tasks = [('a', 0), ('-', 1), ('b', 2), ('a', 6), ('a', 5), ('-', 3), ('a', 4)];
            queue.submit_all(tasks.map(|(group, priority)| job(group, priority).priority(priority as i32))).unwrap();
            assert_eq!(take(&queue, 7), ["a6", "a5", "a4", "-3", "b2", "-1", "a0"]);
        }
    }

    fn priority_orders_strict_groups_among_themselves_but_not_within(backend: &Backend) {
        let queue = backend.queue(1);
        queue.set_limits(JOB, Limits::new().concurrency_per_group(1)).unwrap();
        let tasks = [('a', 1), ('a', 9), ('b', 5), ('b', 0)];
        queue.submit_all(tasks.map(|(group, priority)| job(group, priority).priority(priority as i32))).unwrap();
        assert_eq!(take(&queue, 4), ["b5", "a1", "a9", "b0"]);
    }

    fn an_urgent_task_passes_3000_of_its_group(backend: &Backend) {
        let queue = backend.queue(1);
        for limits in &limits_on_groups()[..2] {
            queue.set_limits(JOB, *limits).unwrap();
            submit(&queue, 'a', 3000);
            let urgent = || queue.submit(job('a', 9999).priority(100)).unwrap();
            urgent();
            assert_eq!(take(&queue, 2), ["a9999", "a0"]);

            // Under the limit, this puts the backlog on the group's wait list.
            let running = queue.pop_many(JOB, 50).unwrap();
            queue.finish_all(running.into_iter().map(|task| (task, ()))).unwrap();
            urgent();
            assert_eq!(take(&queue, 1), ["a9999"]);
            queue.cancel_all(&taskloom::Filter::new()).unwrap();
        }
    }
);
