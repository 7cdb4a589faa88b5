//! Publishing with plain SQL, inside a transaction of a program that knows nothing of the library.

use crate::support::*;
use std::time::Duration;
use taskloom::Limit;
use taskloom::channel::{PersistentChannels, Retention};
use taskloom::rusqlite::Connection;
use tempfile::TempDir;

fn open() -> (PersistentChannels<u64>, Connection, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("app.db");
    (PersistentChannels::open(&path).unwrap(), Connection::open(&path).unwrap(), dir)
}

fn publish(connection: &Connection, channel: &str, event: u64) {
    let sql = "INSERT INTO taskloom_publish (channel, event) VALUES (?1, ?2)";
    connection.execute(sql, [channel, &event.to_string()]).unwrap();
}

#[test]
fn an_inserted_event_exists_if_and_only_if_its_transaction_commits() {
    let (channels, mut user, _dir) = open();
    let channel = channels.channel("orders");
    let mut events = channel.events(0).unwrap();
    let tx = user.transaction().unwrap();
    publish(&tx, "orders", 99);
    tx.rollback().unwrap();

    user.execute_batch("INSERT INTO taskloom_publish VALUES ('orders', '1'), ('other', '1'), ('orders', 2)").unwrap();
    assert_eq!(take(&mut events, 2), unbroken(1..=2));
    assert_eq!(channel.publish_all(3..=5).unwrap(), 5);
    publish(&user, "orders", 6);
    assert_eq!(take(&mut events, 4), unbroken(3..=6));
}

#[test]
fn inserted_events_age_and_their_seqs_are_never_used_again() {
    let (channels, user, _dir) = open();
    let channel = channels.channel("orders");
    publish(&user, "orders", 1);
    assert_eq!(channel.prune(Retention::age(PATIENCE)).unwrap(), 0);
    eventually(|| channel.prune(Retention::age(Duration::from_millis(1))).unwrap() == 1);
    publish(&user, "orders", 2);
    assert_eq!(drain(&mut channel.events(1).unwrap()), unbroken(2..=2));

    channel.remove().unwrap();
    publish(&user, "orders", 3);
    assert_eq!(drain(&mut channel.events(2).unwrap()), unbroken(3..=3));
}

#[test]
fn the_seqs_of_inserted_events_go_on_past_32_bits() {
    let (channels, user, _dir) = open();
    let channel = channels.channel("old");
    publish(&user, "old", 1);
    channel.prune(Retention::count(0)).unwrap();
    let start = u64::from(u32::MAX) - 2;
    user.execute("UPDATE taskloom_segments SET pruned = ?1", [start as i64]).unwrap();
    publish(&user, "young", 1);

    (start + 1..=start + 5).for_each(|seq| publish(&user, "old", seq));
    assert_eq!(channel.publish(start + 6).unwrap(), start + 6);
    assert_eq!(drain(&mut channel.events(start).unwrap()), unbroken(start + 1..=start + 6));
    assert_eq!(drain(&mut channels.channel("young").events(0).unwrap()), unbroken(1..=1));
}

#[test]
fn a_bad_event_fails_its_statement_and_leaves_nothing() {
    let (channels, user, _dir) = open();
    let long_name = format!("'{}', '1'", "n".repeat(Limit::Name.max() + 1));
    let long_event = format!("'a', '\"{}\"'", "x".repeat(Limit::Event.max() - 1));
    for (values, reason) in [
        ("NULL, '1'", "channel must be text"),
        (&long_name, "channel must be text"),
        ("'a', NULL", "must be JSON text"),
        ("'a', '{'", "must be JSON text"),
        ("'a', x'31'", "must be JSON text"),
        (&long_event, "16 MiB"),
    ] {
        let error = user.execute(&format!("INSERT INTO taskloom_publish VALUES ('a', '1'), ({values})"), []);
        assert!(error.unwrap_err().to_string().contains(reason), "{reason}");
    }
    assert_eq!(channels.list().count(), 0);
}

#[test]
fn a_name_that_is_not_utf_8_does_not_break_the_listing() {
    let (channels, user, _dir) = open();
    user.execute_batch("INSERT INTO taskloom_publish VALUES (CAST(x'61ff' AS TEXT), '1'), ('b', '1')").unwrap();
    assert_eq!(Vec::from_iter(channels.list().map(|info| info.unwrap().name)), ["b"]);
}

#[test]
fn a_file_from_before_the_view_gets_it_when_it_is_opened() {
    let (channels, user, dir) = open();
    channels.channel("orders").publish(1).unwrap();
    user.execute_batch("DROP VIEW taskloom_publish").unwrap();
    let channels = PersistentChannels::<u64>::open(dir.path().join("app.db")).unwrap();
    publish(&user, "orders", 2);
    assert_eq!(drain(&mut channels.channel("orders").events(0).unwrap()), unbroken(1..=2));
}
