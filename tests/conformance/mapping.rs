//! `map`, and handlers with a value for each worker.

use crate::support::*;
use std::cell::Cell;
use std::rc::Rc;
use std::thread;

const INVERT: Kind<f64, f64> = Kind::new("invert");
const SQUARE: Kind<u64, u64> = Kind::new("square");
const COUNT: Kind<bool, u32> = Kind::new("count");

fn square(queue: &Queue) {
    queue.register(SQUARE, |_, n| Ok(n * n));
}

on_every_backend!(
    fn map_yields_results_in_input_order(backend: &Backend) {
        let queue = backend.queue(3);
        let (finished, log) = Log::pair();
        queue.register(SQUARE, move |_, n| {
            finished.await_len(if n == 0 { 10 } else { 0 });
            log.push(n);
            Ok(n * n)
        });
        assert!(queue.map(SQUARE, 0..6000).map(Result::unwrap).eq((0..6000).map(|n| n * n)));
        assert_eq!(queue.map(SQUARE, []).count(), 0);
    }

    fn what_an_iterator_has_yielded_is_stored_while_it_blocks(backend: &Backend) {
        let queue = backend.queue(1);
        square(&queue);
        let stalls_until = |total| {
            let queue = &queue;
            (0..5).chain(std::iter::from_fn(move || {
                eventually(|| queue.counts(SQUARE).unwrap().completed == total);
                None
            }))
        };
        assert_eq!(queue.submit_all(stalls_until(5).map(|n| SQUARE.task(n))).unwrap().new, 5);
        assert_eq!(queue.map(SQUARE, stalls_until(10)).flatten().sum::<u64>(), 30);

        let channel = taskloom::channel::PersistentChannels::in_memory().channel("numbers");
        let stall = std::iter::from_fn(|| {
            eventually(|| channel.last_seq().unwrap() == 5);
            None
        });
        assert_eq!(channel.publish_all((0..5).chain(stall)).unwrap(), 5);
    }

    fn map_goes_on_past_a_task_that_fails_or_is_refused(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register(INVERT, |_, n| Ok(1.0 / n));
        let results = Vec::from_iter(queue.map(INVERT, [2.0, 0.0, f64::NAN, f64::NAN, 4.0]));
        assert!(matches!(
            results[..],
            [Ok(0.5), Err(Error::Failed { .. }), Err(Error::Encode(_)), Err(Error::Encode(_)), Ok(0.25)]
        ));
    }

    fn map_reads_an_endless_input_only_a_little_ahead(backend: &Backend) {
        let queue = backend.open(builder(1).max_queued(3));
        square(&queue);
        assert_eq!(queue.map(SQUARE, 0..).in_flight(8).nth(99).unwrap().unwrap(), 99 * 99);
        assert!(idle(&queue).total() <= 108);
    }

    fn map_takes_any_bound_on_tasks_in_flight(backend: &Backend) {
        let queue = backend.queue(1);
        square(&queue);
        for bound in [0, usize::MAX] {
            assert_eq!(queue.map(SQUARE, 0..).in_flight(bound).nth(1).unwrap().unwrap(), 1);
        }
    }

    fn map_ends_after_a_shutdown(backend: &Backend) {
        let queue = backend.queue(1);
        square(&queue);
        let mut squares = queue.map(SQUARE, 0..).in_flight(8);
        squares.next().unwrap().unwrap();
        queue.shutdown(PATIENCE).unwrap();
        let rest = Vec::from_iter(squares.take(1000));
        assert!(rest.len() < 1000 && matches!(rest.last(), Some(Err(Error::Closed))));
    }

    fn each_worker_makes_its_own_value_once(backend: &Backend) {
        let queue = backend.queue(3);
        let ((made, log), (gate, held)) = (Log::pair(), Gate::pair());
        let init = move || Ok(Rc::new((log.push(()), thread::current().id())));
        queue.register_with(SQUARE, init, move |value, _, n| {
            held.pass();
            assert_eq!(value.1, thread::current().id());
            Ok(n)
        });
        queue.submit_all((0..300).map(|n| SQUARE.task(n))).unwrap();
        gate.await_arrivals(3);
        gate.open();
        assert_eq!((idle(&queue).completed, made.all().len()), (300, 3));
    }

    fn a_worker_value_is_made_again_after_a_panic_or_a_failure_to_make_it(backend: &Backend) {
        let (queue, tries) = (backend.queue(1), Log::new());
        let init = move || if tries.push(()) == 1 { Err("no connection".into()) } else { Ok(Cell::new(0)) };
        queue.register_with(COUNT, init, |count, _, panics| {
            assert!(!panics);
            count.update(|count| count + 1);
            Ok(count.get())
        });
        let run = |panics| result(&queue.submit(COUNT.task(panics)).unwrap()).ok();
        assert_eq!([false, false, false, true, false].map(run), [None, Some(1), Some(2), None, Some(1)]);
    }
);

#[test]
fn the_memory_store_keeps_a_bounded_amount_of_finished_text_unless_it_is_given_a_count() {
    const LENGTH: Kind<String, usize> = Kind::new("length");
    let kept = |builder: taskloom::Builder| {
        let queue = builder.in_memory().unwrap();
        queue.register(LENGTH, |_, text| Ok(text.len()));
        assert_eq!(queue.map(LENGTH, std::iter::repeat_n("x".repeat(1 << 20), 100)).flatten().count(), 100);
        assert_eq!(idle(&queue).completed, 100);
        queue.records(LENGTH).flatten().count()
    };
    assert!((32..=65).contains(&kept(builder(2))));
    assert_eq!(kept(builder(2).keep_finished(1000)), 100);
}
