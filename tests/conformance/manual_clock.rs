//! `taskloom::testing`, and the behaviours that only a clock moved by hand can show.

use crate::support::*;
use std::thread;
use taskloom::testing::TestQueue;
use taskloom::{Limits, Wake, listener_fn};

const NOTE: Kind<u32> = Kind::new("note");
const WAIT: Kind<(), Option<Wake>> = Kind::new("wait");
const SECOND: Duration = Duration::from_secs(1);

/// Registers a handler that always fails, and notes when.
fn always_fail(queue: &TestQueue) -> Log<Duration> {
    let ((times, log), start) = (Log::pair(), queue.now());
    queue.register(NOTE, move |ctx, _| {
        log.push(ctx.now().duration_since(start).unwrap_or_default());
        Err("no".into())
    });
    times
}

fn wait_for(queue: &TestQueue, until: Until) -> taskloom::TaskHandle<Option<Wake>> {
    queue.register_resumable(WAIT, move |ctx, ()| {
        Ok(if ctx.is_resumed() { Outcome::Done(ctx.woken_by()) } else { Outcome::Suspend(until.clone()) })
    });
    queue.submit(WAIT.task(())).unwrap()
}

#[test]
fn tasks_and_listeners_run_only_when_asked_and_on_the_callers_thread() {
    let (threads, log) = Log::pair();
    let heard = log.clone();
    let queue = TestQueue::with(builder(4).listener(listener_fn(move |_, _| _ = heard.push(thread::current().id()))));
    let queue = queue.unwrap();
    queue.register(NOTE, move |_, _| {
        log.push(thread::current().id());
        Ok(())
    });
    queue.submit(NOTE.task(0)).unwrap();
    assert_eq!(threads.all(), []);
    queue.run();
    assert_eq!(threads.all(), [thread::current().id(); 4]);
}

#[test]
fn the_default_back_off_doubles_from_200_ms_to_5_minutes_with_jitter() {
    let queue = TestQueue::new();
    let times = always_fail(&queue);
    assert!(matches!(queue.submit(NOTE.task(0).max_attempts(40)).unwrap().wait(), Err(Error::Failed { .. })));
    let gaps = Vec::from_iter(times.all().windows(2).map(|pair| pair[1] - pair[0]));
    for (doublings, gap) in gaps[..11].iter().enumerate() {
        let base = Duration::from_millis(200 << doublings);
        assert!((base..base * 5 / 4).contains(gap), "{gaps:?}");
    }
    assert!(gaps[11..].iter().all(|gap| (SECOND * 240..=SECOND * 300).contains(gap)), "{gaps:?}");
    assert!(gaps[11..].iter().any(|gap| *gap != gaps[11]));
}

#[test]
fn by_default_a_hundred_failures_in_a_row_rest_a_kind_for_a_second() {
    let queue = TestQueue::with(builder(1).backoff(|_| DAY)).unwrap();
    let times = always_fail(&queue);
    queue.submit_all((0..250).map(|n| NOTE.task(n).max_attempts(2))).unwrap();
    queue.advance(SECOND * 10);
    assert_eq!(times.all(), Vec::from_iter((0..250).map(|n| SECOND * (n / 100))));
}

#[test]
fn a_wait_of_a_day_ends_on_time() {
    let queue = TestQueue::new();
    let (start, task) = (queue.now(), wait_for(&queue, Until::notified().or_after(DAY)));
    queue.advance(DAY - SECOND);
    assert_eq!(record(&queue, task.id()).status(), Status::Suspended);
    assert_eq!((task.wait().unwrap(), queue.now()), (Some(Wake::Time), start + DAY));
}

#[test]
fn a_wait_that_nothing_could_end_is_an_error() {
    let queue = TestQueue::new();
    let task = wait_for(&queue, Until::notified());
    assert!(matches!(task.wait_timeout(DAY), Err(Error::TimedOut)));
    assert!(task.wait().unwrap_err().to_string().contains("for ever"));
    queue.advance(Duration::MAX);
    queue.notify(task.id(), &()).unwrap();
    assert_eq!(task.wait().unwrap(), Some(Wake::Notified));
}

