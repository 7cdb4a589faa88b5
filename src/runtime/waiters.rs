//! The tasks that handles are waiting for.

use crate::task::Ending;
use crate::threads::Signal;
use crate::{Error, Json, Result, TaskId};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

/// Where a task's result is put for its handles, which keep it whatever is purged.
pub(crate) struct Ticket {
    pub id: TaskId,
    pub resolved: Signal,
    result: Mutex<Option<Result<Json>>>,
    open: Arc<Mutex<Open>>,
}

#[derive(Default)]
pub(crate) struct Waiters {
    open: Arc<Mutex<Open>>,
    /// Those on which a thread is blocked, which are looked up before the others.
    pub urgent: Mutex<Vec<Arc<Ticket>>>,
    /// How many changes by other nodes have been noticed.
    pub foreign_changes: AtomicU64,
    /// Some of these tasks may have ended without this node's knowing.
    pub in_doubt: AtomicBool,
}

#[derive(Default)]
struct Open {
    tickets: FxHashMap<TaskId, SmallVec<[Weak<Ticket>; 1]>>,
    is_closed: bool,
}

impl Waiters {
    /// A ticket for a task that is live, or that the caller will look up next.
    pub fn ticket(&self, id: TaskId) -> Arc<Ticket> {
        let ticket =
            Arc::new(Ticket { id, resolved: Signal::default(), result: Mutex::new(None), open: self.open.clone() });
        let mut open = self.open.lock();
        if open.is_closed {
            // The caller may still find its result in the store.
            ticket.set(Err(Error::Closed));
        } else {
            open.tickets.entry(id).or_default().push(Arc::downgrade(&ticket));
        }
        ticket
    }

    pub fn is_empty(&self) -> bool {
        self.open.lock().tickets.is_empty()
    }

    pub fn all(&self) -> Vec<(TaskId, Weak<Ticket>)> {
        let open = self.open.lock();
        open.tickets.iter().flat_map(|(id, tickets)| tickets.iter().map(|ticket| (*id, ticket.clone()))).collect()
    }

    pub fn resolve(&self, ended: &[(TaskId, Ending)]) {
        if ended.is_empty() || self.is_empty() {
            return;
        }
        let mut open = self.open.lock();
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
        let open = std::mem::replace(&mut *self.open.lock(), Open { tickets: FxHashMap::default(), is_closed: true });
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

    /// The first real result stands.
    fn set(&self, new: Result<Json>) {
        let mut result = self.result.lock();
        if matches!(*result, None | Some(Err(Error::Closed))) {
            *result = Some(new);
        }
        drop(result);
        self.resolved.notify();
    }

    fn withdraw(&self) {
        let mut open = self.open.lock();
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
