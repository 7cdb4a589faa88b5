//! Metadata: small text pairs that travel with a task.

use crate::support::*;
use taskloom::{Advisor, Limit, NewTask, Schedule, Submission, TaskRecord, listener_fn};

const PARENT: Kind<(), (TaskId, TaskId)> = Kind::new("parent");
const ECHO: Kind<(), Option<String>> = Kind::new("echo");

fn pairs(task: &TaskRecord) -> String {
    Vec::from_iter(task.meta_pairs().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

fn echo_request(queue: &Queue) {
    queue.register(ECHO, |ctx, ()| Ok(ctx.meta("request").map(String::from)));
}

on_every_backend!(
    fn it_reaches_advisors_the_handler_listeners_and_children(backend: &Backend) {
        struct Stamp;
        impl Advisor for Stamp {
            fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
                task.set_meta("seen", format!("{}/{}", task.kind(), task.meta("request").unwrap_or("none")));
                Ok(())
            }
        }
        let (heard, log) = Log::pair();
        let listener = listener_fn(move |_, task| _ = (task.kind() == "parent").then(|| log.push(pairs(task))));
        let queue = backend.open(builder(1).advisor(Stamp).listener(listener));
        echo_request(&queue);
        queue
            .register(PARENT, |ctx, ()| Ok((ctx.spawn(ECHO.task(()).meta("user", "bo"))?, ctx.submit(ECHO.task(()))?)));

        let task = PARENT.task(()).meta("user", "first").meta("request", "r\0é").meta("user", "al");
        let (child, stranger) = output(&queue.submit(task).unwrap());
        idle(&queue);
        assert_eq!(heard.all(), ["request=r\0é seen=parent/r\0é user=al"; 3]);
        assert_eq!(pairs(&record(&queue, child)), "request=r\0é seen=echo/r\0é user=bo");
        assert_eq!(record(&queue, child).output(ECHO).unwrap().unwrap(), "r\0é");
        assert_eq!(pairs(&record(&queue, stranger)), "seen=echo/none");
    }

    fn a_schedule_and_a_submit_over_a_cancelled_key_give_theirs(backend: &Backend) {
        let queue = backend.queue(1);
        let id = queue.submit(ECHO.task(()).key("k").meta("old", "1")).unwrap().id();
        queue.cancel(id).unwrap();
        assert_eq!(queue.submit(ECHO.task(()).key("k").meta("request", "new")).unwrap().id(), id);
        assert_eq!(pairs(&record(&queue, id)), "request=new");

        echo_request(&queue);
        queue.schedule("often", Schedule::every(MOMENT), ECHO.task(()).meta("request", "timer")).unwrap();
        eventually(|| queue.schedules().unwrap()[0].last_task.is_some());
        let fired = queue.schedules().unwrap()[0].last_task.unwrap();
        assert_eq!(output(&queue.handle(ECHO, fired).unwrap()).unwrap(), "timer");
    }

    fn it_is_stored_up_to_its_limits_and_refused_past_them(backend: &Backend) {
        let queue = backend.queue(1);
        let with_pairs = |count| (0..count).fold(ECHO.task(()), |task, n| task.meta(format!("{n}"), ""));
        let with_bytes = |bytes: usize| ECHO.task(()).meta("a", "x".repeat(bytes - 1));
        let stored = |task: NewTask<_, _>| queue.submit(task).map(|task| record(&queue, task.id()));

        assert_eq!(stored(with_pairs(32)).unwrap().meta_pairs().count(), 32);
        assert_eq!(stored(with_bytes(4096)).unwrap().meta("a").unwrap().len(), 4095);
        for task in [with_pairs(33), with_bytes(4097)] {
            assert!(matches!(stored(task), Err(Error::TooLarge(Limit::Meta))));
        }
        assert!(matches!(stored(ECHO.task(()).meta("", "x")), Err(Error::Invalid(_))));
        assert_eq!(queue.counts(ECHO).unwrap().total(), 2);
    }
);

on_shared_backends!(
    fn it_outlasts_a_crash(backend: &Backend) {
        const HANG: Kind<u32, Option<String>> = Kind::new("hang");
        let child = backend.child(|| hang_on_every_task(&backend.open(builder(1).lease(LEASE)), HANG));
        let queue = backend.open(builder(1).lease(LEASE));
        let task = queue.submit(HANG.task(0).meta("request", "r-1")).unwrap();
        child().hear::<TaskId>();
        queue.register(HANG, |ctx, _| Ok(ctx.meta("request").map(String::from)));
        assert_eq!(output(&task).unwrap(), "r-1");
    }
);

#[test]
fn it_is_part_of_the_json_form() {
    let queue = Backend::memory().queue(1);
    let task = record(&queue, queue.submit(ECHO.task(()).meta("request", "r-1")).unwrap().id());
    let text = serde_json::to_string(&task).unwrap();
    assert!(text.contains(r#""meta":{"request":"r-1"}"#), "{text}");
    assert_eq!(pairs(&serde_json::from_str(&text).unwrap()), "request=r-1");
}
