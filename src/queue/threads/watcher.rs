//! Notices other nodes' commits, and finds the results that handles here are waiting for.

use super::pauses;
use crate::queue::node::{Node, Ticket};
use crate::rules::{STEP, query};
use crate::{Result, TaskId};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// How long a wait for a change lasts while a sweep is owed.
const WAIT: Duration = Duration::from_millis(7);

pub(super) fn run(node: &Arc<Node>) {
    let Some(shared) = node.store.shared() else { return };
    let (threads, waiters) = (&node.threads, &node.waiters);
    let mut retries = pauses();
    let mut next_sweep = Instant::now();
    while !node.is_closed() {
        // Whoever begins to wait rings after it has said so.
        if !threads.is_dispatching() && waiters.is_empty() && node.blocked.load(SeqCst) == 0 {
            threads.watcher.bell.wait(None);
            if node.is_closed() {
                return;
            }
        }
        let wait = if waiters.in_doubt.load(SeqCst) { WAIT } else { shared.longest_wait() };
        let mut outcome = shared.wait_for_change(wait).map(|changed| {
            if changed {
                waiters.foreign_changes.fetch_add(1, SeqCst);
                waiters.doubt();
                node.requests.look.store(true, SeqCst);
                threads.dispatcher.ring();
                node.pulse.beat();
            }
        });
        let now = Instant::now();
        if outcome.is_ok() && now >= next_sweep && waiters.in_doubt.swap(false, SeqCst) {
            outcome = sweep(node).inspect_err(|_| waiters.doubt());
            // With very many handles, sweeping takes a fifth of the time at most.
            next_sweep = now + now.elapsed() * 5;
        }
        match outcome {
            Ok(()) => retries = pauses(),
            Err(_) => std::thread::sleep(retries.next().unwrap_or_default().min(WAIT * 10)),
        }
    }
}

fn sweep(node: &Node) -> Result<()> {
    let mut tickets = node.waiters.all();
    tickets.sort_by_key(|ticket| ticket.id);
    tickets.chunks(STEP).try_for_each(|tickets| node.look_up(tickets))
}

impl Node {
    /// Gives these tickets the results that the store has for them.
    pub fn look_up(&self, tickets: &[Arc<Ticket>]) -> Result<()> {
        let ids: Vec<TaskId> = tickets.iter().map(|ticket| ticket.id).collect();
        let results = self.read(|unit| query::results(unit, &ids))?;
        for (ticket, result) in tickets.iter().zip(results) {
            match result {
                // This node may have ended and purged it in one commit, and be about to say how it ended.
                Some(Err(error @ crate::Error::NotFound(_))) => {
                    self.await_publication();
                    ticket.resolve(Err(error));
                }
                Some(result) => ticket.resolve(result),
                None => {}
            }
        }
        Ok(())
    }
}
