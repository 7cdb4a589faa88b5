//! Lost connections and replies, and a server that crashes.

use crate::proxy::{Fault, Proxy};
use crate::*;
use std::time::Duration;

const APPEND: &str = "append_events($1";

/// A channel behind a proxy, with one event.
fn proxied(schema: &str) -> (Proxy, PersistentChannel<String>) {
    let proxy = Proxy::start(format!("127.0.0.1:{}", shared_server().port), Duration::ZERO);
    let news = channel(&format!("{}?schema={schema}", postgres::url_of(proxy.port)));
    publish(&news, "first");
    (proxy, news)
}

#[test]
fn a_commit_whose_request_or_reply_is_lost_takes_effect_once() {
    let (proxy, news) = proxied("lossy");
    for (fault, seq) in [(Fault::LoseReply, 2), (Fault::LoseRequest, 3)] {
        proxy.trap(APPEND, fault, false);
        assert_eq!(publish(&news, "once"), seq);
        assert!(proxy.has_sprung());
    }
    assert_eq!(news.info().unwrap().last_seq, 3);
}

#[test]
fn a_commit_that_cannot_be_settled_is_in_doubt_and_reaches_subscribers() {
    let (proxy, news) = proxied("doubtful");
    let mut events = news.events(1).unwrap();
    proxy.trap(APPEND, Fault::LoseReply, true);
    assert_fault(news.publish("doubtful".into()), StoreFault::InDoubt, "not confirmed");
    proxy.accept_again();
    assert_eq!(publish(&news, "next"), 3);
    assert_reads(&mut events, &["doubtful", "next"]);
}

#[test]
fn a_commit_that_arrives_after_it_was_given_up_is_void() {
    let (proxy, news) = proxied("late");
    let paused = proxy.pause(APPEND);
    assert_eq!(publish(&news, "once"), 2);
    drop(paused);
    let log = || std::fs::read_to_string(shared_server().dir().join("log")).unwrap();
    eventually("the late commit is refused", || log().contains("late.turn_down()").then_some(()));
    assert_eq!(news.info().unwrap().last_seq, 2);
}

#[test]
fn old_receipts_are_deleted_by_a_new_session() {
    let url = format!("{}?schema=tidy", shared_server().url());
    (0..3).for_each(|_| _ = publish(&channel(&url), "hello"));
    shared_server().run("UPDATE tidy.taskloom_receipts SET written = written - interval '2 hours' WHERE reply[1] < 3");
    publish(&channel(&url), "hello");
    assert_eq!(shared_server().run("SELECT reply[1] FROM tidy.taskloom_receipts ORDER BY 1"), "3\n4");
}

#[test]
fn killed_connections_are_replaced() {
    let url = format!("{}&application_name=victim", empty_store());
    let (news, mut events) = (channel(&url), channel(&url).events(0).unwrap());
    for seq in 1..=3 {
        assert_eq!(publish(&news, "hello"), seq);
        assert_reads(&mut events, &["hello"]);
        shared_server().run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'victim'");
    }
}

#[test]
fn a_crash_of_the_server_loses_nothing_even_if_it_commits_asynchronously() {
    let mut server = Server::start("synchronous_commit = off\nwal_writer_delay = 10s");
    let news = PersistentChannels::open_with(server.url(), Durability::ProcessCrash).unwrap().channel("news");
    assert_eq!(publish(&news, "before"), 1);
    server.restart();
    assert_eq!(publish(&news, "after"), 2);
    assert_reads(&mut news.events(0).unwrap(), &["before", "after"]);
}
