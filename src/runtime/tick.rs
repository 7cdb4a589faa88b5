//! The node's own share of a commit: its lease, its workers' outcomes, its timers, maintenance and the next claim.

use super::commit::lease::Lease;
use super::commit::pacing::TICK_SPACING;
use super::commit::state::CommitState;
use super::life_cycle::Stage;
use super::node::Node;
use super::requests::Request;
use crate::Result;
use crate::rules::flow::claim::{self, Claimed};
use crate::rules::flow::demand::{Demand, Wanted};
use crate::rules::flow::wait_lists;
use crate::rules::life::{cancel, incoming, round, timers};
use crate::rules::schedules::firings;
use crate::rules::upkeep::retention::Retention;
use crate::rules::upkeep::{clock, maintenance, nodes};
use crate::rules::{Effects, Unit};
use crate::time::Time;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// With a timer set, the node looks at the clock this often, in case it has jumped.
const CLOCK_CHECK: Duration = Duration::from_secs(1);
/// How often it looks whether listeners that held its timers and jobs back have caught up.
const LISTENER_CHECK: Duration = Duration::from_millis(20);
/// Nothing is claimed while this many outcomes are left for later commits.
const MOST_LEFT_OVER: usize = 64;

/// They share one unit of work. After a failure each has its own, so that one bad part fails nothing else.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Lease,
    Outcomes,
    Timers,
    Maintenance,
    Claim,
}

impl Part {
    pub const ALL: [Self; 5] = [Self::Lease, Self::Outcomes, Self::Timers, Self::Maintenance, Self::Claim];
}

pub(super) struct Tick<'a> {
    node: &'a Node,
    pub state: &'a mut CommitState,
    /// None if the node lets this commit go by.
    pub parts: &'static [Part],
    pub began: Instant,
    pub must_beat: bool,
    must_look: bool,
    is_owed: bool,
    /// What the pool can take.
    demand: Option<Demand>,
}

/// What one run of a unit came to.
#[derive(Default)]
pub(super) struct Progress {
    now: Time,
    rollbacks: u64,
    has_lost_lease: bool,
    /// How many kinds were added to the lease, if it was renewed.
    new_kinds: Option<usize>,
    was_any_outcome_refused: bool,
    has_fired_timers: bool,
    retention: Retention,
    /// Whether jobs may be left, if any were looked for.
    has_jobs: Option<bool>,
    /// Its kinds are indexes among the node's.
    claimed: Claimed,
}

impl<'a> Tick<'a> {
    pub fn plan(node: &'a Node, state: &'a mut CommitState, callers: usize) -> Self {
        let began = node.driver.instant();
        let must_look = node.requests.take(Request::Look);
        let must_beat = node.requests.take(Request::Beat);
        let is_owed = node.requests.take(Request::OwedTick);
        let mut tick = Self { node, state, parts: &Part::ALL, began, must_beat, must_look, is_owed, demand: None };
        if let Some(next) = tick.put_off_until(callers) {
            node.requests.add(Request::OwedTick);
            tick.parts = &[];
            tick.set_alarm(Some(tick.state.alarm.map_or(next, |alarm| alarm.min(next))));
        } else if node.roles.dispatcher.is_started() {
            tick.gather();
        }
        tick
    }

    fn put_off_until(&self, callers: usize) -> Option<Instant> {
        let node = self.node;
        let is_hurried = node.requests.take(Request::Hurry);
        let next = self.state.pacing.put_off_until(callers, self.began)?;
        let has_lease = self.state.lease.as_ref().is_some_and(|lease| lease.stored_at.is_some());
        let is_urgent = is_hurried || self.must_look || self.must_beat || !has_lease || !node.life.is_open();
        // A caller whose every task has started before its next call may be waiting for each.
        let is_in_stream = self.is_owed || node.pool.queued() > 0;
        (is_in_stream && !is_urgent && node.driver.is_real_time()).then_some(next)
    }

    fn gather(&mut self) {
        let Self { node, state, .. } = self;
        if self.must_look {
            state.view.forget(&node.kinds.0.read());
        }
        let with_progress = node.requests.take(Request::SaveProgress);
        state.prefetcher.collect(&node.pool, &mut state.outcomes, with_progress, self.began);
        if node.life.is_open() && !node.observers.is_behind() {
            self.demand = state.prefetcher.demand(&node.pool, node.settings.workers);
        }
        if let Some(demand) = self.demand.as_mut().filter(|_| !node.driver.is_real_time()) {
            demand.ahead = 0;
        }
        // Peers see at once that a round is overdue no more.
        let shown = state.lease.as_ref().map_or(0, |lease| lease.info.overdue.len());
        self.must_beat |= shown > 0 && shown != node.pool.overdue().len();
    }

