//! Looks after running rounds and queued jobs. It never waits for the store, so timeouts and hooks
//! work while that is down.

use crate::queue::node::Node;
use crate::queue::pool::{Current, OVERDUE_AFTER, Thread};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(10);
/// Live state is stored for other nodes every this many ticks.
const PROGRESS_TICKS: u32 = 5;
/// It dozes after this many ticks without work, so that a trickle of tasks need not wake it for each.
const IDLE_TICKS: u32 = 20;

pub(super) fn run(node: &Arc<Node>) {
    let (pool, threads) = (&node.pool, &node.threads);
    let (mut ticks, mut idle) = (0u32, IDLE_TICKS);
    while !node.is_closed() {
        idle = if pool.outstanding.load(SeqCst) == 0 { idle + 1 } else { 0 };
        if idle > IDLE_TICKS {
            threads.minder_dozes.store(true, SeqCst);
            if pool.outstanding.load(SeqCst) == 0 {
                threads.minder.bell.wait(None);
            }
            threads.minder_dozes.store(false, SeqCst);
            idle = 0;
            continue;
        }
        threads.minder.bell.wait(Some(Instant::now() + TICK));
        ticks = ticks.wrapping_add(1);
        if mind(node, ticks.is_multiple_of(PROGRESS_TICKS)) {
            threads.dispatcher.ring();
        }
    }
}

/// Says whether there is something to commit.
fn mind(node: &Arc<Node>, save_progress: bool) -> bool {
    let now = Instant::now();
    let mut to_commit = node.pool.take_back(false);
    for desk in node.pool.desks() {
        node.raise_due_stops(desk, now);
        desk.call_due_hooks();
        if let Some(id) = desk.mark_if_overdue(now) {
            node.warn(format!(
                "task {id} is overdue: its handler still runs {OVERDUE_AFTER:?} after it was asked to stop"
            ));
            node.requests.beat.store(true, SeqCst);
            to_commit = true;
        }
        let state = desk.state.lock();
        let is_overdue = state.current.as_ref().is_some_and(|round| round.is_overdue);
        if is_overdue && state.thread == Thread::Working && node.threads.workers() < 2 * node.settings.workers {
            node.requests.spares.store(true, SeqCst);
            to_commit = true;
        }
        to_commit |= !state.finished.is_empty();
        if save_progress && matches!(state.current, Some(Current { unsaved: Some(_), .. })) {
            node.requests.save_progress.store(true, SeqCst);
            to_commit = true;
        }
    }
    to_commit
}
