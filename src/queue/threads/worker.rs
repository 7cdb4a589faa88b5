//! Runs rounds: takes a job, calls the chain, and judges what comes back.

use crate::guard;
use crate::queue::advisor::{self, Chain};
use crate::queue::builder::default_backoff;
use crate::queue::context::{Context, Parts, Seat};
use crate::queue::handlers::{self, Known};
use crate::queue::node::Node;
use crate::queue::pool::{Desk, Job, Pass, Thread};
use crate::rules::round::{Finish, RoundEnd};
use crate::task::{Retry, RunPolicy};
use crate::time::FOREVER;
use crate::{Failure, Json, Limit, Outcome, StopReason, TaskRecord, Transition};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) fn run(node: &Arc<Node>, index: usize) {
    let pool = &node.pool;
    let mut worker = Worker::new(node, index);
    while worker.thread == Thread::Working
        && let Ok(first) = pool.passes.recv()
    {
        if worker.use_passes(node, std::iter::once(first).chain(pool.passes.try_iter())) {
            node.take_turn_or_ring();
        }
    }
    handlers::drop_worker_states();
    if worker.thread == Thread::Replaced {
        pool.desks()[index].state.lock().thread = Thread::None;
    }
}

pub(crate) struct Worker {
    /// It is lent to the context of each round.
    seat: Option<Seat>,
    kinds: (u64, Vec<Known>),
    thread: Thread,
}

impl Worker {
    pub fn new(node: &Arc<Node>, index: usize) -> Self {
        Self {
            seat: Some(Seat::new(node.clone(), node.pool.desks()[index].clone())),
            kinds: Default::default(),
            thread: Thread::Working,
        }
    }

    /// Runs the jobs of these passes, until none is left or this thread is replaced. Says whether there were any.
    fn use_passes(&mut self, node: &Arc<Node>, passes: impl Iterator<Item = Pass>) -> bool {
        let mut now = Instant::now();
        let mut ran_any = false;
        for pass in passes {
            while let Some((job, runs_low)) = pass.next() {
                if runs_low {
                    node.threads.dispatcher.ring();
                }
                now = self.work(node, job, now);
                ran_any = true;
                if self.thread == Thread::Replaced {
                    node.threads.note_worker_gone();
                    return true;
                }
            }
        }
        ran_any
    }

    /// Runs a job that starts at `started`, and leaves its end on the desk. Returns when it ended.
    pub fn work(&mut self, node: &Arc<Node>, job: Job, started: Instant) -> Instant {
        let Job { record, claim, kind } = job;
        node.kinds.refresh(&mut self.kinds);
        let (known, seat) = (&self.kinds.1[kind], self.seat.take().expect("each round gives the seat back"));
        let timeout = record.0.extra().timeout.or(known.policy.timeout);
        let deadline = timeout.map(|timeout| started + timeout.min(FOREVER));
        // Whoever stops rounds sets its flag and then looks at the desks; here it is the other way round.
        seat.desk.begin(claim, started, deadline);
        let may_start = node.may_run(claim) && !known.rest.holds(node, &record);
        let Some(handler) = known.handler.as_ref().filter(|_| may_start) else {
            seat.desk.end(Finish::new(claim, RoundEnd::Unstarted), None);
            self.seat = Some(seat);
            return started;
        };
        if node.observers.has_listeners() {
            node.announce_live(Transition::Started, record.clone());
        }

        let mut ctx = Context::new(seat, record, claim);
        let result = Chain { advisors: &node.advisors, handler: &****handler }.proceed(&mut ctx);
        let ended = node.clock.instant();
        let Parts { seat, record, changes, is_unreadable } = ctx.into_parts();
        seat.desk.close_hooks(claim);
        let fail = |failure| node.judge_failure(failure, &record, known.policy);
        let end = match seat.desk.told() {
            None => judge(node, result).unwrap_or_else(fail),
            Some(reason) => {
                discard(result);
                failure_of_stop(node, &seat.desk, reason, timeout).map_or(RoundEnd::Interrupted, fail)
            }
        };
        let finish = Finish { claim, end, changes };
        known.rest.note(node, &record, &finish);
        if is_unreadable {
            known.rest.note_unreadable(node, &finish);
        }
        self.thread = seat.desk.end(finish, Some((kind, ended - started)));
        self.seat = Some(seat);
        ended
    }
}

/// How a round ends that was not told to stop, unless it has failed.
#[inline]
fn judge(node: &Node, result: Result<Outcome<Json>, Failure>) -> Result<RoundEnd, Failure> {
    match result? {
        Outcome::Done(output) => {
            // An advisor may have made its own.
            if !node.advisors.is_empty() {
                output.check(Limit::Output).map_err(Failure::permanent)?;
            }
            Ok(RoundEnd::Done(output))
        }
        Outcome::Suspend(until) => Ok(RoundEnd::Suspend(Box::new(until))),
    }
}

/// How a round that was told to stop has failed, unless it goes back at no cost.
fn failure_of_stop(node: &Node, desk: &Desk, reason: StopReason, timeout: Option<Duration>) -> Option<Failure> {
    match reason {
        StopReason::Timeout if !desk.has_waited_for_store() => {
            Some(format!("the round timed out after {:?}", timeout?).into())
        }
        // It would only be started and stopped again.
        StopReason::Shutdown if node.dropped_at.get().is_some() => {
            Some(Failure::permanent("the round was stopped because its queue was dropped"))
        }
        _ => None,
    }
}

fn discard(result: Result<Outcome<Json>, Failure>) {
    guard::shield("an error's destructor", || drop(result));
}

impl Node {
    /// Asks the retry policy, so that the rules get only its answer.
    pub fn judge_failure(&self, failure: Failure, record: &TaskRecord, policy: RunPolicy) -> RoundEnd {
        let attempt = record.attempt();
        let attempts_left = attempt < record.0.max_attempts.or(policy.max_attempts).unwrap_or(1);
        let delay: Option<Duration> = match failure.retry {
            Retry::After(delay) if attempts_left => Some(delay),
            Retry::WithBackoff if attempts_left => Some(
                guard::shield("the back-off", || (self.backoff)(attempt)).unwrap_or_else(|| default_backoff(attempt)),
            ),
            _ => None,
        };
        RoundEnd::Failed(advisor::describe(failure), delay)
    }
}
