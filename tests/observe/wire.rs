//! The stable JSON form of records and events.

use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};
use taskloom::observe::TaskEvent;
use taskloom::{Kind, Outcome, Queue, TaskRecord, Transition, Until, listener_fn};

/// Never change this text: stores hold ones like it.
const STORED: &str = concat!(
    r#"{"transition":"terminal","task":{"id":9,"kind":"sum","status":"completed","priority":-2,"attempt":2,"#,
    r#""key":"k","group":"g","parent":8,"root":7,"submitted_at":"2030-01-01T00:00:01.000001Z","#,
    r#""started_at":"2030-01-01T00:00:03.000000Z","finished_at":"2030-01-01T00:00:04.500000Z","#,
    r#""input":340282366920938463463374607431768211455,"output":null,"state":{"done":1.50},"#,
    r#""failures":[{"attempt":1,"message":"no","causes":["why"],"at":"2030-01-01T00:00:02.000000Z","node":5}],"#,
    r#""unread_messages":3,"has_children":true}}"#
);

fn shown(task: &TaskRecord) -> String {
    let names = (task.id(), task.kind(), task.key(), task.group(), task.parent(), task.root(), task.node());
    let times = (task.submitted_at(), task.scheduled_for(), task.started_at(), task.due_at(), task.finished_at());
    let texts = (task.input_json(), task.output_json(), task.state_json(), task.failures());
    let rest = (task.status(), task.priority(), task.attempt(), task.unread_messages(), task.has_children());
    format!("{names:?} {times:?} {texts:?} {rest:?}")
}

fn assert_round_trips(task: &TaskRecord) {
    let back: TaskRecord = serde_json::from_str(&serde_json::to_string(task).unwrap()).unwrap();
    assert_eq!(shown(&back), shown(task));
}

#[test]
fn a_stored_event_reads_and_writes_back_unchanged() {
    const SUM: Kind<u128> = Kind::new("sum");
    let event: TaskEvent = serde_json::from_str(STORED).unwrap();
    assert_eq!(event.transition(), Transition::Terminal);
    assert_eq!(event.task().input(SUM).unwrap(), u128::MAX);
    event.task().output(SUM).unwrap();
    assert_eq!(event.task().submitted_at(), UNIX_EPOCH + Duration::from_micros(1_893_456_001_000_001));
    assert_eq!(serde_json::to_string(&event).unwrap(), STORED);
}

#[test]
fn the_time_of_a_firing_round_trips() {
    let text = STORED.replace(r#""started_at""#, r#""scheduled_for":"1970-01-01T00:01:00.000000Z","started_at""#);
    let event: TaskEvent = serde_json::from_str(&text).unwrap();
    assert_eq!(event.task().scheduled_for(), Some(UNIX_EPOCH + Duration::from_secs(60)));
    assert_eq!(serde_json::to_string(&event).unwrap(), text);
}

#[test]
fn unknown_fields_are_ignored_and_missing_or_bad_ones_are_named() {
    let read = |from, to| serde_json::from_str::<TaskEvent>(&STORED.replace(from, to)).map_err(|e| e.to_string());
    assert!(read(r#""id":9"#, r#""id":9,"added_later":[1]"#).is_ok());
    assert!(read(r#""output":null,"#, "").unwrap_err().contains("missing field `output`"));
    assert!(read("completed", "running").unwrap_err().contains("missing field `node`"));
    assert!(read("2030-01-01T00:00:04", "1969-01-01T00:00:04").unwrap_err().contains("1969"));
}

#[test]
fn every_record_in_the_life_of_a_tree_round_trips() {
    const PARENT: Kind<i128, ()> = Kind::new("parent");
    const CHILD: Kind<String> = Kind::new("child");
    let heard = Arc::new(Mutex::new(Vec::new()));
    let sink = heard.clone();
    let listener = listener_fn(move |transition, task| sink.lock().push((transition, task.clone())));
    let queue = Queue::builder().listener(listener).backoff(|_| Duration::from_millis(1)).in_memory().unwrap();
    let parent = queue.submit(PARENT.task(i128::MIN).key("k").group("g").priority(3)).unwrap();
    queue.notify(parent.id(), &"unread").unwrap();
    queue.register(CHILD, |_, text| Err(anyhow::anyhow!(text).context("outer").into()));
    queue.register_resumable(PARENT, |ctx, _| {
        if ctx.is_resumed() {
            return Ok(Outcome::Done(()));
        }
        ctx.update_state(&())?;
        ctx.spawn(CHILD.task("\0\n\"é".into()).max_attempts(2))?;
        Ok(Outcome::Suspend(Until::children()))
    });
    let late = queue.submit(CHILD.task(String::new()).after(Duration::from_secs(3600))).unwrap();
    queue.cancel(late.id()).unwrap();
    queue.wait_idle().unwrap();

    let heard = heard.lock();
    heard.iter().for_each(|(_, task)| assert_round_trips(task));
    assert_eq!(heard.iter().map(|(_, task)| task.status()).collect::<HashSet<_>>().len(), 6);
}

#[test]
fn the_last_day_of_the_year_9999_round_trips() {
    const LATE: Kind<()> = Kind::new("late");
    let queue = Queue::builder().in_memory().unwrap();
    let id = queue.submit(LATE.task(()).at(UNIX_EPOCH + Duration::from_secs(253_402_300_798))).unwrap().id();
    let task = queue.get(id).unwrap().unwrap();
    assert!(serde_json::to_string(&task).unwrap().contains(r#""due_at":"9999-12-31T23:59:58.000000Z""#));
    assert_round_trips(&task);
}

#[test]
fn times_read_and_write_back_unchanged_on_the_edges_of_days_and_years() {
    for time in ["1970-01-01T00:00:00.000000", "2000-02-29T23:59:59.999999", "2100-03-01T12:34:56.078900"] {
        let text = STORED.replace("2030-01-01T00:00:01.000001", time);
        assert_eq!(serde_json::to_string(&serde_json::from_str::<TaskEvent>(&text).unwrap()).unwrap(), text);
    }
}
