//! What operators set for a kind: its limits, and whether it is paused.

use super::chores::{self, Chore};
use super::unit::Task;
use super::{Unit, keys, shares};
use crate::Result;
use crate::task::{Limits, Name};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Control {
    pub paused: bool,
    pub limits: Limits,
    /// Changes with the limits on groups. A slot that was given under another revision is given again.
    pub revision: u64,
}

pub(crate) fn set_paused(unit: &mut Unit, kind: &Name, paused: bool) -> Result<()> {
    let control = get(unit, kind)?;
    set(unit, kind, Control { paused, ..control })
}

pub(crate) fn set_limits(unit: &mut Unit, kind: &Name, limits: Limits) -> Result<()> {
    let mut control = get(unit, kind)?;
    let old = std::mem::replace(&mut control.limits, limits);
    if (old.concurrency_per_group, old.rate_per_group) != (limits.concurrency_per_group, limits.rate_per_group) {
        control.revision += 1;
        chores::add(unit, &Chore::Refile(kind.clone(), None))?;
    }
    if old.concurrency != limits.concurrency {
        shares::forget(unit, kind);
    }
    set(unit, kind, control)
}

#[inline]
pub(crate) fn get(unit: &mut Unit, kind: &Name) -> Result<Control> {
    if let Some(control) = unit.controls.get(kind) {
        return Ok(*control);
    }
    fetch(unit, std::slice::from_ref(kind))?;
    Ok(unit.controls.get(kind).copied().unwrap_or_default())
}

#[inline]
pub(super) fn of(unit: &mut Unit, task: Task) -> Result<Control> {
    unit.controls.get(&unit[task].kind).copied().map_or_else(|| get(unit, &unit[task].kind.clone()), Ok)
}

/// Reads these kinds' controls at once, so that getting each needs no read.
pub(super) fn fetch(unit: &mut Unit, kinds: &[Name]) -> Result<()> {
    let kinds: Vec<_> = kinds.iter().filter(|&kind| !unit.controls.contains_key(kind)).collect();
    let keys: Vec<_> = kinds.iter().map(|kind| keys::control(kind)).collect();
    let found = unit.cells.get_all(&keys)?.into_iter().map(Option::unwrap_or_default);
    unit.controls.extend(kinds.into_iter().cloned().zip(found));
    Ok(())
}

fn set(unit: &mut Unit, kind: &Name, control: Control) -> Result<()> {
    if unit.controls.insert(kind.clone(), control) == Some(control) {
        return Ok(());
    }
    unit.effects.stir(kind);
    unit.cells.put(keys::control(kind), &control)
}
