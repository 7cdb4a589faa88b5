//! Tasks that callers have pulled by hand. They are claimed, judged and stored as the pool's are, but a caller runs
//! them, and waits to hear that their ends are stored.

use super::node::Node;
use super::requests::Request;

use crate::rules::flow::claim::{self, Claimed};
use crate::rules::flow::demand::{Claimant, Demand};
use crate::rules::life::incoming;
use crate::rules::life::round::{self, Finish, RoundEnd};
use crate::rules::upkeep::nodes;
use crate::rules::{Unit, query};
use crate::task::record::Claim;
use crate::task::{Name, RunPolicy};
use crate::{Error, Failure, Json, Result, StopReason, TaskRecord, Transition};
use std::sync::Arc;
use std::time::Duration;

/// One pull takes no more than this, however many are asked for.
const MOST_TASKS: usize = 16_384;
const MOST_BYTES: usize = 64 << 20;

pub(crate) struct Lender {
    pub node: Arc<Node>,
    pub kind: Name,
    pub policy: RunPolicy,
}

impl Lender {
    /// Claims tasks for a caller. Also says whether there may be more behind tasks that were set aside, or among
    /// the incoming rows that it has just accepted.
    pub fn lend(self: &Arc<Self>, most: usize) -> Result<(Vec<Loan>, bool)> {
        let node = &self.node;
        let is_held_back = (node.observers.is_behind() || node.pool.is_draining()) && !node.threads.include_current();
        if most == 0 || is_held_back || node.rests.holds(&self.kind, &None, node.driver.instant()) {
            return Ok((Vec::new(), false));
        }
        if !node.pool.loans.lock().back.is_empty() {
            // The claim must not miss a task that the caller has just dropped.
            node.requests.add(Request::Hurry);
        }
        let free = most.min(MOST_TASKS);
        let demand = Demand { free, ahead: 0, time: Duration::ZERO, bytes: MOST_BYTES, claimant: Claimant::Caller };
        let (claimer, lender) = (self.clone(), self.clone());
        let claim = move |unit: &mut Unit| {
            let Some(claimed) = claimer.claim(unit, demand)? else { return Ok(None) };
            let must_accept = claimed.tasks.is_empty() && claimer.has_only_incoming_rows(unit)?;
            Ok(Some((claimed, must_accept)))
        };
        let hand_out = move |_: &_, found: Option<(Claimed, bool)>| {
            found.map(|(claimed, must_accept)| (lender.hand_out(claimed), must_accept))
        };
        match node.write_then(claim, hand_out)? {
            Some((lent, false)) => Ok(lent),
            Some((_, true)) => node.accept_some(std::slice::from_ref(&self.kind)).map(|_| (Vec::new(), true)),
            None => {
                // The next commit takes a new lease, unless the store keeps it from that.
                node.requests.add(Request::Look);
                let trouble = node.committer.trouble.lock().clone().filter(|error| matches!(error, Error::Store(_)));
                trouble.map_or(Ok((Vec::new(), true)), Err)
            }
        }
    }

    /// `None` if the node has no lease.
    fn claim(&self, unit: &mut Unit, demand: Demand) -> Result<Option<Claimed>> {
        let node = &self.node;
        match node.life.lease() {
            _ if !node.life.is_open() => Err(Error::Closed),
            Some(id) if nodes::is_alive(unit, id)? => {
                claim::claim(unit, id, demand, &[node.wanted(self.kind.clone())]).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// A caller must not be told that there is no task while a row would give one.
    fn has_only_incoming_rows(&self, unit: &mut Unit) -> Result<bool> {
        let kinds = std::slice::from_ref(&self.kind);
        Ok(incoming::has_waiting(unit, kinds)? && query::first_ready(unit, kinds)? == [None])
    }

    fn hand_out(self: Arc<Self>, claimed: Claimed) -> (Vec<Loan>, bool) {
        let loan = |(_, mut record): (usize, TaskRecord)| {
            if self.policy.is_secret {
                record.mark_secret();
            }
            self.node.observers.announce_live(Transition::Started, &record);
            Some(Loan { claim: record.0.claim()?, record, lender: self.clone(), is_open: true })
        };
        let loans: Vec<_> = claimed.tasks.into_iter().filter_map(loan).collect();
        self.node.pool.loans.lock().out.extend(loans.iter().map(|loan| loan.claim));
        (loans, claimed.again)
    }
}

/// If it is dropped, its task goes back.
pub(crate) struct Loan {
    pub record: TaskRecord,
    pub lender: Arc<Lender>,
    claim: Claim,
    is_open: bool,
}

impl Loan {
    pub fn stop_reason(&self) -> Option<StopReason> {
        let node = &self.lender.node;
        if node.pool.is_cancelled(self.claim) {
            Some(StopReason::Cancelled)
        } else if node.life.lease() != Some(self.claim.node) {
            Some(StopReason::LeaseLost)
        } else {
            node.life.is_stopping_rounds(node.driver.instant()).then_some(StopReason::Shutdown)
        }
    }

    /// The end of its round, which is then for [`store`](Self::store).
    pub fn close(&mut self, result: Result<RoundEnd, Failure>) -> Finish {
        let Lender { node, policy, .. } = &*self.lender;
        let end = result.unwrap_or_else(|failure| node.policy.judge_failure(failure, &self.record, *policy));
        let finish = Finish::new(self.claim, end);
        self.is_open = false;
        node.note_end(&self.record, &finish);
        finish
    }

    pub fn end(mut self, result: Result<RoundEnd, Failure>) -> Result<()> {
        let finish = self.close(result);
        Self::store(&self.lender.node, vec![finish])
    }

    /// Stores the ends of loans, or leaves them to the dispatcher if the store fails.
    pub fn store(node: &Node, ends: Vec<Finish>) -> Result<()> {
        if ends.is_empty() {
            return Ok(());
        }
        let claims: Vec<_> = ends.iter().map(|end| end.claim).collect();
        let ends = Arc::new(ends);
        let sent = ends.clone();
        let stored = node.write(move |unit| round::finish_pulled(unit, &sent));
        release(node, &claims, if stored.is_err() { Arc::unwrap_or_clone(ends) } else { Vec::new() });
        stored?.map_or(Ok(()), Err)
    }

    /// Completes the task, and says whether that counted. After an error it goes back, rather than being completed unseen.
    pub fn complete_or_put_back(mut self) -> Result<bool> {
        let done = RoundEnd::Done(Json::new(&())?);
        let ends = [Finish::new(self.claim, done.clone())];
        let refusal = self.lender.node.write(move |unit| round::finish_pulled(unit, &ends))?;
        self.close(Ok(done));
        release(&self.lender.node, &[self.claim], Vec::new());
        Ok(refusal.is_none())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.is_open {
            let finish = self.close(Ok(RoundEnd::Interrupted));
            release(&self.lender.node, &[self.claim], vec![finish]);
        }
    }
}

fn release(node: &Node, claims: &[Claim], unstored: Vec<Finish>) {
    let has_unstored = !unstored.is_empty();
    node.pool.end_loans(claims, unstored);
    // A shutdown waits for the last loan to end, and so does a task that must run alone.
    if has_unstored || !node.life.is_open() || node.pool.is_draining() {
        node.roles.dispatcher.notify();
    }
}
