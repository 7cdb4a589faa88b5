//! Ticks when no caller or worker does, and ends the shutdown.

use super::worker;
use crate::rules::jobs::Sort;
use crate::rules::upkeep::{maintenance, nodes};
use crate::runtime::handlers::Handlers;
use crate::runtime::life_cycle::Stage;
use crate::runtime::node::{Node, Roles};
use crate::runtime::pool::slot::Thread;
use crate::runtime::requests::Request;
use crate::threads::{Retries, Service, Step};
use std::sync::Arc;

use std::time::Instant;

pub(crate) struct Dispatcher {
    pub node: Arc<Node>,
    pub handlers: Arc<Handlers>,
    pub retries: Retries,
    /// When it last meant to wake by itself.
    pub alarm: Option<Instant>,
}

impl Service for Dispatcher {
    fn step(&mut self) -> Step {
        let node = &self.node;
        let now = node.driver.instant();
        if self.alarm.take_if(|alarm| *alarm <= now).is_some() {
            // A caller who pulls by hand may be waiting for a rest to end or a rate to allow more.
            node.changes.notify();
        }
        if node.requests.take(Request::Spares) {
            self.start_spares();
        }
        // Read before the tick: a rest that ends during it must still bring another.
        let end_of_rest = node.rests.next_change(now);
        let ticked = node.tick();
        let state = node.committer.state.lock();
        let is_settled = state.is_settled() && node.committer.unconfirmed.is_empty() && node.pool.has_nothing_on_loan();
        if is_settled && !node.life.is_open() {
            drop(state);
            close(node, &self.handlers);
            return Step::Done;
        }
        if let Err(error) = ticked {
            let pause = self.retries.next_pause();
            if error.is_outage() || !node.life.is_open() {
                return Step::BackOff(pause);
            }
            // Damage has stopped one part of the tick, and the others must still be on time.
            let timer = state.instant_of(state.view.next_due).filter(|&timer| timer > now);
            return Step::Wait { due: timer, recheck: Some(now + pause) };
        }
        self.retries = Retries::default();
        let recheck = state.alarm.filter(|_| node.life.is_open());
        // The alarm is the later of the two while listeners hold timers back.
        let timer = state.instant_of(state.view.next_due).zip(recheck).map(|(timer, alarm)| timer.max(alarm));
        let due = [timer, end_of_rest, node.rests.next_change(now)].into_iter().flatten().min();
        self.alarm = due.into_iter().chain(recheck).min();
        Step::Wait { due, recheck }
    }
}

impl Dispatcher {
    /// Starts a worker in the place of each overdue round's, as far as there are slots for them.
    fn start_spares(&self) {
        let node = &self.node;
        // Limits count on a pool's size, so no claim may be under way, and what was claimed for a smaller one goes back.
        let _no_commit = node.committer.state.lock();
        let _one_at_a_time = node.pool.resizing.lock();
        for (index, section) in node.pool.sections.iter().enumerate() {
            for slot in section.slots() {
                let mut state = slot.state.lock();
                if section.needs_spare(&state) {
                    state.thread = Thread::Replaced;
                    drop(state);
                    node.pool.take_back(None);
                    // If no thread can be had, the section is one short until its next handler is registered.
                    let _ = worker::start(node, index, &self.handlers);
                }
            }
        }
    }
}

/// The last step of a shutdown, once the node holds no task.
pub(crate) fn close(node: &Node, handlers: &Handlers) {
    // A plain client has no lease, and must not wait for a caller's commit.
    if let Some(id) = node.life.lease() {
        // It is taken first, or a heartbeat that follows the write would store the node again.
        let _lease = node.committer.state.lock().lease.take();
        // If the store cannot be told, peers see soon enough that the node has gone.
        let _ =
            node.write(move |unit| nodes::leave(unit, id).and_then(|()| maintenance::step(unit, Some(Sort::Recover))));
        node.life.set_lease(None);
    }
    node.life.reach(Stage::Closed);
    node.waiters.close();
    node.pool.close();
    handlers.release();
    node.observers.release_if_idle();
    let Roles { dispatcher, heartbeat, scheduler, watchdog, watcher } = &node.roles;
    [dispatcher, heartbeat, scheduler, watchdog, watcher, &node.observers.role].iter().for_each(|role| role.notify());
    node.threads.ended.notify();
    node.peers().inspect(|peers| peers.interrupt());
}
