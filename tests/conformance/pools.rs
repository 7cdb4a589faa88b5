//! A pool reserves workers for some kinds: they run nowhere else on that node, and nothing else runs there.

use crate::support::*;
use taskloom::{Config, Limits};

const VIDEO: Kind<u32> = Kind::new("video");
const EMAIL: Kind<u32> = Kind::new("email");

fn with_mail_pool(backend: &Backend, general: usize, mail: usize) -> Queue {
    backend.open(builder(general).pool("mail", mail, ["email"]))
}

fn submit(queue: &Queue, kind: Kind<u32>, count: u32) {
    queue.submit_all((0..count).map(|n| kind.task(n))).unwrap();
}

on_every_backend!(
    fn a_reserved_kind_runs_while_the_other_workers_are_full(backend: &Backend) {
        let queue = with_mail_pool(backend, 2, 1);
        queue.submit_all((0..10).map(|n| VIDEO.task(n).priority(9))).unwrap();
        let videos = hold_at_gate(&queue, VIDEO);
        videos.await_arrivals(2);
        submit(&queue, EMAIL, 500);
        let emails = note_inputs(&queue, EMAIL);
        assert_eq!(emails.await_len(500), Vec::from_iter(0..500));
        assert_eq!((queue.counts(VIDEO).unwrap().running, queue.health().workers), (2, 3));
        videos.open();
        assert_eq!(idle(&queue).completed, 510);
    }

    fn a_reserved_kind_takes_no_other_worker(backend: &Backend) {
        let queue = with_mail_pool(backend, 3, 2);
        submit(&queue, EMAIL, 10);
        let emails = hold_at_gate(&queue, EMAIL);
        emails.await_arrivals(2);
        assert_eq!(queue.health().workers, 2, "a pool starts with its first handler");
        let_claims_pass(&queue);
        assert_eq!(queue.counts(EMAIL).unwrap().running, 2);
        emails.open();
    }

    fn short_tasks_that_are_claimed_ahead_stay_in_their_pools(backend: &Backend) {
        let queue = with_mail_pool(backend, 2, 2);
        queue.submit_all((0..2000).map(|n| [VIDEO, EMAIL][n as usize % 2].task(n))).unwrap();
        for kind in [VIDEO, EMAIL] {
            queue.register(kind, move |_, _| {
                let is_in_mail_pool = std::thread::current().name().unwrap().starts_with("taskloom-worker-mail-");
                if is_in_mail_pool == (kind.name() == "email") { Ok(()) } else { Err("the wrong pool".into()) }
            });
        }
        assert_eq!(idle(&queue).completed, 2000);
    }

    fn a_limit_holds_in_a_pool_that_is_larger_than_the_rest(backend: &Backend) {
        let queue = with_mail_pool(backend, 1, 4);
        queue.set_limits(EMAIL, Limits::new().concurrency(2)).unwrap();
        submit(&queue, EMAIL, 10);
        let emails = hold_at_gate(&queue, EMAIL);
        emails.await_arrivals(2);
        let_claims_pass(&queue);
        assert_eq!(queue.counts(EMAIL).unwrap().running, 2);
        emails.open();
        idle(&queue);
        assert_eq!(queue.counts(EMAIL).unwrap().completed, 10);
    }

    fn the_spare_for_an_overdue_round_joins_its_pool(backend: &Backend) {
        let queue = with_mail_pool(backend, 1, 1);
        let (gate, held) = Gate::pair();
        queue.register(EMAIL, move |_, n| {
            if n == 0 {
                held.pass();
            }
            Ok(())
        });
        let stuck = queue.submit(EMAIL.task(0).timeout(Duration::from_millis(1))).unwrap();
        gate.await_arrivals(1);
        output(&queue.submit(EMAIL.task(1)).unwrap());
        assert_eq!(queue.health().overdue, [stuck.id()]);
        gate.open();
        eventually(|| queue.health().workers == 1);
    }

    fn a_shutdown_stops_the_rounds_of_every_pool(backend: &Backend) {
        let queue = with_mail_pool(backend, 1, 1);
        let started = Log::new();
        for kind in [VIDEO, EMAIL] {
            let started = started.clone();
            queue.register(kind, move |ctx, _| {
                started.push(());
                eventually(|| ctx.should_stop());
                Ok(())
            });
            submit(&queue, kind, 2);
        }
        started.await_len(2);
        assert_eq!(queue.shutdown_now(PATIENCE).unwrap().unfinished, []);
        assert_eq!([VIDEO, EMAIL].map(|kind| queue.counts(kind).unwrap().queued), [2, 2]);
    }
);

on_shared_backends!(
    fn a_task_that_must_run_alone_waits_for_every_pool_and_runs_in_its_own(backend: &Backend) {
        let start = backend.child(|| hang_on_every_task(&backend.open(builder(1).lease(LEASE / 4)), EMAIL));
        let queue = with_mail_pool(backend, 2, 1);
        let suspect = queue.submit(EMAIL.task(0)).unwrap();
        (0..3).for_each(|_| _ = start().hear::<TaskId>());

        let videos = hold_at_gate(&queue, VIDEO);
        submit(&queue, VIDEO, 1);
        videos.await_arrivals(1);
        let (threads, log) = Log::pair();
        queue.register(EMAIL, move |_, _| Ok(_ = log.push(std::thread::current().name().unwrap().to_owned())));
        eventually(|| queue.health().alone == Some(suspect.id()));
        submit(&queue, VIDEO, 1);
        std::thread::sleep(MOMENT);
        assert_eq!((threads.all().len(), videos.await_arrivals(1)), (0, 1));

        videos.open();
        assert_eq!(idle(&queue).completed, 3);
        assert_eq!(threads.all(), ["taskloom-worker-mail-0"]);
    }
);

#[test]
fn a_test_queue_runs_every_pool_on_the_callers_thread() {
    let queue = taskloom::testing::TestQueue::with(builder(4).pool("mail", 4, [EMAIL])).unwrap();
    let caller = std::thread::current().id();
    for kind in [VIDEO, EMAIL] {
        queue.register(kind, move |_, _| {
            assert_eq!(std::thread::current().id(), caller);
            Ok(())
        });
        submit(&queue, kind, 5);
    }
    queue.run();
    assert_eq!([VIDEO, EMAIL].map(|kind| queue.counts(kind).unwrap().completed), [5, 5]);
}

#[test]
fn pools_come_from_a_file_or_a_variable() {
    let file: Config = toml::from_str("[pools.mail]\nworkers = 3\nkinds = ['email']").unwrap();
    let variable = [("TASKLOOM_POOLS", r#"{"mail": {"workers": 3, "kinds": ["email"]}}"#)];
    assert_eq!(Config::default().with_vars(variable).unwrap(), file);
    let queue = file.builder().workers(1).in_memory().unwrap();
    queue.register(EMAIL, |_, _| Ok(()));
    assert_eq!(queue.health().workers, 3);
    assert!(toml::from_str::<Config>("[pools.mail]\nworkers = 3\nkind = ['email']").is_err());
}

#[test]
fn pools_that_make_no_sense_are_refused() {
    for builder in [
        builder(1).pool("mail", 0, ["email"]),
        builder(1).pool("mail", 1, [""; 0]),
        builder(1).pool("", 1, ["email"]),
        builder(1).pool("a\0b", 1, ["email"]),
        builder(1).pool("mail", 1, ["email"]).pool("post", 1, ["email"]),
    ] {
        assert!(matches!(builder.in_memory(), Err(Error::Invalid(_))));
    }
}
