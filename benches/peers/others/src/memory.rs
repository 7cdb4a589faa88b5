//! The memory row, on apalis's memory storage and on a bare thread pool. Neither keeps a record.

use std::hint::black_box;
use std::time::Duration;

use apalis::prelude::*;
use threadpool::ThreadPool;

use crate::harness::{self, Tally, rows};

pub fn run() {
    rows::M1.rate("apalis", apalis);
    rows::M1.rate("threadpool", threadpool);
}

/// Leaked, so that a task need not clone an `Arc` to reach it.
fn shared_tally(count: usize) -> &'static Tally {
    Box::leak(Box::new(Tally::new(count)))
}

fn apalis(count: usize) -> Duration {
    let (runtime, tally) = (crate::runtime(), shared_tally(count));
    harness::time(|| {
        let mut storage = MemoryStorage::new();
        runtime.block_on(storage.push_stream(futures::stream::iter(0..count as u64))).unwrap();
        let worker = WorkerBuilder::new("bench").backend(storage).build(move |n: u64| async move {
            black_box(n);
            tally.add();
        });
        runtime.spawn(worker.run());
        tally.wait_for(count);
    })
}

fn threadpool(count: usize) -> Duration {
    let (pool, tally) = (ThreadPool::new(rows::WORKERS), shared_tally(count));
    harness::time(|| {
        for n in 0..count as u64 {
            pool.execute(move || {
                black_box(n);
                tally.add();
            });
        }
        tally.wait_for(count);
    })
}
