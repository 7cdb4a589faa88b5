//! Where a group runs one task at a time, the task with the slot carries the next few of the line, its
//! *followers*. The slot then passes from record to record, and the group's cell is left alone.
//!
//! They go back to the line whenever that would not be the whole story: when a task joins or leaves
//! anywhere near them, or the limits change.

use super::chunk::{Chunk, Entry, Move};
use super::limits_of;
use super::table::Group;
use crate::rules::{Task, Unit};
use crate::task::Limits;
use crate::{Result, TaskId};
use std::mem::take;

pub(super) const MOST: usize = if cfg!(test) { 3 } else { 15 };

/// The tasks that are to get a slot, each with its followers.
pub(super) type Next = Vec<(TaskId, Chunk)>;

pub(super) fn are_taken(limits: Limits) -> bool {
    limits.keeps_groups_in_order() && limits.rate_per_group.is_none()
}

/// Has a task that is losing its slot leave its followers with its group.
#[inline]
pub(crate) fn leave_behind(unit: &mut Unit, task: Task) {
    if !unit[task].more().followers.is_empty()
        && let Some(group) = unit[task].more().group.clone()
    {
        let (kind, followers) = (unit[task].kind.clone(), take(&mut unit[task].more_mut().followers));
        unit.groups.stir(&kind, &group).followers = Chunk(followers.into_vec());
    }
}

/// Gives the slot to the first follower in each of these groups where nothing else has happened, and
/// takes those groups from the list.
pub(super) fn hand_on(unit: &mut Unit, groups: &mut Vec<usize>) -> Result<Next> {
    let mut next = Vec::with_capacity(groups.len());
    for index in take(groups) {
        let Group { followers, moves, is_read, .. } = &unit.groups.all[index];
        if followers.0.is_empty() || *is_read || !moves.is_empty() || !are_taken(limits_of(unit, index)?) {
            groups.push(index);
            continue;
        }
        let mut followers = take(&mut unit.groups.all[index].followers);
        next.push((followers.pop()?.id(), followers));
    }
    Ok(next)
}

/// Has the followers in these groups join the line again, unless they can stay with their task.
pub(super) fn recall(unit: &mut Unit, groups: &[usize]) -> Result<()> {
    let mut sought = Vec::new();
    for &index in groups {
        let Group { state, moves, .. } = &unit.groups.all[index];
        let (is_held, is_near) = (state.slots > 0, moves.iter().any(|(entry, _)| state.line.is_in_front(*entry)));
        if !state.party.0.is_empty() && (!is_held || is_near || !are_taken(limits_of(unit, index)?)) {
            let party = take(&mut unit.groups.all[index].state.party);
            if is_held {
                sought.extend(party.entries()?.into_iter().map(|entry| (index, entry.id())));
            }
        }
    }
    unit.fetch(sought.iter().map(|(_, id)| *id))?;
    for (index, id) in sought {
        let Some(task) = unit.find(id)? else { continue };
        // One that has run may be in another group by now.
        if unit[task].more().group.as_ref() == Some(&unit.groups.all[index].name) {
            leave_behind(unit, task);
        }
    }
    for &index in groups {
        let Group { followers, moves, .. } = &mut unit.groups.all[index];
        // What the unit has done to them since comes after this.
        moves.insert_many(0, take(followers).entries()?.into_iter().map(|entry| (entry, Move::Join)));
    }
    Ok(())
}

/// Adds the tasks that were called from their lines to `next`, as holders of slots or as their followers.
pub(super) fn gather(unit: &mut Unit, mut called: Vec<(usize, Entry)>, next: &mut Next) -> Result<()> {
    called.sort_by_key(|(group, _)| *group);
    for party in called.chunk_by(|a, b| a.0 == b.0) {
        let (index, entries) = (party[0].0, party.iter().map(|(_, entry)| *entry));
        if party.len() > 1 && are_taken(limits_of(unit, index)?) {
            let mut followers = Chunk::of(entries)?;
            unit.groups.all[index].state.party = followers.clone();
            next.push((followers.pop()?.id(), followers));
        } else {
            next.extend(entries.map(|entry| (entry.id(), Chunk::default())));
        }
    }
    Ok(())
}
