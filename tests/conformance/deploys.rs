//! What an ordinary deploy does to work in flight.

use crate::support::*;
use serde::{Deserialize, Serialize};
use std::thread;

const ORDER: Kind<u32> = Kind::new("order");

#[derive(Serialize, Deserialize)]
enum OldMail {
    Letter,
}

#[derive(Serialize, Deserialize)]
enum NewMail {
    Letter,
    Parcel,
}

const OLD_MAIL: Kind<OldMail> = Kind::new("mail");
const NEW_MAIL: Kind<NewMail> = Kind::new("mail");

on_every_backend!(
    fn a_step_that_ends_early_in_the_grace_is_stored_although_its_handler_has_a_hook(backend: &Backend) {
        let queue = backend.queue(1);
        let ((gate, held), (hooks, log)) = (Gate::pair(), Log::pair());
        queue.register(ORDER, move |ctx, _| {
            let log = log.clone();
            ctx.on_cancel(move || _ = log.push(()));
            ctx.step("charge", || {
                held.pass();
                Ok(())
            })
        });
        let id = queue.submit(ORDER.task(0)).unwrap().id();
        gate.await_arrivals(1);
        thread::scope(|scope| {
            scope.spawn(|| queue.shutdown(PATIENCE).unwrap());
            eventually(|| queue.health().closed);
            thread::sleep(MOMENT);
            gate.open();
        });
        assert_eq!((record(&queue, id).status(), hooks.all().len()), (Status::Completed, 0));
    }

    fn an_input_that_does_not_decode_is_tried_again(backend: &Backend) {
        let queue = backend.open(builder(1).backoff(|_| DAY));
        queue.register(OLD_MAIL, |_, _| Ok(()));
        let id = queue.submit(NEW_MAIL.task(NewMail::Parcel).max_attempts(2)).unwrap().id();
        eventually(|| !record(&queue, id).failures().is_empty());
        assert_eq!(record(&queue, id).status(), Status::Queued);
    }

    fn a_stored_step_that_does_not_decode_is_tried_again(backend: &Backend) {
        let queue = backend.open(eager(1));
        queue.register(ORDER, |ctx, _| match ctx.attempt() {
            1 => ctx.step("choose", || Ok(NewMail::Parcel)).and(Err("deployed over".into())),
            2 => ctx.step("choose", || Ok(OldMail::Letter)).map(drop),
            _ => ctx.step("choose", || Ok(NewMail::Letter)).map(drop),
        });
        output(&queue.submit(ORDER.task(0).max_attempts(3)).unwrap());
    }
);

on_shared_backends!(
    fn a_task_that_outlasts_many_orderly_shutdowns_has_not_crashed(backend: &Backend) {
        let start = backend.child(|| {
            let queue = backend.open(builder(1).lease(LEASE / 4));
            let gate = hold_at_gate(&queue, ORDER);
            gate.await_arrivals(1);
            say(queue.shutdown(Duration::ZERO).unwrap().unfinished.len());
            std::process::exit(0);
        });
        let queue = backend.queue(1);
        let task = queue.submit(ORDER.task(0)).unwrap();
        for _ in 0..6 {
            let mut child = start();
            assert_eq!(child.hear::<usize>(), 1);
            child.wait();
        }
        queue.register(ORDER, |_, _| Ok(()));
        output(&task);
    }

    fn an_old_node_leaves_the_inputs_that_it_cannot_read_to_a_new_one(backend: &Backend) {
        let [old, new] = [(); 2].map(|()| backend.open(builder(2).backoff(|_| MOMENT)));
        old.register(OLD_MAIL, |_, _| Ok(()));
        new.register(NEW_MAIL, |_, _| Ok(()));
        old.submit_all((0..200).map(|_| NEW_MAIL.task(NewMail::Parcel).max_attempts(10))).unwrap();
        assert_eq!(idle(&new).completed, 200);
    }

    fn tasks_that_must_run_alone_drain_one_node_and_the_others_work_on(backend: &Backend) {
        const LONG: Kind<u32> = Kind::new("long");
        const SUSPECT: Kind<u32> = Kind::new("suspect");
        let start = backend.child(|| hang_on_every_task(&backend.open(builder(3).lease(LEASE / 4)), SUSPECT));
        let client = backend.queue(1);
        client.submit_all((0..3).map(|n| SUSPECT.task(n))).unwrap();
        for _ in 0..3 {
            let child = start();
            (0..3).for_each(|_| _ = child.hear::<TaskId>());
        }

        let nodes = [(); 3].map(|()| backend.queue(2));
        let kinds = [LONG, Kind::new("longer"), Kind::new("longest")];
        let gates = [0, 1, 2].map(|n| hold_at_gate(&nodes[n], kinds[n]));
        for (kind, gate) in kinds.iter().zip(&gates) {
            client.submit(kind.task(0)).unwrap();
            gate.await_arrivals(1);
        }
        eventually(|| client.nodes().unwrap().len() == 3);
        let suspects = nodes.each_ref().map(|node| note_inputs(node, SUSPECT));
        nodes.iter().for_each(|node| node.register(ORDER, |_, _| Ok(())));

        eventually(|| nodes.iter().any(|node| !node.health().is_ok()));
        (0..5).for_each(|n| output(&client.submit(ORDER.task(n)).unwrap()));
        assert_eq!(nodes.iter().filter(|node| !node.health().is_ok()).count(), 1);
        assert!(suspects.iter().all(|ran| ran.all().is_empty()), "none may run beside a long task");

        gates.iter().for_each(Gate::open);
        eventually(|| client.counts(SUSPECT).unwrap().completed == 3);
        eventually(|| nodes.iter().all(|node| node.health().is_ok()));
    }
);
