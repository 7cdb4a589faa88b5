//! How much of a kind its pause and its limits allow one claim to take.
//!
//! A pool may hold more tasks than it has slots for, since it never runs more at once than its *quota*. It stores
//! that with each claim, so that other nodes need not count all that it holds.

use super::demand::{Claimant, Demand, Room, Wanted};
use crate::rules::Unit;
use crate::rules::unit::window::Window;
use crate::store::{Index, Scan, State, address};
use crate::task::{Limits, Name};
use crate::{NodeId, Result};
use std::collections::BTreeMap;

type ByNode = BTreeMap<NodeId, usize>;

pub(super) struct Budget {
    pub room: Room,
    pub limits: Limits,
    /// What to store if the claim takes any, unless that is stored already.
    new_quotas: Option<ByNode>,
    /// The window of the kind's rate, as it is stored.
    window: Option<Window>,
}

impl Budget {
    /// The kind must have been read.
    pub fn of(unit: &mut Unit, node: NodeId, demand: &Demand, wanted: &Wanted) -> Result<Self> {
        let control = unit.groups.control(&wanted.kind);
        let limits = control.limits;
        let room = Room { tasks: usize::MAX, slots: usize::MAX, cost: wanted.cost };
        let mut budget = Self { room, limits, new_quotas: None, window: None };
        if control.paused || control.is_regrouping {
            budget.room.tasks = 0;
            return Ok(budget);
        }
        if limits.concurrency.is_some() || limits.concurrency_per_node.is_some() {
            budget.keep_to_slots(unit, node, demand, wanted)?;
        }
        if let Some(rate) = limits.rate {
            let window: Window = unit.cells.get(address::rate_window(&wanted.kind))?.unwrap_or_default();
            // Another node's later claim must not look as if the clock had been set back.
            unit.now = unit.latest_time()?;
            budget.room.tasks = budget.room.tasks.min(window.clone().room(rate, unit.now) as usize);
            budget.window = Some(window);
        }
        // What is claimed ahead may go back, and has then spent its rate for nothing.
        if limits.has_slow_rate() {
            budget.room.cost = None;
        }
        Ok(budget)
    }

    fn keep_to_slots(&mut self, unit: &mut Unit, node: NodeId, demand: &Demand, wanted: &Wanted) -> Result<()> {
        // Claims of the kind conflict over this cell, so what they count below holds.
        let stored: ByNode = unit.cells.get(address::quotas(&wanted.kind))?.unwrap_or_default();
        let mut holdings = holdings(unit, &wanted.kind)?;
        let held_here = holdings.remove(&node).unwrap_or(0);
        let used_by = |(other, &held): (&NodeId, &usize)| stored.get(other).map_or(held, |&quota| held.min(quota));
        let used_elsewhere: usize = holdings.iter().map(used_by).sum();
        let left = self.limits.concurrency.map_or(usize::MAX, |all| (all as usize).saturating_sub(used_elsewhere));
        let ours = left.min(self.limits.concurrency_per_node.map_or(usize::MAX, |slots| slots as usize));

        let quota = match (demand.claimant, wanted.runners) {
            (Claimant::Pool { workers }, Some(_)) if ours >= workers => Some(workers),
            (Claimant::Pool { workers }, Some(runners)) => {
                let behind_each = self.room.rounds_in(demand.time / workers as u32);
                self.room.slots = ours.saturating_sub(held_here.min(runners));
                self.room.tasks = self.room.slots.saturating_mul(behind_each.saturating_add(1));
                Some(ours)
            }
            _ => {
                self.room.tasks = ours.saturating_sub(held_here);
                None
            }
        };
        let must_store = stored.get(&node).copied() != quota || unit.overlaps();
        if self.limits.concurrency.is_some() && must_store {
            let others = stored.into_iter().filter(|(other, _)| holdings.contains_key(other));
            self.new_quotas = Some(others.chain(quota.map(|quota| (node, quota))).collect());
        }
        Ok(())
    }

    /// Counts this many claims against the kind's limits.
    pub fn spend(self, unit: &mut Unit, kind: &Name, claims: usize) -> Result<()> {
        if let Some(quotas) = self.new_quotas.filter(|_| claims > 0) {
            unit.cells.put(address::quotas(kind), &quotas)?;
        }
        let Some((stored, rate)) = self.window.zip(self.limits.rate) else { return Ok(()) };
        let mut window = stored.clone();
        let room = window.room(rate, unit.now) as usize;
        window.add(rate, unit.now, claims as u32);
        if room <= claims {
            unit.effects.wake_by(window.opens_at(rate));
        }
        if window == stored { Ok(()) } else { unit.cells.put(address::rate_window(kind), &window) }
    }
}

/// How many tasks of the kind each node has claimed.
fn holdings(unit: &mut Unit, kind: &Name) -> Result<ByNode> {
    let running =
        unit.scan(Scan::new(Index::States(Some(std::slice::from_ref(kind)), &[State::Running]), usize::MAX))?;
    let by_node = running.chunk_by(|a, b| a.position.rank == b.position.rank);
    Ok(by_node.map(|tasks| (NodeId(tasks[0].position.rank), tasks.len())).collect())
}
