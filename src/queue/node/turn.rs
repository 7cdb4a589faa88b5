//! The node's own part of a commit: its lease, its timers, its workers' outcomes, chores and the next claim.

use super::Node;
use super::pacing::Pacing;
use crate::queue::pool::Ledger;
use crate::rules::claim::{self, Appetite, Claimed};
use crate::rules::nodes::{self, NodeInfo, NodeStatus};
use crate::rules::round::{self, Finish, RoundEnd};
use crate::rules::{Effects, Unit, cancel, chores, purge, timers};
use crate::task::Name;
use crate::task::record::Claim;
use crate::time::Time;
use crate::{NodeId, Result};
use rustc_hash::FxHashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// With a timer set, the node looks at the clock this often, in case it has jumped.
const CLOCK_CHECK: Duration = Duration::from_secs(1);
/// How often it looks whether listeners that held its timers and chores back have caught up.
const LISTENER_CHECK: Duration = Duration::from_millis(20);

/// What only the thread that leads a commit touches.
#[derive(Default)]
pub(super) struct Leader {
    lease: Option<Lease>,
    outlook: Outlook,
    ledger: Ledger,
    /// Claims from a commit that is in doubt. Nobody runs them, so they must be given back.
    doubtful: Vec<Finish>,
    /// The time of the last unit.
    last_now: Time,
    next_purge: Time,
    /// The text of the ended tasks in the memory store.
    ended_bytes: i64,
    /// The last turn left work that could be done at once.
    has_work_left: bool,
    /// When the next turn is due, whatever else happens.
    alarm: Option<Instant>,
    pub pacing: Pacing,
    /// The foreign version at which nobody watched, as of the last commit.
    pub unwatched_at: Option<u64>,
    /// About how many records the largest of the last few units had. The next makes room for as many.
    pub last_size: usize,
}

struct Lease {
    info: NodeInfo,
    stored: bool,
    /// The store's rollbacks when it was stored.
    rollbacks: u64,
    _presence: Box<dyn Send>,
}

/// What the node knows of the store, which saves looking. The default knows nothing.
#[derive(Default)]
struct Outlook {
    /// It holds only while the store's foreign version is this.
    version: Option<u64>,
    /// The kinds with nothing to claim.
    dry: FxHashSet<Name>,
    /// No timer of this node's kinds is due before this.
    next_due: Time,
    no_chores: bool,
}

pub(super) struct Turn<'a> {
    node: &'a Arc<Node>,
    leader: &'a mut Leader,
    /// What the pool can take, and the index of each of its kinds.
    appetite: Option<(Appetite, Vec<usize>)>,
    look: bool,
    beat: bool,
    pub began: Instant,
    /// The node lets this commit go by.
    put_off: bool,
    owed: bool,
    /// The listeners are too far behind to be told of wakes and cancels that can wait.
    held_back: bool,
}

/// What one run of a turn came to.
pub(super) struct Taken {
    outlook: Outlook,
    now: Time,
    lease_lost: bool,
    /// Its tasks' kinds are indexes into the node's kinds.
    claimed: Claimed,
    refused: bool,
    next_purge: Time,
    /// Work is left that needs another turn at once.
    again: bool,
}

impl<'a> Turn<'a> {
    pub fn plan(node: &'a Arc<Node>, leader: &'a mut Leader, callers: usize) -> Self {
        let requested = |flag: &std::sync::atomic::AtomicBool| flag.load(SeqCst) && flag.swap(false, SeqCst);
        let (look, mut beat) = (requested(&node.requests.look), requested(&node.requests.beat));
        let began = node.clock.instant();
        let can_wait = !look && !beat && node.is_open() && leader.lease.as_ref().is_some_and(|lease| lease.stored);
        let put_off = leader.pacing.put_off_until(node, callers, began).filter(|_| can_wait);
        // A turn that was put off must be taken even if this one finds nothing else to do.
        let owed = node.requests.turn_owed.swap(put_off.is_some(), SeqCst);
        let mut appetite = None;
        if let Some(next) = put_off {
            leader.set_alarm(node, Some(leader.alarm.map_or(next, |alarm| alarm.min(next))));
        } else if node.threads.is_dispatching() {
            if requested(&node.requests.spares) {
                node.start_spares();
            }
            leader.ledger.collect(&node.pool, requested(&node.requests.save_progress));
            appetite = leader.ledger.appetite(node);
            // Peers see at once that a round is overdue no more.
            let shown = leader.lease.as_ref().map_or(0, |lease| lease.info.status.overdue.len());
            beat |= shown > 0 && shown != node.pool.overdue().len();
        }
        Self {
            node,
            leader,
            appetite,
            look,
            beat,
            began,
            put_off: put_off.is_some(),
            owed,
            held_back: node.observers.is_behind(),
        }
    }

