//! `wait`, `watch` and `tail`.

use crate::process::{Running, eventually};
use crate::support::{DOUBLE, Store};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use taskloom::Json;
use taskloom::channel::{PersistentChannels, Retention};

/// Starts a command, and waits for its first note.
fn start(store: &Store, args: &str) -> Running {
    let mut running = Running::start(store.command(args).stderr(Stdio::piped()));
    BufReader::new(running.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    running
}

#[test]
fn wait_tells_the_endings_apart() {
    let store = Store::new();
    let (done, failed, idle) = (store.double(2), store.double(0), store.idle("1"));
    assert_eq!(store.run(&format!("wait {failed} {done}")).fails(1, "failed: zero is no good").text(), "4\n");
    assert_eq!(store.column(&format!("wait {done}"), "output"), json!([4]));
    store.run(&format!("wait {idle} --timeout 1ms")).fails(5, "has not finished");
    store.run(&format!("wait {idle} 999999")).fails(3, "no task 999999");
    store.queue.cancel(idle).unwrap();
    store.run(&format!("wait {idle}")).fails(1, "was cancelled");
}

#[test]
fn watch_prints_another_processs_transitions_as_they_happen() {
    let store = Store::new();
    let (mut for_scripts, mut for_people) = (start(&store, "watch --kind double --json"), start(&store, "watch"));
    let (idle, id) = (store.idle("1"), store.double(1));
    let changes = for_scripts.lines().take(3).map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let changes: Vec<_> = changes.map(|change| json!([change["id"], change["transition"]])).collect();
    assert_eq!(changes, [json!([id, "submitted"]), json!([id, "started"]), json!([id, "terminal"])]);
    let lines: Vec<_> = for_people.lines().take(4).map(Result::unwrap).collect();
    assert!(lines[0].ends_with(&format!("Z  {idle}  idle  submitted")), "{lines:?}");
    assert!(lines[3].ends_with(&format!("Z  {id}  double  completed")), "{lines:?}");
}

#[test]
fn watch_ends_quietly_when_its_reader_has_gone() {
    let store = Store::new();
    let mut running = start(&store, "watch");
    drop(running.lines());
    let ended = eventually("it notices", || {
        store.queue.submit(DOUBLE.task(1)).unwrap();
        running.0.try_wait().unwrap()
    });
    assert!(ended.success());
}

#[test]
fn tail_waits_for_a_channels_first_event_and_follows_it() {
    let store = Store::new();
    store.run("tail news --no-follow").fails(3, "nothing has been published");
    let mut running = start(&store, "tail news --json");
    let (mut lines, news) = (running.lines(), PersistentChannels::<Json>::open(&store.path).unwrap().channel("news"));
    for seq in 1..=2 {
        news.publish(serde_json::from_str("[\n1\n]").unwrap()).unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), format!(r#"{{"seq":{seq},"missed":0,"value":[1]}}"#));
    }
}

#[test]
fn tail_begins_where_it_is_told_and_reports_what_was_pruned() {
    let store = Store::new();
    let news = PersistentChannels::open(&store.path).unwrap().channel("news");
    news.publish_all(101..=130).unwrap();
    assert_eq!(store.column("tail news --no-follow", "seq"), (21..=30).collect::<Value>());
    assert_eq!(store.text("tail news --no-follow -n 2"), "29  129\n30  130\n");
    assert_eq!(store.text("tail news --no-follow --after 29"), "30  130\n");
    store.run("tail news --after 31").fails(2, "past the channel's last seq");
    news.prune(Retention::count(1)).unwrap();
    assert_eq!(store.run("tail news --no-follow --after 0").fails(0, "Missed 29 events").text(), "30  130\n");
    news.prune(Retention::count(0)).unwrap();
    assert_eq!(
        store.run("tail news --no-follow --after 0").fails(0, "Missed the events after 0 and up to 30,").text(),
        ""
    );
}
