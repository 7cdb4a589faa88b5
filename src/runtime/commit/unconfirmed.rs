//! Transitions that may have been stored. Listeners hear them once a later unit of work has found that they were.

use crate::rules::life::submit;
use crate::rules::{Effects, Unit};
use crate::runtime::observers::Observers;
use crate::{Result, TaskId};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Unconfirmed(pub Mutex<Vec<(Proof, Effects)>>);

/// What will show whether a write was stored.
#[derive(Clone, Copy)]
pub(crate) enum Proof {
    /// The store finds out what became of its last commit that was in doubt.
    DoubtfulCommit,
    /// The user's transaction has left this receipt under this task. It has the write lock until it ends.
    Receipt(TaskId, u64),
}

impl Unconfirmed {
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Announces what was stored, and forgets the rest. It comes first in a unit, so that listeners hear in order.
    pub fn confirm(&self, unit: &mut Unit, observers: &Observers) -> Result<()> {
        let mut list = self.0.lock();
        let was_stored = list.iter().map(|(proof, _)| match *proof {
            Proof::DoubtfulCommit => Ok(unit.situation.doubtful_commit_was_stored),
            Proof::Receipt(id, number) => submit::take_receipt(unit, id, number),
        });
        let was_stored = was_stored.collect::<Result<Vec<_>>>()?;
        for ((_, mut effects), _) in list.drain(..).zip(was_stored).filter(|(_, was_stored)| *was_stored) {
            observers.announce(&mut effects);
        }
        Ok(())
    }
}
