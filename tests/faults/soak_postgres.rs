//! Steady work on PostgreSQL with retention, and then claims beside a long transaction.
//!
//! `PROOF_ROUNDS` is how many seconds the steady work lasts. The long transaction adds about half as many.

use crate::probe::*;
use crate::support::postgres::{Client, Server};
use crate::support::*;
use std::collections::BTreeMap;
use std::thread;
use std::time::Instant;

const WORK: Kind<String> = Kind::new("work").max_attempts(2);
const KEPT_FOR: Duration = Duration::from_millis(500);

/// A burst of 100 tasks begins no more often than this.
const PACE: Duration = Duration::from_millis(200);

/// In the second half of the run a table or an index may grow by half, and by this many KiB. One that leaks doubles.
const SLACK: u64 = 384;

/// However short the run, the long transaction sees this many tasks go by.
const FEWEST_DEAD: u64 = 50_000;
const CLAIMS: usize = 300;

/// A node looks from the very start of the ready tasks so seldom that it reads no more dead pages a second than this.
const PAGES_A_SECOND: f64 = 2000.0;

type Sizes = BTreeMap<String, u64>;

fn numbers_by_name(user: &mut Client, sql: &str) -> Sizes {
    let rows = user.run(sql);
    rows.lines().map(|row| row.split_once('|').unwrap()).map(|(name, n)| (name.into(), n.parse().unwrap())).collect()
}

fn kib_of_each_table_and_index(user: &mut Client) -> Sizes {
    let ours = "relnamespace = 'taskloom'::regnamespace AND relkind IN ('r', 'i')";
    numbers_by_name(user, &format!("SELECT relname, pg_table_size(oid) / 1024 FROM pg_class WHERE {ours}"))
}

/// A connection may keep its figures to itself until it ends.
fn pages_read_by_closed_nodes(user: &mut Client) -> Sizes {
    eventually(|| user.run("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'taskloom'") == "0");
    let pages = "heap_blks_hit + heap_blks_read + coalesce(idx_blks_hit + idx_blks_read, 0)";
    numbers_by_name(user, &format!("SELECT relname, {pages} FROM pg_statio_user_tables"))
}

/// A node whose long tasks fail once.
fn worker(server: &Server) -> Queue {
    let queue = eager(4).retention(KEPT_FOR).open(server.url()).unwrap();
    queue.register(WORK, |ctx, text| if text.len() > 500 && ctx.attempt() == 1 { Err(text.into()) } else { Ok(()) });
    queue
}

/// Works for so many seconds on two nodes, with new keys and groups each time. It takes a sample after each second's work.
fn work(server: &Server, user: &mut Client, seconds: u64) -> Vec<Sizes> {
    let nodes = [(); 2].map(|()| worker(server));
    let mut second = || {
        for _ in 0..Duration::from_secs(1).div_duration_f32(PACE).round() as u32 {
            let (began, name) = (Instant::now(), fastrand::u64(..).to_string());
            user.run(r#"SELECT count(submit('work', '"by SQL"')) FROM generate_series(1, 20)"#);
            let plain = (0..50).map(|_| WORK.task(String::new()));
            let keyed = (0..20).map(|n| WORK.task(String::new()).key(format!("{name}-{n}")).group(&name));
            let long = (0..10).map(|_| WORK.task("x".repeat(1000)).after(MOMENT));
            let tasks = Vec::from_iter(plain.chain(keyed).chain(long));
            patiently(|| nodes[0].submit_all(tasks.clone()));
            thread::sleep(PACE.saturating_sub(began.elapsed()));
        }
        assert_eq!(idle(&nodes[1]).failed, 0);
        kib_of_each_table_and_index(user)
    };
    let (began, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 4 || began.elapsed().as_secs() < seconds {
        samples.push(second());
    }
    samples
}

fn assert_levels_off(samples: &[Sizes]) {
    println!("the peak of each quarter, in KiB:");
    let peaks = |name: &String| -> [u64; 4] {
        let quarter = |n: usize| &samples[samples.len() * n / 4..samples.len() * (n + 1) / 4];
        std::array::from_fn(|n| quarter(n).iter().map(|sample| sample[name]).max().unwrap())
    };
    samples[0].keys().for_each(|name| println!("{name:>28}: {:?}", peaks(name)));
    for name in samples[0].keys() {
        let [first, second, third, fourth] = peaks(name);
        assert!(third.max(fourth) <= first.max(second) * 3 / 2 + SLACK, "{name} kept growing");
    }
}

/// Submits tasks one at a time to another node, and prints how soon they start. Returns the pages read for each.
fn measure_claims(server: &Server, user: &mut Client, when: &str) -> Sizes {
    let before = pages_read_by_closed_nodes(user);
    let [producer, node] = [(); 2].map(|()| builder(1).open(server.url()).unwrap());
    let (starts, log) = Log::pair();
    node.register(WORK, move |_, _| Ok(_ = log.push(Instant::now())));
    let mut waits = Vec::from_iter((0..CLAIMS).map(|n| {
        let began = Instant::now();
        patiently(|| producer.submit(WORK.task(String::new())));
        starts.await_len(n + 1)[n] - began
    }));
    drop((producer, node));
    waits.sort();
    let mut pages = pages_read_by_closed_nodes(user);
    pages.iter_mut().for_each(|(name, pages)| *pages = (*pages - before[name]) / CLAIMS as u64);
    pages.retain(|_, pages| *pages > 0);
    let (median, p99) = (waits[CLAIMS / 2], waits[CLAIMS * 99 / 100]);
    println!("{when}: from submit to start {median:.1?}, p99 {p99:.1?}; pages for each task: {pages:?}");
    pages
}

#[test]
#[ignore = "takes a minute"]
fn tables_level_off_and_claims_read_little_beside_a_long_transaction() {
    let seconds = rounds(20);
    // A run of ten minutes has the server's default.
    let server = Server::start(&format!("autovacuum_naptime = {}", (seconds / 10).clamp(1, 60)));
    let mut user = Client::in_store(&server.url());
    assert_levels_off(&work(&server, &mut user, seconds));
    // The pages that a vacuum reads would count as the nodes'. Beside a long transaction it removes nothing anyway.
    server.run("ALTER SYSTEM SET autovacuum = off; SELECT pg_reload_conf()");
    let before = measure_claims(&server, &mut user, "before a long transaction");

    let mut long = server.connect();
    long.run("BEGIN; SELECT pg_current_xact_id()");
    work(&server, &mut user, seconds / 2);
    let backlog = (0..FEWEST_DEAD).map(|_| WORK.task(String::new()));
    builder(1).open(server.url()).unwrap().submit_all(backlog).unwrap();
    idle(&worker(&server));
    let dead_pages = kib_of_each_table_and_index(&mut user)["task_places"] / 8;
    let began = Instant::now();
    let beside = measure_claims(&server, &mut user, &format!("beside it, with {dead_pages} pages of places"));
    // If claims waded through the dead rows, each would read all those pages and their index too. A node does that
    // only as it starts, at each heartbeat, and for its full looks.
    let full_looks = (PAGES_A_SECOND * began.elapsed().as_secs_f64()) as u64 / CLAIMS as u64;
    let most = before["task_places"] + full_looks + dead_pages / 2;
    assert!(beside["task_places"] <= most, "a task should take {most} pages at most");
}
