//! Shared maps. Each change is stored at once, outside the transaction of any round.
//!
//! So a key that a round won with put-if-absent would outlive the child that it was to spawn for it,
//! if that round never committed. The entry therefore bears a [`Stamp`], for which the task has an
//! *open* cell until that work commits. While it is open, a later run of the task wins the key again.

use crate::rules::upkeep::nodes;
use crate::rules::{Task, Unit};
use crate::store::address::{self, Owned};
use crate::store::{Address, CellRange};
use crate::task::Name;
use crate::task::record::Claim;
use crate::{Json, Result, TaskId};
use serde::{Deserialize, Serialize};

/// A listing reads values, so with [`Limit::Shared`](crate::Limit::Shared) this bounds it to 32 MiB.
pub(crate) const PAGE: usize = 128;

#[derive(Clone, Debug)]
pub(crate) enum Scope {
    /// The tree that this task is in.
    Tree(TaskId),
    Named(Name),
}

pub(crate) enum Change {
    Put(Json),
    PutIfAbsent(Json),
    Swap { from: Option<Json>, to: Option<Json> },
    Remove,
}

/// One run of a handler. A round has several if an advisor proceeds again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub claim: Claim,
    pub number: u32,
}

/// Tells one call from every other, so that sending it again cannot apply it twice.
#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    /// A thread makes one call at a time, so each needs only its latest receipt kept.
    pub thread: u64,
    pub call: u64,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    value: Json,
    stamp: Option<Stamp>,
}

/// The work of one run between two commits.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    task: TaskId,
    claims: u32,
    run: u32,
    commits: u64,
}

impl Stamp {
    fn of(unit: &Unit, task: Task, run: u32) -> Self {
        Self { task: unit[task].id, claims: unit[task].claims, run, commits: unit[task].extra().commits }
    }

    fn open_cell(self) -> Address {
        address::owned(self.task, Owned::OpenStamps)
            .number(self.claims.into())
            .number(self.run.into())
            .number(self.commits)
    }
}

pub(crate) fn get(unit: &mut Unit, scope: &Scope, key: &str) -> Result<Option<Json>> {
    let (prefix, _) = locate(unit, scope)?;
    Ok(unit.cells.get::<Entry>(prefix.item(key))?.map(|entry| entry.value))
}

/// A page of the entries with keys above `after`, in order.
pub(crate) fn list(unit: &mut Unit, scope: &Scope, after: Option<&str>) -> Result<Vec<(String, Json)>> {
    let (prefix, _) = locate(unit, scope)?;
    let cells = unit.cells.list::<Entry>(page(&prefix, after))?;
    Ok(cells.into_iter().map(|(key, entry)| (key.item_under(&prefix).into(), entry.value)).collect())
}

/// Removes a page of the entries with keys above `after`. Returns where to go on, if there may be more.
pub(crate) fn clear(unit: &mut Unit, scope: &Scope, after: Option<&str>, by: Option<Run>) -> Result<Option<String>> {
    by.map(|run| nodes::writable(unit, run.claim)).transpose()?;
    let (prefix, _) = locate(unit, scope)?;
    let cells = unit.cells.list::<()>(page(&prefix, after))?;
    let next = cells.get(PAGE - 1).map(|(key, ())| key.item_under(&prefix).into());
    cells.into_iter().for_each(|(key, ())| unit.cells.delete(key));
    Ok(next)
}

/// Makes a change from outside any round. Says whether it took effect.
pub(crate) fn change(unit: &mut Unit, scope: &Scope, key: &str, change: &Change) -> Result<bool> {
    apply(unit, scope, key, change, None)
}

/// Makes a change for a round, and keeps a receipt if it took effect. Says whether it did.
pub(crate) fn change_in(
    unit: &mut Unit,
    run: Run,
    receipt: Receipt,
    scope: &Scope,
    key: &str,
    change: &Change,
) -> Result<bool> {
    let task = nodes::writable(unit, run.claim)?;
    let stamp = Stamp::of(unit, task, run.number);
    let changed = apply(unit, scope, key, change, Some(stamp))?;
    if changed {
        unit.own_cells(task);
        unit.cells.put(receipt_cell(run, receipt), &receipt.call)?;
    }
    Ok(changed)
}

/// Whether an earlier try of this call took effect.
pub(crate) fn has_receipt(unit: &mut Unit, run: Run, receipt: Receipt) -> Result<bool> {
    Ok(unit.cells.get(receipt_cell(run, receipt))? == Some(receipt.call))
}

/// The run's work is being committed, so the keys that it has won are won for good.
pub(crate) fn confirm(unit: &mut Unit, task: Task, run: u32) {
    let cell = Stamp::of(unit, task, run).open_cell();
    unit.cells.delete(cell);
}

fn apply(unit: &mut Unit, scope: &Scope, key: &str, change: &Change, mine: Option<Stamp>) -> Result<bool> {
    let (prefix, root) = locate(unit, scope)?;
    let cell = prefix.item(key);
    let old = unit.cells.get::<Entry>(cell.clone())?;
    let old_stamp = old.as_ref().and_then(|old| old.stamp);
    // Once anyone else has written to an entry, it is no longer the winner's to take back.
    let mut stamp = old_stamp.filter(|_| old_stamp == mine);
    let value = match change {
        Change::Put(value) => Some(value),
        Change::PutIfAbsent(value) if old.is_none() || is_abandoned(unit, old_stamp, mine)? => {
            stamp = mine;
            mine.map_or(Ok(()), |mine| unit.cells.put(mine.open_cell(), &()))?;
            Some(value)
        }
        Change::Swap { from, to } if from.as_ref() == old.as_ref().map(|old| &old.value) => to.as_ref(),
        Change::Remove if old.is_some() => None,
        _ => return Ok(false),
    };
    match value {
        Some(value) => {
            root.into_iter().for_each(|root| unit.own_cells(root));
            unit.cells.put(cell, &Entry { value: value.clone(), stamp })?;
        }
        None => unit.cells.delete(cell),
    }
    Ok(true)
}

/// Whether `stamp` is of an earlier run of the same task, whose work never committed.
fn is_abandoned(unit: &mut Unit, stamp: Option<Stamp>, mine: Option<Stamp>) -> Result<bool> {
    match stamp.zip(mine) {
        Some((stamp, mine)) if stamp.task == mine.task && stamp != mine => {
            Ok(unit.cells.get::<()>(stamp.open_cell())?.is_some())
        }
        _ => Ok(false),
    }
}

/// The prefix of the map's cells, and the root that owns them.
fn locate(unit: &mut Unit, scope: &Scope) -> Result<(Address, Option<Task>)> {
    match scope {
        Scope::Named(name) => Ok((address::shared_map(name), None)),
        Scope::Tree(id) => {
            let task = unit.named(*id)?;
            let root = unit.named(unit[task].root())?;
            Ok((address::owned(unit[root].id, Owned::Map), Some(root)))
        }
    }
}

fn page(prefix: &Address, after: Option<&str>) -> CellRange {
    CellRange::under(prefix.clone(), PAGE).after(after.map(|key| prefix.clone().item(key)))
}

fn receipt_cell(run: Run, receipt: Receipt) -> Address {
    address::owned(run.claim.id, Owned::MapReceipts).number(receipt.thread)
}
