//! Handlers that return late, or not at all, after they were asked to stop.

use crate::support::*;

const SLOW: Kind<u32> = Kind::new("slow");
const QUICK: Kind<u32> = Kind::new("quick");

on_every_backend!(
    fn a_result_that_comes_after_the_timeout_counts_unless_the_handler_was_told(backend: &Backend) {
        let queue = backend.open(eager(1));
        let (rounds, log) = Log::pair();
        queue.register(SLOW, move |_, n| {
            log.push(n);
            std::thread::sleep(MOMENT * 2);
            Ok(())
        });
        output(&queue.submit(SLOW.task(7).timeout(MOMENT).max_attempts(4)).unwrap());
        assert_eq!(rounds.all(), [7]);
    }

    fn hung_handlers_are_logged_and_their_threads_replaced(backend: &Backend) {
        let (warnings, queue) = (warnings(), backend.queue(2));
        let gate = hold_at_gate(&queue, SLOW);
        note_inputs(&queue, QUICK);
        let [timed_out, cancelled] = [MOMENT, DAY].map(|limit| queue.submit(SLOW.task(0).timeout(limit)).unwrap().id());
        gate.await_arrivals(2);
        queue.cancel(cancelled).unwrap();

        queue.submit(QUICK.task(0)).unwrap().wait_timeout(PATIENCE / 3).unwrap();
        eventually(|| queue.health().overdue.len() == 2 && queue.health().workers == 4);
        for id in [timed_out, cancelled] {
            eventually(|| warnings.all().iter().any(|line| line.contains(&format!("task {id} is overdue"))));
        }
        gate.open();
        eventually(|| queue.health().is_ok() && queue.health().workers == 2);
        output(&queue.submit(QUICK.task(1)).unwrap());
    }

    fn a_pool_has_one_spare_thread_for_each_worker(backend: &Backend) {
        let queue = backend.queue(1);
        let gate = hold_at_gate(&queue, SLOW);
        queue.submit_all((0..3).map(|n| SLOW.task(n).timeout(Duration::from_millis(1)))).unwrap();
        eventually(|| queue.health().overdue.len() == 2);
        std::thread::sleep(MOMENT);
        assert_eq!((gate.await_arrivals(2), queue.health().workers), (2, 2));
        gate.open();
        assert_eq!(idle(&queue).completed, 3);
    }

    fn a_handler_can_tell_why_it_is_to_stop(backend: &Backend) {
        use taskloom::StopReason::{Cancelled, Shutdown, Timeout};
        let queue = backend.queue(1);
        let (reasons, log) = Log::pair();
        queue.register(SLOW, move |ctx, _| {
            log.push(None);
            eventually(|| ctx.stop_reason().is_some());
            log.push(ctx.stop_reason());
            Ok(())
        });
        queue.submit(SLOW.task(0).timeout(MOMENT)).unwrap();
        let cancelled = queue.submit(SLOW.task(1)).unwrap().id();
        let stopped = queue.submit(SLOW.task(2)).unwrap().id();
        reasons.await_len(3);
        queue.cancel(cancelled).unwrap();
        reasons.await_len(5);

        let began = std::time::Instant::now();
        assert_eq!(queue.shutdown(2 * LEASE).unwrap().unfinished, []);
        assert!(began.elapsed() >= LEASE, "it is left alone for half the grace");
        assert_eq!(Vec::from_iter(reasons.all().into_iter().flatten()), [Timeout, Cancelled, Shutdown]);
        assert_eq!(record(&queue, stopped).status(), Status::Queued);
    }

    fn a_hook_ends_before_its_worker_starts_another_task(backend: &Backend) {
        let queue = backend.queue(1);
        let ((order, log), (hook, held)) = (Log::pair(), Gate::pair());
        let next = log.clone();
        queue.register(SLOW, move |ctx, _| {
            let (log, in_hook) = (log.clone(), held.clone());
            ctx.on_cancel(move || {
                in_hook.pass();
                log.push("hook");
            });
            held.await_arrivals(1);
            Ok(())
        });
        queue.register(QUICK, move |_, _| {
            next.push("next task");
            Ok(())
        });
        queue.submit(SLOW.task(0).timeout(MOMENT)).unwrap();
        queue.submit(QUICK.task(0)).unwrap();
        hook.await_arrivals(1);
        std::thread::sleep(MOMENT * 4);
        hook.open();
        assert_eq!(order.await_len(2), ["hook", "next task"]);
    }

    fn a_cancelled_round_is_told_that_its_submits_will_not_be_stored(backend: &Backend) {
        let queue = backend.queue(1);
        let ((gate, held), (answers, log)) = (Gate::pair(), Log::pair());
        queue.register(SLOW, move |ctx, _| {
            held.pass();
            let answers = [
                ctx.submit(QUICK.task(0)).err(),
                ctx.submit(QUICK.task(0).key("k")).err(),
                ctx.spawn(QUICK.task(0)).err(),
                ctx.notify(ctx.id(), &0).err(),
            ];
            log.push(answers.map(|answer| matches!(answer, Some(Error::Cancelled(_)))));
            Ok(())
        });
        let id = queue.submit(SLOW.task(0)).unwrap().id();
        gate.await_arrivals(1);
        queue.cancel(id).unwrap();
        gate.open();
        assert_eq!(answers.await_len(1), [[true; 4]]);
    }
);

on_shared_backends!(
    fn every_node_sees_an_overdue_task_until_it_returns(backend: &Backend) {
        let (queue, peer) = (backend.queue(1), backend.queue(1));
        let gate = hold_at_gate(&queue, SLOW);
        let id = queue.submit(SLOW.task(0).timeout(MOMENT)).unwrap().id();
        let overdue = || Vec::from_iter(peer.nodes().unwrap().iter().flat_map(|node| node.overdue().to_vec()));
        eventually(|| overdue() == [id]);
        gate.open();
        eventually(|| overdue().is_empty());
    }
    fn a_node_that_lost_its_lease_does_not_start_a_task_beside_its_first_round(backend: &Backend) {
        let start = backend.child(|| {
            let queue = backend.open(builder(2).lease(LEASE));
            let (gate, held) = Gate::pair();
            queue.register(SLOW, move |_, _| {
                say("start");
                held.pass();
                say("end");
                Ok(())
            });
            queue.register(QUICK, move |_, n| {
                if n == 1 {
                    gate.open();
                }
                Ok(())
            });
            stay()
        });
        let queue = backend.open(builder(1).lease(LEASE));
        let task = queue.submit(SLOW.task(0)).unwrap();
        let child = start();
        assert_eq!(child.hear::<String>(), "start");
        child.freeze_between_commits(&queue);
        queue.register(Kind::<()>::new("bystander"), |_, ()| Ok(()));
        await_status(&queue, task.id(), Status::Queued);
        child.thaw();

        for n in [0, 1] {
            queue.submit(QUICK.task(n)).unwrap().wait_timeout(PATIENCE / 3).unwrap();
        }
        output(&task);
        assert_eq!([(); 3].map(|()| child.hear::<String>()), ["end", "start", "end"]);
    }
);