    pub fn has_work(&self) -> bool {
        let Self { node, state, .. } = self;
        let has_writes =
            !state.outcomes.is_empty() || !state.doubtful.is_empty() || !node.committer.unconfirmed.is_empty();
        let is_due = self.must_look || self.is_owed || state.alarm.is_some_and(|alarm| alarm <= self.began);
        let may_claim = self.demand.is_some() && state.view.claimable().any(|kind| is_awake(node, kind));
        !self.parts.is_empty() && (self.must_beat || has_writes || may_claim || (is_due && node.life.is_open()))
    }

    /// Gets ready to take a lease if the node needs one, and to beat.
    pub fn prepare_lease(&mut self) -> Result<()> {
        let node = self.node;
        if self.state.lease.is_none() && node.life.is_open() && !node.kinds.0.read().all.is_empty() {
            let lease = self.state.lease.insert(Lease::new(&node.settings, node.peers())?);
            node.life.set_lease(Some(lease.info.id));
        }
        if let Some(lease) = self.state.lease.as_mut().filter(|lease| self.must_beat || lease.stored_at.is_none()) {
            lease.info.beats += 1;
            lease.info.is_shutting_down = !node.life.is_open();
            lease.info.overdue = node.pool.overdue();
            self.must_beat = true;
        }
        Ok(())
    }

    /// What comes before the callers' operations.
    pub fn open(&mut self, unit: &mut Unit, parts: &[Part]) -> Result<Progress> {
        let mut progress = Progress { now: unit.now, retention: self.state.retention.clone(), ..Progress::default() };
        if parts.contains(&Part::Maintenance) && self.is_on_duty() {
            progress.retention.sweep_windows(unit)?;
        }
        // Before any claim, which could come to have the same token.
        round::finish(unit, &self.state.doubtful)?;
        if parts.contains(&Part::Lease) {
            self.keep_lease(unit, &mut progress)?;
        }
        if parts.contains(&Part::Outcomes) {
            progress.was_any_outcome_refused = self.state.outcomes.store(unit)?;
        }
        if parts.contains(&Part::Timers) && self.node.roles.dispatcher.is_started() {
            progress.has_fired_timers = self.fire_timers(unit)?;
        }
        Ok(progress)
    }

    /// What comes after them.
    pub fn close(&mut self, unit: &mut Unit, parts: &[Part], progress: &mut Progress) -> Result<()> {
        if parts.contains(&Part::Maintenance) {
            self.maintain(unit, progress)?;
        }
        let stored = if parts.contains(&Part::Outcomes) { self.state.outcomes.batch().len() } else { 0 };
        if parts.contains(&Part::Claim) && self.state.outcomes.waiting.len() - stored < MOST_LEFT_OVER {
            self.claim(unit, progress)?;
        }
        Ok(())
    }

    fn is_on_duty(&self) -> bool {
        self.node.roles.dispatcher.is_started() && self.node.life.is_open()
    }

    fn keep_lease(&self, unit: &mut Unit, progress: &mut Progress) -> Result<()> {
        let Some(lease) = &self.state.lease else { return Ok(()) };
        progress.rollbacks = unit.situation.rollbacks;
        progress.has_lost_lease = lease.end_after_rollback(unit)?;
        if self.must_beat && !progress.has_lost_lease {
            let new_kinds = self.node.kinds.names(lease.stored_kinds);
            progress.has_lost_lease = !lease.beat(unit, &new_kinds)?;
            progress.new_kinds = Some(new_kinds.len());
        }
        if self.must_look {
            progress.has_lost_lease |= !nodes::is_alive(unit, lease.info.id)?;
            let stops = cancel::stop_requests(unit, lease.info.id)?;
            unit.effects.stops.extend(stops);
        }
        Ok(())
    }

