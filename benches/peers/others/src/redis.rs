//! apalis-redis's side of the Redis rows.
//!
//! Its fetch script fails when about 8,000 tasks come due at once, which bounds the rows' size.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use apalis::prelude::{BackendExt, TaskSink, WorkerBuilder, WorkerContext};
use apalis_redis::{Config, ConnectionManager, RedisStorage};
use redis::AsyncTypedCommands;
use tokio::runtime::Runtime;

use crate::harness::{self, Job, Tally, rows};

const WHO: &str = "apalis-redis";
/// Tasks in one fetch. Both smaller and larger fetches are slower.
const FETCH: usize = 250;

pub fn run() {
    if !harness::selected(rows::R1_SUBMIT.name) && !harness::selected(rows::R1_DRAIN.name) {
        return;
    }
    let Some(url) = harness::redis_url() else { return };
    rows::R1_SUBMIT.rate(WHO, |count| Bench::new(&url).submit_all(count));
    rows::R1_DRAIN.rate(WHO, |count| {
        let bench = Bench::new(&url);
        bench.submit_all(count);
        bench.drain(count)
    });
}

/// A queue under a fresh name, with its runtime.
struct Bench<'a> {
    url: &'a str,
    config: Config,
    runtime: Runtime,
}

impl<'a> Bench<'a> {
    fn new(url: &'a str) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        // Results are kept, as taskloom keeps them. Notices and per-task locks are optional extras.
        let config = Config::default()
            .queue(format!("apalis-{}", now.as_micros()))
            .batch_size(FETCH)
            .emit_events(false)
            .lock_tasks(false);
        Self { url, config, runtime: crate::runtime() }
    }

    fn connect(&self) -> ConnectionManager {
        self.runtime.block_on(apalis_redis::connect(self.url)).unwrap()
    }

    fn storage(&self) -> RedisStorage<Job> {
        RedisStorage::new(self.connect()).with_config(self.config.clone())
    }

    fn submit_all(&self, count: usize) -> Duration {
        let mut storage = self.storage();
        harness::time(|| self.runtime.block_on(storage.push_bulk((0..count).map(harness::job).collect())).unwrap())
    }

    fn drain(&self, count: usize) -> Duration {
        let tally = Arc::new(Tally::new(count));
        let storages: Vec<_> = (0..rows::WORKERS).map(|_| self.storage()).collect();
        let (mut connection, done) = (self.connect(), self.config.done_jobs_set());
        let mut workers = Vec::new();
        let elapsed = harness::time(|| {
            for (n, storage) in storages.into_iter().enumerate() {
                let tally = tally.clone();
                let context = WorkerContext::new(&format!("worker-{n}"));
                let worker = WorkerBuilder::new(context.clone())
                    .backend(storage.poll_with_interval(Duration::from_millis(1)))
                    .build(move |job: Job| {
                        black_box(job);
                        tally.add();
                        async {}
                    });
                workers.push((context, self.runtime.spawn(async { worker.run().await.unwrap() })));
            }
            tally.wait_for(count);
            while self.runtime.block_on(connection.scard(&done)).unwrap() < count {
                std::thread::sleep(crate::STORE_POLL);
            }
        });
        for (context, running) in workers {
            context.stop().unwrap();
            self.runtime.block_on(running).unwrap();
        }
        elapsed
    }
}
