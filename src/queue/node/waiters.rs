//! The tasks that handles are waiting for.

use super::Node;
use crate::task::Ending;
use crate::{Error, Json, Result, TaskId, linger};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Instant;

/// Where a task's result is put for its handles, which keep it whatever is purged.
pub(crate) struct Ticket {
    pub id: TaskId,
    pub node: Weak<Node>,
    result: Mutex<Option<Result<Json>>>,
    resolved: Condvar,
}

#[derive(Default)]
pub(crate) struct Waiters {
    open: Mutex<Open>,
    /// How many changes by other nodes have been noticed.
    pub foreign_changes: AtomicU64,
    /// Some of these tasks may have ended without this node's knowing.
    pub in_doubt: AtomicBool,
}

#[derive(Default)]
struct Open {
    tickets: FxHashMap<TaskId, SmallVec<[Weak<Ticket>; 1]>>,
    closed: bool,
}

impl Node {
    /// A ticket for a task that is live, or that the caller will look up next.
    pub fn ticket(self: &Arc<Self>, id: TaskId) -> Arc<Ticket> {
        let ticket =
            Arc::new(Ticket { id, node: Arc::downgrade(self), result: Mutex::new(None), resolved: Condvar::new() });
        let mut open = self.waiters.open.lock();
        if open.closed {
            // The caller may still find its result in the store.
            *ticket.result.lock() = Some(Err(Error::Closed));
        } else {
            open.tickets.entry(id).or_default().push(Arc::downgrade(&ticket));
        }
        ticket
    }
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.open.lock().tickets.is_empty()
    }

    pub fn all(&self) -> Vec<Arc<Ticket>> {
        self.open.lock().tickets.values().flatten().filter_map(Weak::upgrade).collect()
    }

    pub fn resolve(&self, ended: &[(TaskId, Ending)]) {
        if ended.is_empty() {
            return;
        }
        let mut open = self.open.lock();
        if open.tickets.is_empty() {
            return;
        }
        let found: Vec<_> = ended.iter().filter_map(|(id, ending)| Some((open.tickets.remove(id)?, ending))).collect();
        // A ticket takes this lock when it is dropped.
        drop(open);
        for (tickets, ending) in found {
            for ticket in tickets.iter().filter_map(Weak::upgrade) {
                ticket.set(ending.clone().into_output(ticket.id));
            }
        }
    }

    /// Releases every waiter, now and from now on.
    pub fn close(&self) {
        let open = std::mem::replace(&mut *self.open.lock(), Open { tickets: FxHashMap::default(), closed: true });
        open.tickets.values().flatten().filter_map(Weak::upgrade).for_each(|ticket| ticket.set(Err(Error::Closed)));
    }

    pub fn doubt(&self) {
        self.in_doubt.store(true, SeqCst);
    }
}

impl Ticket {
    /// Gives the ticket a result that was read from the store.
    pub fn resolve(&self, result: Result<Json>) {
        self.withdraw();
        self.set(result);
    }

    pub fn result(&self) -> Option<Result<Json>> {
        self.result.lock().clone()
    }

    pub fn wait(&self, deadline: Option<Instant>) -> Result<Json> {
        linger::yield_while(|| self.result.lock().is_none());
        let mut result = self.result.lock();
        match deadline {
            Some(deadline) => _ = self.resolved.wait_while_until(&mut result, |result| result.is_none(), deadline),
            None => self.resolved.wait_while(&mut result, |result| result.is_none()),
        }
        result.clone().unwrap_or(Err(Error::TimedOut))
    }

    /// The first real result stands.
    fn set(&self, new: Result<Json>) {
        let mut result = self.result.lock();
        if matches!(*result, None | Some(Err(Error::Closed))) {
            *result = Some(new);
        }
        self.resolved.notify_all();
    }

    fn withdraw(&self) {
        let Some(node) = self.node.upgrade() else { return };
        let mut open = node.waiters.open.lock();
        if let Some(tickets) = open.tickets.get_mut(&self.id) {
            tickets.retain(|ticket| !std::ptr::eq(ticket.as_ptr(), self));
            if tickets.is_empty() {
                open.tickets.remove(&self.id);
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.result.get_mut().is_none() {
            self.withdraw();
        }
    }
}
