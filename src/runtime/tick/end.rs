//! What follows a tick's commit: acting on what was stored, and setting the alarm for the next.

use super::parts::Progress;
use super::plan::{Part, Tick};
use crate::rules::Effects;
use crate::runtime::commit::pacing::TICK_SPACING;
use crate::runtime::commit::state::CommitState;
use crate::runtime::life_cycle::Stage;
use crate::runtime::requests::Request;
use crate::time::Time;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// With a timer set, the node looks at the clock this often, in case it has jumped.
const CLOCK_CHECK: Duration = Duration::from_secs(1);
/// How often it looks whether listeners that held its timers and jobs back have caught up.
const LISTENER_CHECK: Duration = Duration::from_millis(20);

impl Tick<'_> {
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
        if progress.has_fired_timers {
            // The timer may have been for a rate that a caller who pulls is waiting on, and that moves no task.
            node.changes.notify();
        }
        if parts.contains(&Part::Timers) {
            self.state.last_tick = Some((progress.now, node.driver.instant()));
        }
        let is_cut_short = progress.claims.iter().any(|(_, claimed)| claimed.again);
        self.state.has_work_left |= is_cut_short || progress.has_lost_lease || has_new_tasks;
        if parts.contains(&Part::Claim) {
            self.state.prefetchers.dispatch(&node.pool, progress.claims, self.began, node.driver.instant());
        }
    }

    /// Says whether there is more to claim than there was when the unit claimed.
    fn update_view(&mut self, progress: &Progress, effects: &Effects) -> bool {
        let CommitState { view, retention, .. } = self.state;
        let next_due = if progress.has_fired_timers { Time::NEVER } else { view.next_due };
        view.next_due = next_due.min(effects.timer.unwrap_or(Time::NEVER));
        view.may_have_jobs = progress.has_jobs.unwrap_or(view.may_have_jobs || effects.jobs);
        view.may_have_expiries &= !progress.has_fired_timers;
        view.may_have_expiries |= effects.expiries;
        retention.clone_from(&progress.retention);
        let has_ended_much = retention.count(effects) || (self.parts.is_empty() && !effects.ended.is_empty());
        view.may_have_jobs |= has_ended_much && self.node.peers().is_none();
        progress.claims.iter().flat_map(|(_, claimed)| &claimed.exhausted).for_each(|&kind| view.mark_exhausted(kind));
        view.mark(&self.node.kinds.0.read(), &effects.claimable) && !self.demands.is_empty()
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
        let outstanding = state.prefetchers.busy() + state.outcomes.waiting.len();
        match (node.pool.outstanding.swap(outstanding, SeqCst), outstanding) {
            (0, 1..) => node.roles.watchdog.notify(),
            (1.., 0) => node.changes.notify(),
            _ => {}
        }
        state.has_work_left |= state.view.may_have_jobs || !state.outcomes.waiting.is_empty();
        let next_purge = node.settings.retentions().map_or(Time::NEVER, |_| state.retention.purge_pause.end);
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
}
