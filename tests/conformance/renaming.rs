//! A kind that names its former names takes over what is stored under them.

use crate::support::*;
use taskloom::{Limits, Schedule};

const OLD: Kind<u32, u32> = Kind::new("twice");
const NEW: Kind<u32, u32> = Kind::new("double").formerly(&["times two", "twice"]);

on_every_backend!(
    fn old_tasks_are_handled_and_read_as_the_new_kind(backend: &Backend) {
        let queue = backend.queue(1);
        let id = queue.submit(OLD.task(21)).unwrap().id();
        queue.register(NEW, |_, n| Ok(n * 2));
        assert_eq!(output(&queue.handle(NEW, id).unwrap()), 42);
        let task = record(&queue, id);
        assert_eq!((task.kind(), task.input(NEW).unwrap(), task.output(NEW).unwrap()), ("twice", 21, 42));
        assert!(task.output(Kind::<u32, u32>::new("double")).is_err());
    }

    fn both_names_are_pulled_in_one_order(backend: &Backend) {
        const REPEATED: Kind<u32, u32> = NEW.formerly(&["twice", "double", "twice"]);
        let queue = backend.queue(1);
        queue.submit_all([OLD.task(0), NEW.task(1), OLD.task(2)]).unwrap();
        let pulled = queue.pop_many(REPEATED, 9).unwrap();
        assert_eq!(Vec::from_iter(pulled.iter().map(|task| *task.input())), [0, 1, 2]);
    }

    fn child_outputs_has_the_children_of_both_names(backend: &Backend) {
        const PARENT: Kind<(), Vec<u32>> = Kind::new("parent");
        let queue = backend.queue(1);
        queue.register(NEW, |_, n| Ok(n * 2));
        queue.register_resumable(PARENT, |ctx, ()| {
            if ctx.is_resumed() {
                return Ok(Outcome::Done(ctx.child_outputs(NEW).collect::<taskloom::Result<_>>()?));
            }
            ctx.spawn(OLD.task(1))?;
            ctx.spawn(NEW.task(2))?;
            Ok(Outcome::Suspend(Until::children()))
        });
        assert_eq!(output(&queue.submit(PARENT.task(())).unwrap()), [2, 4]);
    }

    fn a_schedule_that_is_stored_under_the_old_name_goes_on_firing(backend: &Backend) {
        let queue = backend.queue(1);
        queue.schedule("often", Schedule::every(MOMENT), OLD.task(1)).unwrap();
        queue.register(NEW, |_, n| Ok(n * 2));
        eventually(|| queue.counts(OLD).unwrap().completed >= 2);
    }

    fn keys_and_limits_stay_with_each_name(backend: &Backend) {
        let queue = backend.queue(1);
        queue.set_limits(OLD, Limits::new().concurrency(1)).unwrap();
        let tasks = [OLD, NEW].into_iter().flat_map(|kind| ["a", "b"].map(|key| kind.task(0).key(key)));
        assert_eq!(queue.submit_all(tasks).unwrap().new, 4);
        let pulled = queue.pop_many(NEW, 9).unwrap();
        assert_eq!(Vec::from_iter(pulled.iter().map(|task| task.record().kind())), ["twice", "double", "double"]);
    }

    fn old_tasks_run_in_the_pool_of_the_new_name(backend: &Backend) {
        let queue = backend.open(builder(1).pool("sums", 1, [NEW]));
        queue.register(NEW, |_, _| Ok(std::thread::current().name().unwrap().contains("sums").into()));
        assert_eq!(output(&queue.submit(OLD.task(0)).unwrap()), 1);
    }
);
