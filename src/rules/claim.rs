//! Claiming: take the first ready tasks of these kinds, as far as their limits allow.

use super::gate::{self, Gate};
use super::merge::Merge;
use super::place::{self, Shelf};
use super::window::Window;
use super::{Transition, Unit, control, groups, keys, nodes};
use crate::task::record::Phase;
use crate::task::{Limits, Name};
use crate::{NodeId, Result, TaskId, TaskRecord};
use serde::{Deserialize, Serialize};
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

/// The state of a kind's rate limits.
#[derive(Default, Serialize, Deserialize)]
struct Meter {
    window: Window,
    /// Where the sweep of its groups' windows has got to.
    swept_to: Vec<u8>,
}

struct Allowance {
    /// How many of the kind may be claimed now.
    tasks: u64,
    /// How many of those may run at once.
    slots: usize,
    limits: Limits,
    meter: Option<Meter>,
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
    let mut allowances = allowances(unit, node, appetite)?;
    let Picks { picked, dry } = pick(unit, appetite, &allowances)?;
    let candidates = unit.indexed(picked.iter().map(|&(_, id)| id))?;
    let mut claimed = Claimed { dry, ..Claimed::default() };
    let mut gate = Gate::open(unit, &candidates)?;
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
        if !gate.admits(unit, task)? {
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
    for (index, (allowance, count)) in allowances.iter_mut().zip(counts).enumerate() {
        meter(unit, &appetite.kinds[index].kind, allowance, count as u32, windows)?;
        if count > allowance.slots {
            claimed.slots.push((index, allowance.slots));
        }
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
        let cost = appetite.kinds[kind].cost;
        let allowed = run.len.min(left[kind]) as usize;
        let seated = seats.take(kind, allowed);
        let queued = (allowed - seated).min(ahead).min(rounds_in(time, cost));
        picked.extend(run.ids().take(seated + queued).map(|id| (kind, id)));
        (ahead, time) = (ahead - queued, time.saturating_sub(cost.unwrap_or_default() * queued as u32));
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

fn rounds_in(time: Duration, cost: Option<Duration>) -> usize {
    cost.map_or(0, |cost| usize::try_from(time.as_nanos() / cost.as_nanos().max(1)).unwrap_or(usize::MAX))
}

fn allowances(unit: &mut Unit, node: NodeId, appetite: &Appetite) -> Result<Vec<Allowance>> {
    let kinds: Vec<_> = appetite.kinds.iter().map(|wanted| wanted.kind.clone()).collect();
    control::fetch(unit, &kinds)?;
    appetite.kinds.iter().map(|wanted| allowance(unit, node, appetite, wanted)).collect()
}

fn allowance(unit: &mut Unit, node: NodeId, appetite: &Appetite, wanted: &Wanted) -> Result<Allowance> {
    let kind = &wanted.kind;
    let control = control::get(unit, kind)?;
    let limits = control.limits;
    if control.paused {
        return Ok(Allowance { tasks: 0, slots: 0, limits, meter: None });
    }
    let (mut tasks, mut slots) = (u64::MAX, usize::MAX);
    if limits.concurrency.is_some() || limits.concurrency_per_node.is_some() {
        let here = nodes::holding(unit, node, std::slice::from_ref(kind))?;
        let mut ours = limits.concurrency_per_node.map_or(u64::MAX, u64::from);
        if let Some(limit) = limits.concurrency {
            let tallies = unit.tallies(Some(std::slice::from_ref(kind)))?;
            let everywhere = tallies.get(kind).map_or(0, |tally| place::shelved(tally, &[Shelf::Running]));
            ours = ours.min(u64::from(limit).saturating_sub(everywhere.saturating_sub(here)));
        }
        // A pool may hold more than it has slots for, since it keeps to them. Others then count all that
        // it holds, which is never less than it runs.
        match (appetite.claimant, wanted.runners) {
            (Claimant::Pool { workers }, Some(_)) if ours >= workers as u64 => {}
            (Claimant::Pool { workers }, Some(runners)) => {
                slots = ours.saturating_sub(here.min(runners as u64)) as usize;
                let behind_each = rounds_in(appetite.time / workers as u32, wanted.cost);
                tasks = slots.saturating_mul(behind_each.saturating_add(1)) as u64;
            }
            _ => tasks = ours.saturating_sub(here),
        }
    }
    let mut meter = None;
    if limits.rate.is_some() || limits.rate_per_group.is_some() {
        let meter = meter.insert(unit.cells.get::<Meter>(keys::meter(kind))?.unwrap_or_default());
        tasks = limits.rate.map_or(tasks, |rate| tasks.min(meter.window.room(rate, unit.now).into()));
    }
    Ok(Allowance { tasks, slots, limits, meter })
}

/// Counts `claims` against the kind's rate, after a claim that wrote this many windows of groups.
fn meter(unit: &mut Unit, kind: &Name, allowance: &mut Allowance, claims: u32, windows: usize) -> Result<()> {
    let Some(meter) = &mut allowance.meter else { return Ok(()) };
    let changed = claims > 0 || meter.window.was_rewound();
    if let Some(rate) = allowance.limits.rate {
        meter.window.add(rate, unit.now, claims);
        if meter.window.room(rate, unit.now) == 0 {
            unit.effects.wake_by(meter.window.opens_at(rate));
        }
    }
    if let Some(rate) = allowance.limits.rate_per_group.filter(|_| claims > 0) {
        meter.swept_to = gate::sweep_windows(unit, kind, rate, &meter.swept_to, 2 * windows + 2)?;
    }
    if changed { unit.cells.put(keys::meter(kind), meter) } else { Ok(()) }
}

fn has_node_to_itself(unit: &mut Unit, node: NodeId, appetite: &Appetite) -> Result<bool> {
    // A caller may always have something in hand, and waiting for it to have nothing could be for ever.
    Ok(appetite.claimant == Claimant::Caller || nodes::holding_of_all_kinds(unit, node)? == 0)
}
