//! Messages to tasks.

use super::keys::{self, Owned};
use super::unit::Task;
use super::{Unit, wait};
use crate::store::{Key, Walk};
use crate::task::Status;
use crate::task::record::Rare;
use crate::{Json, Result, TaskId};
use std::collections::BTreeSet;

/// What a round has done with its task's mail. Messages go by their numbers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    /// It was offered the unread messages below this.
    pub offered: u64,
    pub taken: BTreeSet<u64>,
}

impl Reading {
    /// Counts it on a record. Returns how many messages it is the first to have left unread.
    pub fn count_on(&self, record: &mut Rare) -> usize {
        // Format 1 read mail only in order, and kept no other mark of it.
        let first_new = record.mail_offered.max(record.mail.read).min(self.offered);
        record.mail.read += self.taken.len() as u64;
        record.mail.announced = record.mail.announced.max(self.offered);
        record.mail_offered = self.offered;
        (self.offered - first_new) as usize - self.taken.range(first_new..).count()
    }
}

/// Stores a message from outside. Returns the task's status before it.
pub(crate) fn notify(unit: &mut Unit, id: TaskId, message: &Json) -> Result<Status> {
    let task = unit.named(id)?;
    let status = Status::of(unit[task].phase);
    deliver(unit, task, message).map(|()| status)
}

/// The messages with numbers below this that no committed round has read, each with its number.
pub(crate) fn unread(unit: &mut Unit, id: TaskId, below: u64) -> Result<Vec<(u64, Json)>> {
    unit.named(id)?;
    let walk = Walk { to: key(id, below), ..Walk::under(keys::owned(id, Owned::Mail), usize::MAX) };
    Ok(unit.cells.walk(walk)?.into_iter().map(|(key, message)| (key.last_number(), message)).collect())
}

pub(super) fn deliver(unit: &mut Unit, task: Task, message: &Json) -> Result<()> {
    let (id, number) = (unit[task].id, unit[task].more().mail.sent);
    unit.cells.put(key(id, number), message)?;
    let more = unit[task].more_mut();
    (more.mail.sent, more.owns_cells) = (number + 1, true);
    wait::wake_if_notified(unit, task)
}

pub(super) fn commit(unit: &mut Unit, task: Task, reading: &Reading) {
    let id = unit[task].id;
    reading.taken.iter().for_each(|&number| unit.cells.delete(key(id, number)));
    let left = reading.count_on(unit[task].more_mut());
    if left > 0 {
        unit.effects.mail_left.push((id, left));
    }
}

fn key(id: TaskId, number: u64) -> Key {
    keys::owned(id, Owned::Mail).number(number)
}
