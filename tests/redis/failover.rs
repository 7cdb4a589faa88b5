//! Sentinel and Cluster.

use crate::proxy::Proxy;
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

/// Fails over in such a way that the old primary goes on taking writes.
fn replace_unawares(primary: &Server, replica: &Server, sentinel: &Server) {
    // The Sentinel can neither demote the old primary nor close its connections.
    primary.run::<()>("ACL SETUSER default -replicaof -slaveof -client");
    sentinel.run::<()>("SENTINEL FAILOVER jobs");
    // The replica is not asked, because its promotion closes every client's connection.
    eventually(|| sentinel.run::<(String, u16)>("SENTINEL GET-MASTER-ADDR-BY-NAME jobs").1 == replica.port);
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
    replace_unawares(&primary, &replica, &sentinel);
    let direct = client(&replica.url());
    eventually(|| queue.submit(NOTE.task("moved".into())).is_ok() && !notes(&direct).is_empty());
    assert!(primary.run::<String>("INFO replication").contains("role:master"));
}

#[test]
fn the_call_that_finds_a_sentinel_hung_asks_the_next() {
    let ([primary, replica, sentinel], _) = watched_pair();
    let first = Proxy::start(format!("127.0.0.1:{}", sentinel.port), Duration::ZERO);
    let queue = client(&format!("redis+sentinel://127.0.0.1:{},127.0.0.1:{}?master=jobs", first.port, sentinel.port));
    first.hang();
    replace_unawares(&primary, &replica, &sentinel);
    // With no handle to wait on, the queue has no thread that could meet the hung Sentinel first.
    eventually(|| {
        queue.submit_all([NOTE.task("moved".into())]).unwrap();
        first.has_ignored_a_connection()
    });
    assert_eq!(notes(&client(&replica.url())).last().unwrap(), "moved");
}

#[test]
fn a_sentinel_that_refuses_the_login_is_passed_over() {
    let primary = Server::start("");
    let monitor = format!("sentinel monitor jobs 127.0.0.1 {} 1", primary.port);
    let (locked, open) = (Server::sentinel(&format!("{monitor}\nrequirepass other")), Server::sentinel(&monitor));
    let url = |hosts: String| format!("redis+sentinel://{hosts}?master=jobs");
    assert_runs_tasks(&worker(&url(format!("127.0.0.1:{},127.0.0.1:{}", locked.port, open.port))));
    assert_fault(builder(1).open(url(format!("127.0.0.1:{}", locked.port))), StoreFault::Unusable, "authentication");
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
    assert_fault(producer.submit(DOUBLE.task(0)), StoreFault::Busy, "migrating");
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
