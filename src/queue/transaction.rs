//! Submitting in a unit of work that the user commits.

use super::Queue;
use crate::id::call_number;
use crate::rules;
use crate::rules::life::submit::{self, Id};
use crate::runtime::Proof;
use crate::store::{Store, Transaction};
use crate::{Error, NewTask, Result, TaskId};
use serde::Serialize;
use std::any::Any;

impl Queue {
    /// The store, if it is an `S`.
    pub(crate) fn store<S: Store>(&self) -> Option<&S> {
        (&*self.node().store as &dyn Any).downcast_ref()
    }

    /// Takes `task` through the advisors, and has `write` run and apply the unit that stores it.
    pub(crate) fn submit_through<I: Serialize, O>(
        &self,
        task: NewTask<I, O>,
        write: impl FnOnce(&mut dyn FnMut(&mut dyn Transaction) -> Result<()>) -> Result<()>,
    ) -> Result<TaskId> {
        let node = self.node();
        node.admit()?;
        let submission = node.policy.advise(task.encode()?)?;
        let receipt = call_number();
        let mut made = None;
        write(&mut |transaction| {
            let mut unit = node.begin(transaction)?;
            let stored = submit::submit(&mut unit, [(Id::Any, &submission)].into_iter(), u64::MAX)?.pop();
            if let Some(stored) = stored.filter(|stored| stored.is_new && node.observers.has_listeners()) {
                submit::leave_receipt(&mut unit, stored.id, receipt)?;
            }
            // Every node, this one too, learns of the commit as of any other process's.
            made = stored.zip(Some(rules::finish(unit)?));
            Ok(())
        })?;
        let (stored, effects) = made.ok_or(Error::Closed)?;
        node.await_proof(Proof::Receipt(stored.id, receipt), effects);
        Ok(stored.id)
    }
}
