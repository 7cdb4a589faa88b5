//! The leader's account of the pool: what has ended, and how much to claim ahead.
//!
//! The queue holds a few milliseconds of work by measured time: thousands of tiny tasks, and no more
//! long ones than there are free workers.

use super::{Alone, Job, Pool};
use crate::Json;
use crate::queue::handlers::Known;
use crate::queue::node::Node;
use crate::rules::claim::{Appetite, Claimant, Claimed, Wanted};
use crate::rules::round::Finish;
use crate::task::record::Claim;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const MOST_AHEAD: usize = 4096;
const MOST_BYTES: usize = 4 << 20;
/// How much work each worker has queued for it: enough to last through a few commits, and well short
/// of the time after which it would go back.
const HORIZON: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(30)];

#[derive(Default)]
pub(crate) struct Ledger {
    /// Ends that are not stored yet.
    finished: Vec<Vec<Finish>>,
    /// Live state that is not stored yet, with the number of its task's commits.
    pub progress: FxHashMap<Claim, (u64, Json)>,
    /// Jobs that are queued or running.
    busy: usize,
    /// Rounds that have run since the last commit.
    ran: usize,
    /// By the index of the kind, how long a round takes.
    costs: Vec<Option<Duration>>,
    /// The mean cost of the last batch.
    queued_cost: Duration,
    commit_time: Duration,
}

impl Ledger {
    /// Gathers the ends of rounds, and the live state if asked to.
    pub fn collect(&mut self, pool: &Pool, progress: bool) {
        // Held throughout, so that `Pool::unfinished` finds each task here if not where it was.
        let mut unstored = pool.unstored.lock();
        let mut timings: Vec<(u32, Duration)> = Vec::new();
        let before = self.finished.len();
        for desk in pool.desks() {
            let mut state = desk.state.lock();
            if !state.finished.is_empty() {
                let room = Vec::with_capacity(state.finished.len());
                self.finished.push(std::mem::replace(&mut state.finished, room));
                timings.resize(timings.len().max(state.timings.len()), Default::default());
                for (sum, (rounds, total)) in timings.iter_mut().zip(state.timings.drain(..)) {
                    *sum = (sum.0 + rounds, sum.1 + total);
                }
            }
            if let Some(current) = state.current.as_mut().filter(|_| progress) {
                self.progress
                    .extend(current.unsaved.take().zip(current.progress.clone()).map(|live| (current.claim, live)));
            }
        }
        self.finished.push(std::mem::take(&mut pool.returned.lock()));
        self.busy -= self.finished[before..].iter().map(Vec::len).sum::<usize>();
        self.finished.push(std::mem::take(&mut pool.loans.lock().back));
        unstored.extend(self.finished[before..].iter().flatten().map(|finish| finish.claim.id));
        self.finished.retain(|ends| !ends.is_empty());
        self.learn(&timings);
        self.tend_alone(pool, before);
    }

    /// Starts the task that must run alone once the node has drained, and lets the node go on after it.
    fn tend_alone(&self, pool: &Pool, first_new: usize) {
        let mut alone = pool.alone.lock();
        alone.take_if(|alone| self.finished[first_new..].iter().flatten().any(|end| end.claim.id == alone.id));
        let Some(waiting) = alone.as_mut().map(|alone| &mut alone.waiting) else { return };
        // Rounds that are overdue may never end.
        let has_drained = self.busy <= 1 + pool.overdue().len() && pool.has_nothing_on_loan();
        let job = waiting.take_if(|job| has_drained || pool.is_doomed(job.claim));
        drop(alone);
        if let Some(job) = job {
            pool.send(vec![job], 1);
        }
    }

    /// An estimate rises at once and falls by halves: claiming too much is the worse mistake.
    fn learn(&mut self, timings: &[(u32, Duration)]) {
        self.costs.resize(self.costs.len().max(timings.len()), None);
        for (cost, &(rounds, total)) in self.costs.iter_mut().zip(timings).filter(|(_, timing)| timing.0 > 0) {
            let mean = total / rounds;
            *cost = Some(cost.map_or(mean, |old| mean.max((old + mean) / 2)));
            self.ran += rounds as usize;
        }
    }

    pub fn finished(&self) -> impl Iterator<Item = &Finish> + Clone {
        self.finished.iter().flatten()
    }

    pub fn has_writes(&self) -> bool {
        !self.finished.is_empty() || !self.progress.is_empty()
    }

    pub fn is_settled(&self) -> bool {
        self.busy == 0 && self.finished.is_empty()
    }

