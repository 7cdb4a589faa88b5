//! Runs each side of a row on a server of its own, and prints the figures.

use crate::cpu;
use crate::harness::{self, report, selected};
use crate::plan::{Bulk, Fleet, Load, Offered, Plan, Reading, Work};
use crate::proxy::{Proxy, Traffic};
use crate::rows::{BULK, FLEETS};
use crate::server::{Server, Store};
use crate::side::{Running, Side};
use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::time::Duration;
use std::{env, process, thread};

const WARM_UP: Duration = Duration::from_secs(3);

/// PostgreSQL takes seconds to start 200 clients' processes, and then to catch up with what they offered meanwhile.
const WARM_UP_WITH_CLIENTS: Duration = Duration::from_secs(15);
/// The window, unless `BENCH_SECONDS` gives another.
const WINDOW: Duration = Duration::from_secs(3);
/// The least window for an idle fleet, whose requests are seconds apart.
const IDLE_WINDOW: Duration = Duration::from_secs(10);
/// Work in the backlog beyond the warm-up and the window: for the nodes that start first, and for what nodes hold.
const SPARE_WORK: Duration = Duration::from_secs(4);

/// A run that fails costs its own figures and the exit status, not the other rows.
pub fn selected_rows() -> Result<()> {
    // The proxy has two sockets for each connection.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    let mut failures = 0;
    let mut check = |name: &str, side: &Side, result: Result<()>| {
        if let Err(error) = result {
            eprintln!("{name} failed for {}: {error:#}", side.name);
            failures += 1;
        }
    };
    for store in selected_stores() {
        let on_store = |row: &str| format!("{row}.{}", store.name());
        for row in FLEETS {
            let (name, cost) = (on_store(row.name), row.cost.map(on_store));
            if selected(&name) || cost.as_deref().is_some_and(selected) {
                for side in Side::of_fleet(store, &row.fleet)? {
                    check(&name, &side, run_fleet(&name, cost.as_deref(), store, &side, row.fleet));
                }
            }
        }
        for (row, bulk) in BULK {
            let name = on_store(row);
            if selected(&name) {
                for side in Side::of_bulk(store)? {
                    check(&name, &side, run_bulk(&name, store, &side, bulk));
                }
            }
        }
    }
    ensure!(failures == 0, "{failures} runs failed");
    Ok(())
}

/// The one that `--redis` or `--postgres` names, or else both.
fn selected_stores() -> Vec<Store> {
    let all = [Store::Redis, Store::Postgres];
    let is_named = |store: &Store| env::args().any(|arg| arg.strip_prefix("--") == Some(store.name()));
    let named = Vec::from_iter(all.into_iter().filter(is_named));
    if named.is_empty() { all.into() } else { named }
}

fn run_bulk(name: &str, store: Store, side: &Side, bulk: Bulk) -> Result<()> {
    let (Bulk::Drain { tasks } | Bulk::Batch { tasks } | Bulk::Single { tasks, .. }) = bulk;
    let run = |_| {
        let server = Server::start(store)?;
        let mut running = side.start(&Plan { url: server.url(), work: Work::Bulk(bulk) })?;
        running.ask::<()>("prepare")?;
        if let Bulk::Drain { .. } = bulk {
            server.analyze()?;
        }
        Ok(tasks as f64 / running.ask::<f64>("start")?)
    };
    let rates = (0..harness::RUNS).map(run).collect::<Result<Vec<_>>>()?;
    report(name, side.name, harness::median(rates), "/s");
    Ok(())
}

