//! The `replicas` parameter.

use crate::failover::replica_of;
use crate::support::redis::Server;
use crate::*;

#[test]
fn a_commit_that_too_few_replicas_have_is_in_doubt() {
    let server = Server::start("");
    let queue = client(&format!("{}?replicas=1", server.url()));
    assert_fault(queue.submit(NOTE.task("alone".into())), StoreFault::InDoubt, "0 of the 1 replicas");
    let _replica = replica_of(&server);
    queue.submit(NOTE.task("copied".into())).unwrap();
    assert_eq!(notes(&queue), ["alone", "copied"]);
}

#[test]
fn a_repeated_keyed_submit_is_not_acknowledged_until_a_replica_has_the_task() {
    let server = Server::start("");
    let url = format!("{}?replicas=1", server.url());
    let replica = replica_of(&server);
    let (first, second) = (client(&url), client(&url));
    second.submit(NOTE.task("copied".into())).unwrap();
    // The replica stays connected and has all that `second` wrote, but applies nothing more.
    replica.run::<()>("CLIENT PAUSE 600000 WRITE");
    let order = || NOTE.task("order".into()).key("order");
    assert_fault(first.submit(order()), StoreFault::InDoubt, "0 of the 1 replicas");
    assert_fault(second.submit(order()), StoreFault::InDoubt, "0 of the 1 replicas");

    replica.run::<()>("CLIENT UNPAUSE");
    assert!(!second.submit(order()).unwrap().is_new());
    replica.run::<()>("REPLICAOF NO ONE");
    assert_eq!(notes(&client(&replica.url())), ["copied", "order"]);
}

#[test]
fn only_the_number_of_all_replicas_keeps_a_commit_through_a_failover_as_the_manual_says() {
    assert!(MANUAL.contains("set `replicas` to the number of all its replicas"));
    let server = Server::start("");
    let (backup, standby) = (replica_of(&server), replica_of(&server));
    backup.run::<()>("CONFIG SET replica-priority 0");
    let submit = |replicas: u32, text: &str| {
        client(&format!("{}?replicas={replicas}", server.url())).submit_all([NOTE.task(text.into())])
    };
    submit(2, "kept").unwrap();
    standby.run::<()>("REPLICAOF NO ONE");
    submit(1, "only on the backup").unwrap();
    assert!(submit(2, "not acknowledged").unwrap_err().is_in_doubt());
    assert_eq!(notes(&client(&standby.url())), ["kept"]);
}

#[test]
fn a_wait_for_replicas_that_the_server_breaks_off_is_taken_up_again() {
    let server = Server::start("");
    let queue = client(&format!("{}?replicas=1", server.url()));
    std::thread::scope(|scope| {
        let submit = scope.spawn(|| queue.submit(NOTE.task("alone".into())));
        eventually(|| {
            let clients: String = server.run("CLIENT LIST");
            let waiting = clients.lines().find(|client| client.contains("cmd=wait"));
            let id = waiting.and_then(|client| client.strip_prefix("id=")?.split(' ').next());
            id.is_some_and(|id| server.run(&format!("CLIENT UNBLOCK {id} ERROR")))
        });
        assert_fault(submit.join().unwrap(), StoreFault::InDoubt, "0 of the 1 replicas");
    });
}
