//! Persistent channels on a server that has lost acknowledged events.

use crate::*;
use taskloom::channel::Retention;

#[test]
fn a_subscriber_that_read_events_which_a_failover_lost_gets_every_new_one() {
    let mut primary = Server::start("");
    publish(&channel(&primary.url()), "kept");
    let standby = primary.standby();
    let url = format!("postgres://app@127.0.0.1:{},127.0.0.1:{}/postgres", primary.port, standby.port);
    let (news, mut live) = (channel(&url), channel(&url).events(0).unwrap());
    standby.promote();
    assert_eq!(news.publish_all(["lost".into(), "lost".into()]).unwrap(), 3);
    assert_reads(&mut live, &["kept", "lost", "lost"]);
    primary.kill();

    let mut resumed = channel(&standby.url()).events(3).unwrap();
    let first = publish(&news, "new");
    assert!(first > 3 && publish(&news, "newer") == first + 1);
    for events in [&mut live, &mut resumed] {
        assert_reads(events, &["new", "newer"]);
    }
    assert_eq!(news.prune(Retention::count(3)).unwrap(), 0);
    assert_reads(&mut news.events(0).unwrap(), &["kept", "new", "newer"]);
    assert_eq!(news.prune(Retention::count(1)).unwrap(), 2);
}

#[test]
fn seqs_leap_after_each_crash_of_a_server_that_acknowledges_early() {
    let mut server = Server::start("synchronous_commit = off\nwal_writer_delay = 10s");
    let news = PersistentChannels::open_with(server.url(), Durability::AsConfigured).unwrap().channel("news");
    let mut last = 0;
    for crashes in 0..3 {
        let first = publish(&news, "hello");
        assert_eq!((first > last, first > last + 1), (true, crashes > 0), "{first} after {last}");
        last = publish(&news, "again");
        assert_eq!(last, first + 1);
        server.restart();
    }
}
