//! The one path by which a node writes. Every commit carries the callers' operations and the node's own tick, so
//! submits, outcomes and the next claim share it.

use super::commit::operation::{self, Operation, Reply};
use super::commit::unconfirmed::Proof;
use super::node::Node;
use super::tick::plan::{Part, Tick};
use super::waiters::Waiters;
use crate::group_commit::Verdicts;
use crate::rules::life::round::{Finish, RoundEnd};
use crate::rules::life::submit::{self, Id};
use crate::rules::{self, Unit};
use crate::{Error, Result, StoreFault};
use std::sync::atomic::Ordering::SeqCst;

/// `None` asks only for a tick.
type Operations = [Option<Operation>];

impl Node {
    /// Runs a rule that only reads.
    pub fn read<T>(&self, mut rule: impl FnMut(&mut Unit) -> Result<T>) -> Result<T> {
        self.opener.check()?;
        if !self.intake.is_empty() {
            self.write(|_| Ok(()))?;
        }
        let mut result = Err(Error::Closed);
        self.store.read(&mut |transaction| {
            result = rule(&mut Unit::new(transaction, self.driver.now())?);
            operation::fault_of(&result)
        })?;
        result
    }
    /// Runs a rule in the next commit, and returns once that is stored.
    pub fn write<T: Send + 'static>(&self, rule: impl Fn(&mut Unit) -> Result<T> + Send + 'static) -> Result<T> {
        self.write_then(rule, |_, value| value)
    }

    /// Like `write`, and passes the value through `then` before any later change is made known.
    pub fn write_then<T: Send + 'static, U: Send + 'static>(
        &self,
        rule: impl Fn(&mut Unit) -> Result<T> + Send + 'static,
        then: impl FnOnce(&Waiters, T) -> U + Clone + Send + 'static,
    ) -> Result<U> {
        self.opener.check()?;
        let operation: Operation = Box::new(move |unit| {
            let result = rule(unit);
            operation::fault_of(&result)?;
            let then = then.clone();
            Ok(Box::new(move |waiters| Ok(Box::new(then(waiters, result?)))))
        });
        let reply = self.committer.operations.run(Some(operation), |operations| lead(self, &operations))?;
        Ok(*reply.downcast().expect("an operation gets its own reply"))
    }

    /// Takes the node's tick, if it has anything to do.
    pub fn tick(&self) -> Result<()> {
        self.committer.operations.run(None, |operations| lead(self, &operations)).map(drop)
    }

    /// Ticks on this thread, or has the dispatcher do so after the commit in flight.
    pub fn tick_or_notify(&self) {
        if !self.committer.operations.try_lead(|operations| lead(self, &operations)) {
            self.roles.dispatcher.notify();
        }
    }
}

fn lead(node: &Node, operations: &Operations) -> Verdicts<Reply> {
    let mut state = node.committer.state.lock();
    let callers = operations.iter().flatten().count();
    let mut tick = Tick::plan(node, &mut state, callers);
    if callers == 0 && !tick.has_work() {
        return Ok(operations.iter().map(|_| nothing()).collect());
    }
    let parts = tick.parts;
    tick.state.has_work_left = false;
    let (verdicts, trouble) = match tick.prepare_lease().and_then(|()| commit(node, &mut tick, parts, operations)) {
        Ok(replies) => (Ok(replies), None),
        Err(error) if may_be_one_part(&error) || tick.state.outcomes.has_large() => {
            commit_apart(node, &mut tick, operations, error)
        }
        Err(error) => (Err(error.clone()), Some(error)),
    };
    match trouble {
        Some(error) => {
            tick.failed();
            node.note_trouble(&error);
        }
        None => _ = node.committer.trouble.lock().take_if(|trouble| matches!(trouble, Error::Store(_))),
    }
    if parts.is_empty() && node.peers().is_none() {
        node.intake.open();
    } else if !parts.is_empty() && node.roles.dispatcher.is_started() {
        tick.end();
    }
    if callers > 0 && node.roles.dispatcher.is_started() {
        tick.state.pacing.note_call(tick.began, node.driver.instant());
    }
    verdicts
}

