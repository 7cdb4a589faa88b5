//! The tasks of one claim, and the permits that let workers take them.
//!
//! The crossbeam queue carries permits. A worker that draws one runs its batch's tasks, in order, until
//! none is left. So no more of a batch run at once than it has permits, which is how a kind with a
//! limit can be claimed ahead.

use crate::TaskRecord;
use crate::task::record::Claim;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

pub(crate) struct Assignment {
    pub record: TaskRecord,
    pub claim: Claim,
    /// The index of its kind.
    pub kind: usize,
}

impl Assignment {
    #[inline]
    pub fn new(record: TaskRecord, kind: usize) -> Self {
        Self { claim: record.0.claim().expect("a claimed record is running"), record, kind }
    }
}

pub(crate) struct Batch {
    tasks: Mutex<std::vec::IntoIter<Assignment>>,
    /// Those that are queued or in a worker's hand.
    permits: AtomicUsize,
    /// When this many tasks were left before one is taken, it is time to claim more.
    low_water: usize,
    /// The indexes of its tasks' kinds.
    pub kinds: SmallVec<[usize; 2]>,
    pub bytes: usize,
    /// When the tasks that have not been taken go back to the store.
    pub goes_back_at: Instant,
}

impl Batch {
    /// A batch that this many workers may run at once, and its permits.
    pub fn issue(
        tasks: Vec<Assignment>,
        workers: usize,
        low_water: usize,
        goes_back_at: Instant,
    ) -> (Arc<Self>, impl Iterator<Item = Permit>) {
        let mut kinds: SmallVec<_> = tasks.chunk_by(|a, b| a.kind == b.kind).map(|tasks| tasks[0].kind).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let permits = workers.min(tasks.len());
        let batch = Arc::new(Self {
            permits: AtomicUsize::new(permits),
            low_water,
            kinds,
            bytes: tasks.iter().map(|task| task.record.0.weight()).sum(),
            goes_back_at,
            tasks: Mutex::new(tasks.into_iter()),
        });
        (batch.clone(), std::iter::repeat_n(batch, permits).map(Permit))
    }

    /// No more workers than this run its tasks, now or later.
    pub fn permits(&self) -> usize {
        self.permits.load(SeqCst)
    }

    /// How many tasks have not been taken.
    pub fn queued(&self) -> usize {
        self.tasks.lock().len()
    }

    /// The kinds of those tasks, perhaps with repeats.
    pub fn queued_kinds(&self) -> Vec<usize> {
        self.tasks.lock().as_slice().chunk_by(|a, b| a.kind == b.kind).map(|tasks| tasks[0].kind).collect()
    }

    /// Takes out the tasks of these kinds.
    pub fn take_kinds(&self, kinds: &[usize]) -> Vec<Assignment> {
        let mut tasks = self.tasks.lock();
        let (taken, kept): (_, Vec<_>) = tasks.by_ref().partition(|task| kinds.contains(&task.kind));
        *tasks = kept.into_iter();
        taken
    }
}

/// It must be kept until the last task that it gave has ended.
pub(crate) struct Permit(Arc<Batch>);

impl Permit {
    /// The next task, and whether it is time to claim more.
    #[inline]
    pub fn next(&self) -> Option<(Assignment, bool)> {
        let mut tasks = self.0.tasks.lock();
        let runs_low = tasks.len() == self.0.low_water;
        tasks.next().map(|task| (task, runs_low))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.permits.fetch_sub(1, SeqCst);
    }
}
