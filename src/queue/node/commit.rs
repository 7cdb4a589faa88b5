//! The one path by which a node writes. Every commit carries the callers' operations and the node's
//! own turn, so submits, outcomes and the next claim share it.

use super::Node;
use super::turn::{Taken, Turn};
use crate::group_commit::{GroupCommit, Verdicts};
use crate::rules::{Effects, Unit, feed};
use crate::{Error, Result, StoreFault};
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// `None` asks only that the node takes its turn.
pub(super) type Commits = GroupCommit<Option<Box<dyn Op>>, Reply>;

type Reply = Box<dyn Any + Send>;

pub(super) trait Op: Send {
    /// Runs the rule. It may be run again.
    fn apply(&mut self, unit: &mut Unit) -> Result<()>;

    fn reply(self: Box<Self>, node: &Arc<Node>) -> Result<Reply>;
}

struct Call<Rule, Then, T> {
    rule: Rule,
    then: Then,
    result: Result<T>,
}

impl<T, U, Rule, Then> Op for Call<Rule, Then, T>
where
    T: Send,
    U: Send + 'static,
    Rule: Fn(&mut Unit) -> Result<T> + Send,
    Then: FnOnce(&Arc<Node>, T) -> U + Send,
{
    fn apply(&mut self, unit: &mut Unit) -> Result<()> {
        self.result = (self.rule)(unit);
        match &self.result {
            Err(error @ Error::Store(_)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn reply(self: Box<Self>, node: &Arc<Node>) -> Result<Reply> {
        Ok(Box::new((self.then)(node, self.result?)))
    }
}

/// What the last run of a unit came to.
struct Applied {
    /// For each operation, how many tasks had ended when it was done.
    ended_by: Vec<usize>,
    taken: Taken,
    effects: Effects,
    wrote: bool,
    size: usize,
    unwatched_at: Option<u64>,
}

impl Node {
    /// Runs a rule in the next commit, and returns once that is stored.
    pub fn write<T: Send + 'static>(
        self: &Arc<Self>,
        rule: impl Fn(&mut Unit) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_then(rule, |_, value| value)
    }

    /// Like `write`, and passes the value through `then` before any later change is made known.
    pub fn write_then<T: Send + 'static, U: Send + 'static>(
        self: &Arc<Self>,
        rule: impl Fn(&mut Unit) -> Result<T> + Send + 'static,
        then: impl FnOnce(&Arc<Self>, T) -> U + Send + 'static,
    ) -> Result<U> {
        self.opener.check()?;
        let op = Box::new(Call { rule, then, result: Err(Error::Closed) });
        let reply = self.commits.run(Some(op), |ops| self.commit(ops))?;
        Ok(*reply.downcast().expect("an operation gets its own reply"))
    }

    /// Takes the node's turn, if it has anything to do.
    pub fn take_turn(self: &Arc<Self>) -> Result<()> {
        self.commits.run(None, |ops| self.commit(ops)).map(drop)
    }

    /// Takes the node's turn on this thread, or has the dispatcher take it after the commit in flight.
    pub fn take_turn_or_ring(self: &Arc<Self>) {
        if !self.commits.try_lead(|ops| self.commit(ops)) {
            self.threads.dispatcher.ring();
        }
    }

    /// Returns once every commit that a read has seen has been made known to listeners and handles.
    pub fn await_publication(&self) {
        drop(self.leader.lock());
    }

    /// A full store may refuse a submit and still take the claims, outcomes and purges that make room.
    fn commit_each(self: &Arc<Self>, ops: Vec<Option<Box<dyn Op>>>) -> Vec<Result<Reply>> {
        ops.into_iter().flat_map(|op| self.commit(vec![op]).unwrap_or_else(|error| vec![Err(error)])).collect()
    }

    fn commit(self: &Arc<Self>, mut ops: Vec<Option<Box<dyn Op>>>) -> Verdicts<Reply> {
        let mut leader = self.leader.lock();
        let foreign_changes = self.waiters.foreign_changes.load(SeqCst);
        let (unwatched_at, expected) = (leader.unwatched_at, leader.last_size);
        let callers = ops.iter().flatten().count();
        let mut turn = Turn::plan(self, &mut leader, callers);
        let began = turn.began;
        if !turn.has_work() && callers == 0 {
            return Ok(ops.iter().map(|_| Ok(Box::new(()) as Reply)).collect());
        }
        let mut applied = None;
        let stored = turn.prepare().and_then(|()| {
            self.store.write(&mut |source| {
                applied = None;
                let mut unit = Unit::new(source, self.clock.now(), self.store.shared().is_some())?;
                unit.expect(expected);
                unit.effects.heard = self.observers.has_listeners().then(Vec::new);
                self.confirm(&mut unit)?;
                feed::open(&mut unit, unwatched_at)?;
                let mut taken = turn.open(&mut unit)?;
                let mut ended_by = Vec::with_capacity(ops.len());
                for op in &mut ops {
                    op.as_mut().map_or(Ok(()), |op| op.apply(&mut unit))?;
                    ended_by.push(unit.effects.ended.len());
                }
                turn.close(&mut unit, &mut taken)?;
                let unwatched_at = feed::close(&mut unit)?;
                let size = unit.size();
                let (writes, effects) = unit.finish()?;
                applied = Some(Applied { ended_by, taken, effects, wrote: !writes.is_empty(), size, unwatched_at });
                Ok(writes)
            })
        });
        let Applied { ended_by, taken, mut effects, wrote, size, unwatched_at } = match (stored, applied) {
            (Ok(()), Some(applied)) => applied,
            (stored, applied) => {
                let error = stored.err().unwrap_or(Error::Closed);
                let doubtful = applied.filter(|_| error.is_in_doubt()).map(|applied| applied.effects);
                turn.failed(doubtful.as_ref().map(|effects| effects.claimed.clone()));
                doubtful.into_iter().for_each(|effects| self.await_doubtful_commit(effects));
                leader.unwatched_at = None;
                self.note_trouble(&error);
                let is_full = matches!(&error, Error::Store(error) if error.fault() == StoreFault::Full);
                if is_full && ops.len() > 1 {
                    drop(leader);
                    return Ok(self.commit_each(ops));
                }
                return Err(error);
            }
        };
        self.trouble.lock().take_if(|trouble| matches!(trouble, Error::Store(_)));

        // Listeners must have a task's earlier transitions before a worker can start it, and a handle
        // must get only an ending that came after its submit.
        self.announce(&mut effects);
        let (mut replies, mut resolved) = (Vec::with_capacity(ops.len()), 0);
        for (op, ended) in ops.into_iter().zip(ended_by) {
            self.waiters.resolve(&effects.ended[std::mem::replace(&mut resolved, ended)..ended]);
            replies.push(op.map_or(Ok(Box::new(()) as Reply), |op| op.reply(self)));
        }
        turn.committed(taken, &effects);
        (leader.unwatched_at, leader.last_size) = (unwatched_at, size.max(expected / 8 * 7));
        self.waiters.resolve(&effects.ended[resolved..]);
        if self.waiters.foreign_changes.load(SeqCst) != foreign_changes {
            // The look that followed that change may have come before these tickets.
            self.waiters.doubt();
        }
        if callers > 0 && self.threads.is_dispatching() {
            leader.pacing.note_call(began, self.clock.instant());
        }
        if wrote {
            self.pulse.beat();
        }
        Ok(replies)
    }
}
