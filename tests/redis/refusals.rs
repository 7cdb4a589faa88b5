//! A server that turns clients or writes away for a while.

use crate::failover::replica_of;
use crate::support::redis::{Server, run_on};
use crate::*;
use taskloom::observe::{Bridge, TaskEvent};
use taskloom::{Filter, Transition};

#[test]
fn a_bridge_with_a_password_waits_for_a_server_that_has_too_many_clients() {
    let server = Server::start("user shop on >s3cret ~* &* +@all");
    let url = server.url().replace("//", "//shop:s3cret@");
    let channels = PersistentChannels::<TaskEvent>::open_with(&url, Durability::ProcessCrash).unwrap();
    let queue = Queue::builder().listener(Bridge::persistent(&channels, "tasks")).in_memory().unwrap();
    let mut admin = server.connect();
    run_on::<()>(&mut admin, "CONFIG SET maxclients 1");
    run_on::<()>(&mut admin, "CLIENT KILL USER shop");

    queue.submit(DOUBLE.task(1)).unwrap();
    let error = builder(1).open(&url).unwrap_err();
    assert!(matches!(&error, Error::Store(error) if error.fault() != StoreFault::Unusable), "{error}");
    run_on::<()>(&mut admin, "CONFIG SET maxclients 100");
    let event = channels.channel("tasks").events(0).unwrap().next_timeout(PATIENCE).unwrap();
    assert_eq!(event.value().transition(), Transition::Submitted);
}

#[test]
fn a_long_script_makes_the_server_busy_on_any_database() {
    let server = Server::start("busy-reply-threshold 10");
    let url = server.url() + "/3";
    let (mut admin, mut looping) = (server.connect(), server.connect());
    looping.send_packed_command(&::redis::cmd("EVAL").arg("while true do end").arg(0).get_packed_command()).unwrap();
    eventually(|| ::redis::cmd("PING").exec(&mut admin).is_err());
    assert_fault(builder(1).open(&url), StoreFault::Busy, "BUSY");
    run_on::<()>(&mut admin, "SCRIPT KILL");
    assert_runs_tasks(&worker(&url));
    assert_fault(builder(1).open(server.url() + "/99"), StoreFault::Unusable, "out of range");
}

/// Reads the one note and the one event, through these handles and through new connections.
#[track_caller]
fn assert_readable(server: &Server, queue: Queue, news: PersistentChannel<String>) {
    let new_queue = builder(1).open_existing(server.url()).unwrap();
    for (queue, news) in [(queue, news), (new_queue, channel(&server.url()))] {
        assert_eq!(queue.counts(NOTE).unwrap().queued, 1);
        assert_eq!(queue.list(&Filter::new(), None, 10).unwrap().records.len(), 1);
        assert_eq!(news.events(0).unwrap().next_timeout(PATIENCE).unwrap().value(), "kept");
        assert_eq!(news.info().unwrap().last_seq, 1);
    }
}

fn store_one_of_each(server: &Server) -> (Queue, PersistentChannel<String>) {
    let (queue, news) = (client(&server.url()), channel(&server.url()));
    queue.submit(NOTE.task("kept".into())).unwrap();
    news.publish("kept".into()).unwrap();
    (queue, news)
}

#[test]
fn reads_work_while_the_server_cannot_save() {
    let dir = tempfile::tempdir().unwrap();
    let server = Server::start("enable-protected-configs yes\nsave 3600 1000000");
    let (queue, news) = store_one_of_each(&server);
    // A snapshot cannot take the place of a directory.
    std::fs::create_dir(dir.path().join("dump.rdb")).unwrap();
    server.run::<()>(&format!("CONFIG SET dir {}", dir.path().display()));
    server.run::<()>("BGSAVE");
    eventually(|| server.run::<String>("INFO persistence").contains("rdb_last_bgsave_status:err"));
    assert_fault(queue.submit(NOTE.task("refused".into())), StoreFault::Unavailable, "MISCONF");
    assert_readable(&server, queue, news);
}

#[test]
fn reads_work_while_the_server_has_too_few_replicas_to_write() {
    let server = Server::start("");
    let (queue, news) = store_one_of_each(&server);
    server.run::<()>("CONFIG SET min-replicas-to-write 1");
    assert_readable(&server, queue, news);
}

#[test]
fn a_promoted_server_that_takes_no_writes_yet_can_be_read_and_still_leaps_before_its_first_write() {
    let primary = Server::start("");
    let promoted = replica_of(&primary);
    let (old_queue, old_news) = store_one_of_each(&primary);
    client(&format!("{}?replicas=1", primary.url())).pause("anything").unwrap();
    promoted.run::<()>("CONFIG SET min-replicas-to-write 1");
    promoted.run::<()>("REPLICAOF NO ONE");
    let lost_id = old_queue.submit(NOTE.task("lost".into())).unwrap().id();
    let lost_seq = old_news.publish("lost".into()).unwrap();

    let (queue, news) = (client(&promoted.url()), channel(&promoted.url()));
    assert_readable(&promoted, queue.clone(), news.clone());
    let mut events = news.events(lost_seq).unwrap();
    assert_fault(queue.submit(NOTE.task("refused".into())), StoreFault::Unavailable, "NOREPLICAS");

    promoted.run::<()>("CONFIG SET min-replicas-to-write 0");
    assert!(queue.submit(NOTE.task("new".into())).unwrap().id() > lost_id);
    assert!(news.publish("new".into()).unwrap() > lost_seq);
    assert_eq!(events.next_timeout(PATIENCE).unwrap().value(), "new");
}

#[test]
fn channels_that_were_never_used_read_as_empty_while_the_server_takes_no_writes() {
    let server = Server::start("");
    client(&server.url()).submit(NOTE.task("kept".into())).unwrap();
    server.run::<()>("CONFIG SET min-replicas-to-write 1");
    let channels = PersistentChannels::<String>::open_existing(server.url(), Durability::AsConfigured).unwrap();
    assert_eq!(channels.channel("news").info().unwrap().last_seq, 0);
}
