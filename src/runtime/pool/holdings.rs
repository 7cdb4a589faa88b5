//! The pool: the crossbeam queue of claimed tasks, and the slots of the workers that pull from it.

use super::batch::{Assignment, Batch, Permit};
use super::slot::{Current, Slot, State, Thread};
use crate::rules::life::round::{Finish, RoundEnd};
use crate::task::record::Claim;
use crate::threads::Signal;
use crate::{NodeId, StopReason, TaskId};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

/// When the next claim is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refill {
    /// When a worker finds nothing to do.
    WhenIdle,
    /// When half of what is queued has been taken, so that there is still work to go on with.
    AtHalf,
}

pub(crate) struct Pool {
    /// One for each worker, and as many again for spares.
    all_slots: Box<[Arc<Slot>]>,
    /// How many of them, from the first, have had a thread.
    used_slots: AtomicUsize,
    /// How many threads it has.
    pub workers: AtomicUsize,
    /// Held while workers are started.
    pub resizing: Mutex<()>,
    /// Notified when permits are sent. A worker with a thread of its own sleeps on the queue instead.
    pub signal: Arc<Signal>,
    /// The task that must have the node to itself, from its claim to its end.
    pub alone: Mutex<Option<Alone>>,
    /// Set when the lease is lost, until every round of that lease has returned.
    has_stale_rounds: AtomicBool,
    pub permits: Receiver<Permit>,
    /// Dropping it ends the workers.
    sender: RwLock<Option<Sender<Permit>>>,
    /// How many tasks are queued or running, or have ended since the last commit began.
    pub outstanding: AtomicUsize,
    /// The batches that may still have permits out.
    batches: Mutex<Vec<Arc<Batch>>>,
    /// Until then, outcomes may wait for the next claim's commit, as long as tasks are queued.
    pub collect_by: Mutex<Option<Instant>>,
    /// Tasks that were taken back from the queue.
    pub returned: Mutex<Vec<Finish>>,
    pub loans: Mutex<Loans>,
    /// The claims whose outcomes are on their way to the store.
    pub unstored: Mutex<Vec<TaskId>>,
    /// The claims that a cancel is waiting for.
    cancelled: Mutex<FxHashSet<Claim>>,
    any_cancelled: AtomicBool,
}

pub(crate) struct Alone {
    pub id: TaskId,
    /// Until the node's other tasks have ended.
    pub waiting: Option<Assignment>,
}

/// The tasks that callers have pulled by hand.
#[derive(Default)]
pub(crate) struct Loans {
    pub out: FxHashSet<Claim>,
    /// Ends that no caller is waiting to see stored.
    pub back: Vec<Finish>,
}

impl Pool {
    pub fn new(workers: usize) -> Self {
        let (sender, permits) = crossbeam_channel::unbounded();
        Self {
            all_slots: (0..2 * workers).map(|_| Arc::default()).collect(),
            used_slots: AtomicUsize::new(0),
            workers: AtomicUsize::new(0),
            signal: Arc::default(),
            resizing: Mutex::default(),
            alone: Mutex::default(),
            has_stale_rounds: AtomicBool::new(false),
            permits,
            sender: RwLock::new(Some(sender)),
            outstanding: AtomicUsize::new(0),
            batches: Mutex::default(),
            collect_by: Mutex::default(),
            returned: Mutex::default(),
            loans: Mutex::default(),
            unstored: Mutex::default(),
            cancelled: Mutex::default(),
            any_cancelled: AtomicBool::new(false),
        }
    }

    pub fn slots(&self) -> &[Arc<Slot>] {
        &self.all_slots[..self.used_slots.load(SeqCst)]
    }

    /// Gives a new thread the first slot that has none, and returns its index.
    pub fn occupy_slot(&self) -> Option<usize> {
        let index = self.all_slots.iter().position(|slot| slot.state.lock().thread == Thread::None)?;
        self.all_slots[index].state.lock().thread = Thread::Working;
        self.used_slots.fetch_max(index + 1, SeqCst);
        Some(index)
    }

    /// Whether the round in this slot is overdue, and another thread can and should take the place of its own.
    pub fn needs_spare(&self, slot: &State) -> bool {
        let is_overdue = slot.current.as_ref().is_some_and(|round| round.is_overdue);
        is_overdue && slot.thread == Thread::Working && self.workers.load(SeqCst) < self.all_slots.len()
    }

    /// The tasks of the current rounds that `wanted` picks.
    pub fn rounds(&self, wanted: impl Fn(&Current) -> bool) -> Vec<TaskId> {
        let task = |slot: &Arc<Slot>| Some(slot.state.lock().current.as_ref().filter(|round| wanted(round))?.claim.id);
        self.slots().iter().filter_map(task).collect()
    }

    pub fn overdue(&self) -> Vec<TaskId> {
        self.rounds(|round| round.is_overdue)
    }

    pub fn lose_lease(&self) {
        self.has_stale_rounds.store(true, SeqCst);
        self.take_back(None);
        self.slots().iter().for_each(|slot| slot.raise(StopReason::LeaseLost, |_| true));
    }

    /// The tasks that are still being run here under an earlier lease than this. Only a commit's leader may ask.
    pub fn stale_rounds(&self, lease: Option<NodeId>) -> Vec<TaskId> {
        if !self.has_stale_rounds.load(SeqCst) {
            return Vec::new();
        }
        let mut stale = self.rounds(|round| Some(round.claim.node) != lease);
        stale.extend(self.loans.lock().out.iter().filter(|claim| Some(claim.node) != lease).map(|claim| claim.id));
        self.has_stale_rounds.store(!stale.is_empty(), SeqCst);
        stale
    }

