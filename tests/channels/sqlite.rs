//! What is particular to SQLite: the user's own transactions and tables, and damaged files.

use crate::support::*;
use std::path::PathBuf;
use taskloom::channel::{PersistentChannels, Retention};
use taskloom::rusqlite::Connection;
use taskloom::{Error, StoreFault};
use tempfile::TempDir;

fn file() -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("app.db");
    (dir, path)
}

fn number(connection: &Connection, sql: &str) -> i64 {
    connection.query_row(sql, [], |row| row.get(0)).unwrap()
}

#[test]
fn an_event_in_a_transaction_exists_if_and_only_if_it_commits() {
    let (_dir, path) = file();
    let mut connection = Connection::open(&path).unwrap();
    connection.execute_batch("CREATE TABLE orders (id); PRAGMA user_version = 7").unwrap();
    let channel = PersistentChannels::<u64>::open(&path).unwrap().channel("orders");
    let mut events = channel.events(0).unwrap();

    let tx = connection.transaction().unwrap();
    assert_eq!(channel.publish_in(&tx, 99).unwrap(), 1);
    assert_eq!(channel.last_seq().unwrap(), 0);
    tx.rollback().unwrap();

    let tx = connection.transaction().unwrap();
    tx.execute("INSERT INTO orders VALUES (1)", []).unwrap();
    assert_eq!([1, 2].map(|n| channel.publish_in(&tx, n).unwrap()), [1, 2]);
    tx.commit().unwrap();

    assert_eq!(take(&mut events, 2), unbroken(1..=2));
    assert_eq!(channel.publish(3).unwrap(), 3);
    assert_eq!(
        (number(&connection, "SELECT count(*) FROM orders"), number(&connection, "PRAGMA user_version")),
        (1, 7)
    );
}

#[test]
fn a_transaction_on_another_database_or_one_that_has_ended_is_refused() {
    let ((_dir, path), (_other_dir, other)) = (file(), file());
    let channel = PersistentChannels::open(&path).unwrap().channel("orders");
    PersistentChannels::<u64>::open(&other).unwrap();
    for mut connection in [Connection::open(&other).unwrap(), Connection::open_in_memory().unwrap()] {
        assert!(matches!(channel.publish_in(&connection.transaction().unwrap(), 1), Err(Error::Invalid(_))));
    }
    let mut connection = Connection::open(&path).unwrap();
    let tx = connection.transaction().unwrap();
    assert!(matches!(PersistentChannels::in_memory().channel("orders").publish_in(&tx, 1), Err(Error::Invalid(_))));
    tx.execute_batch("ROLLBACK").unwrap();
    assert!(matches!(channel.publish_in(&tx, 1), Err(Error::Invalid(_))));
    assert_eq!(channel.last_seq().unwrap(), 0);
}

#[test]
fn a_failed_publish_leaves_nothing_in_the_transaction() {
    let (_dir, path) = file();
    let channels = PersistentChannels::open(&path).unwrap();
    let mut connection = Connection::open(&path).unwrap();
    let tx = connection.transaction().unwrap();
    tx.execute_batch("CREATE TRIGGER refuse BEFORE INSERT ON taskloom_events BEGIN SELECT raise(FAIL, 'no'); END")
        .unwrap();
    assert!(matches!(channels.channel("orders").publish_in(&tx, "x".repeat(5000)), Err(Error::Store(_))));
    tx.commit().unwrap();
    assert_eq!((channels.list().count(), number(&connection, "SELECT count(*) FROM taskloom_events")), (0, 0));
}

#[test]
fn damaged_rows_are_reported_and_skipped() {
    let (_dir, path) = file();
    let channel = PersistentChannels::<u64>::open(&path).unwrap().channel("test");
    (1..=4).for_each(|n| _ = channel.publish(n).unwrap());
    let damage = "UPDATE taskloom_events SET json = CASE json WHEN '1' THEN '{' WHEN '2' THEN x'ff' ELSE '' END WHERE json < '4'";
    Connection::open(&path).unwrap().execute(damage, []).unwrap();
    let mut events = channel.events(0).unwrap();
    for damaged in 1..=3 {
        assert!(matches!(events.next(), Some(Err(Error::Undecodable { seq, .. })) if seq == damaged));
    }
    assert_eq!(drain(&mut events), [(4, 4, 3)]);
}