    /// What the pool can take now, with the index of each kind that it wants.
    pub fn appetite(&self, node: &Node) -> Option<(Appetite, Vec<usize>)> {
        let (pool, workers) = (&node.pool, node.threads.workers());
        let (mut queued, mut bytes, mut passes) = (0, 0, 0);
        let mut runners = vec![0; node.kinds.with(<[_]>::len)];
        for batch in pool.batches().iter() {
            let (waiting, out) = (batch.queued(), batch.passes());
            (queued, passes) = (queued + waiting, passes + out);
            bytes += if waiting > 0 { batch.bytes } else { 0 };
            batch.kinds.iter().for_each(|&kind| runners[kind] += out);
        }
        let free = workers.saturating_sub(self.busy.min(passes));
        // Workers that have finished nothing lately may be in long rounds, and get nothing queued for them.
        let flowing = workers.min(free + self.ran) as u32;
        if flowing == 0 || pool.alone.lock().is_some() || !node.is_open() || node.observers.is_behind() {
            return None;
        }
        let horizon = (self.commit_time * 3).clamp(HORIZON[0], HORIZON[1]);
        let (kinds, indexes) = node.kinds.with(|kinds| {
            let awake = kinds
                .iter()
                .enumerate()
                .filter(|(_, known)| known.handler.is_some() && known.rest.until(node).is_none());
            let wanted = |index: usize, known: &Known| Wanted {
                cost: self.costs.get(index).copied().flatten(),
                runners: (!known.pulled).then(|| runners.get(index).map_or(0, |&passes| workers.min(passes))),
                ..node.wanted(&known.name, &known.rest)
            };
            awake.map(|(index, known)| (wanted(index, known), index)).unzip()
        });
        let appetite = Appetite {
            kinds,
            free,
            ahead: if node.clock.is_manual() { 0 } else { MOST_AHEAD.saturating_sub(queued) },
            time: (horizon * flowing).saturating_sub(self.queued_cost * queued as u32),
            bytes: MOST_BYTES.saturating_sub(bytes),
            claimant: Claimant::Pool { workers: workers.max(node.settings.workers) },
        };
        Some((appetite, indexes))
    }

    /// Everything that was collected is stored. Hands the new claims to the workers.
    pub fn committed(&mut self, node: &Node, mut claimed: Claimed, began: Instant, now: Instant) {
        let pool = &node.pool;
        self.busy += claimed.tasks.len();
        let was_idle = pool.outstanding.swap(self.busy, SeqCst) == 0;
        if !claimed.tasks.is_empty() {
            let cost = |kind: usize| self.costs.get(kind).copied().flatten().unwrap_or_default().min(HORIZON[1]);
            self.queued_cost =
                claimed.tasks.iter().map(|(kind, _)| cost(*kind)).sum::<Duration>() / claimed.tasks.len() as u32;
            if let Some((kind, record)) = claimed.tasks.pop_if(|_| claimed.alone) {
                let job = Job::new(record, kind);
                *pool.alone.lock() = Some(Alone { id: job.claim.id, waiting: Some(job) });
                self.tend_alone(pool, self.finished.len());
            }
            for (jobs, slots) in batches(claimed) {
                pool.send(jobs, slots);
            }
            if was_idle {
                node.threads.rouse_minder();
            }
        }
        if !self.finished.is_empty() {
            pool.acquit(self.finished().map(|finish| finish.claim));
            pool.unstored.lock().clear();
            self.finished.clear();
        }
        self.progress.clear();
        (self.ran, self.commit_time) = (0, (self.commit_time * 3 + (now - began).min(HORIZON[1])) / 4);
    }
}

/// One batch for each kind that has fewer slots than tasks, and one for all the rest, each with its slots.
fn batches(Claimed { tasks, slots, .. }: Claimed) -> impl Iterator<Item = (Vec<Job>, usize)> {
    let mut batches = SmallVec::<[(Option<usize>, Vec<Job>); 1]>::new();
    let room = tasks.len() / (slots.len() + 1);
    for (kind, record) in tasks {
        let limited = slots.iter().position(|&(limited, _)| limited == kind);
        let at = batches.iter().position(|(of, _)| *of == limited).unwrap_or_else(|| {
            batches.push((limited, Vec::with_capacity(room)));
            batches.len() - 1
        });
        batches[at].1.push(Job::new(record, kind));
    }
    batches.into_iter().map(move |(limited, jobs)| (jobs, limited.map_or(usize::MAX, |at| slots[at].1)))
}