#[test]
fn a_handler_that_moves_the_clock_past_its_timeout_times_out() {
    let queue = TestQueue::new();
    let (clock, (stops, log)) = (queue.clone(), Log::pair());
    queue.register(NOTE.timeout(DAY), move |ctx, _| {
        log.push(ctx.should_stop());
        clock.advance(DAY);
        log.push(ctx.should_stop());
        Ok(())
    });
    assert!(failure(&queue.submit(NOTE.task(0)).unwrap()).contains("timed out"));
    assert_eq!(stops.all(), [false, true]);
    queue.shutdown(PATIENCE).unwrap();
}

#[test]
fn after_a_jump_forwards_what_fell_due_runs_once() {
    let queue = TestQueue::new();
    let ran = note_inputs(&queue, NOTE);
    queue
        .submit_all([NOTE.task(0).after(DAY), NOTE.task(1).at(queue.now() + DAY * 2), NOTE.task(2).after(DAY * 9)])
        .unwrap();
    let sleeper = wait_for(&queue, Until::elapsed(DAY));
    queue.run();
    for jump in [queue.now() + DAY * 3, queue.now(), queue.now() + DAY * 3] {
        queue.set_time(jump);
        queue.run();
        assert_eq!((ran.all(), record(&queue, sleeper.id()).status()), (vec![0, 1], Status::Completed));
    }
}

#[test]
fn a_jump_back_stalls_no_delay_back_off_sleep_or_rate_but_a_fixed_time_stays_fixed() {
    let queue = TestQueue::with(builder(1).backoff(|_| SECOND * 60)).unwrap();
    let limits = Limits::new().rate(3, SECOND * 60).rate_per_group(1, SECOND * 60);
    queue.set_limits(NOTE, limits).unwrap();
    queue.register(NOTE, |ctx, n| if n == 0 && ctx.attempt() == 1 { Err("once".into()) } else { Ok(()) });
    let fixed = queue.submit(NOTE.task(1).at(queue.now() + SECOND)).unwrap();
    let grouped = || NOTE.task(2).group("g");
    queue.submit_all([NOTE.task(0).max_attempts(2), NOTE.task(1).after(SECOND * 60), grouped(), grouped()]).unwrap();
    queue.submit_all([NOTE.task(3), NOTE.task(3)]).unwrap();
    let sleeper = wait_for(&queue, Until::elapsed(SECOND * 60));
    queue.run();
    queue.set_time(queue.now() - DAY * 365);
    queue.advance(SECOND * 200);
    assert_eq!((queue.counts(NOTE).unwrap().completed, record(&queue, sleeper.id()).status()), (6, Status::Completed));
    assert_eq!(record(&queue, fixed.id()).status(), Status::Queued);
}

#[test]
fn a_jump_back_hides_no_task_from_a_bulk_operation() {
    let queue = TestQueue::new();
    always_fail(&queue);
    queue.submit_all([NOTE.task(0), NOTE.task(1).after(DAY)]).unwrap();
    queue.run();
    queue.set_time(queue.now() - DAY);
    let all = taskloom::Filter::new();
    assert_eq!((queue.requeue_failed(NOTE).unwrap(), queue.cancel_all(&all).unwrap()), (1, 2));
    queue.run();
    queue.set_time(queue.now() - DAY);
    assert_eq!(queue.purge(&all).unwrap(), 2);
}

#[test]
fn rates_allow_exactly_their_count_in_each_period() {
    let queue = TestQueue::new();
    queue.set_limits(NOTE, Limits::new().rate(2, SECOND).rate_per_group(2, DAY)).unwrap();
    let times = always_fail(&queue);
    queue.submit_all((0..10).map(|n| NOTE.task(n).group((n / 5).to_string()).priority((n < 5).into()))).unwrap();
    queue.wait_idle().unwrap();
    let times = Vec::from_iter(times.all().iter().map(Duration::as_secs));
    assert_eq!(times, [0, 0, 1, 1, 86_400, 86_400, 86_401, 86_401, 172_800, 172_801]);
}
