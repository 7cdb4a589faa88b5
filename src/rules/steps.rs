//! Durable steps: a result for each name, in a cell of the task's own.

use super::keys::{self, Owned};
use super::{Unit, life, round};
use crate::store::Key;
use crate::task::record::{Claim, Seq};
use crate::{Json, Result, TaskId};

/// The step's result. If it has none, this fails unless the claim's holder could store one.
pub(crate) fn recall(unit: &mut Unit, claim: Claim, era: Seq, name: &str) -> Result<Option<Json>> {
    match unit.cells.get(key(claim.id, era, name))? {
        None => round::writable(unit, claim).map(|_| None),
        stored => Ok(stored),
    }
}

pub(crate) fn store(unit: &mut Unit, claim: Claim, name: &str, result: &Json) -> Result<()> {
    let task = round::writable(unit, claim)?;
    unit.own_cells(task);
    life::note_progress(unit, task);
    unit.cells.put(key(claim.id, unit[task].more().era, name), result)
}

fn key(id: TaskId, era: Seq, name: &str) -> Key {
    keys::owned(id, Owned::Steps).number(era.0).bytes(name.as_bytes())
}
