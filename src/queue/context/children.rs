//! Starting other tasks from a round, and reading what became of them.

use super::round::Context;
use crate::rules::life::submit;
use crate::rules::upkeep::nodes;
use crate::rules::{STEP, query};
use crate::runtime::Holder;
use crate::task::record::{Field, WaitOn};
use crate::{Cursor, Error, Kind, NewTask, Result, TaskId, TaskRecord};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt;

impl Context {
    /// Adds a child, which is stored when the round commits.
    ///
    /// A child has its parent's priority unless it sets its own, and goes before shallower tasks of
    /// that priority. Cancelling the parent cancels it. It cannot have a key.
    pub fn spawn<I: Serialize, O>(&mut self, task: NewTask<I, O>) -> Result<TaskId> {
        let mut submission = task.encode()?;
        submission.parent = Some(self.id());
        submission.options.priority.get_or_insert(self.record.priority());
        self.add(submission)
    }

    /// Adds a task that is no child, which is stored when the round commits.
    ///
    /// With a key, the id is that of the one task with that key, which costs a trip to the store.
    /// A round that has been cancelled commits nothing, so there this fails with [`Error::Cancelled`].
    pub fn submit<I: Serialize, O>(&mut self, task: NewTask<I, O>) -> Result<TaskId> {
        self.add(task.encode()?)
    }

    /// The outputs of all the task's children of this kind, from every round, in spawn order.
    ///
    /// It skips none: a child that failed, was cancelled or has not finished yields an error.
    pub fn child_outputs<I, O: DeserializeOwned>(&self, kind: Kind<I, O>) -> ChildOutputs<I, O> {
        ChildOutputs { kind, children: self.children(Some(kind.name())) }
    }

    /// The output of any task, such as one that this task has waited for.
    pub fn output_of<I, O: DeserializeOwned>(&self, kind: Kind<I, O>, id: TaskId) -> Result<O> {
        match self.holder().read(|unit| query::get(unit, id))? {
            Some(record) => record.output(kind),
            None if self.changes.iter().any(|changes| changes.tasks.iter().any(|task| task.0 == id)) => {
                Err(Error::Unfinished(id))
            }
            None => Err(Error::NotFound(id)),
        }
    }

    /// The tasks that the last wait was for and that have not ended, as after a deadline or a message.
    pub fn still_open(&self) -> Result<Vec<TaskId>> {
        if self.record.0.extra().wait.is_some_and(|wait| wait.on == WaitOn::Children) {
            let open = self.children(None).map(|child| {
                Ok(match child? {
                    Child::Stored(record) => (!record.status().is_terminal()).then(|| record.id()),
                    Child::Uncommitted(id) => Some(id),
                })
            });
            return open.filter_map(Result::transpose).collect();
        }
        let awaited: Vec<TaskId> = self.record.json(Field::Awaited).map_or(Ok(Vec::new()), crate::Json::decode)?;
        self.holder().read(|unit| query::still_open(unit, &awaited))
    }

    fn add(&mut self, submission: crate::Submission) -> Result<TaskId> {
        self.check_can_add()?;
        let submission = self.workplace.node.policy.advise(submission)?;
        let id = match submission.options.key.clone() {
            None => self.workplace.next_id(self.claim)?,
            Some(key) => {
                let (claim, sent) = (self.claim, submission.clone());
                self.changes().reserved.push((submission.kind.clone(), key.clone()));
                self.holder().write(move |unit| {
                    nodes::writable(unit, claim)?;
                    submit::reserve_key(unit, &key, &sent)
                })?
            }
        };
        self.changes().tasks.push((id, submission));
        Ok(id)
    }

    fn children(&self, kind: Option<&'static str>) -> Children {
        let spawned = self.changes.iter().flat_map(|changes| &changes.tasks);
        let spawned = spawned.filter(|(_, task)| task.parent.is_some() && kind.is_none_or(|kind| task.kind == kind));
        Children {
            holder: self.holder(),
            parent: self.id(),
            page: Vec::new().into_iter(),
            damaged: Vec::new(),
            next: Some(Cursor([0; 3])),
            uncommitted: spawned.map(|(id, _)| *id).collect::<Vec<_>>().into_iter(),
        }
    }
}

/// The outputs of a task's children, read a page at a time; see [`Context::child_outputs`].
pub struct ChildOutputs<I, O> {
    kind: Kind<I, O>,
    children: Children,
}

impl<I, O: DeserializeOwned> Iterator for ChildOutputs<I, O> {
    type Item = Result<O>;

    fn next(&mut self) -> Option<Result<O>> {
        self.children.find_map(|child| match child {
            Ok(Child::Stored(record)) => (record.kind() == self.kind.name()).then(|| record.output(self.kind)),
            Ok(Child::Uncommitted(id)) => Some(Err(Error::Unfinished(id))),
            Err(error) => Some(Err(error)),
        })
    }
}

impl<I, O> fmt::Debug for ChildOutputs<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChildOutputs").field("kind", &self.kind).finish_non_exhaustive()
    }
}

enum Child {
    Stored(TaskRecord),
    Uncommitted(TaskId),
}

struct Children {
    holder: Holder,
    parent: TaskId,
    page: std::vec::IntoIter<TaskRecord>,
    damaged: Vec<TaskId>,
    next: Option<Cursor>,
    uncommitted: std::vec::IntoIter<TaskId>,
}

impl Iterator for Children {
    type Item = Result<Child>;

    fn next(&mut self) -> Option<Result<Child>> {
        while self.page.as_slice().is_empty()
            && self.damaged.is_empty()
            && let Some(after) = self.next.take()
        {
            match self.holder.read(|unit| query::list_children(unit, self.parent, Some(&after), STEP)) {
                Ok(mut page) => {
                    page.records.retain(|child| child.0.extra().lineage.is_none_or(|lineage| !lineage.is_detached));
                    self.page = page.records.into_iter();
                    self.damaged = page.damaged;
                    self.next = page.next;
                }
                Err(error) => return Some(Err(error)),
            }
        }
        if let Some(id) = self.damaged.pop() {
            return Some(Err(Error::Damaged(id)));
        }
        self.page.next().map(Child::Stored).or_else(|| self.uncommitted.next().map(Child::Uncommitted)).map(Ok)
    }
}
