//! Telling parents of their children. Format 1 counted a whole tree on its root instead.

use super::format1::cells::{Parts, Space};
use super::format1::index::{self, Indexed};
use super::format1::{MOST_ITEMS, Source, records};
use crate::rules::workflow::{tree, wait};
use crate::rules::{Task, Unit};
use crate::store::Key;
use crate::task::record::{End, Lineage, Phase};
use crate::{Result, TaskId};

/// Counts the next children on their parents, each as an open subtree.
pub(super) fn count_children(unit: &mut Unit, old: &dyn Source, after: &[u8]) -> Result<Option<Key>> {
    let mut children = next_children(unit, old, after)?;
    let old_parents = records::read(old, children.iter().map(|&(parent, _)| parent))?;
    for (parent_id, indexed) in &children {
        // A purge that is under way has removed the parent.
        let Some(parent) = unit.find(*parent_id)? else { continue };
        let Some(mut child) = unit.find(indexed.id)? else { continue };
        if unit[child].parent().is_none() {
            child = put_under(unit, parent, child)?;
        }
        let is_detached = old_parents.get(parent_id).is_some_and(|parent| indexed.seq <= parent.era);
        if is_detached {
            unit[child].extra_mut().lineage.iter_mut().for_each(|lineage| lineage.is_detached = true);
        }
        if was_cancelled_with(unit, parent, child) {
            unit[child].extra_mut().cancellation = unit[parent].extra().cancellation;
        }
        let is_waited_for = unit[child].end().is_none() && !is_detached;
        let counts = unit[parent].extra_mut().children.get_or_insert_default();
        counts.open_subtrees += 1;
        counts.live += u64::from(is_waited_for);
    }
    Ok(children.pop().map(|(_, last)| last.key))
}

/// Closes the subtrees that have ended among the next children's. All children must have been counted.
pub(super) fn close_subtrees(unit: &mut Unit, old: &dyn Source, after: &[u8]) -> Result<Option<Key>> {
    let mut last = None;
    for (parent, indexed) in next_children(unit, old, after)? {
        if let Some(child) = unit.find(indexed.id)? {
            tree::close_subtrees(unit, child)?;
        }
        // Its last live child may have turned out to be damaged.
        if let Some(parent) = unit.find(parent)? {
            wait::wake_if_joined(unit, parent)?;
        }
        last = Some(indexed.key);
        // Each child may load many ancestors.
        if unit.size() > 4 * MOST_ITEMS {
            break;
        }
    }
    Ok(last)
}

/// Each with its parent's id. Both are loaded.
fn next_children(unit: &mut Unit, old: &dyn Source, after: &[u8]) -> Result<Vec<(TaskId, Indexed)>> {
    let with_parent = |child: Indexed| Ok((TaskId(Parts::of(&child.key).number()?), child));
    let children: Vec<_> =
        index::next(old, Space::Children, after)?.into_iter().map(with_parent).collect::<Result<_>>()?;
    unit.fetch(children.iter().flat_map(|(parent, child)| [*parent, child.id]))?;
    Ok(children)
}

/// Gives a damaged task its parent back. The index takes a task's parent only when the task is new to it.
fn put_under(unit: &mut Unit, parent: Task, child: Task) -> Result<Task> {
    let mut record = unit[child].clone();
    record.extra_mut().lineage = Some(Lineage::under(&unit[parent]));
    unit.remove(child);
    unit.insert_again(record)
}

/// A child that ended before its parent may have been cancelled by itself, so a requeue must not bring it back.
fn was_cancelled_with(unit: &Unit, parent: Task, child: Task) -> bool {
    let Phase::Ended(End::Cancelled, parent_ended) = unit[parent].phase else { return false };
    match unit[child].phase {
        Phase::Ended(End::Cancelled, ended) => ended >= parent_ended,
        _ => unit[child].extra().cancel_requested,
    }
}
