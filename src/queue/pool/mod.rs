//! The pool: the crossbeam queue of claimed tasks, and the desks of the workers that pull from it.

mod batch;
mod desk;
mod ledger;

pub(super) use batch::{Job, Pass};
pub(super) use desk::{Current, Desk, OVERDUE_AFTER, Thread};
pub(super) use ledger::Ledger;

use crate::rules::round::{Finish, RoundEnd};
use crate::task::record::Claim;
use crate::{NodeId, StopReason, TaskId};
use batch::Batch;
use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// A claimed task that has not started by now goes back. The minder looks every 10 ms, which makes 50.
const PATIENCE: Duration = Duration::from_millis(40);

pub(super) struct Pool {
    /// One for each worker, and as many again for spares.
    all_desks: Box<[Arc<Desk>]>,
    /// How many of them, from the first, have had a thread.
    used_desks: AtomicUsize,
    /// The task that must have the node to itself, from its claim to its end.
    pub alone: Mutex<Option<Alone>>,
    /// Set when the lease is lost, until every round of that lease has returned.
    has_stale_rounds: AtomicBool,
    pub passes: Receiver<Pass>,
    /// Dropping it ends the workers.
    sender: RwLock<Option<Sender<Pass>>>,
    /// How many jobs are queued or running, or have ended since the last commit began.
    pub outstanding: AtomicUsize,
    /// The batches that may still have passes out.
    batches: Mutex<Vec<Arc<Batch>>>,
    /// Jobs that were taken back from the queue.
    returned: Mutex<Vec<Finish>>,
    loans: Mutex<Loans>,
    /// The claims whose outcomes are on their way to the store.
    unstored: Mutex<Vec<TaskId>>,
    /// The claims that a cancel is waiting for.
    doomed: Mutex<FxHashSet<Claim>>,
    any_doomed: AtomicBool,
}

pub(super) struct Alone {
    pub id: TaskId,
    /// Until the node's other tasks have ended.
    pub waiting: Option<Job>,
}

/// The tasks that callers have pulled by hand.
#[derive(Default)]
struct Loans {
    out: FxHashSet<Claim>,
    /// Ends that no caller is waiting to see stored.
    back: Vec<Finish>,
}

impl Pool {
    pub fn new(workers: usize) -> Self {
        let (sender, passes) = crossbeam_channel::unbounded();
        Self {
            all_desks: (0..2 * workers).map(|_| Arc::default()).collect(),
            used_desks: AtomicUsize::new(0),
            alone: Mutex::default(),
            has_stale_rounds: AtomicBool::new(false),
            passes,
            sender: RwLock::new(Some(sender)),
            outstanding: AtomicUsize::new(0),
            batches: Mutex::default(),
            returned: Mutex::default(),
            loans: Mutex::default(),
            unstored: Mutex::default(),
            doomed: Mutex::default(),
            any_doomed: AtomicBool::new(false),
        }
    }

    pub fn desks(&self) -> &[Arc<Desk>] {
        &self.all_desks[..self.used_desks.load(SeqCst)]
    }

    /// Gives a new thread the first desk that has none, and returns its index.
    pub fn occupy_desk(&self) -> Option<usize> {
        let index = self.all_desks.iter().position(|desk| desk.state.lock().thread == Thread::None)?;
        self.all_desks[index].state.lock().thread = Thread::Working;
        self.used_desks.fetch_max(index + 1, SeqCst);
        Some(index)
    }

    /// The tasks of the current rounds that `wanted` picks.
    pub fn rounds(&self, wanted: impl Fn(&Current) -> bool) -> Vec<TaskId> {
        let task = |desk: &Arc<Desk>| Some(desk.state.lock().current.as_ref().filter(|round| wanted(round))?.claim.id);
        self.desks().iter().filter_map(task).collect()
    }

    pub fn overdue(&self) -> Vec<TaskId> {
        self.rounds(|round| round.is_overdue)
    }

