//! A round's access to the store, which waits out an outage rather than fail the task.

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

    pub fn holder(&self, claim: Claim) -> Holder {
        Holder { node: self.node.clone(), slot: self.slot.clone(), claim }
    }

    pub fn next_id(&mut self, claim: Claim) -> Result<TaskId> {
        if self.ids.is_empty() {
            let count = self.next_block;
            let first = self.holder(claim).write(move |unit| unit.new_numbers(count))?;
            self.ids = first..first + count;
            self.next_block = (count * 2).min(16_384);
        }
        self.ids.start += 1;
        Ok(TaskId(self.ids.start - 1))
    }
}

#[derive(Clone)]
pub(crate) struct Holder {
    pub node: Arc<Node>,
    slot: Arc<Slot>,
    claim: Claim,
}

impl Holder {
    pub fn read<T>(&self, mut rule: impl FnMut(&mut Unit) -> Result<T>) -> Result<T> {
        self.patiently(|| self.node.read(&mut rule))
    }

    /// The rule is sent again after a commit that is in doubt, so it must be safe to apply twice.
    pub fn write<T: Send + 'static>(&self, rule: impl Fn(&mut Unit) -> Result<T> + Send + Sync + 'static) -> Result<T> {
        let rule = Arc::new(rule);
        self.patiently(|| {
            let rule = rule.clone();
            self.node.write(move |unit| rule(unit))
        })
    }

    /// Tries until the store answers. If the round is to stop first, it is interrupted, so that the error costs the
    /// task nothing.
    fn patiently<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        let mut retries = Retries::default();
        loop {
            let result = call();
            if !result.as_ref().is_err_and(Error::is_outage) {
                return result;
            }
            let may_wait = self.slot.during(self.claim, |_| {
                self.slot.note_wait_for_store();
                self.slot.tell().is_none()
            });
            if may_wait != Some(true) {
                return result;
            }
            std::thread::sleep(retries.next_pause());
        }
    }
}
