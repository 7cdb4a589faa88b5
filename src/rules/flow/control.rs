//! Setting a kind's limits, and pausing it.

use crate::Result;
use crate::rules::jobs::{self, Job};
use crate::rules::unit::groups::Control;
use crate::rules::upkeep::damage;
use crate::rules::{Task, Unit};
use crate::store::{Index, Position, Scan, State, address};
use crate::task::record::Phase;
use crate::task::{Limits, Name};

pub(crate) fn set_paused(unit: &mut Unit, kind: &Name, paused: bool) -> Result<()> {
    let control = get(unit, kind)?;
    set(unit, kind, Control { paused, ..control })
}

pub(crate) fn set_limits(unit: &mut Unit, kind: &Name, limits: Limits) -> Result<()> {
    let mut control = get(unit, kind)?;
    let old = std::mem::replace(&mut control.limits, limits);
    if old.concurrency_per_group != limits.concurrency_per_group || old.rate_per_group != limits.rate_per_group {
        control.is_regrouping = true;
        jobs::add(unit, &Job::Regroup(kind.clone(), None))?;
    }
    // Claims store no quota while the kind has no limit, so none may outlast a change.
    if old.concurrency != limits.concurrency {
        unit.cells.delete(address::quotas(kind));
    }
    if old.rate.is_some() && limits.rate.is_none() {
        unit.cells.delete(address::rate_window(kind));
    }
    set(unit, kind, control)
}

/// Puts up to `limit` of the kind's tasks under its new limits on groups. Returns how many.
pub(crate) fn regroup(unit: &mut Unit, kind: &Name, after: Option<Position>, limit: usize) -> Result<usize> {
    let control = get(unit, kind)?;
    // Ready tasks meet the limits at their claim, but a strict group must have them in order.
    let states = [State::Running, State::Held, State::Deferred, State::ReadyInGroup];
    let states = if control.limits.keeps_groups_in_order() { &states[..] } else { &states[..3] };
    let entries = unit.scan(Scan::new(Index::States(Some(std::slice::from_ref(kind)), states), limit).after(after))?;
    for task in damage::load(unit, &entries)?.into_iter().flatten() {
        if unit[task].extra().group.is_some() {
            withdraw_slot(unit, task);
        }
    }
    match entries.get(limit - 1) {
        Some(last) => jobs::add(unit, &Job::Regroup(kind.clone(), Some(last.position)))?,
        None => {
            set(unit, kind, Control { is_regrouping: false, ..control })?;
            if unit.defers_jobs {
                // Claims may come before the job, and must find the most urgent tasks ready.
                super::wait_lists::reopen(unit, kind, None)?;
            }
            jobs::add(unit, &Job::ReopenGroups(kind.clone(), None))?;
        }
    }
    Ok(entries.len())
}

/// Turns down the units under way that have placed or claimed tasks of the kind, since a group's own limits change.
pub(super) fn note_group_change(unit: &mut Unit, kind: &Name) -> Result<()> {
    let control = get(unit, kind)?;
    set(unit, kind, Control { group_changes: control.group_changes.wrapping_add(1), ..control })
}

/// The group gives the task its standing again when the unit settles.
pub(super) fn withdraw_slot(unit: &mut Unit, task: Task) {
    unit[task].extra_mut().has_slot = false;
    if let Phase::Throttled(_) = unit[task].phase {
        unit[task].phase = Phase::Ready;
    }
}

pub(crate) fn get(unit: &mut Unit, kind: &Name) -> Result<Control> {
    unit.groups.read_kinds(&mut unit.cells, std::iter::once(kind))?;
    Ok(unit.groups.control(kind))
}

fn set(unit: &mut Unit, kind: &Name, control: Control) -> Result<()> {
    if get(unit, kind)? == control {
        return Ok(());
    }
    // What has moved so far did so under the old limits.
    unit.settle()?;
    unit.groups.set_control(kind, control);
    unit.defers_jobs = unit.overlaps();
    unit.effects.mark_claimable(kind);
    unit.cells.put_unless_default(address::control(kind), &control)
}