    pub fn lose_lease(&self) {
        self.has_stale_rounds.store(true, SeqCst);
        self.take_back(true);
        self.stop_all(StopReason::LeaseLost);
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

    /// Takes back the jobs that have waited too long for a worker, or all of them. Says whether there were any.
    pub fn take_back(&self, all: bool) -> bool {
        let batches = self.batches();
        let stale = batches.iter().filter(|batch| all || batch.sent_at.elapsed() >= PATIENCE);
        let stale = stale.flat_map(|batch| batch.take_all());
        let waiting_alone =
            self.alone.lock().take_if(|alone| all && alone.waiting.is_some()).and_then(|alone| alone.waiting);
        let stale: Vec<_> = stale.chain(waiting_alone).map(|job| Finish::new(job.claim, RoundEnd::Unstarted)).collect();
        drop(batches);
        let any = !stale.is_empty();
        self.returned.lock().extend(stale);
        any
    }

    /// Asks the holders of these claims to stop, and keeps those that have not started from starting.
    ///
    /// A worker sits down at its desk and then looks at `doomed`; this writes `doomed` and then looks
    /// at the desks. So one of the two sees the other.
    ///
    /// Those of other leases than this are passed over, since no end of theirs would clear them from `doomed`.
    pub fn stop(&self, claims: &[Claim], lease: Option<NodeId>) {
        let claims: FxHashSet<_> = claims.iter().filter(|claim| Some(claim.node) == lease).collect();
        if claims.is_empty() {
            return;
        }
        {
            let mut doomed = self.doomed.lock();
            doomed.extend(claims.iter().copied());
            self.any_doomed.store(true, SeqCst);
        }

        self.desks()
            .iter()
            .for_each(|desk| desk.raise(StopReason::Cancelled, |current| claims.contains(&current.claim)));
    }

    pub fn stop_all(&self, why: StopReason) {
        self.desks().iter().for_each(|desk| desk.raise(why, |_| true));
    }

    #[inline]
    pub fn is_doomed(&self, claim: Claim) -> bool {
        self.any_doomed.load(SeqCst) && self.doomed.lock().contains(&claim)
    }

    pub fn lend(&self, claims: impl IntoIterator<Item = Claim>) {
        self.loans.lock().out.extend(claims);
    }

    /// Ends loans. The ends in `unstored` go into the next commit.
    pub fn end_loans(&self, claims: &[Claim], unstored: Vec<Finish>) {
        let mut loans = self.loans.lock();
        claims.iter().for_each(|claim| _ = loans.out.remove(claim));
        loans.back.extend(unstored);
        drop(loans);
        self.acquit(claims.iter().copied());
    }

    /// Whether any loan has ended without its end being stored.
    pub fn has_loans_back(&self) -> bool {
        !self.loans.lock().back.is_empty()
    }

    pub fn has_nothing_on_loan(&self) -> bool {
        let loans = self.loans.lock();
        loans.out.is_empty() && loans.back.is_empty()
    }

    /// The tasks that this node holds and has not stored an end for.
    pub fn unfinished(&self) -> Vec<TaskId> {
        // In the order in which a task passes through, so that none slips between two looks.
        let mut ids: Vec<_> = self.desks().iter().flat_map(|desk| desk.tasks()).collect();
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
    }

    /// How many jobs no worker has taken.
    pub fn queued(&self) -> usize {
        self.batches().iter().map(|batch| batch.queued()).sum()
    }

    /// Queues jobs of which no more than `slots` may run at once.
    fn send(&self, jobs: Vec<Job>, slots: usize) {
        let (workers, ahead) = (self.desks().len(), self.queued() + jobs.len());
        // The next claim is made while there is still work to go on with. Under a limit it needs a pass back.
        let low_water = if slots >= workers && ahead > workers { jobs.len().min(ahead / 2) } else { 0 };
        let (batch, passes) = Batch::issue(jobs, workers.min(slots), low_water);
        self.batches.lock().push(batch);
        if let Some(sender) = &*self.sender.read() {
            // The pool keeps a receiver, so this cannot fail.
            passes.for_each(|pass| _ = sender.send(pass));
        }
    }

    fn batches(&self) -> parking_lot::MutexGuard<'_, Vec<Arc<Batch>>> {
        let mut batches = self.batches.lock();
        batches.retain(|batch| batch.passes() > 0);
        batches
    }

    /// Forgets the cancels of claims that have ended.
    fn acquit(&self, claims: impl Iterator<Item = Claim>) {
        if self.any_doomed.load(SeqCst) {
            let mut doomed = self.doomed.lock();
            claims.for_each(|claim| _ = doomed.remove(&claim));
            self.any_doomed.store(!doomed.is_empty(), SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Kind, Queue};

    #[test]
    fn cancelling_the_task_of_another_node_leaves_nothing_behind() {
        const JOB: Kind<()> = Kind::new("job");
        let dir = tempfile::tempdir().unwrap();
        let [holder, canceller] = [(); 2].map(|()| Queue::builder().open(dir.path().join("db")).unwrap());
        let id = holder.submit(JOB.task(())).unwrap().id();
        let _task = holder.pop(JOB).unwrap().unwrap();
        assert!(canceller.cancel(id).unwrap());
        assert!(canceller.node().pool.doomed.lock().is_empty());
    }
}
