//! Sentinel, Cluster and replicas.

use crate::support::redis::Server;
use crate::*;

pub fn replica_of(primary: &Server) -> Server {
    let replica = Server::start(&format!("replicaof 127.0.0.1 {}", primary.port));
    eventually(|| replica.run::<String>("INFO replication").contains("master_link_status:up"));
    replica
}

/// A primary, its replica, a Sentinel that knows both, and a URL whose first Sentinel is down.
fn watched_pair() -> ([Server; 3], String) {
    let primary = Server::start("");
    let replica = replica_of(&primary);
    let config = format!(
        "sentinel monitor jobs 127.0.0.1 {} 1\nsentinel down-after-milliseconds jobs 3000\n\
         sentinel failover-timeout jobs 5000",
        primary.port
    );
    let (sentinel, mut down) = (Server::sentinel(&config), Server::sentinel(&config));
    down.kill();
    eventually(|| format!("{:?}", sentinel.run::<::redis::Value>("SENTINEL REPLICAS jobs")).contains("\"ok\""));
    let url = format!("redis+sentinel://127.0.0.1:{},127.0.0.1:{}?master=jobs", down.port, sentinel.port);
    ([primary, replica, sentinel], url)
}

/// Submits until the store is back. The key makes that safe.
fn submit_patiently(queue: &Queue, n: u64) -> taskloom::TaskHandle<u64> {
    crate::process::eventually("the store is back", || queue.submit(DOUBLE.task(n).key(n.to_string())).ok())
}

#[test]
fn a_sentinel_failover_loses_nothing_that_a_replica_confirmed() {
    let ([mut primary, replica, _sentinel], url) = watched_pair();
    let (node, producer) = (client(&url), client(&format!("{url}&replicas=1")));
    let gate = double_behind_gate(&node);
    let first = producer.submit(DOUBLE.task(0)).unwrap();
    gate.await_arrivals(1);
    let rest: Vec<_> = (1..50).map(|n| producer.submit(DOUBLE.task(n)).unwrap()).collect();
    primary.kill();
    gate.open();
    assert_eq!(output(&submit_patiently(&node, 50)), 100);
    assert!([first].iter().chain(&rest).map(output).eq((0..50).map(|n| n * 2)));
    assert_eq!(client(&replica.url()).counts(DOUBLE).unwrap().completed, 51);
}

#[test]
fn a_primary_that_sentinel_has_replaced_is_left_though_it_still_answers() {
    let ([primary, replica, sentinel], url) = watched_pair();
    let queue = client(&url);
    queue.submit(DOUBLE.task(0)).unwrap();
    // The Sentinel can neither demote the old primary nor close its connections.
    primary.run::<()>("ACL SETUSER default -replicaof -slaveof -client");
    sentinel.run::<()>("SENTINEL FAILOVER jobs");
    // The replica is not asked, because its promotion closes every client's connection.
    eventually(|| sentinel.run::<(String, u16)>("SENTINEL GET-MASTER-ADDR-BY-NAME jobs").1 == replica.port);
    let direct = client(&replica.url());
    eventually(|| queue.submit(NOTE.task("moved".into())).is_ok() && !notes(&direct).is_empty());
    assert!(primary.run::<String>("INFO replication").contains("role:master"));
}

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
fn a_queue_on_a_cluster_follows_its_slot_to_another_node() {
    let [mut first, second] = [(); 2].map(|()| Server::start("cluster-enabled yes\ncluster-port $SPARE"));
    let id = |server: &Server| server.run::<String>("CLUSTER MYID");
    let (_, bus): (String, u16) = second.run("CONFIG GET cluster-port");
    first.run::<()>("CLUSTER ADDSLOTSRANGE 0 16383");
    first.run::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", second.port));
    eventually(|| [&first, &second].iter().all(|node| node.run::<String>("CLUSTER INFO").contains("state:ok")));
    eventually(|| first.run::<String>("CLUSTER NODES").contains(&id(&second)));

    // The node in the URL does not have the slot.
    let url = format!("redis+cluster://127.0.0.1:{}", second.port);
    let (node, producer, news) = (worker(&url), client(&url), channel(&url));
    assert_runs_tasks(&producer);
    assert_eq!(news.publish("before".into()).unwrap(), 1);

    let slot: u16 = first.run("CLUSTER KEYSLOT {taskloom}");
    second.run::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(&first)));
    first.run::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(&second)));
    let keys: Vec<String> = first.run(&format!("CLUSTER GETKEYSINSLOT {slot} 100"));
    assert_eq!(keys.len(), first.run::<usize>("DBSIZE"));
    first.run::<()>(&format!("MIGRATE 127.0.0.1 {}  0 60000 KEYS {}", second.port, keys.join(" ")));
    for server in [&second, &first] {
        server.run::<()>(&format!("CLUSTER SETSLOT {slot} NODE {}", id(&second)));
    }
    assert_runs_tasks(&producer);
    let (seq, mut events) = (news.publish("after".into()).unwrap(), news.events(0).unwrap());
    let read = [(); 2].map(|()| events.next_timeout(PATIENCE).map(|event| (event.seq(), event.missed())).unwrap());
    assert_eq!((read, idle(&node).completed), ([(1, 0), (seq, 0)], 2));
    drop(events);

    // A queue that was opened through a node outlives it.
    second.run::<()>("CONFIG SET cluster-require-full-coverage no cluster-node-timeout 600000");
    let through_first = client(&format!("redis+cluster://127.0.0.1:{}", first.port));
    first.kill();
    second.run::<()>("CLIENT KILL TYPE normal");
    assert_runs_tasks(&through_first);
}
