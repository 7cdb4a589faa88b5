//! A producer and worker processes on one store. Kill any worker, and nothing is lost.
//!
//! ```text
//! cargo build --release --features redis --example cluster
//! target/release/examples/cluster redis://127.0.0.1 work &      # as many as you like, anywhere
//! target/release/examples/cluster redis://127.0.0.1 produce
//! ```
//!
//! Any other store works the same: `jobs.db`, or `postgres://localhost/shop` with the feature `postgres`.

use clap::{Parser, Subcommand};
use std::time::Duration;
use taskloom::{Durability, Kind, Queue};

/// From the number of a block to how many primes it has.
const BLOCK: Kind<u64, u64> = Kind::new("count-primes");
const BLOCK_SIZE: u64 = 10_000;

/// Counts primes on any number of machines.
#[derive(Parser)]
struct Args {
    /// The path of a SQLite file, a PostgreSQL URL, or a Redis URL whose server has `appendonly yes`
    store: String,
    #[command(subcommand)]
    role: Role,
}

#[derive(Subcommand)]
enum Role {
    /// Submit the work, wait for it, and print the result. Run again, it does only what is left
    Produce {
        /// How many blocks of 10,000 numbers to search
        #[arg(long, default_value_t = 5_000)]
        blocks: u32,
    },
    /// Run tasks until Ctrl-C, and print each as it begins
    Work,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    // The lease is how long a killed worker's tasks wait before another takes them.
    let builder = Queue::builder().durability(Durability::ProcessCrash).lease(Duration::from_secs(3));
    let queue = builder.open(&args.store)?;
    match args.role {
        Role::Produce { blocks } => produce(&queue, blocks.into()),
        Role::Work => work(&queue),
    }
}

fn produce(queue: &Queue, blocks: u64) -> anyhow::Result<()> {
    let tasks = (0..blocks).map(|block| queue.submit(BLOCK.task(block).key(block.to_string())));
    let tasks = tasks.collect::<taskloom::Result<Vec<_>>>()?;
    let primes = tasks.iter().map(|task| task.wait()).sum::<taskloom::Result<u64>>()?;
    println!("{primes} primes below {}", blocks * BLOCK_SIZE);
    Ok(())
}

fn work(queue: &Queue) -> anyhow::Result<()> {
    let (interrupt, interrupted) = std::sync::mpsc::channel();
    ctrlc::set_handler(move || _ = interrupt.send(()))?;
    queue.register(BLOCK, |_, block| {
        println!("block {block}");
        Ok((block * BLOCK_SIZE..(block + 1) * BLOCK_SIZE).filter(|&n| is_prime(n)).count() as u64)
    });
    interrupted.recv()?;
    queue.shutdown(Duration::from_secs(5))?;
    Ok(())
}

fn is_prime(n: u64) -> bool {
    n > 1 && (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor))
}
