//! Claiming: take the first ready tasks of these kinds, as far as their limits allow.

use super::allowance::Allowance;
use super::groups::{self, Gate};
use super::isolation::{self, Admission, must_run_alone};
use super::merge::Merge;
use super::place::Shelf;
use super::{STEP, Task, Transition, Unit, keys};
use crate::task::Name;
use crate::task::record::{Phase, Timer};
use crate::{NodeId, Result, TaskId, TaskRecord};
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::Duration;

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

#[derive(Clone, Debug, Default)]
pub(crate) struct Wanted {
    pub kind: Name,
    /// How long its rounds take. Until that is known, none is claimed ahead.
    pub cost: Option<Duration>,
    /// The most rounds of it that the pool runs at once with what it holds now. `None` if callers on this
    /// node pull it by hand, since they may run all that they hold.
    pub runners: Option<usize>,
    /// Tasks that this node leaves to others for now.
    pub pass_by: FxHashSet<TaskId>,
    /// The groups that this node is resting, each with how much longer.
    pub resting: FxHashMap<Name, Duration>,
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
    /// The last task must have the node to itself.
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
    let Some(Choice { picks: Picks { picked, dry }, candidates, admission }) =
        choose(unit, node, appetite, &allowances)?
    else {
        return Ok(Claimed { again: true, ..Claimed::default() });
    };
    let mut claimed = Claimed { dry, ..Claimed::default() };
    let controls = picked.iter().map(|&(kind, _)| &allowances[kind].control);
    let mut gate = Gate::open(unit, candidates.iter().copied().zip(controls))?;
    let (mut kinds, mut taken) = (Vec::with_capacity(picked.len()), Vec::with_capacity(picked.len()));
    let (mut seats, mut counts, mut bytes) = (Seats::new(appetite, &allowances), vec![0; allowances.len()], 0);
    for (&(kind, _), task) in picked.iter().zip(candidates) {
        let is_ahead = seats.open_to(kind) == 0;
        let isolated = must_run_alone(&unit[task]);
        let weight = unit[task].weight();
        let must_start_at_once = unit[task].more().crashes > 0;
        let is_bounded = is_ahead || (appetite.claimant == Claimant::Caller && !taken.is_empty());
        let is_too_large = is_bounded && bytes + weight > appetite.bytes;
        let is_too_late = isolated && admission == Admission::First && !taken.is_empty();
        // What cannot be taken stays first in line, so nothing behind it is taken either.
        if claimed.alone || (is_ahead && must_start_at_once) || is_too_large || is_too_late {
            claimed.dry.clear();
            // With workers free, another claim may get past it.
            claimed.again |= (is_ahead || is_too_late) && seats.free > 0;
            break;
        }
        if !gate.admits(unit, task, &allowances[kind].control)? {
            // It was counted against its kind's limits, which may be all that kept the next from being picked.
            claimed.dry.retain(|&dry| dry != kind);
            claimed.again = true;
            continue;
        }
        if isolated && admission == Admission::Anywhere {
            isolation::note_draining(unit, node, unit[task].id)?;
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

struct Choice {
    picks: Picks,
    /// The records of the picked tasks.
    candidates: Vec<Task>,
    admission: Admission,
}

/// Picks again and again until no task is among the picks that this node may not take. Returns `None` if
/// it has set a step's worth of tasks aside on the way.
fn choose(unit: &mut Unit, node: NodeId, appetite: &Appetite, allowances: &[Allowance]) -> Result<Option<Choice>> {
    let mut isolated_elsewhere = FxHashSet::default();
    let mut set_aside = 0;
    while set_aside < STEP {
        let picks = pick(unit, appetite, allowances, &isolated_elsewhere)?;
        let candidates = unit.indexed(picks.picked.iter().map(|&(_, id)| id))?;

        let mut each = picks.picked.iter().map(|&(kind, _)| &appetite.kinds[kind]).zip(&candidates);
        if let Some((wanted, &task)) = each.find(|&(wanted, &task)| rest_left(unit, wanted, task).is_some()) {
            set_aside += set_resting_groups_aside(unit, wanted, task)?;
            continue;
        }

        let isolated = candidates.iter().filter(|&&task| must_run_alone(&unit[task]));
        let isolated: Vec<_> = isolated.map(|&task| unit[task].id).collect();
        // A caller may always have something in hand, so waiting for it to have nothing could be for ever.
        let admission = match appetite.claimant {
            Claimant::Pool { .. } if !isolated.is_empty() => isolation::admission(unit, node)?,
            _ => Admission::First,
        };
        if admission != Admission::Nowhere {
            return Ok(Some(Choice { picks, candidates, admission }));
        }
        isolated_elsewhere.extend(isolated);
    }
    Ok(None)
}

#[inline]
fn rest_left(unit: &Unit, wanted: &Wanted, task: Task) -> Option<Duration> {
    wanted.resting.get(unit[task].more().group.as_ref()?).copied()
}

/// Has `met`, and the like among the kind's first ready tasks, wait until their groups' rests are over.
/// Returns how many.
fn set_resting_groups_aside(unit: &mut Unit, wanted: &Wanted, met: Task) -> Result<usize> {
    let first = Merge::open(unit, vec![keys::shelf(&wanted.kind, Shelf::Ready)])?.take(unit, STEP)?;
    let mut count = 0;
    for task in unit.indexed(first.into_iter().map(|(id, _)| id))?.into_iter().chain([met]) {
        if let Some(rest) = rest_left(unit, wanted, task) {
            unit[task].phase = Phase::Throttled(Timer::after(unit.now, rest));
            count += 1;
        }
    }
    Ok(count)
}

struct Picks {
    /// Each with the index of its kind.
    picked: Vec<(usize, TaskId)>,
    dry: Vec<usize>,
}

/// The first ready tasks that fit the appetite.
fn pick(unit: &mut Unit, appetite: &Appetite, allowances: &[Allowance], pass_by: &FxHashSet<TaskId>) -> Result<Picks> {
    let shelves = appetite.kinds.iter().map(|wanted| keys::shelf(&wanted.kind, Shelf::Ready));
    let mut ready = Merge::open(unit, shelves.collect())?;
    let mut left: Vec<_> = allowances.iter().map(|allowance| allowance.tasks).collect();
    let (mut seats, mut time, mut ahead) = (Seats::new(appetite, allowances), appetite.time, appetite.ahead);
    let (mut picked, mut unsated) = (Vec::new(), None);
    let mut has_passed_by = vec![false; left.len()];
    while unsated.is_none()
        && let Some((kind, run)) = ready.next(unit)?
    {
        let wanted = &appetite.kinds[kind];
        let ids = || run.ids().filter(|id| !wanted.pass_by.contains(id) && !pass_by.contains(id));
        let available = if wanted.pass_by.is_empty() && pass_by.is_empty() { run.len } else { ids().count() as u64 };
        has_passed_by[kind] |= available < run.len;
        let allowed = available.min(left[kind]) as usize;
        let seated = seats.take(kind, allowed);
        // What is claimed ahead may go back, and has then spent its rate for nothing.
        let rounds = if allowances[kind].control.limits.has_slow_rate() { 0 } else { wanted.rounds_in(time) };
        let queued = (allowed - seated).min(ahead).min(rounds);
        picked.extend(ids().take(seated + queued).map(|id| (kind, id)));
        (ahead, time) = (ahead - queued, time.saturating_sub(wanted.cost.unwrap_or_default() * queued as u32));
        left[kind] -= (seated + queued) as u64;
        if seated + queued < allowed && seats.free == 0 {
            unsated = Some(kind);
        } else if seated + queued < allowed || left[kind] == 0 {
            ready.close(kind);
        }
    }
    let has_more = |kind| Some(kind) == unsated || ready.has_more(kind) || has_passed_by[kind];
    let dry = (0..left.len()).filter(|&kind| !has_more(kind)).collect();
    Ok(Picks { picked, dry })
}