/// A full store may refuse a submit and still take the claims, outcomes and purges that make room. And damage stops
/// only what touches it.
fn may_be_one_part(error: &Error) -> bool {
    matches!(error, Error::Store(error) if matches!(error.fault(), StoreFault::Full | StoreFault::Unusable))
}

/// Gives each part and operation a unit of its own, after they have failed together. Also returns the first error.
fn commit_apart(
    node: &Node,
    tick: &mut Tick,
    operations: &Operations,
    failure: Error,
) -> (Verdicts<Reply>, Option<Error>) {
    let mut trouble = None;
    // A heartbeat shows whether the store takes writes at all.
    tick.must_beat = true;
    for &part in tick.parts {
        let Err(error) = commit(node, tick, &[part], &[]) else { continue };
        let is_outage = !may_be_one_part(&error);
        if part == Part::Outcomes {
            let is_busy = matches!(&error, Error::Store(error) if error.fault() == StoreFault::Busy);
            tick.state.outcomes.note_failure(Some(&error).filter(|_| is_outage && !is_busy && trouble.is_none()));
        } else if is_outage {
            return (Err(failure.clone()), Some(failure));
        }
        trouble.get_or_insert(error);
    }
    let of_tick = trouble.clone();
    let verdict = |operation: &Option<_>| match operation {
        None => of_tick.clone().map_or_else(nothing, Err),
        // It may have been stored.
        Some(_) if failure.is_in_doubt() => Err(failure.clone()),
        Some(_) => {
            let replies = commit(node, tick, &[], std::slice::from_ref(operation));
            replies.inspect_err(|error| trouble = Some(error.clone()))?.pop().unwrap_or_else(nothing)
        }
    };
    let verdicts = operations.iter().map(verdict).collect();
    (Ok(verdicts), trouble)
}

/// Stores one unit of work. If that succeeds, it gives the operations' replies.
fn commit(node: &Node, tick: &mut Tick, parts: &[Part], operations: &Operations) -> Result<Vec<Result<Reply>>> {
    let foreign_changes = node.waiters.foreign_changes.load(SeqCst);
    let mut last_run = None;
    let stored = node.store.write(&mut |transaction| {
        last_run = None;
        let mut unit = node.begin(transaction)?;
        node.committer.unconfirmed.confirm(&mut unit, &node.observers)?;
        let intake = node.intake.take();
        submit::submit(&mut unit, intake.iter().map(|(id, submission)| (Id::Drawn(*id), submission)), u64::MAX)?;
        let mut progress = tick.open(&mut unit, parts)?;
        // Each with how many tasks had ended when its operation was done.
        let mut answers = Vec::with_capacity(operations.len());
        for operation in operations {
            let answer = operation.as_ref().map(|operation| operation(&mut unit)).transpose()?;
            answers.push((answer, unit.effects.ended.len()));
        }
        tick.close(&mut unit, parts, &mut progress)?;
        last_run = Some((progress, answers, rules::finish(unit)?));
        Ok(())
    });
    if let Some((_, _, effects)) = last_run.take_if(|_| stored.as_ref().is_err_and(Error::is_in_doubt)) {
        tick.state.doubtful.extend(effects.claimed.iter().map(|&claim| Finish::new(claim, RoundEnd::Unstarted)));
        node.waiters.doubt();
        node.await_proof(Proof::DoubtfulCommit, effects);
    }
    let (progress, answers, mut effects) = stored.and(last_run.ok_or(Error::Closed))?;

    // Listeners must have a task's earlier transitions before a worker can start it, and a handle must get only an
    // ending that came after its submit.
    node.observers.announce(&mut effects);
    let mut replies = Vec::with_capacity(operations.len());
    let mut resolved = 0;
    for (answer, ended) in answers {
        node.waiters.resolve(&effects.ended[resolved..ended]);
        resolved = ended;
        replies.push(answer.map_or_else(nothing, |answer| answer(&node.waiters)));
    }
    tick.committed(parts, progress, &effects);
    node.waiters.resolve(&effects.ended[resolved..]);
    if node.waiters.foreign_changes.load(SeqCst) != foreign_changes {
        // The look that followed that change may have come before these tickets.
        node.waiters.doubt();
    }
    if effects.wrote {
        node.changes.notify();
    }
    Ok(replies)
}

fn nothing() -> Result<Reply> {
    Ok(Box::new(()))
}
