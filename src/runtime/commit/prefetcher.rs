//! Gathers what one section of the pool has finished, and works out how much to claim for it.
//!
//! The pool holds enough work to last through a few commits, by measured time: thousands of tiny tasks, and no more
//! long ones than there are free workers. That time is the *horizon*.

use super::outcomes::Outcomes;
use crate::rules::flow::claim::Claimed;
use crate::rules::flow::demand::{Claimant, Demand};

use crate::runtime::pool::batch::Assignment;
use crate::runtime::pool::section::{Refill, Section};
use crate::runtime::pool::slot::Timing;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const MOST_AHEAD: usize = 16_384;
const MOST_BYTES: usize = 4 << 20;
const SHORTEST_HORIZON: Duration = Duration::from_millis(10);
const LONGEST_HORIZON: Duration = Duration::from_millis(30);

/// A server has a whole fleet to serve, and pays more for a commit than for a task in it. So a node that is far from it,
/// or finds it busy, commits less often.
const LONGEST_HORIZON_ON_SERVER: Duration = Duration::from_millis(75);

/// In a small pool a long task that is claimed ahead would wait long, and keep more urgent ones waiting.
const HORIZON_FOR_EACH_WORKER: Duration = Duration::from_millis(10);

/// A claimed task that has not started by now goes back. The watchdog looks every 10 ms, which makes 50.
pub(super) const PATIENCE: Duration = Duration::from_millis(40);

#[derive(Default)]
pub(crate) struct Prefetcher {
    /// Tasks that are queued or running.
    pub busy: usize,
    /// Rounds that have run since the last claim.
    ran: usize,
    /// By the index of the kind, how long a round takes.
    costs: FxHashMap<usize, Duration>,
    /// The mean cost of the last batch.
    queued_cost: Duration,
    commit_time: Duration,
    pub is_on_server: bool,
}

impl Prefetcher {
    /// Gathers the ends of rounds, and their live state if asked to.
    pub fn collect(&mut self, pool: &Section, outcomes: &mut Outcomes, with_progress: bool) {
        let mut timings = Vec::new();
        let before = outcomes.waiting.len();
        for slot in pool.slots() {
            let mut state = slot.state.lock();
            outcomes.waiting.append(&mut state.finished);
            timings.append(&mut state.timings);
            if let Some(current) = state.current.as_mut().filter(|_| with_progress) {
                let live = current.unsaved.take().zip(current.progress.clone());
                outcomes.progress.extend(live.map(|live| (current.claim, live)));
            }
        }
        outcomes.waiting.append(&mut pool.returned.lock().take());
        self.busy -= outcomes.waiting.len() - before;
        self.learn(timings);
    }

    /// An estimate rises at once and falls by halves: claiming too much is the worse mistake.
    fn learn(&mut self, mut timings: Vec<Timing>) {
        timings.sort_unstable_by_key(|timing| timing.kind);
        for alike in timings.chunk_by(|a, b| a.kind == b.kind) {
            let rounds: u32 = alike.iter().map(|timing| timing.rounds).sum();
            let mean = alike.iter().map(|timing| timing.total).sum::<Duration>() / rounds;
            let cost = self.costs.entry(alike[0].kind).or_insert(mean);
            *cost = mean.max((*cost + mean) / 2);
            self.ran += rounds as usize;
        }
    }

    pub fn cost(&self, kind: usize) -> Option<Duration> {
        self.costs.get(&kind).copied()
    }

    fn horizon(&self, workers: usize) -> Duration {
        let on_server = (HORIZON_FOR_EACH_WORKER * workers as u32).clamp(LONGEST_HORIZON, LONGEST_HORIZON_ON_SERVER);
        match self.is_on_server {
            true => (self.commit_time * 16).clamp(SHORTEST_HORIZON, on_server),
            false => (self.commit_time * 3).clamp(SHORTEST_HORIZON, LONGEST_HORIZON),
        }
    }

    /// What a pool of this usual size can take now, if anything.
    pub fn demand(&self, pool: &Section, size: usize, now: Instant) -> Option<Demand> {
        let workers = pool.workers.load(SeqCst);
        let batches = pool.batches();
        let queued: usize = batches.iter().map(|batch| batch.queued()).sum();
        let bytes: usize = batches.iter().filter(|batch| batch.queued() > 0).map(|batch| batch.bytes).sum();
        let free = workers.saturating_sub(self.busy.min(batches.iter().map(|batch| batch.permits()).sum()));
        drop(batches);
        // Workers that have finished nothing lately may be in long rounds, and get nothing queued for them.
        let mut flowing = free + self.ran;
        if self.is_on_server && flowing > 0 {
            flowing = flowing
                .max(workers.saturating_sub(pool.rounds(|round| round.started + self.queued_cost * 2 < now).len()));
        }
        let time =
            (self.horizon(workers) * flowing.min(workers) as u32).saturating_sub(self.queued_cost * queued as u32);
        (flowing > 0).then(|| Demand {
            free,
            ahead: MOST_AHEAD.saturating_sub(queued),
            time,
            bytes: MOST_BYTES.saturating_sub(bytes),
            claimant: Claimant::Pool { workers: workers.max(size) },
        })
    }

    /// Hands the workers what was claimed in a commit that began at `began`, but for a task that must run alone.
    pub fn dispatch(
        &mut self,
        pool: &Section,
        mut claimed: Claimed,
        began: Instant,
        now: Instant,
    ) -> Option<Assignment> {
        self.ran = 0;
        self.commit_time = (self.commit_time * 3 + (now - began).min(LONGEST_HORIZON)) / 4;
        let count = claimed.tasks.len();
        if count == 0 {
            return None;
        }
        self.busy += count;
        let workers = pool.workers.load(SeqCst);
        let longest = if self.is_on_server { self.horizon(workers) * workers as u32 } else { LONGEST_HORIZON };
        let cost = |alike: &[(usize, _)]| self.cost(alike[0].0).unwrap_or_default().min(longest) * alike.len() as u32;
        self.queued_cost = claimed.tasks.chunk_by(|a, b| a.0 == b.0).map(cost).sum::<Duration>() / count as u32;
        let alone = claimed.tasks.pop_if(|_| claimed.alone).map(|(kind, record)| Assignment::new(record, kind));
        // One batch for each kind that has fewer slots than tasks, and one for all the rest.
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for (kind, record) in claimed.tasks {
            let limit = claimed.slots.iter().copied().find(|&(limited, _)| limited == kind);
            let room = || Vec::with_capacity(count / (claimed.slots.len() + 1));
            batches.entry(limit).or_insert_with(room).push(Assignment::new(record, kind));
        }
        let patience = if self.is_on_server { PATIENCE.max(self.horizon(workers) * 3) } else { PATIENCE };
        *pool.collect_by.lock() = self.is_on_server.then(|| now + self.horizon(workers) * 2 / 3);
        for (limit, tasks) in batches {
            let slots = limit.map_or(usize::MAX, |(_, slots)| slots);
            // Under a limit, the next claim needs a permit back.
            let refill = if slots >= workers && self.busy > workers { Refill::AtHalf } else { Refill::WhenIdle };
            pool.send(tasks, slots, now + patience, refill);
        }
        alone
    }
}
