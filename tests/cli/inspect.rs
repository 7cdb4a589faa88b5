//! `stats`, `list`, `show`, `tree` and `schedules`.

use crate::process::{PATIENCE, eventually};
use crate::support::{DOUBLE, IDLE, Store};
use serde_json::json;
use std::time::Duration;
use taskloom::{Json, Kind, NewTask, Outcome, Queue, Schedule, TaskId, Until};

#[test]
fn stats_counts_each_kind_and_says_what_cannot_run() {
    let store = Store::new();
    let _ids = [1, 2, 0].map(|n| store.double(n));
    store.queue.submit(NewTask::untyped("日本語", Json::new(&1).unwrap())).unwrap();
    store.queue.pause("日本語").unwrap();
    let table = "\
KIND    QUEUED  RUNNING  SUSPENDED  COMPLETED  FAILED  CANCELLED  NODES
double       0        0          0          2       1          0      1
日本語       1        0          0          0       0          0      0  paused, no node handles it
";
    assert_eq!(store.text("stats"), table);
    let double = json!({
        "kind": "double", "queued": 0, "running": 0, "suspended": 0, "completed": 2, "failed": 1, "cancelled": 0,
        "paused": false, "nodes": 1,
    });
    assert_eq!(store.json("stats")[0], double);
}

#[test]
fn stats_does_not_count_a_node_whose_lease_has_run_out() {
    let mut store = Store::new();
    let worker = Queue::builder().lease(Duration::from_millis(500)).open(&store.path).unwrap();
    worker.register(DOUBLE, |_, n| Ok(n));
    eventually("the node is counted", || (store.column("stats", "nodes") == json!([1])).then_some(()));
    // In a copy of the store, its heartbeat stands still.
    let (original, copy) = (taskloom::rusqlite::Connection::open(&store.path), store.path.with_extension("copy"));
    original.unwrap().execute("VACUUM INTO ?1", [copy.to_str()]).unwrap();
    store.path = copy;
    eventually("it is not counted", || (store.column("stats", "nodes") == json!([0])).then_some(()));
}

#[test]
fn list_selects_by_kind_status_and_age() {
    let store = Store::new();
    let (done, failed, idle) = (store.double(21), store.double(0), store.idle("{}"));
    assert_eq!(store.column("list", "id"), json!([done, failed, idle]));
    assert_eq!(store.column("list --kind double --newest-first", "id"), json!([failed, done]));
    assert_eq!(store.column("list --status failed", "id"), json!([failed]));
    assert_eq!(store.column("list --older-than 1d", "id"), json!([]));
    assert_eq!(store.column("list --older-than 0s -n 2", "id"), json!([done, failed]));
    let table = store.text("list");
    let rows: Vec<_> = table.lines().collect();
    assert!(rows[1].ends_with("21     42") && rows[2].ends_with("zero is no good"), "{table}");
    store.run("list --kind dubble").fails(3, "no kind \"dubble\"");
}

#[test]
fn a_table_says_when_it_is_cut_short_and_json_is_whole() {
    let store = Store::new();
    store.queue.submit_all((0..2500).map(|n| DOUBLE.task(n))).unwrap();
    assert_eq!(store.run("list").fails(0, "--all").text().lines().count(), 51);
    assert_eq!(store.text("list --all").lines().count(), 2501);
    assert_eq!(store.text("list -n 1100").lines().count(), 1101);
    assert_eq!(store.column("list", "input"), (0..2500).collect::<serde_json::Value>());
}

#[test]
fn show_gives_the_whole_task() {
    let store = Store::new();
    let (done, failed) = (store.double(21), store.double(0));
    assert!(store.text(&format!("show {done}")).ends_with("input      21\noutput     42\n"));
    assert!(store.text(&format!("show {failed}")).ends_with("Z: zero is no good\n"));
    assert_eq!(store.json(&format!("show {done}")), [json!(store.queue.get(done).unwrap())]);
    store.run("show 999999").fails(3, "there is no task 999999");
}

/// Runs a tree whose levels have these numbers of children.
fn grow(store: &Store, widths: Vec<u64>) -> TaskId {
    const NODE: Kind<usize, usize> = Kind::new("node");
    store.queue.register_resumable(NODE, move |ctx, level| {
        let Some(&width) = widths.get(level).filter(|_| !ctx.is_resumed()) else { return Ok(Outcome::Done(level)) };
        (0..width).try_for_each(|_| ctx.spawn(NODE.task(level + 1)).map(drop))?;
        Ok(Outcome::Suspend(Until::children()))
    });
    let root = store.queue.submit(NODE.task(0)).unwrap();
    root.wait_timeout(PATIENCE).unwrap();
    root.id()
}

