//! `submit`, from an argument and from JSON Lines.

use crate::process::{Running, eventually};
use crate::support::{DOUBLE, IDLE, Store};
use serde_json::json;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

fn inputs(store: &Store) -> Vec<String> {
    store.queue.records(IDLE).map(|task| task.unwrap().input_json().to_string()).collect()
}

#[test]
fn a_submitted_task_is_run_by_another_process() {
    let store = Store::new();
    store.double(1);
    let id = store.text("submit double 21");
    assert_eq!(store.text(&format!("wait {}", id.trim())), "42\n");
}

#[test]
fn options_reach_the_task() {
    let store = Store::new();
    store.text("submit idle -1 --priority -5 --key k --group g --at 2999-01-31T12:00+01:00");
    let task = &store.json("list")[0];
    let fields = ["input", "priority", "key", "group", "due_at"].map(|field| &task[field]);
    assert_eq!(json!(fields), json!([-1, -5, "k", "g", "2999-01-31T11:00:00.000000Z"]));
    assert_eq!(store.json("submit idle 2 --key k"), [json!({ "id": task["id"], "new": false })]);

    let task = store.queue.get(store.text("submit idle 3 --after 2d").trim().parse().unwrap()).unwrap().unwrap();
    assert_eq!(task.due_at(), Some(task.submitted_at() + Duration::from_secs(2 * 86_400)));

    store.queue.register(DOUBLE, |ctx, _| Ok(eventually("it times out", || ctx.should_stop().then_some(0))));
    let id = store.text("submit double 1 --max-attempts 2 --timeout 10ms");
    store.run(&format!("wait {}", id.trim())).fails(1, "failed");
    assert_eq!(store.column("list --kind double", "attempt"), json!([2]));
}

#[test]
fn ordinary_variations_of_json_lines_store_the_same_tasks() {
    let lines = [r#"{"a": 1.10}"#, "340282366920938463463374607431768211455", "\"é\""];
    let plain = lines.join("\n");
    let marked = format!("\u{feff}{}\r\n", lines.join("\r\n"));
    for file in [format!("{plain}\n"), plain, marked, format!("\n{}\n\n", lines.join(" \n \t\n  "))] {
        let store = Store::new();
        assert_eq!(store.feed("submit idle", &file).succeeds().text(), "submitted 3 tasks\n");
        assert_eq!(inputs(&store), lines, "{file:?}");
    }
}

#[test]
fn a_bad_line_is_reported_by_number_with_how_many_were_stored() {
    let huge = format!("\"{}\"", "x".repeat(17 << 20));
    let bad: [(&[u8], _); 6] = [
        (b"[NaN]", "found `NaN]`"),
        (b"1\r2", "not CR alone"),
        (b"{\"a\":", "must end on its line"),
        (b"1 2", "at column 3"),
        (b"\"\xe9\"", "UTF-8"),
        (huge.as_bytes(), "16 MiB"),
    ];
    for (line, why) in bad {
        let store = Store::new();
        let ran = store.feed("submit idle", [b"1\n\n2\n", line, b"\n3\n"].concat());
        ran.fails(2, "line 4: ").fails(2, why).fails(2, "stored 2 tasks before it");
        assert_eq!(inputs(&store), ["1", "2"]);
    }
}

#[test]
fn the_count_is_right_deep_in_a_large_file() {
    let (store, line) = (Store::new(), format!("\"{}\"\n", "x".repeat(200)));
    let ran = store.feed("submit idle --json", line.repeat(12_000) + "oops\n").fails(2, "line 12001: ");
    let report: serde_json::Value = serde_json::from_str(ran.text()).unwrap();
    assert_eq!((&report["stored"], &report["line"]), (&json!(12_000), &json!(12_001)));
    assert_eq!(store.queue.counts(IDLE).unwrap().queued, 12_000);
}

#[test]
fn a_key_field_lets_a_mended_file_be_submitted_again() {
    let (store, command) = (Store::new(), "submit idle --key-field id --json");
    store.feed(command, "{\"id\":7}\n{\"id\":\"b\"}\n{\"id\":null}\n").fails(2, "line 3: it has no field \"id\"");
    let ran = store.feed(command, "{\"id\":7}\n{\"id\":\"b\"}\n{\"id\":\"c\"}\n").succeeds();
    assert_eq!(ran.text(), "{\"existing\":2,\"new\":1}\n");
    assert_eq!(store.column("list", "key"), json!(["7", "b", "c"]));
    let long = format!("{{\"id\":8}}\n\n{{\"id\":\"{}\"}}\n{{\"id\":9}}\n", "k".repeat(2000));
    store.feed(command, long).fails(2, "line 3: the key is over the limit");
}

#[test]
fn a_slow_writers_lines_are_stored_as_they_come() {
    let store = Store::new();
    let mut running = Running::start(store.command("submit idle").stdin(Stdio::piped()));
    let mut stdin = running.0.stdin.take().unwrap();
    for (text, stored) in [("1\n\n2", 1), ("2\n", 2)] {
        stdin.write_all(text.as_bytes()).unwrap();
        eventually("the line is stored", || (inputs(&store).len() == stored).then_some(()));
    }
    drop(stdin);
    assert!(running.wait().success());
    assert_eq!(inputs(&store), ["1", "22"]);
}
