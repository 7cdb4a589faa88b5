//! Pulling tasks by hand, for programs that own their loop.

use super::Queue;
use super::node::Node;
use super::rest::Rest;
use crate::rules::claim::{self, Appetite, Claimant};
use crate::rules::round::{self, Finish, RoundEnd};
use crate::rules::{Unit, nodes};
use crate::task::record::Claim;
use crate::task::{RunPolicy, check_name};
use crate::{Error, Failure, Json, Kind, Limit, Result, StopReason, TaskId, TaskRecord, Transition};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// One pull takes no more than this, however many are asked for.
const MOST_TASKS: usize = 16_384;
const MOST_BYTES: usize = 64 << 20;

impl Queue {
    /// Claims the first ready task of this kind, if there is one, for the caller to run.
    ///
    /// Priorities, limits and listeners work as for a pool, and pools may share the kind. Advisors
    /// do not wrap the work, and no timeout applies. A task whose input does not decode fails its attempt and is
    /// passed over. After many failures or put-backs in a row there is none until the
    /// [rest](crate::Builder::rest_after) is over.
    ///
    /// ```
    /// # use taskloom::{Kind, Queue};
    /// const INDEX: Kind<i64> = Kind::new("index");
    /// # let queue = Queue::builder().in_memory()?;
    /// queue.submit(INDEX.task(17))?;
    ///
    /// while let Some(task) = queue.pop(INDEX)? {
    ///     println!("indexing row {}", task.input());
    ///     task.finish(())?;
    /// }
    /// assert_eq!(queue.counts(INDEX)?.completed, 1);
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn pop<I: DeserializeOwned, O>(&self, kind: Kind<I, O>) -> Result<Option<Leased<I, O>>> {
        Ok(self.pop_many(kind, 1)?.pop())
    }

    /// Like [`pop`](Self::pop), but waits up to `timeout` for a task.
    pub fn pop_timeout<I: DeserializeOwned, O>(
        &self,
        kind: Kind<I, O>,
        timeout: Duration,
    ) -> Result<Option<Leased<I, O>>> {
        Ok(self.pop_many_timeout(kind, 1, timeout)?.pop())
    }

    /// Claims up to `most` tasks in one commit, and no more than 16,384 tasks or 64 MiB; see [`pop`](Self::pop).
    pub fn pop_many<I: DeserializeOwned, O>(&self, kind: Kind<I, O>, most: usize) -> Result<Vec<Leased<I, O>>> {
        let node = self.node();
        let rest = node.pull_kind(kind.name(), kind.policy)?;
        let lender = Arc::new(Lender { node: node.clone(), rest, policy: kind.policy });
        while most > 0 && lender.rest.until(node).is_none() {
            let (records, again) = node.lend(kind.name(), &lender.rest, most)?;
            let claimed = records.len();
            // All are on loan before any user code runs, so that a panic in it puts them back.
            let loans: Vec<_> =
                records.into_iter().map(|record| Loan { record, lender: Some(lender.clone()) }).collect();
            let (mut leased, mut unreadable) = (Vec::with_capacity(claimed), Vec::new());
            for loan in loans {
                match loan.record.input_json().decode() {
                    Ok(input) => leased.push(Leased { input, loan, output: PhantomData }),
                    Err(error) => {
                        let finish = loan.failed(error.into());
                        lender.rest.note_unreadable(node, &finish);
                        unreadable.push(finish);
                    }
                }
            }
            // If the store is down the node keeps these ends, and the good tasks must not be lost to that.
            let _ = node.end_loans(unreadable);
            if !leased.is_empty() || (claimed == 0 && !again) {
                return Ok(leased);
            }
        }
        Ok(Vec::new())
    }

    /// Like [`pop_many`](Self::pop_many), but waits up to `timeout` for at least one task.
    pub fn pop_many_timeout<I: DeserializeOwned, O>(
        &self,
        kind: Kind<I, O>,
        most: usize,
        timeout: Duration,
    ) -> Result<Vec<Leased<I, O>>> {
        let some = || Ok(Some(self.pop_many(kind, most)?).filter(|tasks| !tasks.is_empty() || most == 0));
        match self.node().block_until(Some(timeout), some) {
            Err(Error::TimedOut) => Ok(Vec::new()),
            tasks => tasks,
        }
    }