fn run_fleet(name: &str, cost_name: Option<&str>, store: Store, side: &Side, fleet: Fleet) -> Result<()> {
    let length = window_length(fleet.load)?;
    let warm_up = if matches!(fleet.load, Load::Clients { .. }) { WARM_UP_WITH_CLIENTS } else { WARM_UP };
    let backlog = match fleet.load {
        Load::Backlog => most_tasks_in(warm_up + length + SPARE_WORK, &fleet),
        Load::Idle | Load::Clients { .. } => 0,
    };
    let server = Server::start(store)?;
    let proxy = Proxy::start(server.port, Duration::from_millis(fleet.delay_millis))?;
    let work = Work::Fleet {
        via: store.url(proxy.port),
        fleet,
        backlog,
        warm_up_seconds: warm_up.as_secs_f64(),
        window_seconds: length.as_secs_f64(),
    };
    let mut running = side.start(&Plan { url: server.url(), work })?;
    running.ask::<()>("prepare")?;
    if backlog > 0 {
        server.analyze()?;
    }
    running.ask::<()>("start")?;
    thread::sleep(warm_up);
    let first = Sample::take(&mut running, &server, &proxy)?;
    thread::sleep(length);
    let last = Sample::take(&mut running, &server, &proxy)?;
    let window = Window { first, last };

    let print = |suffix: &str, value, unit| report(&format!("{name}{suffix}"), side.name, value, unit);
    match fleet.load {
        Load::Idle => {
            let node_seconds = fleet.nodes as f64 * window.seconds();
            print("", window.round_trips() / node_seconds, "trips/s");
            print(".bytes", window.growth(|sample| sample.traffic.bytes as f64) / node_seconds, "B/s");
            return Ok(());
        }
        Load::Backlog => {
            ensure!(last.reading.tasks as usize + 2 * slots(&fleet) < backlog, "the backlog ran out");
            let busy = window.growth(|sample| sample.reading.busy_seconds);
            print("", 100.0 * busy / (slots(&fleet) as f64 * window.seconds()), "%");
        }
        Load::Clients { .. } => {
            let offered: Offered = running.ask("offers")?;
            print("", offered.stored_percent, "%");
            print(".p99", offered.p99_millis, "ms");
        }
    }
    ensure!(window.tasks() > 0.0, "no task ended in the window");
    if let Some(cost_name) = cost_name {
        report(cost_name, side.name, window.micros_a_task(|sample| sample.server), "us");
    }
    print(":rate", window.tasks() / window.seconds(), "/s");
    print(":trips", window.round_trips() / window.tasks(), "a task");
    print(":server", window.micros_a_task(|sample| sample.server), "us");
    print(":nodes", window.micros_a_task(|sample| sample.nodes), "us");
    print(":proxy", window.micros_a_task(|sample| sample.proxy), "us");
    print(":delay", window.mean_delay_millis(), "ms");
    Ok(())
}

fn window_length(load: Load) -> Result<Duration> {
    let length = match env::var("BENCH_SECONDS") {
        Ok(text) => Duration::from_secs(text.parse().context("BENCH_SECONDS is not a whole number")?),
        Err(_) => WINDOW,
    };
    ensure!(!length.is_zero(), "BENCH_SECONDS is 0");
    Ok(if load == Load::Idle { length.max(IDLE_WINDOW) } else { length })
}

/// How many tasks may run at once.
fn slots(fleet: &Fleet) -> usize {
    fleet.limit.map_or(fleet.nodes * fleet.workers, |limit| limit as usize)
}

fn most_tasks_in(span: Duration, fleet: &Fleet) -> usize {
    let mean_sleep = fleet.sleep.0.midpoint(fleet.sleep.1);
    slots(fleet) * span.as_millis() as usize / mean_sleep as usize
}

/// Every total at one moment.
#[derive(Clone, Copy)]
struct Sample {
    reading: Reading,
    traffic: Traffic,
    /// CPU time, as are the next two.
    server: Duration,
    nodes: Duration,
    proxy: Duration,
}

impl Sample {
    fn take(running: &mut Running, server: &Server, proxy: &Proxy) -> Result<Self> {
        Ok(Self {
            reading: running.ask("read")?,
            traffic: proxy.traffic(),
            server: cpu::of_family(server.pid())?,
            nodes: cpu::of_process(running.pid())?,
            // This process does nothing else during a window.
            proxy: cpu::of_process(process::id())?,
        })
    }
}

struct Window {
    first: Sample,
    last: Sample,
}

impl Window {
    fn growth(&self, total: impl Fn(&Sample) -> f64) -> f64 {
        total(&self.last) - total(&self.first)
    }

    fn seconds(&self) -> f64 {
        self.growth(|sample| sample.reading.seconds)
    }

    fn tasks(&self) -> f64 {
        self.growth(|sample| sample.reading.tasks as f64)
    }

    fn round_trips(&self) -> f64 {
        self.growth(|sample| sample.traffic.round_trips as f64)
    }

    fn micros_a_task(&self, cpu: fn(&Sample) -> Duration) -> f64 {
        1e6 * self.growth(|sample| cpu(sample).as_secs_f64()) / self.tasks()
    }

    fn mean_delay_millis(&self) -> f64 {
        let held = self.growth(|sample| sample.traffic.held.as_secs_f64());
        1e3 * held / self.growth(|sample| sample.traffic.replies as f64)
    }
}
