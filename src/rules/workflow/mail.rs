//! Messages to tasks.

use super::wait;
use crate::rules::{Task, Unit};
use crate::store::address::{self, Owned};
use crate::store::{Address, CellRange};
use crate::task::Status;
use crate::task::record::Mail;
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
    pub fn count_on(&self, mail: &mut Mail) -> usize {
        let first_new = mail.offered.min(self.offered);
        mail.read += self.taken.len() as u64;
        mail.announced = mail.announced.max(self.offered);
        mail.offered = self.offered;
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
    let cells = unit.cells.list(CellRange::under(address::owned(id, Owned::Mail), usize::MAX))?;
    let messages = cells.into_iter().map(|(address, message)| (address.last_number(), message));
    Ok(messages.take_while(|(number, _)| *number < below).collect())
}

pub(crate) fn deliver(unit: &mut Unit, task: Task, message: &Json) -> Result<()> {
    let (id, number) = (unit[task].id, unit[task].extra().mail.sent);
    unit.cells.put(address_of(id, number), message)?;
    let extra = unit[task].extra_mut();
    extra.mail.sent = number + 1;
    extra.owns_cells = true;
    wait::wake_if_notified(unit, task)
}

pub(crate) fn commit(unit: &mut Unit, task: Task, reading: &Reading) {
    let id = unit[task].id;
    reading.taken.iter().for_each(|&number| unit.cells.delete(address_of(id, number)));
    let left = reading.count_on(&mut unit[task].extra_mut().mail);
    if left > 0 {
        unit.effects.mail_left.push((id, left));
    }
}

fn address_of(id: TaskId, number: u64) -> Address {
    address::owned(id, Owned::Mail).number(number)
}
