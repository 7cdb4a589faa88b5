//! Transitions that may have been stored. Listeners hear them once a later unit of work has found that they were.

use super::Node;
use crate::rules::{Effects, Unit, submit};
use crate::{Result, TaskId};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

#[derive(Default)]
pub(crate) struct Unconfirmed {
    /// Whether `list` holds anything, so that the usual case takes no lock.
    any: AtomicBool,
    list: Mutex<Vec<(Proof, Effects)>>,
}

/// What will show whether a write was stored.
#[derive(Clone, Copy)]
enum Proof {
    /// The store finds out what became of its last commit that was in doubt.
    DoubtfulCommit,
    /// The user's transaction has left this receipt under this task.
    Receipt(TaskId, u64),
}

impl Unconfirmed {
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.any.load(SeqCst)
    }
}

impl Node {
    pub(super) fn await_doubtful_commit(self: &Arc<Self>, effects: Effects) {
        self.await_proof(Proof::DoubtfulCommit, effects);
    }

    /// Call while the user's transaction is open. It has the write lock, so no unit runs until it has ended.
    pub fn await_receipt(self: &Arc<Self>, id: TaskId, number: u64, effects: Effects) {
        self.await_proof(Proof::Receipt(id, number), effects);
    }

    fn await_proof(self: &Arc<Self>, proof: Proof, effects: Effects) {
        if effects.heard.as_ref().is_some_and(|heard| !heard.is_empty()) {
            let mut list = self.unconfirmed.list.lock();
            list.push((proof, effects));
            self.unconfirmed.any.store(true, SeqCst);
            drop(list);
            // Without a thread, the node's next commit still looks.
            let _ = self.start_dispatcher();
        }
    }

    /// Announces what was stored, and forgets the rest. It comes first in a unit, so that listeners hear in order.
    #[inline]
    pub(super) fn confirm(self: &Arc<Self>, unit: &mut Unit) -> Result<()> {
        if self.unconfirmed.is_empty() {
            return Ok(());
        }
        let mut list = self.unconfirmed.list.lock();
        let was_stored = list.iter().map(|(proof, _)| match *proof {
            Proof::DoubtfulCommit => Ok(unit.was_doubtful_commit_stored()),
            Proof::Receipt(id, number) => submit::take_receipt(unit, id, number),
        });
        let was_stored = was_stored.collect::<Result<Vec<_>>>()?;
        for ((_, mut effects), _) in list.drain(..).zip(was_stored).filter(|(_, was_stored)| *was_stored) {
            self.announce(&mut effects);
        }
        self.unconfirmed.any.store(false, SeqCst);
        Ok(())
    }
}
