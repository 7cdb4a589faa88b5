//! The sets of schedules that programs declare.
//!
//! One cell has them all, so any two declarations conflict, and a schedule never comes to be in two sets.

use super::state;
use crate::rules::Unit;
use crate::store::{Address, Family, address};
use crate::task::{Definition, Name};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Declared {
    version: u64,
    names: BTreeSet<Name>,
}

/// Defines these schedules and removes the program's others, unless a later version has declared its own. Says
/// whether it did.
pub(crate) fn declare(unit: &mut Unit, program: &Name, version: u64, definitions: &[Definition]) -> Result<bool> {
    let cell = Address::all(Family::ScheduleSets);
    let mut sets: BTreeMap<Name, Declared> = unit.cells.get(cell.clone())?.unwrap_or_default();
    let old = sets.remove(program).unwrap_or_default();
    if old.version > version {
        return Ok(false);
    }
    let new = Declared { version, names: definitions.iter().map(|definition| definition.name.clone()).collect() };
    for (other, theirs) in &sets {
        if let Some(name) = theirs.names.intersection(&new.names).next() {
            return Err(Error::invalid(format!(
                "the schedule {name:?} is in the set of the program {other:?}; rename it, or take it out of that set first"
            )));
        }
    }

    // One read for all, so that a server need not be asked for each.
    let states: Vec<_> = old.names.union(&new.names).map(|name| address::schedule(name)).collect();
    unit.cells.get_all::<()>(&states)?;
    for name in old.names.difference(&new.names) {
        state::remove(unit, name)?;
    }
    for Definition { name, schedule, calendar, task } in definitions {
        state::define(unit, name, schedule, calendar, task)?;
    }
    if new != Declared::default() {
        sets.insert(program.clone(), new);
    }
    unit.cells.put_unless_default(cell, &sets).map(|()| true)
}
