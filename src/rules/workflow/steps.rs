//! Durable steps: a result for each name, in a cell of the task's own.

use crate::rules::Unit;
use crate::rules::life::end;
use crate::rules::upkeep::nodes;
use crate::store::address::{self, Owned};
use crate::task::record::Claim;
use crate::{Json, Result};

/// The step's result. If it has none, this fails unless the claim's holder could store one.
pub(crate) fn recall(unit: &mut Unit, claim: Claim, name: &str) -> Result<Option<Json>> {
    match unit.cells.get(address::owned(claim.id, Owned::Steps).item(name))? {
        None => nodes::writable(unit, claim).map(|_| None),
        stored => Ok(stored),
    }
}

pub(crate) fn store(unit: &mut Unit, claim: Claim, name: &str, result: &Json) -> Result<()> {
    let task = nodes::writable(unit, claim)?;
    unit.own_cells(task);
    end::note_progress(unit, task);
    unit.cells.put(address::owned(claim.id, Owned::Steps).item(name), result)
}