#[test]
fn the_events_of_a_damaged_pack_are_reported_and_counted_as_missed() {
    let (_dir, path) = file();
    let channel = PersistentChannels::<u64>::open(&path).unwrap().channel("test");
    channel.publish_all(1..=3).unwrap();
    Connection::open(&path).unwrap().execute("UPDATE taskloom_events SET json = substr(json, 1, 7)", []).unwrap();
    channel.publish_all(4..=5).unwrap();
    let mut events = channel.events(0).unwrap();
    assert!(matches!(events.next(), Some(Err(Error::Undecodable { seq: 3, .. }))));
    assert_eq!(drain(&mut events), [(4, 4, 3), (5, 5, 0)]);
}

#[test]
fn a_batch_shares_rows_and_is_still_read_and_pruned_event_by_event() {
    const LAST: u64 = 10_000;
    let (_dir, path) = file();
    let channel = PersistentChannels::<u64>::open(&path).unwrap().channel("test");
    channel.publish_all(1..=LAST).unwrap();
    assert!(number(&Connection::open(&path).unwrap(), "SELECT count(*) FROM taskloom_events") < 10);
    let mut pruned = 0;
    for seq in [1, 2, 2047, 2048, 2049, 7000, LAST - 1] {
        assert_eq!(drain(&mut channel.events(seq).unwrap()), unbroken(seq + 1..=LAST));
        assert_eq!(channel.prune(Retention::count(LAST - seq)).unwrap(), seq - pruned);
        assert_eq!(drain(&mut channel.events(0).unwrap())[0], (seq + 1, seq + 1, seq));
        pruned = seq;
    }
}

#[test]
fn seqs_go_on_past_32_bits() {
    let (_dir, path) = file();
    let channels = PersistentChannels::<u64>::open(&path).unwrap();
    let (channel, neighbour) = (channels.channel("old"), channels.channel("young"));
    channel.publish(1).unwrap();
    channel.prune(Retention::count(0)).unwrap();
    let start = u64::from(u32::MAX) - 3;
    Connection::open(&path).unwrap().execute("UPDATE taskloom_segments SET pruned = ?1", [start as i64]).unwrap();
    neighbour.publish(1).unwrap();

    assert_eq!(channel.publish_all(start + 1..=start + 8).unwrap(), start + 8);
    assert_eq!(channel.publish(start + 9).unwrap(), start + 9);
    assert_eq!(drain(&mut channel.events(start).unwrap()), unbroken(start + 1..=start + 9));
    assert_eq!(channel.prune(Retention::count(2)).unwrap(), 7);
    assert_eq!(drain(&mut channel.events(start).unwrap()), [(start + 8, start + 8, 7), (start + 9, start + 9, 0)]);
    let listed: Vec<_> = channels.list().map(Result::unwrap).map(|info| (info.first_seq, info.last_seq)).collect();
    assert_eq!(listed, [(start + 8, start + 9), (1, 1)]);
}

#[test]
fn pruning_lets_the_space_be_reused() {
    let (_dir, path) = file();
    let channel = PersistentChannels::open(&path).unwrap().channel("test");
    let connection = Connection::open(&path).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let pages = [(); 4].map(|()| {
        channel.publish_all((0..1000).map(|n| String::from_iter((0..n * 4).map(|_| rng.alphanumeric())))).unwrap();
        assert_eq!(channel.prune(Retention::count(0)).unwrap(), 1000);
        number(&connection, "PRAGMA page_count")
    });
    assert!(pages[3] < pages[0] * 11 / 10, "{pages:?}");
}

#[test]
fn the_file_is_closed_when_the_last_handle_and_subscriber_are_gone() {
    let (dir, path) = file();
    let channels = PersistentChannels::<u64>::open(&path).unwrap();
    channels.set_retention(Retention::count(10), PATIENCE).unwrap();
    let subscription = channels.channel("test").subscribe(0, |_| ()).unwrap();
    channels.channel("test").publish(1).unwrap();
    drop((channels, subscription));
    assert_eq!(dir.path().read_dir().unwrap().count(), 1, "SQLite removes its side files on the last close");
}

#[test]
fn a_file_that_is_no_database_is_refused_untouched() {
    let (_dir, path) = file();
    let text = "not a database\n".repeat(100);
    std::fs::write(&path, &text).unwrap();
    let refused = PersistentChannels::<u64>::open(&path);
    assert!(matches!(refused, Err(Error::Store(error)) if error.fault() == StoreFault::Unusable));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
}
