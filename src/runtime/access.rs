//! How a call reaches the store. One from a round waits out an outage rather than fail the task.

use super::node::Node;
use super::pool::slot::Slot;
use crate::rules::Unit;
use crate::task::record::Claim;
use crate::threads::Retries;
use crate::{Error, Result, TaskId};
use std::ops::Range;
use std::sync::Arc;

/// What a worker keeps from round to round, and lends to each.
pub(crate) struct Workplace {
    pub node: Arc<Node>,
    pub slot: Arc<Slot>,
    /// Ids for spawns. Each worker has its own, so that siblings' ids are consecutive.
    ids: Range<u64>,
    next_block: u64,
}

impl Workplace {
    pub fn new(node: Arc<Node>, slot: Arc<Slot>) -> Self {
        Self { node, slot, ids: 0..0, next_block: 256 }
    }

    pub fn access(&self, claim: Claim) -> Access {
        Access { node: self.node.clone(), round: Some((self.slot.clone(), claim)) }
    }

    pub fn next_id(&mut self, claim: Claim) -> Result<TaskId> {
        if self.ids.is_empty() {
            let count = self.next_block;
            let first = self.access(claim).write(move |unit| unit.new_numbers(count))?;
            self.ids = first..first + count;
            self.next_block = (count * 2).min(16_384);
        }
        self.ids.start += 1;
        Ok(TaskId(self.ids.start - 1))
    }
}

#[derive(Clone)]
pub(crate) struct Access {
    pub node: Arc<Node>,
    round: Option<(Arc<Slot>, Claim)>,
}

impl Access {
    /// For a caller outside any round.
    pub fn outside(node: &Arc<Node>) -> Self {
        Self { node: node.clone(), round: None }
    }

    pub fn read<T>(&self, mut rule: impl FnMut(&mut Unit) -> Result<T>) -> Result<T> {
        self.patiently(|| self.node.read(&mut rule))
    }

    /// A round sends the rule again after a commit that is in doubt, so it must be safe to apply twice.
    pub fn write<T: Send + 'static>(&self, rule: impl Fn(&mut Unit) -> Result<T> + Send + Sync + 'static) -> Result<T> {
        if self.round.is_none() {
            self.node.admit()?;
        }
        self.write_at_any_stage(rule)
    }

    /// Like `write`, but a shutdown does not refuse it.
    pub fn write_at_any_stage<T: Send + 'static>(
        &self,
        rule: impl Fn(&mut Unit) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let rule = Arc::new(rule);
        self.patiently(|| {
            let rule = rule.clone();
            self.node.write(move |unit| rule(unit))
        })
    }

    /// Tries until the store answers. If the round is to stop first, it is interrupted, so that the error costs the
    /// task nothing.
    fn patiently<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        let Some((slot, claim)) = &self.round else { return call() };
        let mut retries = Retries::default();
        loop {
            let result = call();
            if !result.as_ref().is_err_and(Error::is_outage) {
                return result;
            }
            let may_wait = slot.during(*claim, |current| {
                current.has_waited_for_store = true;
                slot.tell().is_none()
            });
            if may_wait != Some(true) {
                return result;
            }
            std::thread::sleep(retries.next_pause());
        }
    }
}
