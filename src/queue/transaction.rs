//! Submitting in a unit of work that the user commits.

use super::Queue;
use super::access::call_number;
use crate::rules::{Effects, Unit, feed, submit};
use crate::store::{Source, Store, Writes};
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
        write: impl FnOnce(&mut dyn FnMut(&mut dyn Source) -> Result<Writes>) -> Result<()>,
    ) -> Result<TaskId> {
        let node = self.node();
        node.admit()?;
        let (submission, mut id) = (node.advise(task.encode()?)?, None);
        let (receipt, mut effects) = (call_number(), Effects::default());
        write(&mut |source| {
            let mut unit = Unit::new(source, node.clock.now(), true)?;
            unit.effects.heard = node.observers.has_listeners().then(Vec::new);
            feed::open(&mut unit, None)?;
            let stored = submit::submit(&mut unit, [(None, &submission)].into_iter(), u64::MAX)?.pop();
            if let Some(stored) = stored.filter(|stored| stored.is_new && node.observers.has_listeners()) {
                submit::leave_receipt(&mut unit, stored.id, receipt)?;
            }
            id = stored.map(|stored| stored.id);
            feed::close(&mut unit)?;
            // Every node, this one too, learns of the commit as of any other process's.
            let (writes, made) = unit.finish()?;
            effects = made;
            Ok(writes)
        })?;
        let id = id.ok_or(Error::Closed)?;
        node.await_receipt(id, receipt, effects);
        Ok(id)
    }
}