    pub fn has_work(&self) -> bool {
        let Leader { outlook, ledger, doubtful, alarm, .. } = &*self.leader;
        let mut wanted = self.appetite.iter().flat_map(|(appetite, _)| &appetite.kinds);
        let has_writes = self.beat || !self.node.unconfirmed.is_empty() || ledger.has_writes() || !doubtful.is_empty();
        let must_look =
            self.node.is_open() && (self.look || self.owed || alarm.is_some_and(|alarm| alarm <= self.began));
        !self.put_off && (has_writes || must_look || wanted.any(|wanted| !outlook.dry.contains(&wanted.kind)))
    }

    /// Gets ready to take a lease if the node needs one, and to beat.
    pub fn prepare(&mut self) -> Result<()> {
        let node = self.node;
        if self.leader.lease.is_none() && node.is_open() && node.kinds.with(|kinds| !kinds.is_empty()) {
            let id = NodeId::random();
            let presence = node.store.shared().map_or(Ok(Box::new(()) as _), |shared| shared.attend(id))?;
            let info = NodeInfo {
                id,
                host: gethostname::gethostname().to_string_lossy().into_owned(),
                process: std::process::id(),
                workers: node.settings.workers,
                kinds: Vec::new(),
                lease: node.settings.lease,
                beats: 0,
                seen_at: Time(0),
                status: NodeStatus::default(),
            };
            self.leader.lease = Some(Lease { info, stored: false, rollbacks: 0, _presence: presence });
            node.lease.store(id.0, SeqCst);
        }
        if let Some(lease) = self.leader.lease.as_mut().filter(|lease| self.beat || !lease.stored) {
            (lease.info.beats, lease.info.kinds) = (lease.info.beats + 1, node.kinds.names());
            lease.info.status = NodeStatus { is_shutting_down: !node.is_open(), overdue: node.pool.overdue() };
            self.beat = true;
        }
        Ok(())
    }

    /// What comes before the callers' operations. A second run finds no outlook, and so assumes nothing.
    pub fn open(&mut self, unit: &mut Unit) -> Result<Taken> {
        let mut taken = Taken {
            outlook: std::mem::take(&mut self.leader.outlook),
            now: unit.now,
            lease_lost: false,
            claimed: Claimed::default(),
            refused: false,
            next_purge: self.leader.next_purge,
            again: false,
        };
        if self.put_off || !self.node.threads.is_dispatching() {
            return Ok(taken);
        }
        let version = Some(unit.foreign_version()?);
        let unchanged = taken.outlook.version == version && !self.look;
        if !unchanged {
            taken.outlook = Outlook { version, ..Outlook::default() };
        }
        if let Some(lease) = &mut self.leader.lease {
            let id = lease.info.id;
            if !lease.stored {
                lease.rollbacks = unit.rollbacks();
            }
            if lease.rollbacks != unit.rollbacks() {
                // Tasks whose outcomes were lost look as if they were running here, and nobody else would end that.
                nodes::leave(unit, id)?;
                taken.lease_lost = true;
            } else if unchanged || !lease.stored {
                nodes::set_alive(unit, id, true);
            } else if nodes::is_alive(unit, id)? {
                let stops = cancel::stops(unit, id)?;
                unit.effects.stops.extend(stops);
            } else {
                taken.lease_lost = true;
            }
            if self.beat && !taken.lease_lost {
                nodes::beat(unit, &lease.info)?;
            }
        }
        round::finish(unit, self.leader.doubtful.iter())?;
        timers::check_clock(unit, self.leader.last_now)?;
        if unit.now < self.leader.last_now {
            taken.outlook.next_due = Time(0);
        }
        if taken.outlook.next_due <= unit.now && !self.held_back {
            taken.outlook.next_due = Time::NEVER;
            taken.outlook.dry.clear();
            timers::fire(unit, &self.node.kinds.names())?;
        }
        Ok(taken)
    }