    /// Whether a task is waiting to have the node to itself.
    pub fn is_draining(&self) -> bool {
        self.alone.lock().as_ref().is_some_and(|alone| alone.waiting.is_some())
    }

    /// Takes back the tasks that by this time have waited too long for a worker, or all. Says whether there were any.
    pub fn take_back(&self, by: Option<Instant>) -> bool {
        let batches = self.batches();
        let stale = batches.iter().filter(|batch| by.is_none_or(|now| now >= batch.goes_back_at));
        let stale = stale.flat_map(|batch| batch.take_all());
        let waiting_alone =
            self.alone.lock().take_if(|alone| by.is_none() && alone.waiting.is_some()).and_then(|alone| alone.waiting);
        let stale: Vec<_> =
            stale.chain(waiting_alone).map(|task| Finish::new(task.claim, RoundEnd::Unstarted)).collect();
        drop(batches);
        let any = !stale.is_empty();
        self.returned.lock().extend(stale);
        any
    }

    /// Asks the holders of these claims to stop, and keeps those that have not started from starting.
    ///
    /// A worker fills its slot and then looks at `cancelled`; this writes `cancelled` and then looks
    /// at the slots. So one of the two sees the other.
    ///
    /// Those of other leases than this are passed over, since no end of theirs would clear them from `cancelled`.
    pub fn stop(&self, claims: &[Claim], lease: Option<NodeId>) {
        let claims: FxHashSet<_> = claims.iter().filter(|claim| Some(claim.node) == lease).collect();
        if claims.is_empty() {
            return;
        }
        {
            let mut cancelled = self.cancelled.lock();
            cancelled.extend(claims.iter().copied());
            self.any_cancelled.store(true, SeqCst);
        }

        self.slots()
            .iter()
            .for_each(|slot| slot.raise(StopReason::Cancelled, |current| claims.contains(&current.claim)));
    }

    #[inline]
    pub fn is_cancelled(&self, claim: Claim) -> bool {
        self.any_cancelled.load(SeqCst) && self.cancelled.lock().contains(&claim)
    }

    /// Ends loans. The ends in `unstored` go into the next commit.
    pub fn end_loans(&self, claims: &[Claim], unstored: Vec<Finish>) {
        let mut loans = self.loans.lock();
        claims.iter().for_each(|claim| _ = loans.out.remove(claim));
        loans.back.extend(unstored);
        drop(loans);
        self.clear_cancels(claims.iter().copied());
    }

    pub fn has_nothing_on_loan(&self) -> bool {
        let loans = self.loans.lock();
        loans.out.is_empty() && loans.back.is_empty()
    }

    /// The tasks that this node holds and has not stored an end for.
    pub fn unfinished(&self) -> Vec<TaskId> {
        // In the order in which a task permits through, so that none slips between two looks.
        let mut ids: Vec<_> = self.slots().iter().flat_map(|slot| slot.tasks()).collect();
        ids.extend(self.returned.lock().iter().map(|finish| finish.claim.id));
        let loans = self.loans.lock();
        ids.extend(loans.out.iter().chain(loans.back.iter().map(|finish| &finish.claim)).map(|claim| claim.id));
        drop(loans);
        ids.extend(self.unstored.lock().iter());
        ids.sort();
        ids.dedup();
        ids
    }

    pub fn close(&self) {
        self.sender.write().take();
        self.signal.notify();
    }

    /// How many tasks no worker has taken.
    pub fn queued(&self) -> usize {
        self.batches().iter().map(|batch| batch.queued()).sum()
    }

    /// Queues tasks of which no more than `slots` may run at once.
    pub fn send(&self, tasks: Vec<Assignment>, slots: usize, goes_back_at: Instant, refill: Refill) {
        let workers = self.slots().len();
        let ahead = self.queued() + tasks.len();
        let low_water = if refill == Refill::AtHalf { tasks.len().min(ahead / 2) } else { 0 };
        let (batch, permits) = Batch::issue(tasks, workers.min(slots), low_water, goes_back_at);
        self.batches.lock().push(batch);
        if let Some(sender) = &*self.sender.read() {
            // The pool keeps a receiver, so this cannot fail.
            permits.for_each(|permit| _ = sender.send(permit));
        }
        self.signal.notify();
    }

    pub fn batches(&self) -> parking_lot::MutexGuard<'_, Vec<Arc<Batch>>> {
        let mut batches = self.batches.lock();
        batches.retain(|batch| batch.permits() > 0);
        batches
    }

    /// Forgets the cancels of claims that have ended.
    pub fn clear_cancels(&self, claims: impl Iterator<Item = Claim>) {
        if self.any_cancelled.load(SeqCst) {
            let mut cancelled = self.cancelled.lock();
            claims.for_each(|claim| _ = cancelled.remove(&claim));
            self.any_cancelled.store(!cancelled.is_empty(), SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancel_of_another_nodes_claim_leaves_nothing_behind() {
        let pool = Pool::new(1);
        let claims = [1, 2].map(|node| Claim { id: TaskId(node), node: NodeId(node), number: 1 });
        pool.stop(&claims, Some(NodeId(1)));
        assert_eq!(claims.map(|claim| pool.is_cancelled(claim)), [true, false]);
    }
}
