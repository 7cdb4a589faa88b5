//! Cancelling, requeueing and purging by filter, in bounded steps.

use super::Queue;
use crate::id::call_number;
use crate::rules::jobs::Sort;
use crate::rules::life::{cancel, requeue};
use crate::rules::query::Dated;
use crate::rules::upkeep::purge;
use crate::rules::{Task, Unit, query};
use crate::task::record::Cancellation;
use crate::time::Time;
use crate::{Filter, Result, Status};

impl Queue {
    /// Queues every failed task of this kind again; see [`requeue`](Self::requeue). Returns how many.
    pub fn requeue_failed(&self, kind: impl AsRef<str>) -> Result<u64> {
        self.requeue_all(&Filter::new().kind(kind).status(Status::Failed))
    }

    /// Queues again the failed and cancelled tasks that `filter` selects. Returns how many.
    pub fn requeue_all(&self, filter: &Filter) -> Result<u64> {
        let cutoff = self.cutoff(filter)?;
        self.sweep(filter, &[Status::Failed, Status::Cancelled], cutoff, requeue::requeue, Sort::Trees)
    }

    /// Cancels the live tasks that `filter` selects, and their descendants; see [`cancel`](Self::cancel).
    /// Returns how many it cancelled, apart from those that it reached as descendants. Tasks that are
    /// submitted meanwhile are left alone.
    pub fn cancel_all(&self, filter: &Filter) -> Result<u64> {
        let (live, cutoff) = ([Status::Queued, Status::Running, Status::Suspended], self.cutoff(filter)?);
        let cancellation = Cancellation(call_number());
        let cancel = move |unit: &mut Unit, tasks: &[Task]| cancel::cancel_new(unit, tasks, cancellation);
        // Those that wait go first, or cancelling what they wait for would wake them.
        let mut cancelled = self.sweep(filter, &[Status::Suspended], cutoff, cancel, Sort::Trees)?;
        // A live task may move to a state that a pass has been over.
        loop {
            match self.sweep(filter, &live, cutoff, cancel, Sort::Trees)? {
                0 => return Ok(cancelled),
                more => cancelled += more,
            }
        }
    }

    /// Deletes each tree whose root `filter` selects and whose tasks have all ended, with its keys and
    /// messages. A task with no parent or child is a tree of one. Returns how many tasks went.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use taskloom::{Filter, Queue, Status};
    /// # let queue = Queue::builder().in_memory()?;
    /// let week = Duration::from_secs(7 * 86_400);
    /// queue.purge(&Filter::new().status(Status::Completed).older_than(week))?;
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn purge(&self, filter: &Filter) -> Result<u64> {
        let (ended, cutoff) = ([Status::Completed, Status::Failed, Status::Cancelled], self.cutoff(filter)?);
        self.sweep(filter, &ended, cutoff, purge::purge, Sort::Purge)
    }

    /// It is fixed at the start, so that an operation ends however fast tasks come.
    fn cutoff(&self, filter: &Filter) -> Result<Time> {
        self.node().read(|unit| Ok(unit.now.minus(filter.age.unwrap_or_default())))
    }

    /// Applies `rule` to the selected tasks that have one of `statuses`, a step at a time.
    fn sweep(
        &self,
        filter: &Filter,
        statuses: &[Status],
        cutoff: Time,
        rule: impl Fn(&mut Unit, &[Task]) -> Result<u64> + Copy + Send + 'static,
        jobs: Sort,
    ) -> Result<u64> {
        let statuses: Vec<_> =
            statuses.iter().copied().filter(|&status| filter.status.is_none_or(|only| only == status)).collect();
        let mut total = 0;
        for dated in
            [Some(Dated::UpTo(cutoff)), filter.age.is_none().then_some(Dated::InTheFuture)].into_iter().flatten()
        {
            let mut after = None;
            loop {
                let (kind, statuses) = (filter.kind.clone(), statuses.clone());
                let (count, next) = self.steer(Some(jobs), move |unit| {
                    let (tasks, next) = query::select(unit, kind.as_ref(), &statuses, dated, after)?;
                    Ok((rule(unit, &tasks)?, next))
                })?;
                total += count;
                after = next;
                if after.is_none() {
                    break;
                }
                if jobs != Sort::Purge {
                    self.let_listeners_catch_up()?;
                }
            }
        }
        Ok(total)
    }

    /// Each step reads its tasks' text out of the store for the listeners. In memory they only share it.
    fn let_listeners_catch_up(&self) -> Result<()> {
        let node = self.node();
        if node.peers().is_none() || node.threads.include_current() || !node.observers.is_behind() {
            return Ok(());
        }
        node.block_until(None, || Ok((!node.observers.is_behind()).then_some(())))
    }
}