    /// Says whether any were due.
    fn fire_timers(&mut self, unit: &mut Unit) -> Result<bool> {
        let last = self.state.last_tick.map_or(Time(0), |(time, _)| time);
        clock::check(unit, last)?;
        if unit.now < last {
            self.state.view.next_due = Time(0);
        }
        if self.state.view.next_due > unit.now || self.node.observers.is_behind() {
            return Ok(false);
        }
        // The timer may have been for a rate, which moves no task.
        self.state.view.mark_all(&self.node.kinds.0.read());
        let kinds = self.node.kinds.names(0);
        timers::fire(unit, &kinds)?;
        unit.effects.incoming = incoming::has_waiting(unit, &kinds)?;
        firings::watch(unit, &kinds).map(|()| true)
    }

    fn maintain(&self, unit: &mut Unit, progress: &mut Progress) -> Result<()> {
        let node = self.node;
        // In memory, no other node would ever do any of this.
        let is_private = node.peers().is_none();
        if is_private && (!unit.effects.ended.is_empty() || self.state.view.may_have_jobs) {
            unit.effects.jobs |= progress.retention.forget(unit, node.settings.keep_finished)?;
        }
        if let Some(age) = node.settings.retention.filter(|_| self.is_on_duty()) {
            progress.retention.expire(unit, age)?;
        }
        let may_have_jobs = unit.effects.jobs || self.state.view.may_have_jobs;
        if may_have_jobs && (is_private || self.is_on_duty()) && !node.observers.is_behind() {
            // A job may end a tree that is then to be forgotten.
            let must_look_again = is_private && unit.effects.jobs;
            progress.has_jobs = Some(maintenance::step(unit, None)? || must_look_again);
        }
        Ok(())
    }

    fn claim(&mut self, unit: &mut Unit, progress: &mut Progress) -> Result<()> {
        let Self { node, state, .. } = self;
        let lease = state.lease.as_ref().filter(|_| !progress.has_lost_lease).map(|lease| lease.info.id);
        let Some((demand, lease)) = self.demand.zip(lease) else { return Ok(()) };
        wait_lists::promote(unit)?;
        state.view.mark(&node.kinds.0.read(), &std::mem::take(&mut unit.effects.claimable));
        let (kinds, has_others) =
            state.view.choose(unit, |kind| node.kinds.name(kind), |&kind| is_awake(node, kind))?;
        if kinds.is_empty() {
            return Ok(());
        }
        if !nodes::is_alive(unit, lease)? {
            progress.has_lost_lease = state.lease.as_ref().is_some_and(|lease| lease.stored_at.is_some());
            return Ok(());
        }
        let wanted = |&kind: &usize| {
            let batches = node.pool.batches();
            let permits = batches.iter().filter(|batch| batch.kinds.contains(&kind)).map(|batch| batch.permits()).sum();
            drop(batches);
            let is_pulled = node.kinds.0.read().all[kind].is_pulled;
            let runners = (!is_pulled).then(|| node.pool.workers.load(SeqCst).min(permits));
            Wanted { cost: state.prefetcher.cost(kind), runners, ..node.wanted(node.kinds.name(kind)) }
        };
        let mut claimed = claim::claim(unit, lease, demand, &kinds.iter().map(wanted).collect::<Vec<_>>())?;
        let indexes =
            claimed.tasks.iter_mut().map(|(kind, _)| kind).chain(claimed.slots.iter_mut().map(|(kind, _)| kind));
        indexes.chain(&mut claimed.exhausted).for_each(|kind| *kind = kinds[*kind]);
        claimed.again |= has_others && !claimed.exhausted.is_empty();
        progress.claimed = claimed;
        Ok(())
    }

    /// Acts on a unit with these parts that has been stored.
    pub fn committed(&mut self, parts: &[Part], progress: Progress, effects: &Effects) {
        let node = self.node;
        self.state.doubtful.clear();
        let has_new_tasks = self.update_view(&progress, effects);
        node.pool.stop(&effects.stops, node.life.lease());
        if !effects.stops.is_empty() && node.pool.is_draining() {
            node.roles.dispatcher.notify();
        }
        if effects.firings && node.life.is_open() {
            node.requests.add(Request::Fire);
            node.roles.scheduler.start().unwrap_or_else(|error| node.note_trouble(&error));
        }
        if effects.incoming {
            node.ask_to_accept();
        }
        self.update_lease(&progress);
        if parts.contains(&Part::Outcomes) {
            node.pool.clear_cancels(self.state.outcomes.take_batch().map(|finish| finish.claim));
            *node.pool.unstored.lock() = self.state.outcomes.waiting.iter().map(|finish| finish.claim.id).collect();
        }
        if progress.was_any_outcome_refused {
            node.waiters.doubt();
            node.ask(Request::Look);
        }
        if parts.contains(&Part::Timers) {
            self.state.last_tick = Some((progress.now, node.driver.instant()));
        }
        self.state.has_work_left |= progress.claimed.again || progress.has_lost_lease || has_new_tasks;
        if parts.contains(&Part::Claim) {
            self.state.prefetcher.dispatch(&node.pool, progress.claimed, self.began, node.driver.instant());
        }
    }

