//! Runs rounds: takes a task, calls its handler, and judges what comes back.

use crate::rules::life::round::{Finish, RoundEnd};
use crate::runtime::access::Workplace;
use crate::runtime::handlers::{ByKind, Handlers, Round, WORKER_STATES};
use crate::runtime::node::Node;
use crate::runtime::pool::batch::{Assignment, Permit};
use crate::runtime::pool::slot::{Slot, Thread, Timing};
use crate::threads::{Service, Signal, Step};
use crate::time::FOREVER;
use crate::{Failure, Json, Limit, Outcome, Result, StopReason, Transition, guard};
use crossbeam_channel::TryRecvError;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// Starts a worker in the first slot of this section that has none, if there is one.
pub(crate) fn start(node: &Arc<Node>, section_index: usize, handlers: &Arc<Handlers>) -> Result<()> {
    let section = &node.pool.sections[section_index];
    let Some(index) = section.occupy_slot() else { return Ok(()) };
    let slot = section.slots()[index].clone();
    let worker = Worker {
        node: node.clone(),
        section: section_index,
        slot: slot.clone(),
        workplace: None,
        handlers: handlers.clone(),
        used: (0, ByKind::default()),
        permit: None,
    };
    match node.threads.start(&format!("{}-{index}", section.thread_name), section.signal.clone(), Box::new(worker)) {
        Ok(()) => Ok(_ = section.workers.fetch_add(1, SeqCst)),
        Err(error) => {
            slot.state.lock().thread = Thread::None;
            Err(error)
        }
    }
}

struct Worker {
    node: Arc<Node>,
    /// The index of its section of the pool.
    section: usize,
    slot: Arc<Slot>,
    workplace: Option<Workplace>,
    handlers: Arc<Handlers>,
    /// The handlers that it has used, and their version.
    used: (u64, ByKind),
    /// The one that woke it.
    permit: Option<Permit>,
}

impl Service for Worker {
    fn step(&mut self) -> Step {
        let mut now = self.node.driver.instant();
        let mut has_run = false;
        let mut thread = Thread::Working;
        let last = loop {
            let permit =
                match self.permit.take().map_or_else(|| self.node.pool.sections[self.section].permits.try_recv(), Ok) {
                    Ok(permit) => permit,
                    Err(last) => break last,
                };
            while thread == Thread::Working
                && let Some((task, runs_low)) = permit.next()
            {
                if runs_low {
                    self.node.roles.dispatcher.notify();
                }
                thread = self.run(task, &mut now);
                has_run = true;
            }
            if thread == Thread::Replaced {
                self.node.pool.sections[self.section].workers.fetch_sub(1, SeqCst);
                self.slot.state.lock().thread = Thread::None;
                break TryRecvError::Disconnected;
            }
        };
        if has_run {
            self.node.tick_or_notify();
        }
        if last == TryRecvError::Empty {
            return Step::IDLE;
        }
        // They are gone by the time that a shutdown returns.
        drop(WORKER_STATES.take());
        Step::Done
    }

    /// The queue wakes one worker for each permit, where the signal would wake them all.
    fn sleep(&mut self, _: &Signal, _: u64, _: Option<Instant>) {
        self.permit = self.node.pool.sections[self.section].permits.recv().ok();
    }
}

impl Worker {
    /// Runs a task that starts `now`, which it moves on, and leaves its end in the slot.
    fn run(&mut self, Assignment { record, claim, kind }: Assignment, now: &mut Instant) -> Thread {
        let Self { node, slot, handlers, used, .. } = self;
        let version = handlers.version.load(SeqCst);
        if used.0 != version {
            *used = (version, ByKind::default());
        }
        let handler = match used.1.entry(kind) {
            Entry::Occupied(known) => Some(known.into_mut()),
            Entry::Vacant(new) => handlers.all.read().get(&kind).map(|handler| new.insert(handler.clone())),
        };
        let started = *now;
        let timeout = record.0.extra().timeout.or(handler.as_ref().and_then(|handler| handler.policy.timeout));
        // Whoever stops rounds sets its flag and then looks at the slots; here it is the other way round.
        slot.begin(claim, started, timeout.map(|timeout| started + timeout.min(FOREVER)));
        let may_start = node.may_run(claim) && !node.rests.holds(&record.0.kind, &record.0.extra().group, started);
        let Some(handler) = handler.filter(|_| may_start) else {
            return slot.end(Finish::new(claim, RoundEnd::Unstarted), None);
        };
        node.observers.announce_live(Transition::Started, &record);

        let workplace = self.workplace.take().unwrap_or_else(|| Workplace::new(node.clone(), slot.clone()));
        let Round { result, workplace, record, changes, is_unreadable } = (handler.run)(workplace, record, claim);
        self.workplace = Some(workplace);
        *now = node.driver.instant();
        slot.close_hooks(claim);

        let fail = |failure| node.policy.judge_failure(failure, &record, handler.policy);
        let end = match slot.told() {
            None => judge(result).unwrap_or_else(fail),
            Some(reason) => {
                guard::shield("an error's destructor", || drop(result));
                let has_waited_for_store = slot.during(claim, |current| current.has_waited_for_store) == Some(true);
                let timeout = timeout.filter(|_| !has_waited_for_store);
                failure_of_stop(node, reason, timeout).map_or(RoundEnd::Interrupted, fail)
            }
        };
        let finish = Finish { claim, end, changes };
        node.note_end(&record, &finish);
        if is_unreadable {
            node.note_unreadable(&record, &finish);
        }
        slot.end(finish, Some(Timing { kind, rounds: 1, total: *now - started }))
    }
}

/// How a round ends that was not told to stop, unless it has failed.
#[inline]
fn judge(result: Result<Outcome<Json>, Failure>) -> Result<RoundEnd, Failure> {
    match result? {
        // An advisor may have made its own.
        Outcome::Done(output) => {
            output.check(Limit::Output).map(|()| RoundEnd::Done(output)).map_err(Failure::permanent)
        }
        Outcome::Suspend(until) => Ok(RoundEnd::Suspend(Box::new(until))),
    }
}

/// How a round that was told to stop has failed, unless it goes back at no cost. `timeout` is `None` if
/// the round is not to blame for passing it.
fn failure_of_stop(node: &Node, reason: StopReason, timeout: Option<Duration>) -> Option<Failure> {
    match reason {
        StopReason::Timeout => Some(format!("the round timed out after {:?}", timeout?).into()),
        // It would only be started and stopped again.
        StopReason::Shutdown if node.life.dropped_at.get().is_some() => {
            Some(Failure::permanent("the round was stopped because its queue was dropped"))
        }
        _ => None,
    }
}
