//! Many readers of one persistent channel.

use crate::support::*;
use std::thread;
use taskloom::channel::Retention;

on_every_store!(a_new_reader_gets_no_pruned_event_from_a_running_one, readers_at_any_position_get_their_own_events);

fn a_new_reader_gets_no_pruned_event_from_a_running_one(store: &Store) {
    let news = store.open::<u64>().channel("news");
    let _running = news.events(0).unwrap();
    news.publish_all(1..=5).unwrap();
    news.prune(Retention::count(1)).unwrap();
    assert_eq!(drain(&mut news.events(0).unwrap()), [(5, 5, 4)]);
}

fn readers_at_any_position_get_their_own_events(store: &Store) {
    let news = store.open::<u64>().channel("news");
    news.publish_all(1..=5000).unwrap();
    let readers = [0, 1, 2047, 2048, 2049, 4999].map(|cursor| (cursor, news.events(cursor).unwrap()));
    thread::scope(|scope| {
        for (cursor, mut events) in readers {
            scope.spawn(move || assert_eq!(take(&mut events, 5000 - cursor), unbroken(cursor + 1..=5000)));
        }
    });
}

/// Has 2,000 readers start together, and follow 50 events that come through another opening of the store.
#[cfg(any(target_os = "linux", feature = "postgres", feature = "redis"))]
fn broadcast(
    published: &taskloom::channel::PersistentChannel<u64>,
    followed: &taskloom::channel::PersistentChannel<u64>,
) {
    const READERS: usize = 2000;
    let start = std::sync::Barrier::new(READERS);
    thread::scope(|scope| {
        for _ in 0..READERS {
            scope.spawn(|| {
                start.wait();
                assert_eq!(take(&mut followed.events(0).unwrap(), 50), unbroken(1..=50));
            });
        }
        eventually(|| followed.info().unwrap().subscribers == READERS);
        for n in 1..=50 {
            published.publish(n).unwrap();
        }
    });
}

/// SQLite keeps the descriptor of a closed connection while others are open, so the count at the end is the peak.
#[cfg(target_os = "linux")]
#[test]
fn two_thousand_readers_need_few_descriptors() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().canonicalize().unwrap().join("events.db");
    let open = || taskloom::channel::PersistentChannels::open(&path).unwrap().channel("news");
    let (published, followed) = (open(), open());
    broadcast(&published, &followed);
    let targets = std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fd.ok()?.path().read_link().ok());
    let descriptors = targets.filter(|target| *target == path).count();
    assert!((2..=6).contains(&descriptors), "{descriptors} descriptors for two writers and four readers");
}

#[cfg(feature = "redis")]
#[test]
fn two_thousand_readers_need_few_redis_connections() {
    use taskloom::{Durability, channel::PersistentChannels};
    let server = crate::support::redis::Server::start("");
    let connections = || -> u64 {
        let stats: String = server.run("INFO stats");
        stats.lines().find_map(|line| line.strip_prefix("total_connections_received:")).unwrap().parse().unwrap()
    };
    let open = || PersistentChannels::open_with(server.url(), Durability::ProcessCrash).unwrap().channel("news");
    let (published, followed) = (open(), open());
    let before = connections();
    broadcast(&published, &followed);
    let made = connections() - before;
    assert!(made <= 8, "{made} connections");
}

#[cfg(feature = "postgres")]
#[test]
fn two_thousand_readers_share_one_postgres_connection() {
    let server = crate::support::postgres::Server::start("log_statement = all\nlog_line_prefix = '%p '");
    let open = || taskloom::channel::PersistentChannels::open(server.url()).unwrap().channel("news");
    broadcast(&open(), &open());
    let log = std::fs::read_to_string(server.dir().join("log")).unwrap();
    let reads = log.lines().filter(|line| line.contains("<unnamed>") && line.contains("read_events("));
    let processes: std::collections::BTreeSet<_> = reads.filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(processes.len(), 1, "{processes:?}");
}
