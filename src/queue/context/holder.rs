//! A round's access to the store, which waits out an outage rather than fail the task.

use super::Context;
use crate::queue::access::Access;
use crate::queue::node::Node;
use crate::queue::pool::Desk;
use crate::queue::threads::pauses;
use crate::rules::Unit;
use crate::rules::shared::Run;
use crate::task::record::Claim;
use crate::{Error, Result, TaskId};
use std::ops::Range;
use std::sync::Arc;

/// What a worker keeps from round to round.
pub(crate) struct Seat {
    pub node: Arc<Node>,
    pub desk: Arc<Desk>,
    /// Ids for spawns. Each worker has its own, so that siblings' ids are consecutive.
    ids: Range<u64>,
    next_block: u64,
}

impl Seat {
    pub fn new(node: Arc<Node>, desk: Arc<Desk>) -> Self {
        Self { node, desk, ids: 0..0, next_block: 256 }
    }
}

#[derive(Clone)]
pub(crate) struct Holder {
    pub node: Arc<Node>,
    desk: Arc<Desk>,
    claim: Claim,
}

impl Context {
    pub(super) fn holder(&self) -> Holder {
        Holder { node: self.seat.node.clone(), desk: self.seat.desk.clone(), claim: self.claim }
    }

    pub(in crate::queue) fn access(&self) -> Access {
        Access::Round(self.holder(), Run { claim: self.claim, number: self.run })
    }

    pub(super) fn next_id(&mut self) -> Result<TaskId> {
        if self.seat.ids.is_empty() {
            let count = self.seat.next_block;
            let first = self.holder().write(move |unit| unit.reserve(count))?;
            (self.seat.ids, self.seat.next_block) = (first..first + count, (count * 2).min(16_384));
        }
        self.seat.ids.start += 1;
        Ok(TaskId(self.seat.ids.start - 1))
    }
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

    /// Tries until the store answers. If the round is to stop first, it is interrupted, so that the
    /// error costs the task nothing.
    fn patiently<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        let mut pauses = pauses();
        loop {
            let result = call();
            if !matches!(result, Err(Error::Store(_))) {
                return result;
            }
            let may_wait = self.desk.during(self.claim, |_| {
                self.desk.note_wait_for_store();
                self.desk.tell().is_none()
            });
            if may_wait != Some(true) {
                return result;
            }
            std::thread::sleep(pauses.next().unwrap_or_default());
        }
    }
}
