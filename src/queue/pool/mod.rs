//! The pool: the crossbeam queue of claimed tasks, and the desks of the workers that pull from it.

mod batch;
mod desk;
mod ledger;

pub(super) use batch::{Job, Pass};
pub(super) use desk::{Current, Desk, Stop};
pub(super) use ledger::Ledger;

use crate::TaskId;
use crate::rules::round::{Finish, RoundEnd};
use crate::task::record::Claim;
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
    pub desks: Box<[Arc<Desk>]>,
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
            desks: (0..workers).map(|_| Arc::default()).collect(),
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

    /// Takes back the jobs that have waited too long for a worker, or all of them. Says whether there were any.
    pub fn take_back(&self, all: bool) -> bool {
        let batches = self.batches();
        let stale = batches.iter().filter(|batch| all || batch.sent_at.elapsed() >= PATIENCE);
        let stale = stale.flat_map(|batch| batch.take_all());
        let stale: Vec<_> = stale.map(|job| Finish::new(job.claim, RoundEnd::Unstarted)).collect();
        drop(batches);
        let any = !stale.is_empty();
        self.returned.lock().extend(stale);
        any
    }

    /// Asks the holders of these claims to stop, and keeps those that have not started from starting.
    ///
    /// A worker sits down at its desk and then looks at `doomed`; this writes `doomed` and then looks
    /// at the desks. So one of the two sees the other.
    pub fn stop(&self, claims: &[Claim]) {
        if claims.is_empty() {
            return;
        }
        {
            let mut doomed = self.doomed.lock();
            doomed.extend(claims);
            self.any_doomed.store(true, SeqCst);
        }
        let claims: FxHashSet<_> = claims.iter().collect();
        self.desks.iter().for_each(|desk| desk.raise(Stop::Cancel, |current| claims.contains(&current.claim)));
    }

    pub fn stop_all(&self, why: Stop) {
        self.desks.iter().for_each(|desk| desk.raise(why, |_| true));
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
        let mut ids: Vec<_> = self.desks.iter().flat_map(|desk| desk.tasks()).collect();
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
        let (workers, ahead) = (self.desks.len(), self.queued() + jobs.len());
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
