//! The logging listener, the context advisor and the wrapper logger.

use crate::support::{Lines, PATIENCE, run_full_life};
use serde_json::{Value, json};
use taskloom::observe::{LogContext, LogListener};
use taskloom::testing::TestQueue;
use taskloom::{Json, Kind, NewTask, Queue, listener_fn};

fn story(id: taskloom::TaskId, kind: &str, error: &str) -> Vec<String> {
    let line = |start, attempt, end| format!("{start} task={id} kind={kind} attempt={attempt} order.id=42{end}");
    vec![
        line("INFO task submitted", 1, ""),
        line("INFO task started", 1, ""),
        line("INFO task requeued", 2, error),
        line("INFO task started", 2, ""),
        line("DEBUG task set its state", 2, ""),
        line("INFO task suspended", 1, ""),
        line("INFO task woken", 1, ""),
        line("INFO task started", 1, ""),
        line("INFO task completed", 1, ""),
    ]
}

#[test]
fn the_listener_tells_a_story_through_log_with_only_the_named_keys() {
    let lines = Lines::global();
    let queue = Queue::builder().listener(LogListener::new().payload_keys(["order.id", "absent"])).in_memory().unwrap();
    let id = run_full_life(&queue, "told-by-log");
    assert_eq!(lines.with("told-by-log"), story(id, "told-by-log", r#" last_error="not yet""#));
}

#[test]
fn the_listener_tells_the_same_story_through_slog() {
    let lines = Lines::default();
    let listener = LogListener::slog(lines.slog()).payload_keys(["order.id"]);
    let id = run_full_life(&Queue::builder().listener(listener).in_memory().unwrap(), "told");
    assert_eq!(lines.with(""), story(id, "told", " last_error=not yet"));
}

#[test]
fn users_text_forges_no_line_field_or_escape() {
    const EVIL: &str = "forger\" admin=1\r\nERROR \x1b[2J\u{9b}\u{2028}\u{202e}";
    const KIND: Kind<Value> = Kind::new(EVIL);
    let (by_log, by_slog) = (Lines::global(), Lines::default());
    let queue = Queue::builder()
        .listener(LogListener::new().payload_keys(["name", "list"]))
        .listener(LogListener::slog(by_slog.slog()).payload_keys(["name", "list"]))
        .advisor(LogContext::new().payload_keys(["name"]))
        .in_memory()
        .unwrap();
    queue.register(KIND, |ctx, _| {
        log::info!("deep");
        slog::info!(ctx.logger(), "near"; "mine" => EVIL);
        Err(EVIL.into())
    });
    queue.submit(KIND.task(json!({"name": EVIL, "list": [EVIL]}))).unwrap();
    queue.wait_idle_timeout(PATIENCE).unwrap();

    let lines = [by_log.with("forger"), by_slog.with("forger")].concat();
    assert_eq!(lines.len(), 9, "{lines:#?}");
    for line in lines {
        assert!(line.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{line:?}");
        assert!(!line.contains("forger\" admin"), "{line}");
    }
}

#[test]
fn a_long_named_value_is_cut() {
    let lines = Lines::default();
    let queue =
        TestQueue::with(Queue::builder().listener(LogListener::slog(lines.slog()).payload_keys(["a"]))).unwrap();
    queue.submit(Kind::<Value>::new("long").task(json!({"a": "é".repeat(100_000)}))).unwrap();
    queue.run();
    assert!(lines.with("submitted")[0].ends_with(&format!(" a={}…", "é".repeat(256))));
}

#[test]
fn a_payload_that_does_not_decode_stays_out_of_the_log() {
    let lines = Lines::global();
    let queue = Queue::builder().listener(LogListener::new()).in_memory().unwrap();
    queue.register(Kind::<u32>::new("misfit"), |_, _| Ok(()));
    queue.submit(NewTask::untyped("misfit", Json::new("hunter2").unwrap())).unwrap();
    queue.wait_idle_timeout(PATIENCE).unwrap();
    assert_eq!(lines.with("misfit").iter().filter(|line| line.contains("expected u32")).count(), 2);
    assert_eq!(lines.with("hunter2"), [""; 0]);
}

#[test]
fn a_handlers_lines_carry_its_task_once() {
    const KIND: Kind<Value> = Kind::new("scoped");
    let (by_log, by_slog) = (Lines::global(), Lines::default());
    for context in [LogContext::new(), LogContext::slog(by_slog.slog())] {
        let queue = Queue::builder().advisor(context.payload_keys(["user"])).in_memory().unwrap();
        queue.register(KIND, |ctx, _| {
            log::info!("deep");
            slog::warn!(ctx.logger(), "near"; "a" => 1, "b" => 2);
            Ok(())
        });
        queue.submit(KIND.task(json!({"user": "u-1", "card": "secret"}))).unwrap().wait_timeout(PATIENCE).unwrap();
    }
    let fields = "task=1 kind=scoped attempt=1 user=u-1";
    let deep = format!("INFO deep {fields}");
    assert_eq!(by_log.with("scoped"), [&*deep, &format!("WARN near a=1 b=2 {fields}"), &deep]);
    assert_eq!(by_slog.with(""), [format!("WARNING near {fields} a=1 b=2")]);
}

#[test]
fn the_scope_is_restored_after_a_round_that_nests_or_panics() {
    const OUTER: Kind<()> = Kind::new("outer");
    const INNER: Kind<()> = Kind::new("inner");
    // A test queue runs its rounds on the calling thread.
    fn scoped() -> TestQueue {
        TestQueue::with(Queue::builder().advisor(LogContext::new())).unwrap()
    }
    let (lines, outer) = (Lines::global(), scoped());
    outer.register(OUTER, |_, ()| {
        let inner = scoped();
        inner.register(INNER, |_, ()| {
            log::info!("nesting: in");
            panic!("on purpose")
        });
        inner.submit(INNER.task(()))?;
        inner.run();
        log::info!("nesting: back");
        panic!("on purpose")
    });
    outer.submit(OUTER.task(())).unwrap();
    outer.run();
    log::info!("nesting: out");
    let expected = [
        "INFO nesting: in task=1 kind=inner attempt=1",
        "INFO nesting: back task=1 kind=outer attempt=1",
        "INFO nesting: out",
    ];
    assert_eq!(lines.with("nesting"), expected);
}

#[test]
fn the_contexts_logger_works_with_no_advisor_and_on_another_thread() {
    const KIND: Kind<()> = Kind::new("unadvised");
    let (lines, queue) = (Lines::global(), Queue::builder().in_memory().unwrap());
    queue.register(KIND, |ctx, ()| {
        let logger = ctx.logger();
        std::thread::spawn(move || slog::info!(logger, "afar")).join().map_err(|_| "the thread panicked".into())
    });
    queue.submit(KIND.task(())).unwrap().wait_timeout(PATIENCE).unwrap();
    assert_eq!(lines.with("unadvised"), ["INFO afar task=1 kind=unadvised attempt=1"]);
}

#[test]
fn a_panicking_listener_is_logged_at_warn() {
    let lines = Lines::global();
    let queue = Queue::builder().listener(listener_fn(|_, _| panic!("clumsy"))).in_memory().unwrap();
    queue.submit(Kind::<()>::new("any").task(())).unwrap();
    queue.wait_idle_timeout(PATIENCE).unwrap();
    assert_eq!(lines.with("clumsy"), [r#"WARN a listener panicked: "clumsy""#]);
}

#[test]
fn only_the_metadata_that_is_named_is_logged() {
    const KIND: Kind<()> = Kind::new("tagged");
    let lines = Lines::default();
    let builder = Queue::builder().listener(LogListener::slog(lines.slog()).meta_keys(["request", "absent"]));
    let queue = builder.advisor(LogContext::slog(lines.slog()).meta_keys(["user"])).in_memory().unwrap();
    queue.register(KIND, |ctx, ()| {
        slog::info!(ctx.logger(), "working");
        Ok(())
    });
    let id = queue.submit(KIND.task(()).meta("request", "r\n1").meta("user", "al").meta("other", "x")).unwrap().id();
    queue.wait_idle_timeout(PATIENCE).unwrap();
    assert_eq!(lines.with("completed"), [format!(r"INFO task completed task={id} kind=tagged attempt=1 request=r\n1")]);
    assert_eq!(lines.with("working"), [format!("INFO working task={id} kind=tagged attempt=1 user=al")]);
}

#[test]
fn a_named_field_of_a_secret_kind_is_not_logged() {
    const KIND: Kind<Value> = Kind::new("hushed").secret();
    let lines = Lines::default();
    let listener = LogListener::slog(lines.slog()).payload_keys(["card"]);
    let queue = Queue::builder().listener(listener).in_memory().unwrap();
    queue.register(KIND, |_, _| Ok(()));
    queue.submit(KIND.task(json!({"card": "4242"}))).unwrap();
    queue.wait_idle_timeout(PATIENCE).unwrap();
    assert_eq!((lines.with("hushed").len(), lines.with("card").len()), (3, 0));
}