#[test]
fn tree_draws_each_task_below_its_parent() {
    let store = Store::new();
    let root = grow(&store, vec![2, 1]);
    let ids = store.column(&format!("tree {root}"), "id");
    let rows = [("", 0), ("├─ ", 1), ("│  └─ ", 2), ("└─ ", 1), ("   └─ ", 2)].into_iter().enumerate();
    let rows = rows.map(|(at, (branch, n))| format!("{branch}{} node completed {n} → {n}\n", ids[at]));
    assert_eq!(store.text(&format!("tree {root}")), rows.collect::<String>());
    assert_eq!(store.column(&format!("tree {root}"), "parent"), json!([null, root, ids[1], root, ids[3]]));
    assert_eq!(store.column(&format!("tree {root} --depth 1"), "input"), json!([0, 1, 1]));
}

#[test]
fn tree_prints_wide_and_deep_trees_whole_in_short_lines() {
    for widths in [vec![600], vec![1; 600]] {
        let store = Store::new();
        let tree = store.text(&format!("tree {}", grow(&store, widths)));
        assert_eq!(tree.lines().count(), 601);
        assert!(tree.lines().all(|line| line.chars().count() < 140));
    }
}

#[test]
fn schedules_are_listed_paused_and_resumed() {
    let store = Store::new();
    let hourly = Schedule::every(Duration::from_secs(3600));
    store.queue.schedule("hourly", hourly.clone(), DOUBLE.task(1)).unwrap();
    assert_eq!(store.column("schedules", "schedule"), json!([hourly.to_string()]));
    store.text("pause --schedule hourly");
    assert!(store.queue.schedules().unwrap()[0].paused && store.text("schedules").ends_with("  paused\n"));
    store.text("resume --schedule hourly");
    assert!(store.column("schedules", "next_at")[0].is_string());
    store.run("pause --schedule daily").fails(3, "no schedule \"daily\"");
}

#[test]
fn json_lines_survive_raw_line_ends_and_keep_big_numbers() {
    let store = Store::new();
    let id = store.idle("{\r\n\t\"n\": 340282366920938463463374607431768211455,\n\"s\": \"a\\nb\u{2028}\"\n}");
    for command in ["list --json".into(), format!("show {id} --json"), format!("tree {id} --json")] {
        let text = store.text(&command);
        assert_eq!(text.lines().count(), 1);
        assert!(text.contains(r#"{"n": 340282366920938463463374607431768211455,"s": "a\nb\u2028"}"#), "{text}");
    }
}

#[test]
fn control_characters_in_task_text_never_reach_the_terminal() {
    const ODD: &str = "\x1b[2J\r\n\x07\x7f\u{9b}\u{202e}";
    let (store, kind) = (Store::new(), Kind::<&str>::new(ODD));
    store.queue.register(Kind::<String>::new(ODD), |ctx, text| {
        ctx.update_state(&text)?;
        Err(text.into())
    });
    let task = store.queue.submit(kind.task(ODD).key(ODD).group(ODD)).unwrap();
    task.wait_timeout(PATIENCE).unwrap_err();
    let yearly = Schedule::every(Duration::from_secs(365 * 86_400));
    store.queue.schedule(ODD, yearly, IDLE.task(Json::new(ODD).unwrap())).unwrap();
    let by_id = ["show", "tree", "wait"].map(|command| format!("{command} {}", task.id()));
    for command in by_id.iter().map(String::as_str).chain(["stats", "list", "schedules"]) {
        for ran in [store.run(command), store.run(&format!("{command} --json"))] {
            let all = format!("{}{}", ran.text(), ran.stderr);
            assert!(
                all.contains("[2J\\r\\n") && !all.contains(['\x1b', '\r', '\x07', '\x7f', '\u{9b}', '\u{202e}']),
                "{all:?}"
            );
        }
    }
    assert_eq!(store.column("list", "input"), json!([ODD]));
}

#[test]
fn a_damaged_record_is_a_system_error_that_names_it() {
    let store = Store::new();
    let note = taskloom::Kind::<String>::new("note");
    store.queue.submit_all((0..100).map(|n| note.task(format!("the input of task {n:03}")))).unwrap();
    let id = store.queue.records(note).next().unwrap().unwrap().id();
    crate::damage::overwrite_record(store.path.to_str().unwrap(), id, "the input of task 000");
    store.run(&format!("show {id}")).fails(4, &format!("task {id} is damaged"));
}

#[test]
fn every_view_masks_a_secret_kind_and_show_has_the_metadata() {
    const RESET: Kind<String, String> = Kind::new("reset").secret();
    let store = Store::new();
    store.queue.register(RESET, |ctx, text| {
        ctx.update_state(&text)?;
        if ctx.record().parent().is_none() {
            ctx.spawn(RESET.task(text.clone()))?;
        }
        Ok(text)
    });
    let unmarked = NewTask::untyped("reset", Json::new("hunter2").unwrap()).meta("request", "r-1");
    let id = store.queue.submit(unmarked).unwrap().id();
    assert_eq!(store.queue.wait_idle_timeout(PATIENCE).unwrap().completed, 2);
    for view in ["list".into(), format!("show {id}"), format!("tree {id}"), format!("wait {id}")] {
        for text in [store.text(&view), store.text(&format!("{view} --json"))] {
            assert!(text.contains("[secret]") && !text.contains("hunter2"), "{view}: {text}");
        }
    }
    assert!(store.text(&format!("show {id}")).contains("meta       request=r-1\n"));
}
