//! Many nodes and many workers: their connections, a pooler, and making the store.

use super::*;
use crate::support::postgres::PgBouncer;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use taskloom::Limits;

#[test]
fn a_node_with_64_workers_makes_three_connections() {
    let server = Server::start("log_connections = on");
    let queue = builder(64).open(server.url()).unwrap();
    let (gate, held) = Gate::pair();
    let map = queue.shared_map::<u64>("seen");
    queue.register(DOUBLE, move |ctx, n| {
        held.pass();
        map.put(&n.to_string(), &n)?;
        ctx.step("double", || Ok(n * 2))
    });
    queue.submit_all((0..256).map(|n| DOUBLE.task(n))).unwrap();
    gate.await_arrivals(64);
    gate.open();
    assert_eq!(idle(&queue).completed, 256);
    let log = || std::fs::read_to_string(server.dir().join("log")).unwrap();
    let made = || log().matches("connection authorized: user=app").count();
    eventually(|| made() >= 3);
    // A loaded machine may be slow enough to lose one, which is then replaced.
    assert_eq!(made() - log().matches("idle-in-transaction timeout").count(), 3);
}

#[test]
fn many_nodes_can_create_a_queue_and_channels_at_once() {
    let (url, start) = (empty_store(), Barrier::new(12));
    std::thread::scope(|scope| {
        for n in 0..12 {
            let (url, start) = (&url, &start);
            scope.spawn(move || {
                start.wait();
                match n % 3 {
                    0 => _ = crate::publish(&crate::channel(url), "hello"),
                    _ => _ = client(url).submit(DOUBLE.task(n)).unwrap(),
                }
            });
        }
    });
    assert_eq!(idle(&worker(&url)).completed, 8);
}

#[test]
fn any_name_will_do_for_a_schema() {
    for name in ["Mixed Case", "a\"b'c\\d", "$$; --\n{schema}", "задачи🦀"] {
        assert_runs_tasks(&worker(&format!(
            "{}?schema={}",
            shared_server().url(),
            crate::encoded(&format!("{name} 2"))
        )));
    }
}

#[test]
fn a_fleet_behind_a_pooler_wakes_takes_rows_and_keeps_a_limit() {
    static RUNNING: AtomicU32 = AtomicU32::new(0);
    static MOST: AtomicU32 = AtomicU32::new(0);
    let pooler = PgBouncer::start(shared_server().port);
    let url = format!("{}?schema=pooled_tasks", pooler.url());
    let (producer, first) = (client(&url), worker(&url));
    // Without the poll each of these would wait for a heartbeat, and all together for minutes.
    let mut rounds = 0..40;
    eventually(|| {
        assert_runs_tasks(&producer);
        rounds.next().is_none()
    });
    drop(first);
    producer.purge(&taskloom::Filter::new()).unwrap();

    let fleet = [(); 6].map(|()| client(&url));
    producer.set_limits(DOUBLE, Limits::new().concurrency(3)).unwrap();
    for node in &fleet {
        node.register(DOUBLE, |_, n| {
            MOST.fetch_max(RUNNING.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(Duration::from_millis(5));
            RUNNING.fetch_sub(1, SeqCst);
            Ok(n * 2)
        });
        idle(node);
    }

    assert_eq!(output(&producer.submit(DOUBLE.task(21).after(MOMENT * 4)).unwrap()), 42);
    let mut user = Client::connect(&pooler.url());
    user.run("SELECT pooled_tasks.submit('double', to_json(n)) FROM generate_series(0, 199) AS n");
    eventually(|| producer.counts(DOUBLE).unwrap().completed == 201);
    assert_eq!(inputs(&producer)[1..], Vec::from_iter(0..200));
    assert!(MOST.load(SeqCst) <= 3, "{MOST:?} ran at once");
}