    /// Says whether there is more to claim than there was when the unit claimed.
    fn update_view(&mut self, progress: &Progress, effects: &Effects) -> bool {
        let CommitState { view, retention, .. } = self.state;
        let next_due = if progress.has_fired_timers { Time::NEVER } else { view.next_due };
        view.next_due = next_due.min(effects.timer.unwrap_or(Time::NEVER));
        view.may_have_jobs = progress.has_jobs.unwrap_or(view.may_have_jobs || effects.jobs);
        retention.clone_from(&progress.retention);
        let has_ended_much = retention.count(effects) || (self.parts.is_empty() && !effects.ended.is_empty());
        view.may_have_jobs |= has_ended_much && self.node.peers().is_none();
        progress.claimed.exhausted.iter().for_each(|&kind| view.mark_exhausted(kind));
        view.mark(&self.node.kinds.0.read(), &effects.claimable) && self.demand.is_some()
    }

    fn update_lease(&mut self, progress: &Progress) {
        let node = self.node;
        if progress.has_lost_lease {
            self.state.lease = None;
            node.life.set_lease(None);
            node.pool.lose_lease();
            node.observers
                .warn("this node lost its lease, and peers have taken its tasks; it goes on under a new one".into());
            node.requests.add(Request::Look);
        } else if let Some((lease, new_kinds)) = self.state.lease.as_mut().zip(progress.new_kinds) {
            lease.stored_at = Some(progress.rollbacks);
            lease.stored_kinds += new_kinds;
            if lease.info.is_shutting_down {
                node.life.reach(Stage::StoppingInPublic);
            }
        }
    }

    /// Keeps everything for the next tick.
    pub fn failed(&mut self) {
        self.state.outcomes.drop_large_progress();
        self.node.requests.add(Request::Look);
        if self.must_beat {
            self.node.requests.add(Request::Beat);
        }
    }

    /// Sees to it that the next tick comes in time.
    pub fn end(&mut self) {
        let Self { node, state, .. } = self;
        let now = node.driver.instant();
        state.pacing.last_tick = Some(now);
        let outstanding = state.prefetcher.busy + state.outcomes.waiting.len();
        match (node.pool.outstanding.swap(outstanding, SeqCst), outstanding) {
            (0, 1..) => node.roles.watchdog.notify(),
            (1.., 0) => node.changes.notify(),
            _ => {}
        }
        state.has_work_left |= state.view.may_have_jobs || !state.outcomes.waiting.is_empty();
        let next_purge = node.settings.retention.map_or(Time::NEVER, |_| state.retention.purge_pause.end);
        let next = if state.has_work_left { Some(now) } else { state.instant_of(state.view.next_due.min(next_purge)) };
        let next_intake = node.intake.is_open().then(|| now + TICK_SPACING);
        if next_intake.is_some() {
            node.requests.add(Request::OwedTick);
        }
        let next = next.into_iter().chain(next_intake).min();
        let soonest = if node.observers.is_behind() { now + LISTENER_CHECK } else { now };
        if !node.life.is_open() {
            node.roles.dispatcher.notify();
        }
        self.set_alarm(next.map(|next| next.clamp(soonest, now + CLOCK_CHECK)));
    }

    fn set_alarm(&mut self, alarm: Option<Instant>) {
        // The dispatcher sleeps until the old alarm at most, so only an earlier one need wake it.
        if alarm.is_some_and(|new| self.state.alarm.is_none_or(|old| new < old)) {
            self.node.roles.dispatcher.notify();
        }
        self.state.alarm = alarm;
    }
}

fn is_awake(node: &Node, kind: usize) -> bool {
    !node.rests.holds(&node.kinds.name(kind), &None, node.driver.instant())
}
