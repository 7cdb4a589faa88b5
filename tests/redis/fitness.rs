//! Servers that are refused, and why.

use crate::support::redis::Server;
use crate::*;
use Durability::{AsConfigured, PowerLoss, ProcessCrash};

#[test]
fn a_server_that_cannot_keep_the_durability_is_refused_untouched_and_the_setting_is_named() {
    for (config, refused, complaint, accepted) in [
        ("appendonly no", ProcessCrash, "set appendonly to yes", AsConfigured),
        ("appendonly no", PowerLoss, "and appendfsync to always", AsConfigured),
        ("appendfsync everysec", PowerLoss, "set appendfsync to always", ProcessCrash),
        ("appendfsync always\nno-appendfsync-on-rewrite yes", PowerLoss, "set no-appendfsync-on-rewrite", ProcessCrash),
        ("appendfsync always\nrename-command CONFIG ''", PowerLoss, "Durability::AsConfigured", AsConfigured),
    ] {
        let server = Server::start(config);
        assert_fault(Queue::builder().durability(refused).open(server.url()), StoreFault::Unusable, complaint);
        assert_fault(PersistentChannels::<()>::open_with(server.url(), refused), StoreFault::Unusable, complaint);
        assert_eq!(server.run::<u64>("DBSIZE"), 0);
        let queue = Queue::builder().durability(accepted).open(server.url()).unwrap();
        assert!(queue.submit(DOUBLE.task(1)).unwrap().is_new());
    }
}

#[test]
fn an_eviction_policy_that_could_delete_tasks_is_refused_at_every_level() {
    let server = Server::start("appendfsync always\nmaxmemory-policy allkeys-lru");
    for durability in [PowerLoss, ProcessCrash, AsConfigured] {
        let queue = Queue::builder().durability(durability).open(server.url());
        assert_fault(queue, StoreFault::Unusable, "set maxmemory-policy to noeviction");
    }
    server.run::<()>("CONFIG SET maxmemory-policy volatile-lru");
    assert_runs_tasks(&worker(&server.url()));
    assert!(server.run::<String>("INFO keyspace").contains("expires=0"));
}

#[test]
fn a_newer_format_is_refused_even_by_a_queue_that_is_already_open() {
    let server = Server::start("");
    let queue = client(&server.url());
    server.run::<()>("HSET {taskloom}:tasks:meta format 99");
    assert_fault(builder(1).open(server.url()), StoreFault::Unusable, "upgrade taskloom");
    assert_fault(queue.submit(DOUBLE.task(1)), StoreFault::Unusable, "upgrade taskloom");
    assert_eq!(server.run::<u64>("DBSIZE"), 1);
}

#[test]
fn keys_that_are_not_ours_are_left_alone() {
    let server = Server::start("");
    server.run::<()>("SET {taskloom}:tasks:order mine");
    assert_fault(builder(1).open(server.url()), StoreFault::Unusable, "choose another prefix");
    assert_eq!(server.run::<Vec<String>>("KEYS *"), ["{taskloom}:tasks:order"]);
}

#[test]
fn on_sqlite_the_level_that_takes_a_server_as_it_is_still_keeps_tasks() {
    let backend = Backend::sqlite();
    let open = || backend.open(Queue::builder().durability(AsConfigured));
    open().submit(NOTE.task("kept".into())).unwrap();
    assert_eq!(notes(&open()), ["kept"]);
}