    /// What comes after the callers' operations.
    pub fn close(&mut self, unit: &mut Unit, taken: &mut Taken) -> Result<()> {
        if self.put_off {
            let may_forget = self.node.store.shared().is_none() && !unit.effects.ended.is_empty();
            taken.outlook.no_chores &= !(unit.effects.chores || may_forget);
            return Ok(());
        }
        let (node, ledger) = (self.node, &self.leader.ledger);
        taken.refused = !round::finish(unit, ledger.finished())?.is_empty();
        for (claim, (commits, state)) in &ledger.progress {
            round::save_progress(unit, *claim, *commits, state)?;
        }
        if node.store.shared().is_none() && !(unit.effects.ended.is_empty() && taken.outlook.no_chores) {
            unit.effects.chores |= purge::forget_oldest(unit, self.keep())?;
        }
        let on_duty = node.threads.is_dispatching() && node.is_open();
        if let Some(age) = node.settings.retention
            && on_duty
            && !(self.leader.last_now..taken.next_purge).contains(&unit.now)
        {
            let pause = (age / 10).clamp(Duration::from_millis(50), Duration::from_secs(60));
            let more = purge::expire(unit, unit.now.minus(age))?;
            taken.next_purge = if more { unit.now } else { unit.now.plus(pause) };
        }
        // In memory, no other node would ever do them.
        if (on_duty || node.store.shared().is_none()) && (unit.effects.chores || !taken.outlook.no_chores) {
            let asked_again = unit.effects.chores && node.store.shared().is_none();
            taken.outlook.no_chores = !self.held_back && !chores::step(unit, None)? && !asked_again;
        }
        self.claim(unit, taken)
    }

    /// Unless the user has named a number of tasks, their text is bounded too.
    fn keep(&self) -> purge::Keep {
        const TASKS: u64 = 100_000;
        const BYTES: f64 = (64 << 20) as f64;
        match self.node.settings.keep_finished {
            Some(tasks) => purge::Keep { tasks, share: 1.0 },
            None => purge::Keep { tasks: TASKS, share: BYTES / self.leader.ended_bytes.max(1) as f64 },
        }
    }

    fn claim(&mut self, unit: &mut Unit, taken: &mut Taken) -> Result<()> {
        let lease = self.leader.lease.as_ref().filter(|_| !taken.lease_lost);
        let (Some((appetite, indexes)), Some(lease)) = (&self.appetite, lease) else { return Ok(()) };
        let dry = &mut taken.outlook.dry;
        unit.take_stirred()?.iter().for_each(|kind| _ = dry.remove(kind));
        let wet = appetite.kinds.iter().zip(indexes).filter(|(wanted, _)| !dry.contains(&wanted.kind));
        let (kinds, indexes): (Vec<_>, Vec<usize>) = wet.map(|(wanted, index)| (wanted.clone(), index)).unzip();
        if kinds.is_empty() {
            return Ok(());
        }
        let appetite = Appetite { kinds, ..*appetite };
        taken.claimed = claim::claim(unit, lease.info.id, &appetite)?;
        dry.extend(taken.claimed.dry.iter().map(|&kind| appetite.kinds[kind].kind.clone()));
        let Claimed { tasks, slots, .. } = &mut taken.claimed;
        let kinds = tasks.iter_mut().map(|(kind, _)| kind).chain(slots.iter_mut().map(|(kind, _)| kind));
        kinds.for_each(|kind| *kind = indexes[*kind]);
        taken.again = taken.claimed.again;
        Ok(())
    }

