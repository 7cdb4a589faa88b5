//! Notices other nodes' commits, and finds the results that handles here are waiting for.

use crate::rules::life::{expiry, timers};
use crate::rules::upkeep::survey;
use crate::rules::{STEP, query};
use crate::runtime::node::Node;
use crate::runtime::requests::Request;
use crate::runtime::waiters::Ticket;
use crate::store::{KindSet, Peers, Topics};
use crate::threads::{Retries, Service, Step};
use crate::{Error, Result, TaskId};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// How long a wait for a change lasts while a sweep is owed.
const SHORT_WAIT: Duration = Duration::from_millis(7);

/// Most handles are dropped at once. To listen for their results would cost a server a connection for each client.
const HANDLE_DELAY: Duration = Duration::from_millis(20);

pub(crate) struct Watcher {
    pub node: Arc<Node>,
    pub retries: Retries,
    /// What is left of a *sweep*, which looks up every ticket, the lowest ids last in this list.
    pub unswept: Vec<(TaskId, Weak<Ticket>)>,
    pub next_sweep: Instant,
    /// Since when there have been handles, while there was no other reason to watch.
    pub handles_since: Option<Instant>,
}

impl Service for Watcher {
    fn step(&mut self) -> Step {
        let node = self.node.clone();
        let Some(peers) = node.peers().filter(|_| !node.life.is_closed()) else { return Step::Done };
        // Whoever begins to wait notifies after it has said so.
        let is_waited_for = node.blocked.load(SeqCst) > 0 || !node.waiters.urgent.lock().is_empty();
        if !node.roles.dispatcher.is_started() && !is_waited_for {
            if node.waiters.is_empty() {
                self.handles_since = None;
                return Step::IDLE;
            }
            let kept_long_enough = *self.handles_since.get_or_insert_with(Instant::now) + HANDLE_DELAY;
            if peers.is_server() && Instant::now() < kept_long_enough {
                return Step::recheck(kept_long_enough);
            }
        }
        if self.watch(&node, peers).is_err() {
            node.waiters.doubt();
            return Step::Pause(self.retries.next_pause().min(SHORT_WAIT * 10));
        }
        self.retries = Retries::default();
        Step::Pause(Duration::ZERO)
    }
}

impl Watcher {
    fn watch(&mut self, node: &Node, peers: &dyn Peers) -> Result<()> {
        let waiters = &node.waiters;
        let is_sweep_owed = waiters.in_doubt.load(SeqCst) || !self.unswept.is_empty();
        if let Some(topics) = peers.wait_for_change(if is_sweep_owed { SHORT_WAIT } else { peers.longest_wait() })? {
            waiters.foreign_changes.fetch_add(1, SeqCst);
            waiters.doubt();
            node.changes.notify();
            if node.roles.dispatcher.is_started() {
                follow_up(node, topics).inspect_err(|_| node.ask(Request::Look))?;
            }
        }
        if waiters.in_doubt.load(SeqCst) || !self.unswept.is_empty() {
            let urgent = waiters.urgent.lock().clone();
            look_up(node, &urgent)?;
            self.sweep_on(node)?;
        }
        Ok(())
    }

    fn sweep_on(&mut self, node: &Node) -> Result<()> {
        let began = Instant::now();
        if began < self.next_sweep {
            return Ok(());
        }
        if self.unswept.is_empty() {
            node.waiters.in_doubt.store(false, SeqCst);
            self.unswept = node.waiters.all();
            self.unswept.sort_unstable_by_key(|&(id, _)| std::cmp::Reverse(id));
        }
        let step = self.unswept.drain(self.unswept.len().saturating_sub(STEP)..);
        look_up(node, &step.filter_map(|(_, ticket)| ticket.upgrade()).collect::<Vec<_>>())?;
        // With very many handles, sweeping takes a fifth of the time at most.
        self.next_sweep = began + began.elapsed() * 5;
        Ok(())
    }
}

fn follow_up(node: &Node, topics: Topics) -> Result<()> {
    if topics == Topics::ALL {
        return look_for_work(node);
    }
    let own = node.kinds.0.read().topics;
    if topics.tasks.meets(own) {
        let mut changed = node.kinds.names(0);
        changed.retain(|kind| topics.tasks.meets(KindSet::of(kind)));
        if node.committer.state.lock().view.mark(&node.kinds.0.read(), &changed) {
            node.roles.dispatcher.notify();
        }
    }
    if topics.timers.meets(KindSet::expiries()) {
        let next = node.read(expiry::next)?;
        if node.committer.state.lock().view.would_miss_expiry(next) {
            node.ask(Request::Look);
        }
    }
    if topics.incoming.meets(own) {
        node.ask_to_accept();
    }
    if topics.timers.meets(own) {
        let kinds = node.kinds.names(0);
        let next = node.read(|unit| timers::next(unit, &kinds))?;
        if next.is_some_and(|next| next < node.committer.state.lock().view.next_due) {
            node.ask(Request::Look);
        }
    }
    Ok(())
}

/// It reads before the node writes, so that idle nodes do not all take turns at the store after each commit.
pub(super) fn look_for_work(node: &Node) -> Result<()> {
    let kinds = node.kinds.names(0);
    let found = node.read(|unit| survey::survey(unit, node.life.lease(), &kinds))?;
    if found.has_incoming_rows {
        node.ask_to_accept();
    }
    let has_new_stops = found.stops.iter().any(|&claim| !node.pool.is_cancelled(claim));
    let mut state = node.committer.state.lock();
    let has_new_times = found.next_due < state.view.next_due || state.view.would_miss_expiry(found.next_expiry);
    if found.has_lost_lease || has_new_stops || found.has_jobs || has_new_times {
        node.ask(Request::Look);
    } else if found.has_ready_tasks {
        state.view.mark_all(&node.kinds.0.read());
        node.roles.dispatcher.notify();
    }
    Ok(())
}

/// Gives these tickets the results that the store has for them.
fn look_up(node: &Node, tickets: &[Arc<Ticket>]) -> Result<()> {
    if tickets.is_empty() {
        return Ok(());
    }
    let ids: Vec<TaskId> = tickets.iter().map(|ticket| ticket.id).collect();
    for (ticket, result) in tickets.iter().zip(node.read(|unit| query::results(unit, &ids))?) {
        if let Some(Err(Error::NotFound(_))) = result {
            // This node may have ended and purged it in one commit, and be about to say how it ended.
            node.await_publication();
        }
        result.into_iter().for_each(|result| ticket.resolve(result));
    }
    Ok(())
}
