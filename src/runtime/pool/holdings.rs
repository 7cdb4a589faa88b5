//! The pool: all the tasks that the node holds, in its sections and on loan.

use super::batch::Assignment;
use super::section::Section;
use super::slot::{Current, Slot};
use crate::rules::life::round::Finish;
use crate::task::KindNames;
use crate::task::record::Claim;
use crate::{Config, NodeId, StopReason, TaskId};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

pub(crate) struct Pool {
    /// The first is for the kinds that have no reserved pool.
    pub sections: Box<[Section]>,
    /// The index of the section of each kind that has one.
    reserved: FxHashMap<String, usize>,
    /// Held while workers are started.
    pub resizing: Mutex<()>,

    /// The task that must have the node to itself, from its claim to its end.
    pub alone: Mutex<Option<Alone>>,
    /// Set when the lease is lost, until every round of that lease has returned.
    has_stale_rounds: AtomicBool,

    /// How many tasks are queued or running, or have ended since the last commit began.
    pub outstanding: AtomicUsize,

    pub loans: Mutex<Loans>,
    /// The claims whose outcomes are on their way to the store.
    pub unstored: Mutex<Vec<TaskId>>,
    /// The claims that a cancel is waiting for.
    cancelled: Mutex<FxHashSet<Claim>>,
    any_cancelled: AtomicBool,
}

pub(crate) struct Alone {
    pub id: TaskId,
    /// The index of the section that is to run it.
    pub section: usize,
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
    pub fn new(settings: &Config) -> Self {
        let mut sections = vec![Section::new("worker".into(), settings.workers)];
        let mut reserved = FxHashMap::default();
        for (name, pool) in &settings.pools.0 {
            reserved.extend(pool.kinds.iter().map(|kind| (kind.clone(), sections.len())));
            sections.push(Section::new(format!("worker-{name}"), pool.workers));
        }
        Self {
            sections: sections.into(),
            reserved,
            resizing: Mutex::default(),
            alone: Mutex::default(),
            has_stale_rounds: AtomicBool::new(false),
            outstanding: AtomicUsize::new(0),
            loans: Mutex::default(),
            unstored: Mutex::default(),
            cancelled: Mutex::default(),
            any_cancelled: AtomicBool::new(false),
        }
    }

    /// The index of the section that runs a kind. The first of its names that a pool has decides.
    pub fn section_of(&self, kind: KindNames) -> usize {
        kind.all().find_map(|name| self.reserved.get(name).copied()).unwrap_or(0)
    }

    pub fn slots(&self) -> impl Iterator<Item = &Arc<Slot>> {
        self.sections.iter().flat_map(Section::slots)
    }

    /// How many threads it has.
    pub fn workers(&self) -> usize {
        self.sections.iter().map(|section| section.workers.load(SeqCst)).sum()
    }

    /// The tasks of the current rounds that `wanted` picks.
    pub fn rounds(&self, wanted: impl Fn(&Current) -> bool) -> Vec<TaskId> {
        self.sections.iter().flat_map(|section| section.rounds(&wanted)).collect()
    }

    pub fn overdue(&self) -> Vec<TaskId> {
        self.rounds(|round| round.is_overdue)
    }

    pub fn lose_lease(&self) {
        self.has_stale_rounds.store(true, SeqCst);
        self.take_back(None);
        self.slots().for_each(|slot| slot.raise(StopReason::LeaseLost, |_| true));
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
        let mut any = false;
        for section in &self.sections {
            any |= section.take_back(by);
        }
        let alone = self.alone.lock().take_if(|alone| by.is_none() && alone.waiting.is_some());
        if let Some(alone) = alone {
            self.sections[alone.section].returned.lock().add(alone.waiting);
            any = true;
        }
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

        self.slots().for_each(|slot| slot.raise(StopReason::Cancelled, |current| claims.contains(&current.claim)));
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
        let mut ids: Vec<_> = self.slots().flat_map(|slot| slot.tasks()).collect();
        for section in &self.sections {
            ids.extend(section.returned.lock().ends.iter().map(|finish| finish.claim.id));
        }
        let loans = self.loans.lock();
        ids.extend(loans.out.iter().chain(loans.back.iter().map(|finish| &finish.claim)).map(|claim| claim.id));
        drop(loans);
        ids.extend(self.unstored.lock().iter());
        ids.sort();
        ids.dedup();
        ids
    }

    pub fn close(&self) {
        self.sections.iter().for_each(Section::close);
    }

    /// How many tasks no worker has taken.
    pub fn queued(&self) -> usize {
        self.sections.iter().map(Section::queued).sum()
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
        let pool = Pool::new(&Config::default());
        let claims = [1, 2].map(|node| Claim { id: TaskId(node), node: NodeId(node), number: 1 });
        pool.stop(&claims, Some(NodeId(1)));
        assert_eq!(claims.map(|claim| pool.is_cancelled(claim)), [true, false]);
    }
}