    /// Completes the first ready task of this kind and hands its input over.
    ///
    /// This is **at most once**: if the caller crashes, the task is not run again.
    pub fn take<I: DeserializeOwned>(&self, kind: Kind<I>) -> Result<Option<I>> {
        while let Some(Leased { input, loan, .. }) = self.pop(kind)? {
            let done = RoundEnd::Done(Json::new(&())?);
            let ends = [Finish::new(loan.claim(), done.clone())];
            // If this fails the loan is dropped, so the task goes back rather than being completed unseen.
            let refused = self.node().write(move |unit| round::finish_loans(unit, &ends))?;
            self.node().pool.end_loans(&[loan.ended(done).claim], Vec::new());
            self.node().ring_if_stopping();
            if refused.is_none() {
                return Ok(Some(input));
            }
        }
        Ok(None)
    }

    /// Completes many pulled tasks in one commit; see [`Leased::finish`]. All are dealt with, and the
    /// first error is returned.
    pub fn finish_all<I, O: Serialize>(&self, tasks: impl IntoIterator<Item = (Leased<I, O>, O)>) -> Result<()> {
        let (node, mut first_error) = (self.node(), None);
        let mut loans = Vec::new();
        for (task, output) in tasks {
            let output = Json::encode(&output, Limit::Output);
            first_error = first_error.or(output.as_ref().err().cloned());
            if task.loan.lender.as_ref().is_some_and(|lender| Arc::ptr_eq(&lender.node, node)) {
                loans.push((task.loan, output));
            } else {
                first_error = first_error.or(task.loan.end(|loan| loan.done(output)).err());
            }
        }
        let stored = node.end_loans(loans.into_iter().map(|(loan, output)| loan.done(output)).collect());
        first_error.map_or(stored, Err)
    }
}

/// A task that the caller has claimed, and must finish, fail or put back.
///
/// If it is dropped, or the process dies, the task goes back at no cost. The node's heartbeat keeps
/// the claim for as long as it takes.
#[must_use = "a task that is dropped goes back"]
pub struct Leased<I, O = ()> {
    input: I,
    loan: Loan,
    output: PhantomData<fn(O)>,
}

impl<I, O> Leased<I, O> {
    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.loan.record.id()
    }

    /// The input.
    pub fn input(&self) -> &I {
        &self.input
    }

    /// The record as it was claimed.
    pub fn record(&self) -> &TaskRecord {
        &self.loan.record
    }

    /// Whether the task was cancelled, the node lost its lease, or a shutdown is asking its rounds to stop.
    pub fn should_stop(&self) -> bool {
        self.stop_reason().is_some()
    }

    /// Which of those it is.
    pub fn stop_reason(&self) -> Option<StopReason> {
        let (claim, node) = (self.loan.claim(), &self.loan.lender.as_ref()?.node);
        if node.pool.is_doomed(claim) {
            Some(StopReason::Cancelled)
        } else if node.lease() != Some(claim.node) {
            Some(StopReason::LeaseLost)
        } else {
            node.is_stopping_rounds(node.clock.instant()).then_some(StopReason::Shutdown)
        }
    }

    /// Completes the task, and returns once that is stored.
    ///
    /// The error is [`Error::Cancelled`] or [`Error::LeaseLost`] if the output no longer counts. After
    /// an error of the store, the node keeps the outcome and stores it when it can.
    pub fn finish(self, output: O) -> Result<()>
    where
        O: Serialize,
    {
        let output = Json::encode(&output, Limit::Output);
        let refusal = output.as_ref().err().cloned();
        self.loan.end(|loan| loan.done(output)).and(refusal.map_or(Ok(()), Err))
    }

    /// Fails the attempt, as a handler's error would. Errors are as for [`finish`](Self::finish).
    pub fn fail(self, failure: impl Into<Failure>) -> Result<()> {
        self.loan.end(|loan| loan.failed(failure.into()))
    }

    /// Puts the task back in its place, at no cost. Errors are as for [`finish`](Self::finish).
    pub fn put_back(self) -> Result<()> {
        self.loan.end(|loan| loan.ended(RoundEnd::Interrupted))
    }
}

impl<I, O> fmt::Debug for Leased<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Leased").field(&self.loan.record).finish()
    }
}

struct Lender {
    node: Arc<Node>,
    rest: Arc<Rest>,
    policy: RunPolicy,
}

struct Loan {
    record: TaskRecord,
    /// `None` once its end has been handed on.
    lender: Option<Arc<Lender>>,
}

impl Loan {
    fn claim(&self) -> Claim {
        self.record.0.claim().expect("a claimed record is running")
    }

