//! Suspending a task, and waking it.

use super::chores::Chore;
use super::keys::{self, Owned};
use super::unit::Task;
use super::{STEP, Transition, Unit, chores, life, submit};
use crate::store::Walk;
use crate::task::record::{Comeback, Field, Phase, Record, Seq, Text, Timer, Wait, WaitOn};
use crate::task::{Awaited, Until, Wake};
use crate::time::Time;
use crate::{Json, Result, TaskId};

/// Tells one wait from every other under the same id, which a task with a key may inherit from a purged one.
pub(super) type WaitId = (Seq, u64);

pub(super) fn wait_id(record: &Record) -> WaitId {
    (record.seq, record.more().commits)
}

pub(super) fn suspend(unit: &mut Unit, task: Task, until: &Until) -> Result<()> {
    let timer = until.deadline.and_then(|deadline| submit::timer(deadline, unit.now));
    park(unit, task, until, timer.unwrap_or(Timer::at(Time::NEVER)))?;
    unit.announce(Transition::Suspended, task)?;
    wake_if_over(unit, task)
}

/// The deadline of the wait in which the task was cancelled, if it was in one.
pub(super) fn cut_short(unit: &Unit, task: Task) -> Option<Timer> {
    unit[task].more().wait?.cut_short
}

/// Has a revived task take up the wait in which it was cancelled. That was its last commit, and a round
/// that had not been woken would do the work before it again.
pub(super) fn take_up(unit: &mut Unit, task: Task) -> Result<()> {
    let Some(Wait { on, notified, cut_short: Some(timer) }) = unit[task].more().wait else { return Ok(()) };
    if unit[task].more().comeback == Some(Comeback::AfterDescendants) {
        return Ok(());
    }
    let awaited = match on {
        WaitOn::Children => Awaited::Children,
        WaitOn::Tasks { .. } => {
            let ids = unit.text(task, Field::Awaited)?;
            Awaited::Tasks(ids.and_then(|ids| ids.decode().ok()).unwrap_or_default())
        }
        WaitOn::Mail => Awaited::Mail,
        WaitOn::Time => Awaited::Time,
    };
    // Some of those that it waited for may have been revived too, so this counts as a new wait.
    unit[task].more_mut().commits += 1;
    park(unit, task, &Until { awaited, notified, deadline: None }, timer.rewound(unit.now))?;
    wake_if_over(unit, task)
}

fn park(unit: &mut Unit, task: Task, until: &Until, timer: Timer) -> Result<()> {
    unit[task].more_mut().awaited = None;
    let on = match &until.awaited {
        Awaited::Children => WaitOn::Children,
        Awaited::Tasks(ids) => WaitOn::Tasks { open: watch(unit, task, ids)? },
        Awaited::Mail => WaitOn::Mail,
        Awaited::Time => WaitOn::Time,
    };
    life::free_slot(unit, task);
    unit[task].phase = Phase::Suspended(timer);
    unit[task].more_mut().wait = Some(Wait { on, notified: until.notified, cut_short: None });
    Ok(())
}

fn wake_if_over(unit: &mut Unit, task: Task) -> Result<()> {
    wake_if_joined(unit, task)?;
    wake_if_notified(unit, task)
}

/// Has each of `ids` that is still open tell the task when it ends. Returns how many there are.
fn watch(unit: &mut Unit, task: Task, ids: &[TaskId]) -> Result<u64> {
    let mut ids = ids.to_vec();
    ids.sort();
    ids.dedup();
    unit.fetch(ids.iter().copied())?;
    let (watcher, wait) = (unit[task].id, wait_id(&unit[task]));
    let mut open = Vec::new();
    for id in ids {
        if let Some(target) = unit.find(id)?.filter(|&target| unit[target].end().is_none()) {
            let more = unit[target].more_mut();
            (more.watched, more.owns_cells) = (true, true);
            unit.cells.put(keys::owned(id, Owned::Watchers).number(watcher.0), &wait)?;
            open.push(id);
        }
    }
    // Not `Json::new`: a limit on payloads is no reason to refuse a wait.
    let list = serde_json::to_string(&open).map_err(crate::store::damaged)?;
    unit[task].more_mut().awaited = Some(Text::Here(Json::stored(list)));
    Ok(open.len() as u64)
}

/// Tells a step's worth of an ended task's watchers, and leaves a chore for the rest. Returns how many.
pub(super) fn tell_watchers(unit: &mut Unit, task: Task) -> Result<usize> {
    if !unit[task].more().watched || unit[task].end().is_none() {
        return Ok(0);
    }
    let id = unit[task].id;
    let walk = |id| Walk::under(keys::owned(id, Owned::Watchers), STEP);
    unit.expect_walks(task, |record| record.more().watched.then(|| walk(record.id)))?;
    let mut watchers = unit.cells.walk::<WaitId>(walk(id))?;
    unit.fetch(watchers.iter().map(|(key, _)| TaskId(key.last_number())))?;
    let found: Vec<_> = watchers.iter().map(|(key, _)| unit.find(TaskId(key.last_number()))).collect::<Result<_>>()?;
    let told = unit.announceable(found.iter().copied());
    watchers.truncate(told);
    if told == found.len() && told < STEP {
        unit[task].more_mut().watched = false;
    } else {
        chores::add(unit, &Chore::TellWatchers(id))?;
    }
    for ((key, wait), watcher) in watchers.into_iter().zip(found) {
        // A watcher may have been woken by something else since, and be in another wait.
        if let Some(watcher) = watcher
            && wait_id(&unit[watcher]) == wait
            && let Some(Wait { on: WaitOn::Tasks { open }, .. }) = &mut unit[watcher].more_mut().wait
        {
            *open = open.saturating_sub(1);
            wake_if_joined(unit, watcher)?;
        }
        unit.cells.delete(key);
    }
    Ok(told)
}

pub(super) fn wake_if_joined(unit: &mut Unit, task: Task) -> Result<()> {
    let joined = match current(unit, task).map(|wait| wait.on) {
        Some(WaitOn::Children) => unit[task].more().open_children == 0,
        Some(WaitOn::Tasks { open }) => open == 0,
        _ => false,
    };
    if joined { wake(unit, task, Wake::Joined) } else { Ok(()) }
}

pub(super) fn wake_if_notified(unit: &mut Unit, task: Task) -> Result<()> {
    let mail = unit[task].more().mail;
    if current(unit, task).is_some_and(|wait| wait.notified) && mail.sent > mail.read.max(mail.announced) {
        unit[task].more_mut().mail.announced = mail.sent;
        return wake(unit, task, Wake::Notified);
    }
    Ok(())
}

pub(super) fn wake(unit: &mut Unit, task: Task, why: Wake) -> Result<()> {
    unit[task].more_mut().woken = Some(why);
    life::enqueue(unit, task)?;
    unit.announce(Transition::Woken, task)
}

fn current(unit: &Unit, task: Task) -> Option<Wait> {
    let wait = unit[task].more().wait?;
    let is_waiting = matches!(unit[task].phase, Phase::Suspended(_)) && unit[task].more().comeback.is_none();
    // A wait that was cut short counts again only once it is taken up.
    (is_waiting && wait.cut_short.is_none()).then_some(wait)
}
