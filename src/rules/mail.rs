//! Messages to tasks.

use super::keys::{self, Owned};
use super::unit::Task;
use super::{Unit, wait};
use crate::store::Key;
use crate::task::Status;
use crate::{Json, Result, TaskId};
use std::ops::Range;

/// Stores a message from outside. Returns the task's status before it.
pub(crate) fn notify(unit: &mut Unit, id: TaskId, message: &Json) -> Result<Status> {
    let task = unit.named(id)?;
    let status = Status::of(unit[task].phase);
    deliver(unit, task, message).map(|()| status)
}

/// The messages with these numbers.
pub(crate) fn read(unit: &mut Unit, id: TaskId, numbers: Range<u64>) -> Result<Vec<Json>> {
    let keys: Vec<_> = numbers.map(|number| key(id, number)).collect();
    // They go only when a round commits, so a holder that misses one has lost its task.
    unit.cells.get_all(&keys)?.into_iter().map(|message| message.ok_or(crate::Error::LeaseLost(id))).collect()
}

/// The messages that no committed round has read.
pub(crate) fn unread(unit: &mut Unit, id: TaskId) -> Result<Vec<Json>> {
    let task = unit.named(id)?;
    let mail = unit[task].more().mail;
    let keys: Vec<_> = (mail.read..mail.sent).map(|number| key(id, number)).collect();
    Ok(unit.cells.get_all(&keys)?.into_iter().flatten().collect())
}

pub(super) fn deliver(unit: &mut Unit, task: Task, message: &Json) -> Result<()> {
    let (id, number) = (unit[task].id, unit[task].more().mail.sent);
    unit.cells.put(key(id, number), message)?;
    let more = unit[task].more_mut();
    (more.mail.sent, more.owns_cells) = (number + 1, true);
    wait::wake_if_notified(unit, task)
}

pub(super) fn mark_read(unit: &mut Unit, task: Task, below: u64) {
    let id = unit[task].id;
    let from = std::mem::replace(&mut unit[task].more_mut().mail.read, below);
    (from..below).for_each(|number| unit.cells.delete(key(id, number)));
}

fn key(id: TaskId, number: u64) -> Key {
    keys::owned(id, Owned::Mail).number(number)
}
