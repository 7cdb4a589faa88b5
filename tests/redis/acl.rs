//! The ACL rule in the manual.

use crate::failover::replica_of;
use crate::support::redis::Server;
use crate::*;
use ::redis::Value;

fn rule() -> &'static str {
    MANUAL.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap()
}

/// Runs the rule, and returns a URL for its user.
fn add_user(server: &Server, database: u32) -> String {
    server.run::<()>(rule());
    format!("redis://shop:PASSWORD@127.0.0.1:{}/{database}?prefix=shop", server.port)
}

fn has_run(server: &Server, command: &str) -> bool {
    server.run::<String>("INFO commandstats").contains(&format!("cmdstat_{command}:"))
}

#[test]
fn the_rule_allows_just_the_commands_that_are_used() {
    let server = Server::start("");
    let _replica = replica_of(&server);
    let url = add_user(&server, 3) + "&replicas=1";
    let cluster = Server::start("cluster-enabled yes\ncluster-port $SPARE");
    cluster.run::<()>("CLUSTER ADDSLOTSRANGE 0 16383");
    eventually(|| cluster.run::<String>("CLUSTER INFO").contains("state:ok"));
    let cluster_url = add_user(&cluster, 0);
    server.run::<()>("CONFIG RESETSTAT");

    assert_runs_tasks(&worker(&cluster_url));
    let node = worker(&url);
    assert_runs_tasks(&client(&url));
    assert_eq!(idle(&node).completed, 1);
    assert_eq!(channel(&url).publish("hello".into()).unwrap(), 1);
    assert!(channel(&url).remove().unwrap());
    // A subscription is tested once it has been silent for a while.
    eventually(|| has_run(&server, "ping"));
    drop(node);
    eventually(|| has_run(&server, "punsubscribe"));

    let (scope, commands) = rule().split_once(" +").unwrap();
    assert_eq!(scope, "ACL SETUSER shop reset on >PASSWORD ~{shop}:* &{shop}:*");
    for command in commands.split(" +") {
        assert!(has_run(&server, command) || has_run(&cluster, command), "{command} is not needed");
    }
    for denial in [&server, &cluster].into_iter().flat_map(|server| server.run::<Vec<Value>>("ACL LOG")) {
        assert!(format!("{denial:?}").contains("config|get"), "{denial:?}");
    }
}

#[test]
fn the_rule_keeps_secrets_other_clients_and_other_prefixes_out_of_reach() {
    let server = Server::start("");
    add_user(&server, 0);
    let is_allowed = |command| server.run::<String>(&format!("ACL DRYRUN shop {command}")) == "OK";
    assert!(is_allowed("HGET {shop}:tasks:meta format"));
    for command in [
        "CONFIG GET requirepass",
        "CLIENT KILL TYPE normal",
        "CLIENT PAUSE 1",
        "SCRIPT FLUSH",
        "FUNCTION FLUSH",
        "HGET {other}:tasks:meta format",
        "PUBLISH {other}:tasks:commits:0 1",
    ] {
        assert!(!is_allowed(command), "{command}");
    }
}

#[test]
fn power_loss_is_checked_only_for_a_user_that_may_read_the_settings() {
    let server = Server::start("appendfsync always");
    let url = add_user(&server, 0);
    assert_fault(Queue::builder().open(&url), StoreFault::Unusable, "allow CONFIG GET");
    server.run::<()>("ACL SETUSER shop +config|get");
    assert!(Queue::builder().open(&url).unwrap().submit(DOUBLE.task(1)).unwrap().is_new());
}

#[test]
fn a_user_that_could_be_stopped_half_way_through_a_script_is_refused_at_open() {
    let server = Server::start("");
    let url = add_user(&server, 0);
    for (less, complaint) in [("-zrem", "ZREM"), ("resetchannels", "PUBLISH"), ("resetkeys", "permissions")] {
        server.run::<()>(&format!("{} {less}", rule()));
        assert_fault(builder(1).open(&url), StoreFault::Unusable, complaint);
    }
}