    pub fn committed(self, mut taken: Taken, effects: &Effects) {
        let Self { node, leader, began, .. } = self;
        for kind in &effects.stirred {
            taken.again |= taken.outlook.dry.remove(kind) && self.appetite.is_some();
        }
        taken.outlook.next_due = taken.outlook.next_due.min(effects.timer.unwrap_or(Time::NEVER));
        node.pool.stop(&effects.stops, node.lease());
        leader.ended_bytes += effects.ended_bytes;
        // What this unit ended was not weighed when it chose what to forget.
        taken.outlook.no_chores &= node.store.shared().is_some() || effects.ended_bytes < 1 << 20;
        if node.pool.is_draining() && !effects.stops.is_empty() {
            node.threads.dispatcher.ring();
        }
        if effects.firings && node.is_open() {
            node.call_scheduler();
        }
        if self.put_off {
            leader.outlook = taken.outlook;
            return;
        }
        leader.doubtful.clear();
        if let Some(lease) = &mut leader.lease {
            lease.stored = true;
            node.has_told_peers.fetch_or(self.beat && lease.info.status.is_shutting_down, SeqCst);
        }
        if taken.lease_lost {
            leader.lease = None;
            node.lease.store(0, SeqCst);
            node.pool.lose_lease();
            node.warn("this node lost its lease, and peers have taken its tasks; it goes on under a new one".into());
            taken.again = true;
        }
        if taken.refused {
            node.waiters.doubt();
        }
        let now = node.clock.instant();
        leader.pacing.last_turn = Some(now);
        leader.ledger.committed(node, taken.claimed, began, now);
        (leader.outlook, leader.last_now, leader.next_purge) = (taken.outlook, taken.now, taken.next_purge);
        if !node.threads.is_dispatching() {
            return;
        }
        let next_purge = node.settings.retention.map_or(Time::NEVER, |_| leader.next_purge);
        leader.has_work_left = taken.again || !leader.outlook.no_chores;
        let next = if leader.has_work_left { taken.now } else { leader.outlook.next_due.min(next_purge) };
        let soonest = if self.held_back { LISTENER_CHECK } else { Duration::ZERO };
        let alarm = (next < Time::NEVER).then(|| now + next.since(taken.now).clamp(soonest, CLOCK_CHECK));
        leader.set_alarm(node, alarm);
        if !node.is_open() {
            node.threads.dispatcher.ring();
        }
    }

    /// Keeps everything for the next turn. `doubtful` is the claims, if the commit may have taken effect.
    pub fn failed(self, doubtful: Option<Vec<Claim>>) {
        let Self { node, leader, .. } = self;
        leader.outlook = Outlook::default();
        if let Some(claims) = doubtful {
            leader.doubtful.extend(claims.into_iter().map(|claim| Finish::new(claim, RoundEnd::Unstarted)));
            node.waiters.doubt();
        }
        node.requests.look.store(true, SeqCst);
        node.requests.beat.fetch_or(self.beat, SeqCst);
        node.threads.dispatcher.ring();
    }
}

impl Leader {
    fn set_alarm(&mut self, node: &Node, alarm: Option<Instant>) {
        // The dispatcher sleeps until the old alarm at most, so only an earlier one need wake it.
        if alarm.is_some_and(|new| self.alarm.is_none_or(|old| new < old)) {
            node.threads.dispatcher.ring();
        }
        self.alarm = alarm;
    }
}

impl Node {
    /// When the next turn is due, whatever else happens.
    pub fn alarm(&self) -> Option<Instant> {
        let alarm = self.leader.lock().alarm.filter(|_| self.is_open());
        alarm.into_iter().chain(self.end_of_rest()).min()
    }

    /// When the next timer of this node's kinds is due.
    pub fn next_due(&self) -> Option<Time> {
        Some(self.leader.lock().outlook.next_due).filter(|&due| due < Time::NEVER && self.threads.is_dispatching())
    }

    pub fn end_of_rest(&self) -> Option<Instant> {
        self.kinds.with(|kinds| kinds.iter().filter_map(|known| known.rest.next_change(self)).min())
    }

    /// Whether the node holds no task, and its last turn found nothing more that it could do.
    pub fn has_run_dry(&self) -> bool {
        let leader = self.leader.lock();
        leader.ledger.is_settled() && !leader.has_work_left
    }

    /// Whether every round has ended and its outcome is stored.
    pub fn is_settled(&self) -> bool {
        let leader = self.leader.lock();
        leader.ledger.is_settled()
            && leader.doubtful.is_empty()
            && self.unconfirmed.is_empty()
            && self.pool.has_nothing_on_loan()
    }

    /// Gives up the lease. If the store cannot be told, peers see soon enough that the node has gone.
    pub fn leave(self: &Arc<Self>) {
        // A plain client has none, and must not wait for a caller's commit.
        let Some(id) = self.lease() else { return };
        // It is taken first, or a heartbeat that follows the write would store the node again.
        let _lease = self.leader.lock().lease.take();
        let _ = self.write(move |unit| {
            nodes::leave(unit, id)?;
            chores::step(unit, Some(chores::Sort::Recover))
        });
        self.lease.store(0, SeqCst);
    }
}
