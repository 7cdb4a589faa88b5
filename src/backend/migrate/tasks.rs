//! Copying the records.

use super::format1::cells::{Parts, Space};
use super::format1::index::{self, Indexed};
use super::format1::records::{self, Reader};
use super::format1::{MOST_BYTES, Source};
use crate::rules::jobs::{self, Job};
use crate::rules::upkeep::damage;
use crate::rules::{Task, Unit};
use crate::store::Key;
use crate::task::Name;
use crate::task::record::{Cancellation, End, Fields, Phase, Record, WaitOrder};
use crate::{Json, Result, guard};

/// Copies the next tasks of the listing. That has each kind's in submit order, in which groups give out their turns.
pub(super) fn copy_listed(unit: &mut Unit, old: &dyn Source, after: &[u8]) -> Result<Option<Key>> {
    let listed = index::next(old, Space::Listing, after)?;
    let mut found = records::read(old, listed.iter().map(|task| task.id))?;
    let mut whole = Vec::with_capacity(listed.len());
    let mut bytes = 0;
    let mut last = None;
    for task in listed {
        let kind = Parts::of(&task.key).name()?;
        let record = found.remove(&task.id).map(|found| found.record);
        match record.filter(|record| record.kind == kind && record.seq == task.seq) {
            Some(record) => {
                bytes = record.weight().saturating_add(bytes);
                whole.push(record);
            }
            None => insert_damaged(unit, &task, kind)?,
        }
        last = Some(task.key);
        if bytes >= MOST_BYTES {
            break;
        }
    }
    insert_all(unit, old, whole).map(|()| last)
}

pub(super) fn copy_inbox(unit: &mut Unit, old: &dyn Source) -> Result<()> {
    let inbox = old.inbox()?;
    let mut reader = Reader(&inbox);
    let mut whole = Vec::new();
    while !reader.0.is_empty() {
        let Ok(found) = reader.record() else {
            // No index has them, so nothing else is known of them.
            guard::warn(format_args!("the stored records of some tasks that had just been submitted are damaged"));
            break;
        };
        whole.push(found.record);
    }
    insert_all(unit, old, whole)
}

fn insert_all(unit: &mut Unit, old: &dyn Source, mut records: Vec<Record>) -> Result<()> {
    records::fetch_texts(old, &mut records)?;
    let mut retries_with_slots = Vec::new();
    for mut record in records {
        name_cancellation(&mut record);
        let is_retry_with_slot = record.extra().has_slot && matches!(record.phase, Phase::BackingOff(_));
        let task = unit.insert(record);
        if is_retry_with_slot {
            retries_with_slots.push(task);
        }
    }
    unit.settle()?;
    retries_with_slots.into_iter().for_each(|task| give_slot_back(unit, task));
    Ok(())
}

/// Format 1 did not tell one cancel from another. Each task gets its own here, and may then take its parent's.
fn name_cancellation(record: &mut Record) {
    let extra = record.extra();
    let is_in_tree = extra.lineage.is_some() || extra.children.is_some();
    let is_cancelled = extra.cancel_requested || record.end() == Some(End::Cancelled);
    if is_in_tree && is_cancelled {
        record.extra_mut().cancellation = Some(Cancellation(record.id.0));
    }
}

/// A strict group puts a task that is new to it on its wait list. But the rest were waiting for this one's retry.
fn give_slot_back(unit: &mut Unit, task: Task) {
    if unit[task].phase == Phase::Held(WaitOrder::BySubmit)
        && let Some(back_off) = unit[task].extra_mut().not_before.take()
    {
        unit[task].phase = Phase::BackingOff(back_off);
        unit[task].extra_mut().has_slot = true;
    }
}

/// Keeps the task as one that has failed, with what the listing knows of it.
fn insert_damaged(unit: &mut Unit, listed: &Indexed, kind: Name) -> Result<()> {
    let mut record = Record::from(Fields::new(listed.id, listed.seq, kind, Json::stored("null"), unit.now));
    record.phase = Phase::Ended(End::Failed, unit.now);
    // Its cells and its waiters may still be there.
    record.extra_mut().owns_cells = true;
    record.extra_mut().is_awaited = true;
    let task = unit.insert(record);
    let report = damage::note_damage(unit, task)?;
    guard::warn(format_args!("{report}"));
    jobs::add(unit, &Job::TellWaiters(listed.id))
}
