//! A section of the pool: workers with a queue of their own. There is one for each reserved pool, and one for the rest.

use super::batch::{Assignment, Batch, Permit};
use super::slot::{Current, Slot, State, Thread};
use crate::TaskId;
use crate::rules::life::round::{Finish, RoundEnd};
use crate::threads::Signal;
use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Mutex, RwLock};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

/// When the next claim is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refill {
    /// When a worker finds nothing to do.
    WhenIdle,
    /// When half of what is queued has been taken, so that there is still work to go on with.
    AtHalf,
}

pub(crate) struct Section {
    /// What its threads are called, before their numbers.
    pub thread_name: String,
    /// How many workers it is to have.
    pub size: usize,
    /// One for each worker, and as many again for spares.
    all_slots: Box<[Arc<Slot>]>,
    /// How many of them, from the first, have had a thread.
    used_slots: AtomicUsize,
    /// How many threads it has.
    pub workers: AtomicUsize,
    /// Notified when permits are sent. A worker with a thread of its own sleeps on the queue instead.
    pub signal: Arc<Signal>,
    pub permits: Receiver<Permit>,
    /// Dropping it ends the workers.
    sender: RwLock<Option<Sender<Permit>>>,
    /// The batches that may still have permits out.
    batches: Mutex<Vec<Arc<Batch>>>,
    /// Until then, outcomes may wait for the next claim's commit, as long as tasks are queued.
    pub collect_by: Mutex<Option<Instant>>,
    /// It is locked before `batches`, and for as long as tasks are on their way into it.
    pub returned: Mutex<Returned>,
}

/// Tasks that were taken back from the queue, and that no commit has collected.
#[derive(Default)]
pub(crate) struct Returned {
    pub ends: Vec<Finish>,
    /// The indexes of their kinds. A task of one of these that was claimed later must not run ahead of them.
    kinds: Vec<usize>,
}

impl Returned {
    pub fn add(&mut self, tasks: impl IntoIterator<Item = Assignment>) {
        self.ends.extend(tasks.into_iter().map(|task| Finish::new(task.claim, RoundEnd::Unstarted)));
    }

    pub fn take(&mut self) -> Vec<Finish> {
        std::mem::take(self).ends
    }
}

impl Section {
    pub fn new(thread_name: String, size: usize) -> Self {
        let (sender, permits) = crossbeam_channel::unbounded();
        Self {
            thread_name,
            size,
            all_slots: (0..2 * size).map(|_| Arc::default()).collect(),
            used_slots: AtomicUsize::new(0),
            workers: AtomicUsize::new(0),
            signal: Arc::default(),
            permits,
            sender: RwLock::new(Some(sender)),
            batches: Mutex::default(),
            collect_by: Mutex::default(),
            returned: Mutex::default(),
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

    /// Takes back the tasks that by this time have waited too long for a worker, or all. Those of the same kinds that
    /// are queued behind them go too. Says whether there were any.
    pub fn take_back(&self, by: Option<Instant>) -> bool {
        let mut returned = self.returned.lock();
        let batches = self.batches();
        let stale = batches.iter().filter(|batch| by.is_none_or(|now| now >= batch.goes_back_at));
        let mut kinds: Vec<_> = stale.flat_map(|batch| batch.queued_kinds()).collect();
        if kinds.is_empty() {
            return false;
        }
        kinds.sort_unstable();
        kinds.dedup();
        // The last first, or a worker could go from an emptied batch to one that is still full.
        batches.iter().rev().for_each(|batch| returned.add(batch.take_kinds(&kinds)));
        returned.kinds.extend(kinds);
        true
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
    pub fn send(&self, mut tasks: Vec<Assignment>, slots: usize, goes_back_at: Instant, refill: Refill) {
        let mut returned = self.returned.lock();
        if !returned.kinds.is_empty() {
            // Whoever took those back during this claim's commit has asked for another, which collects these too.
            let behind: Vec<_> = tasks.extract_if(.., |task| returned.kinds.contains(&task.kind)).collect();
            returned.add(behind);
        }
        let workers = self.slots().len();
        let ahead = self.queued() + tasks.len();
        let low_water = if refill == Refill::AtHalf { tasks.len().min(ahead / 2) } else { 0 };
        let (batch, permits) = Batch::issue(tasks, workers.min(slots), low_water, goes_back_at);
        self.batches.lock().push(batch);
        drop(returned);
        if let Some(sender) = &*self.sender.read() {
            // The section keeps a receiver, so this cannot fail.
            permits.for_each(|permit| _ = sender.send(permit));
        }
        self.signal.notify();
    }

    pub fn batches(&self) -> parking_lot::MutexGuard<'_, Vec<Arc<Batch>>> {
        let mut batches = self.batches.lock();
        batches.retain(|batch| batch.permits() > 0);
        batches
    }
}