    fn end(self, how: impl FnOnce(Self) -> Finish) -> Result<()> {
        self.lender.clone().map_or(Ok(()), |lender| lender.node.end_loans(vec![how(self)]))
    }

    fn done(self, output: Result<Json>) -> Finish {
        match output {
            Ok(output) => self.ended(RoundEnd::Done(output)),
            Err(error) => self.failed(Failure::permanent(error)),
        }
    }

    fn failed(self, failure: Failure) -> Finish {
        let end = self.lender.as_ref().map(|lender| lender.node.judge_failure(failure, &self.record, lender.policy));
        self.ended(end.unwrap_or(RoundEnd::Interrupted))
    }

    fn ended(mut self, end: RoundEnd) -> Finish {
        self.close(end)
    }

    fn close(&mut self, end: RoundEnd) -> Finish {
        let finish = Finish::new(self.claim(), end);
        if let Some(lender) = self.lender.take() {
            lender.rest.note(&lender.node, &self.record, &finish);
        }
        finish
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(lender) = self.lender.clone() {
            let finish = self.close(RoundEnd::Interrupted);
            lender.node.pool.end_loans(&[finish.claim], vec![finish]);
            lender.node.threads.dispatcher.ring();
        }
    }
}

impl Node {
    fn pull_kind(self: &Arc<Self>, kind: &str, policy: RunPolicy) -> Result<Arc<Rest>> {
        self.opener.check()?;
        check_name("kind", kind)?;
        if !self.is_open() {
            return Err(Error::Closed);
        }
        let (rest, is_new) = self.kinds.add(kind, policy, None);
        if is_new || !self.threads.is_dispatching() {
            self.enlist()?;
        }
        Ok(rest)
    }

    /// Claims tasks for a caller. Also says whether there may be more behind tasks that were moved aside.
    fn lend(self: &Arc<Self>, kind: &'static str, rest: &Arc<Rest>, most: usize) -> Result<(Vec<TaskRecord>, bool)> {
        if (self.observers.is_behind() || self.pool.is_draining()) && !self.is_own_thread() {
            return Ok((Vec::new(), false));
        }
        if self.pool.has_loans_back() {
            // Within one commit the claim would come first, and miss a task that the caller has just dropped.
            self.requests.look.store(true, SeqCst);
            self.take_turn()?;
        }
        let rest = rest.clone();
        let appetite = move |node: &Node| Appetite {
            kinds: vec![node.wanted(&kind.into(), &rest)],
            free: most.min(MOST_TASKS),
            ahead: 0,
            time: Duration::ZERO,
            bytes: MOST_BYTES,
            claimant: Claimant::Caller,
        };
        let node = self.clone();
        let rule = move |unit: &mut Unit| match node.lease() {
            _ if !node.is_open() => Err(Error::Closed),
            Some(id) if nodes::is_alive(unit, id)? => claim::claim(unit, id, &appetite(&node)),
            // The next commit takes a new lease.
            _ => Ok(claim::Claimed { again: true, ..Default::default() }),
        };
        self.write_then(rule, |node, claimed| {
            let records: Vec<_> = claimed.tasks.into_iter().map(|(_, record)| record).collect();
            node.pool.lend(records.iter().filter_map(|record| record.0.claim()));
            if node.observers.has_listeners() {
                records.iter().for_each(|record| node.announce_live(Transition::Started, record.clone()));
            }
            (records, claimed.again)
        })
    }

    /// Stores the ends of loans, or leaves them to the dispatcher if the store fails.
    fn end_loans(self: &Arc<Self>, ends: Vec<Finish>) -> Result<()> {
        if ends.is_empty() {
            return Ok(());
        }
        let claims: Vec<_> = ends.iter().map(|end| end.claim).collect();
        let ends = Arc::new(ends);
        let sent = ends.clone();
        let stored = self.write(move |unit| round::finish_loans(unit, &sent));
        self.pool.end_loans(&claims, if stored.is_err() { Arc::unwrap_or_clone(ends) } else { Vec::new() });
        if stored.is_err() {
            self.threads.dispatcher.ring();
        }
        self.ring_if_stopping();
        stored?.map_or(Ok(()), Err)
    }

    /// A shutdown waits for the last loan to end, and so does a task that must run alone.
    fn ring_if_stopping(&self) {
        if !self.is_open() || self.pool.is_draining() {
            self.threads.dispatcher.ring();
        }
    }
}
