//! The tasks of one claim, and the passes that let workers take them.
//!
//! The crossbeam queue carries passes. A worker that draws one runs its batch's jobs, in order, until
//! none is left. So no more of a batch run at once than it has passes, which is how a kind with a
//! limit can be claimed ahead.

use crate::TaskRecord;
use crate::task::record::Claim;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

pub(crate) struct Job {
    pub record: TaskRecord,
    pub claim: Claim,
    /// The index of its kind.
    pub kind: usize,
}

impl Job {
    #[inline]
    pub fn new(record: TaskRecord, kind: usize) -> Self {
        Self { claim: record.0.claim().expect("a claimed record is running"), record, kind }
    }
}

pub(super) struct Batch {
    jobs: Mutex<std::vec::IntoIter<Job>>,
    /// Those that are queued or in a worker's hand.
    passes: AtomicUsize,
    /// When this many jobs were left before one is taken, it is time to claim more.
    low_water: usize,
    /// The indexes of its jobs' kinds.
    pub kinds: SmallVec<[usize; 2]>,
    pub bytes: usize,
    pub sent_at: Instant,
}

impl Batch {
    /// A batch that this many workers may run at once, and its passes.
    pub fn issue(jobs: Vec<Job>, workers: usize, low_water: usize) -> (Arc<Self>, impl Iterator<Item = Pass>) {
        let mut kinds: SmallVec<_> = jobs.chunk_by(|a, b| a.kind == b.kind).map(|jobs| jobs[0].kind).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let passes = workers.min(jobs.len());
        let batch = Arc::new(Self {
            passes: AtomicUsize::new(passes),
            low_water,
            kinds,
            bytes: jobs.iter().map(|job| job.record.0.weight()).sum(),
            sent_at: Instant::now(),
            jobs: Mutex::new(jobs.into_iter()),
        });
        (batch.clone(), std::iter::repeat_n(batch, passes).map(Pass))
    }

    /// No more workers than this run its jobs, now or later.
    pub fn passes(&self) -> usize {
        self.passes.load(SeqCst)
    }

    /// How many jobs have not been taken.
    pub fn queued(&self) -> usize {
        self.jobs.lock().len()
    }

    pub fn take_all(&self) -> impl Iterator<Item = Job> + use<> {
        std::mem::take(&mut *self.jobs.lock())
    }
}

/// It must be kept until the last job that it gave has ended.
pub(crate) struct Pass(Arc<Batch>);

impl Pass {
    /// The next job, and whether it is time to claim more.
    #[inline]
    pub fn next(&self) -> Option<(Job, bool)> {
        let mut jobs = self.0.jobs.lock();
        let runs_low = jobs.len() == self.0.low_water;
        jobs.next().map(|job| (job, runs_low))
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.0.passes.fetch_sub(1, SeqCst);
    }
}
