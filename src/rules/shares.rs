//! How many of a kind's slots each node uses.
//!
//! A pool may hold more tasks than it has slots for, since it never runs more at once than its *share*.
//! It stores that with each claim, so that other nodes need not count all that it holds.

use super::place::Shelf;
use super::runs::{Run, RunCell};
use super::{Unit, keys};
use crate::store::Walk;
use crate::{NodeId, Result};
use std::collections::BTreeMap;

pub(super) struct Shares {
    stored: BTreeMap<NodeId, u64>,
    /// How many tasks each node has claimed.
    holdings: BTreeMap<NodeId, u64>,
}

impl Shares {
    pub fn read(unit: &mut Unit, kind: &str) -> Result<Self> {
        unit.settle()?;
        let mut holdings = BTreeMap::new();
        for cell in unit.cells.walk::<RunCell>(Walk::under(keys::shelf(kind, Shelf::Running), usize::MAX))? {
            let run = Run::from_cell(cell);
            *holdings.entry(NodeId(run.order())).or_default() += run.len;
        }
        Ok(Self { stored: unit.cells.get(keys::shares(kind))?.unwrap_or_default(), holdings })
    }

    pub fn held_by(&self, node: NodeId) -> u64 {
        self.holdings.get(&node).copied().unwrap_or(0)
    }

    /// The most that all the other nodes run at once.
    pub fn of_others(&self, node: NodeId) -> u64 {
        let others = self.holdings.iter().filter(|(other, _)| **other != node);
        others.map(|(other, &held)| self.stored.get(other).map_or(held, |&share| held.min(share))).sum()
    }

    /// Stores the share of a node that has just claimed. With `None`, it may run all that it holds.
    pub fn set(mut self, unit: &mut Unit, kind: &str, node: NodeId, share: Option<u64>) -> Result<()> {
        if self.stored.get(&node).copied() == share {
            return Ok(());
        }
        self.stored.retain(|other, _| *other != node && self.holdings.contains_key(other));
        self.stored.extend(share.map(|share| (node, share)));
        unit.cells.put(keys::shares(kind), &self.stored)
    }
}

/// Claims store no share while the kind has no limit, so none may outlast a change of limits.
pub(super) fn forget(unit: &mut Unit, kind: &str) {
    unit.cells.delete(keys::shares(kind));
}
