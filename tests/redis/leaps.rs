//! Persistent channels on a server that has lost acknowledged events.

use crate::failover::replica_of;
use crate::support::redis::Server;
use crate::*;
use taskloom::channel::{Events, Retention};

fn publish(channel: &PersistentChannel<String>, text: &str) -> u64 {
    channel.publish(text.into()).unwrap()
}

/// Checks the next events, each with how many were missed before it.
#[track_caller]
fn assert_reads(events: &mut Events<String>, expected: &[(&str, u64)]) {
    for &(text, missed) in expected {
        let event = events.next_timeout(PATIENCE).unwrap();
        assert_eq!((&**event.value(), event.missed()), (text, missed));
    }
}

/// Promotes a replica that has all that the primary has so far, and none of what follows.
fn fork(primary: &Server) -> Server {
    let replica = replica_of(primary);
    replica.run::<()>("REPLICAOF NO ONE");
    replica
}

#[test]
fn a_subscriber_that_read_events_which_a_failover_lost_gets_every_new_one() {
    let mut primary = Server::start("appendfsync always");
    // The second host is tried once the first is gone.
    let replica = replica_of(&primary);
    let url = format!("redis+cluster://127.0.0.1:{},127.0.0.1:{}", primary.port, replica.port);
    let news = channel(&url);
    let (mut live, mut consumer) = (channel(&url).events(0).unwrap(), news.consumer("mailer").events().unwrap());
    publish(&channel(&format!("{url}?replicas=1")), "kept");
    replica.run::<()>("REPLICAOF NO ONE");
    assert_eq!(news.publish_all(["lost".into(), "lost".into()]).unwrap(), 3);
    for events in [&mut live, &mut consumer] {
        assert_reads(events, &[("kept", 0), ("lost", 0), ("lost", 0)]);
    }
    primary.kill();

    // The first to publish knows nothing of what was lost.
    let first = publish(&channel(&replica.url()), "new");
    assert!(first > 3 && publish(&news, "newer") == first + 1);
    for events in [&mut live, &mut consumer, &mut news.events(3).unwrap()] {
        assert_reads(events, &[("new", 0), ("newer", 0)]);
    }
    assert_reads(&mut news.events(0).unwrap(), &[("kept", 0), ("new", 0), ("newer", 0)]);
}

#[test]
fn a_cursor_among_lost_events_is_good_before_the_next_is_published() {
    let primary = Server::start("");
    let promoted = fork(&primary);
    let cursor = publish(&channel(&primary.url()), "lost");
    let news = channel(&promoted.url());
    news.set_cursor("mailer", cursor).unwrap();
    let mut events = news.consumer("mailer").events().unwrap();
    let seq = publish(&news, "new");
    assert_reads(&mut events, &[("new", 0)]);
    assert!(matches!(news.events(seq + 1), Err(Error::FutureCursor { .. })));
}

#[test]
fn a_failover_that_loses_an_earlier_leap_gives_no_seq_out_again() {
    let primary = Server::start("");
    publish(&channel(&primary.url()), "kept");
    let seqs = [fork(&primary), fork(&primary)].map(|promoted| publish(&channel(&promoted.url()), "new"));
    assert!(1 < seqs[0] && seqs[0] < seqs[1], "{seqs:?}");
}

#[test]
fn a_leap_counts_neither_as_missed_nor_towards_a_retention() {
    let mut server = Server::start("");
    let news = channel(&server.url());
    let mut seqs = Vec::new();
    for texts in [["a", "b"], ["c", "d"], ["e", "f"]] {
        seqs.extend(texts.map(|text| publish(&news, text)));
        server.restart();
    }
    assert!(seqs[2] > seqs[1] + 1 && seqs[4] > seqs[3] + 1, "{seqs:?}");
    assert_eq!(news.prune(Retention::count(6)).unwrap(), 0);
    assert_eq!(news.prune(Retention::count(3)).unwrap(), 3);
    assert_reads(&mut news.events(1).unwrap(), &[("d", 2), ("e", 0), ("f", 0)]);
    assert_eq!((news.prune(Retention::count(2)).unwrap(), news.info().unwrap().first_seq), (1, seqs[4]));
    assert_eq!(news.prune(Retention::count(0)).unwrap(), 2);
    let mut events = news.events(0).unwrap();
    assert!(matches!(events.next_timeout(Duration::ZERO), Err(Error::TimedOut)));
    publish(&news, "g");
    assert_reads(&mut events, &[("g", 6)]);
}

#[test]
fn a_server_that_forgets_everything_gives_no_seq_out_again() {
    let mut server = Server::start("appendonly no");
    let news = PersistentChannels::open_with(server.url(), Durability::AsConfigured).unwrap().channel("news");
    let mut events = news.events(0).unwrap();
    publish(&news, "lost");
    assert_reads(&mut events, &[("lost", 0)]);
    server.restart();
    assert!(publish(&news, "new") > 1);
    assert_reads(&mut events, &[("new", 0)]);
}

#[test]
fn seqs_do_not_leap_when_a_replica_joins() {
    let primary = Server::start("");
    publish(&channel(&primary.url()), "before");
    let _replica = replica_of(&primary);
    assert_eq!(publish(&channel(&primary.url()), "after"), 2);
}
