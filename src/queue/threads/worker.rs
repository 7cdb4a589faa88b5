//! Runs rounds: takes a job, calls the chain, and judges what comes back.

use crate::guard::{self, Shielded};
use crate::queue::advisor::{self, Chain};
use crate::queue::builder::default_backoff;
use crate::queue::context::{Context, Seat};
use crate::queue::handlers::{self, Known};
use crate::queue::node::Node;
use crate::queue::pool::{Job, Stop};
use crate::rules::round::{Finish, RoundEnd};
use crate::task::{Retry, RunPolicy};
use crate::time::FOREVER;
use crate::{Failure, Json, Limit, Outcome, TaskRecord, Transition};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) fn run(node: &Arc<Node>, index: usize) {
    let pool = &node.pool;
    let mut worker = Worker::new(node, index);
    while let Ok(first) = pool.passes.recv() {
        let (mut now, mut ran_any) = (Instant::now(), false);
        for pass in std::iter::once(first).chain(pool.passes.try_iter()) {
            while let Some((job, runs_low)) = pass.next() {
                if runs_low {
                    node.threads.dispatcher.ring();
                }
                (now, ran_any) = (worker.work(node, job, now), true);
            }
        }
        if ran_any {
            node.take_turn_or_ring();
        }
    }
    handlers::drop_worker_states();
}

pub(crate) struct Worker {
    /// It is lent to the context of each round.
    seat: Option<Seat>,
    kinds: (u64, Vec<Known>),
}

impl Worker {
    pub fn new(node: &Arc<Node>, index: usize) -> Self {
        Self { seat: Some(Seat::new(node.clone(), node.pool.desks[index].clone())), kinds: Default::default() }
    }

    /// Runs a job that starts at `started`, and leaves its end on the desk. Returns when it ended.
    pub fn work(&mut self, node: &Arc<Node>, job: Job, started: Instant) -> Instant {
        let Job { record, claim, kind } = job;
        node.kinds.refresh(&mut self.kinds);
        let (known, seat) = (&self.kinds.1[kind], self.seat.take().expect("each round gives the seat back"));
        let timeout = record.0.more().timeout.or(known.policy.timeout);
        let deadline = timeout.map(|timeout| started + timeout.min(FOREVER));
        // Whoever stops rounds sets its flag and then looks at the desks; here it is the other way round.
        seat.desk.begin(claim, deadline);
        let stopped = !node.is_open() || node.lease() != Some(claim.node) || node.pool.is_doomed(claim);
        let Some(handler) = known.handler.as_ref().filter(|_| !stopped && known.rest.until(node).is_none()) else {
            seat.desk.end(Finish::new(claim, RoundEnd::Unstarted), None);
            self.seat = Some(seat);
            return started;
        };
        if node.observers.has_listeners() {
            node.announce_live(Transition::Started, record.clone());
        }

        let mut ctx = Context::new(seat, record, claim, deadline);
        let result = Chain { advisors: &node.advisors, handler: &****handler }.proceed(&mut ctx);
        let ended = node.clock.instant();
        let (seat, record, changes) = ctx.into_parts();

        let overran = timeout.filter(|_| deadline.is_some_and(|deadline| ended >= deadline));
        let end = if seat.desk.was_interrupted() || (overran.is_some() && seat.desk.was_delayed()) {
            discard(result);
            RoundEnd::Interrupted
        } else if let Some(timeout) = overran {
            discard(result);
            node.judge_failure(format!("the round timed out after {timeout:?}").into(), &record, known.policy)
        } else {
            match result {
                Ok(Outcome::Done(output)) if node.advisors.is_empty() => RoundEnd::Done(output),
                // An advisor may have made its own.
                Ok(Outcome::Done(output)) => match output.check(Limit::Output) {
                    Ok(()) => RoundEnd::Done(output),
                    Err(error) => node.judge_failure(Failure::permanent(error), &record, known.policy),
                },
                Ok(Outcome::Suspend(until)) => RoundEnd::Suspend(Box::new(until)),
                Err(failure) => node.judge_failure(failure, &record, known.policy),
            }
        };
        if !seat.desk.is_raised(Stop::Cancel) {
            known.rest.note(&end, node, &known.name);
        }
        let hooks = seat.desk.end(Finish { claim, end, changes }, Some((kind, ended - started)));
        hooks.into_iter().for_each(|hook| drop(Shielded::new(hook)));
        self.seat = Some(seat);
        ended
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
