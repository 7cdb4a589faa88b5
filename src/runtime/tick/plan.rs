//! Whether a commit carries a tick, and what that needs before its unit begins.

use crate::Result;
use crate::rules::flow::demand::Demand;
use crate::runtime::commit::lease::Lease;
use crate::runtime::commit::prefetchers::BySection;
use crate::runtime::commit::state::CommitState;
use crate::runtime::node::Node;
use crate::runtime::requests::Request;
use std::time::Instant;

/// They share one unit of work. After a failure each has its own, so that one bad part fails nothing else.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Lease,
    Outcomes,
    Timers,
    Maintenance,
    Claim,
}

impl Part {
    pub const ALL: [Self; 5] = [Self::Lease, Self::Outcomes, Self::Timers, Self::Maintenance, Self::Claim];
}

pub(crate) struct Tick<'a> {
    pub node: &'a Node,
    pub state: &'a mut CommitState,
    /// None if the node lets this commit go by.
    pub parts: &'static [Part],
    pub began: Instant,
    pub must_beat: bool,
    pub must_look: bool,
    is_owed: bool,
    /// What the pool can take.
    pub demands: BySection<Demand>,
}

impl<'a> Tick<'a> {
    pub fn plan(node: &'a Node, state: &'a mut CommitState, callers: usize) -> Self {
        let began = node.driver.instant();
        let must_look = node.requests.take(Request::Look);
        let must_beat = node.requests.take(Request::Beat);
        let is_owed = node.requests.take(Request::OwedTick);
        let mut tick =
            Self { node, state, parts: &Part::ALL, began, must_beat, must_look, is_owed, demands: BySection::new() };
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
        state.prefetchers.prepare(&node.pool, node.peers().is_some_and(|peers| peers.is_server()));
        state.prefetchers.collect(&node.pool, &mut state.outcomes, with_progress, self.began);
        if node.life.is_open() && !node.observers.is_behind() {
            self.demands = state.prefetchers.demands(&node.pool, self.began);
        }
        if !node.driver.is_real_time() {
            self.demands.iter_mut().for_each(|(_, demand)| demand.ahead = 0);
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
        let may_claim =
            self.demands.iter().any(|&(section, _)| state.view.claimable().any(|kind| is_wanted(node, section, kind)));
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

    pub(super) fn set_alarm(&mut self, alarm: Option<Instant>) {
        // The dispatcher sleeps until the old alarm at most, so only an earlier one need wake it.
        if alarm.is_some_and(|new| self.state.alarm.is_none_or(|old| new < old)) {
            self.node.roles.dispatcher.notify();
        }
        self.state.alarm = alarm;
    }
}

/// Whether this section of the pool runs the kind, and the kind is not resting.
pub(super) fn is_wanted(node: &Node, section: usize, kind: usize) -> bool {
    node.kinds.section(kind) == section && !node.rests.holds(&node.kinds.name(kind), &None, node.driver.instant())
}
