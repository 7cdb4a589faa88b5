//! Claiming: take the first ready tasks of these kinds, as far as their limits allow.

use super::allowance::Allowance;
use super::groups::{self, Gate};
use super::merge::Merge;
use super::place::Shelf;
use super::{Transition, Unit, keys, nodes};
use crate::task::Name;
use crate::task::record::Phase;
use crate::{NodeId, Result, TaskId, TaskRecord};
use std::time::Duration;

/// After this many crashes a task runs alone on its node.
pub(super) const CRASHES_TO_ISOLATE: u8 = 3;

/// What a claimant can take.
#[derive(Debug)]
pub(crate) struct Appetite {
    pub kinds: Vec<Wanted>,
    /// How many tasks would start at once.
    pub free: usize,
    /// How many may be claimed ahead beyond those, for how much time, and in how many bytes.
    pub ahead: usize,
    pub time: Duration,
    pub bytes: usize,
    pub claimant: Claimant,
}

#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub kind: Name,
    /// How long its rounds take. Until that is known, none is claimed ahead.
    pub cost: Option<Duration>,
    /// The most rounds of it that the pool runs at once with what it holds now. `None` if callers on this
    /// node pull it by hand, since they may run all that they hold.
    pub runners: Option<usize>,
}

impl Wanted {
    pub(super) fn rounds_in(&self, time: Duration) -> usize {
        self.cost.map_or(0, |cost| usize::try_from(time.as_nanos() / cost.as_nanos().max(1)).unwrap_or(usize::MAX))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claimant {
    /// A pool, which never runs more than this many at once however many it holds.
    Pool { workers: usize },
    /// A caller, who may run all that it holds at once.
    Caller,
}

#[derive(Default)]
pub(crate) struct Claimed {
    /// Each with the index of its kind in the appetite.
    pub tasks: Vec<(usize, TaskRecord)>,
    /// The indexes of the kinds that have more tasks here than free slots, with how many may run at once.
    pub slots: Vec<(usize, usize)>,
    /// The one task must have the node to itself.
    pub alone: bool,
    /// The indexes of the kinds that have nothing more to give until they are stirred or a timer is due.
    pub dry: Vec<usize>,
    /// Tasks were moved aside, and behind them there may be more.
    pub again: bool,
}

/// Counts down the tasks of a claim that would start at once.
struct Seats {
    free: usize,
    /// By the index of the kind.
    slots: Vec<usize>,
}

impl Seats {
    fn new(appetite: &Appetite, allowances: &[Allowance]) -> Self {
        Self { free: appetite.free, slots: allowances.iter().map(|allowance| allowance.slots).collect() }
    }

    fn open_to(&self, kind: usize) -> usize {
        self.free.min(self.slots[kind])
    }

    /// Returns how many of these tasks get one.
    fn take(&mut self, kind: usize, tasks: usize) -> usize {
        let seated = tasks.min(self.open_to(kind));
        (self.free, self.slots[kind]) = (self.free - seated, self.slots[kind] - seated);
        seated
    }
}

pub(crate) fn claim(unit: &mut Unit, node: NodeId, appetite: &Appetite) -> Result<Claimed> {
    groups::fill_slots(unit)?;
    let allowances = Allowance::all(unit, node, appetite)?;
    let Picks { picked, dry } = pick(unit, appetite, &allowances)?;
    let candidates = unit.indexed(picked.iter().map(|&(_, id)| id))?;
    let mut claimed = Claimed { dry, ..Claimed::default() };
    let controls = picked.iter().map(|&(kind, _)| &allowances[kind].control);
    let mut gate = Gate::open(unit, candidates.iter().copied().zip(controls))?;
    let (mut kinds, mut taken) = (Vec::with_capacity(picked.len()), Vec::with_capacity(picked.len()));
    let (mut seats, mut counts, mut bytes) = (Seats::new(appetite, &allowances), vec![0; allowances.len()], 0);
    for (&(kind, _), task) in picked.iter().zip(candidates) {
        let (crashes, ahead) = (unit[task].more().crashes, seats.open_to(kind) == 0);
        let isolated = crashes >= CRASHES_TO_ISOLATE;
        let weight = unit[task].weight();
        // What cannot be taken stays first in line, so nothing behind it is taken either.
        if claimed.alone
            || (ahead && crashes > 0)
            || (bytes + weight > appetite.bytes
                && (ahead || (appetite.claimant == Claimant::Caller && !taken.is_empty())))
            || (isolated && !(taken.is_empty() && has_node_to_itself(unit, node, appetite)?))
        {
            claimed.dry.clear();
            // Its kind has no slot left, so another claim passes it by.
            claimed.again |= ahead && seats.free > 0;
            break;
        }
        if !gate.admits(unit, task, &allowances[kind].control)? {
            // It was counted against its kind's limits, which may be all that kept the next from being picked.
            claimed.dry.retain(|&dry| dry != kind);
            claimed.again = true;
            continue;
        }
        let now = unit.now;
        let record = &mut unit[task];
        (record.phase, record.claims, record.claimed_at) = (Phase::Running(node), record.claims.saturating_add(1), now);
        (claimed.alone, bytes, counts[kind]) = (isolated, bytes + weight, counts[kind] + 1);
        seats.take(kind, 1);
        unit.relay(Transition::Started, task);
        kinds.push(kind);
        taken.push(task);
    }
    let windows = gate.close(unit)?;
    for (index, (allowance, count)) in allowances.into_iter().zip(counts).enumerate() {
        if count > allowance.slots {
            claimed.slots.push((index, allowance.slots));
        }
        allowance.spend(unit, &appetite.kinds[index].kind, node, count, windows)?;
    }
    let records = unit.snapshots(&taken)?;
    unit.effects.claimed.extend(records.iter().filter_map(|record| record.0.claim()));
    claimed.tasks = kinds.into_iter().zip(records).collect();
    Ok(claimed)
}

struct Picks {
    /// Each with the index of its kind.
    picked: Vec<(usize, TaskId)>,
    dry: Vec<usize>,
}

/// The first ready tasks that fit the appetite.
fn pick(unit: &mut Unit, appetite: &Appetite, allowances: &[Allowance]) -> Result<Picks> {
    let shelves = appetite.kinds.iter().map(|wanted| keys::shelf(&wanted.kind, Shelf::Ready));
    let mut ready = Merge::open(unit, shelves.collect())?;
    let mut left: Vec<_> = allowances.iter().map(|allowance| allowance.tasks).collect();
    let (mut seats, mut time, mut ahead) = (Seats::new(appetite, allowances), appetite.time, appetite.ahead);
    let (mut picked, mut unsated) = (Vec::new(), None);
    while unsated.is_none()
        && let Some((kind, run)) = ready.next(unit)?
    {
        let wanted = &appetite.kinds[kind];
        let allowed = run.len.min(left[kind]) as usize;
        let seated = seats.take(kind, allowed);
        // What is claimed ahead may go back, and has then spent its rate for nothing.
        let rounds = if allowances[kind].control.limits.has_slow_rate() { 0 } else { wanted.rounds_in(time) };
        let queued = (allowed - seated).min(ahead).min(rounds);
        picked.extend(run.ids().take(seated + queued).map(|id| (kind, id)));
        (ahead, time) = (ahead - queued, time.saturating_sub(wanted.cost.unwrap_or_default() * queued as u32));
        left[kind] -= (seated + queued) as u64;
        if seated + queued < allowed && seats.free == 0 {
            unsated = Some(kind);
        } else if seated + queued < allowed || left[kind] == 0 {
            ready.close(kind);
        }
    }
    let dry = (0..left.len()).filter(|&kind| Some(kind) != unsated && !ready.has_more(kind)).collect();
    Ok(Picks { picked, dry })
}

fn has_node_to_itself(unit: &mut Unit, node: NodeId, appetite: &Appetite) -> Result<bool> {
    // A caller may always have something in hand, and waiting for it to have nothing could be for ever.
    Ok(appetite.claimant == Claimant::Caller || nodes::holding(unit, node)? == 0)
}
