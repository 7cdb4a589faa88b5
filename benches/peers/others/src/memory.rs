//! The memory rows, on apalis's memory storage and on a bare thread pool. Neither keeps a record.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use apalis::prelude::*;
use futures::channel::mpsc;
use futures::lock::Mutex;
use futures::{SinkExt, StreamExt, stream};
use threadpool::ThreadPool;
use tokio::runtime::Runtime;

use crate::harness::{self, Tally, rows};

pub fn run() {
    // Whether it pays to work while pushing depends on the machine, so apalis gets the better of the two.
    rows::M1.rate("apalis", |count| push_then_work(count).min(push_while_working(count)));
    rows::M1_BATCH.rate("apalis", push_batch_then_work);
    rows::M1.rate("threadpool", threadpool);
}

/// Leaked, so that a task need not clone an `Arc` to reach it.
fn shared_tally(count: usize) -> &'static Tally {
    Box::leak(Box::new(Tally::new(count)))
}

fn push_then_work(count: usize) -> Duration {
    let (runtime, tally) = (crate::runtime(), shared_tally(count));
    harness::time(|| {
        let mut storage = MemoryStorage::new();
        runtime.block_on(push_singly(&mut storage, count));
        start_worker(&runtime, storage, tally);
        tally.wait_for(count);
    })
}

/// A worker takes its storage whole, so the pushes go through a second one on the same channel.
fn push_while_working(count: usize) -> Duration {
    let (runtime, tally) = (crate::runtime(), shared_tally(count));
    let (sender, receiver) = mpsc::unbounded();
    // Each gets a sink of its own, because apalis panics when two threads use one at once.
    let sink = || MemorySink::new(Arc::new(Mutex::new(Box::new(sender.clone().sink_err_into()))));
    let mut producer = MemoryStorage::new_with(sink(), stream::empty().boxed());
    start_worker(&runtime, MemoryStorage::new_with(sink(), receiver.boxed()), tally);
    harness::time(|| {
        runtime.block_on(push_singly(&mut producer, count));
        tally.wait_for(count);
    })
}

fn push_batch_then_work(count: usize) -> Duration {
    let (runtime, tally) = (crate::runtime(), shared_tally(count));
    harness::time(|| {
        let mut storage = MemoryStorage::new();
        runtime.block_on(storage.push_stream(stream::iter(0..count as u64))).unwrap();
        start_worker(&runtime, storage, tally);
        tally.wait_for(count);
    })
}

async fn push_singly(storage: &mut MemoryStorage<u64>, count: usize) {
    for n in 0..count as u64 {
        storage.push(n).await.unwrap();
    }
}

fn start_worker(runtime: &Runtime, storage: MemoryStorage<u64>, tally: &'static Tally) {
    let worker = WorkerBuilder::new("bench").backend(storage).build(move |n: u64| async move {
        black_box(n);
        tally.add();
    });
    runtime.spawn(worker.run());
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
