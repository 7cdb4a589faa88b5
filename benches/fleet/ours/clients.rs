//! The clients of N4, and the board that watches them.

use super::workload::{JOB, open_many, task};
use crate::plan::{Groups, Offered};
use anyhow::{Result, ensure};
use parking_lot::Mutex;
use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};
use taskloom::{Error, Queue};

/// How long after the window a submit may still be acknowledged.
const GRACE: Duration = Duration::from_secs(2);
const OVERVIEW_INTERVAL: Duration = Duration::from_secs(1);

/// Queues that only submit, each on its own thread, and one that reads as a board does.
///
/// Submit `n` is due `n / per_second` seconds after the start, and its wait is counted from then. So a slow store
/// cannot hide by making its clients offer less.
pub struct Clients {
    began: Instant,
    per_second: f64,
    /// The submits that are due in the window.
    measured: Range<usize>,
    /// For each submit that was acknowledged, its wait.
    waits: Arc<Mutex<Vec<Option<Duration>>>>,
    board: thread::JoinHandle<u64>,
}

impl Clients {
    pub fn start(url: &str, count: usize, per_second: u32, groups: Groups, window: Range<f64>) -> Result<Self> {
        let queues = open_many(url, count, 1)?;
        let board = Queue::builder().open(url)?;
        let per_second = f64::from(per_second);
        let measured = (window.start * per_second) as usize..(window.end * per_second) as usize;
        let total = measured.end;
        let waits = Arc::new(Mutex::new(vec![None; total]));
        let began = Instant::now();
        let board = thread::spawn(move || be_board(&board, began + Duration::from_secs_f64(window.end)));
        for (first, queue) in queues.into_iter().enumerate() {
            let waits = Arc::clone(&waits);
            thread::spawn(move || {
                for n in (first..total).step_by(count) {
                    let due = began + Duration::from_secs_f64(n as f64 / per_second);
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    if queue.submit(task(n, total, groups)).is_ok() {
                        waits.lock()[n] = Some(due.elapsed());
                    }
                }
                // To close now would add traffic to the others' last submits.
                std::mem::forget(queue);
            });
        }
        Ok(Self { began, per_second, measured, waits, board })
    }

    /// A submit that failed or is still unanswered counts as having waited until now.
    pub fn finish(self, url: &str) -> Result<Offered> {
        let deadline = Instant::now() + GRACE;
        while self.waits.lock().contains(&None) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(20));
        }
        let waits = self.waits.lock().clone();
        let now = self.began.elapsed().as_secs_f64();
        let wait = |n: usize| waits[n].map_or(now - n as f64 / self.per_second, |wait| wait.as_secs_f64());
        let mut seconds = Vec::from_iter(self.measured.clone().map(wait));
        seconds.sort_by(f64::total_cmp);

        let in_store = Queue::builder().open(url)?.counts(JOB)?.total();
        ensure!(in_store >= waits.iter().flatten().count() as u64, "acknowledged tasks are missing");
        let changes = self.board.join().expect("the board's thread panicked");
        ensure!(changes > 0, "the board saw nothing");
        Ok(Offered {
            stored_percent: 100.0 * waits[self.measured].iter().flatten().count() as f64 / seconds.len() as f64,
            p99_millis: 1e3 * seconds[seconds.len() * 99 / 100],
        })
    }
}

/// Returns how many changes it saw. Like a board, it goes on after an error.
fn be_board(queue: &Queue, until: Instant) -> u64 {
    let mut changes = 0;
    while let Err(error) = watch(queue, until, &mut changes) {
        eprintln!("the board: {error}");
        thread::sleep(OVERVIEW_INTERVAL);
        if Instant::now() >= until {
            break;
        }
    }
    changes
}

/// Follows every change, and reads the overview now and then.
fn watch(queue: &Queue, until: Instant, changes: &mut u64) -> taskloom::Result<()> {
    let mut watch = queue.watch()?;
    while Instant::now() < until {
        black_box((queue.kinds()?, queue.nodes()?));
        let next_overview = until.min(Instant::now() + OVERVIEW_INTERVAL);
        while let Some(left) = next_overview.checked_duration_since(Instant::now()) {
            match watch.next_timeout(left) {
                Ok(_) => *changes += 1,
                Err(Error::TimedOut) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}
