//! How much of a kind its pause and its limits allow one claim to take.

use super::claim::{Appetite, Claimant, Wanted};
use super::control::{self, Control};
use super::shares::Shares;
use super::window::Window;
use super::{Unit, groups, keys};
use crate::task::Name;
use crate::{NodeId, Result};
use serde::{Deserialize, Serialize};

pub(super) struct Allowance {
    /// How many of the kind may be claimed now.
    pub tasks: u64,
    /// How many of those may run at once.
    pub slots: usize,
    pub control: Control,
    /// Under a limit across nodes: with this node's own share if it claims any.
    shares: Option<(Shares, Option<u64>)>,
    meter: Option<Meter>,
}

/// The state of a kind's rate limits.
#[derive(Default, Serialize, Deserialize)]
struct Meter {
    window: Window,
    /// Where the sweep of its groups' windows has got to.
    swept_to: Vec<u8>,
}

impl Allowance {
    /// One for each kind of the appetite.
    pub fn all(unit: &mut Unit, node: NodeId, appetite: &Appetite) -> Result<Vec<Self>> {
        let kinds: Vec<_> = appetite.kinds.iter().map(|wanted| wanted.kind.clone()).collect();
        control::fetch(unit, &kinds)?;
        appetite.kinds.iter().map(|wanted| Self::of(unit, node, appetite, wanted)).collect()
    }

    fn of(unit: &mut Unit, node: NodeId, appetite: &Appetite, wanted: &Wanted) -> Result<Self> {
        let control = control::get(unit, &wanted.kind)?;
        let (limits, mut allowance) =
            (control.limits, Self { tasks: u64::MAX, slots: usize::MAX, control, shares: None, meter: None });
        if control.paused {
            return Ok(Self { tasks: 0, ..allowance });
        }
        if limits.concurrency.is_some() || limits.concurrency_per_node.is_some() {
            allowance.keep_to_slots(Shares::read(unit, &wanted.kind)?, node, appetite, wanted);
        }
        if limits.rate.is_some() || limits.rate_per_group.is_some() {
            let meter = allowance.meter.insert(unit.cells.get(keys::meter(&wanted.kind))?.unwrap_or_default());
            let room = limits.rate.map_or(u64::MAX, |rate| meter.window.room(rate, unit.now).into());
            allowance.tasks = allowance.tasks.min(room);
        }
        Ok(allowance)
    }

    fn keep_to_slots(&mut self, shares: Shares, node: NodeId, appetite: &Appetite, wanted: &Wanted) {
        let (limits, here) = (self.control.limits, shares.held_by(node));
        let left = limits.concurrency.map_or(u64::MAX, |all| u64::from(all).saturating_sub(shares.of_others(node)));
        let ours = left.min(limits.concurrency_per_node.map_or(u64::MAX, u64::from));
        let share = match (appetite.claimant, wanted.runners) {
            (Claimant::Pool { workers }, Some(_)) if ours >= workers as u64 => Some(workers as u64),
            (Claimant::Pool { workers }, Some(runners)) => {
                self.slots = ours.saturating_sub(here.min(runners as u64)) as usize;
                let behind_each = wanted.rounds_in(appetite.time / workers as u32);
                self.tasks = self.slots.saturating_mul(behind_each.saturating_add(1)) as u64;
                Some(ours)
            }
            _ => {
                self.tasks = ours.saturating_sub(here);
                None
            }
        };
        self.shares = limits.concurrency.map(|_| (shares, share));
    }

    /// Counts `claims` against the kind's limits, after a claim that added this many windows of groups.
    pub fn spend(self, unit: &mut Unit, kind: &Name, node: NodeId, claims: usize, windows: usize) -> Result<()> {
        let limits = self.control.limits;
        if let Some((shares, share)) = self.shares.filter(|_| claims > 0) {
            shares.set(unit, kind, node, share)?;
        }
        let Some(mut meter) = self.meter else { return Ok(()) };
        let changed = claims > 0 || meter.window.was_rewound();
        if let Some(rate) = limits.rate {
            meter.window.add(rate, unit.now, claims as u32);
            if meter.window.room(rate, unit.now) == 0 {
                unit.effects.wake_by(meter.window.opens_at(rate));
            }
        }
        if let Some(rate) = limits.rate_per_group.filter(|_| claims > 0) {
            meter.swept_to = groups::sweep_windows(unit, kind, rate, &meter.swept_to, 2 * windows + 2)?;
        }
        if changed { unit.cells.put(keys::meter(kind), &meter) } else { Ok(()) }
    }
}
