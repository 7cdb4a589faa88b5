//! A round is a transaction: what its holder may write, and how it ends.

use super::mail::Reading;
use super::unit::Task;
use super::{Transition, Unit, control, life, mail, nodes, requeue, shared, submit, wait};
use crate::task::record::{Claim, Phase, Text, Timer};
use crate::task::{Awaited, Ending, Name, Submission, Until};
use crate::{Error, Json, Report, Result, TaskId};
use std::sync::Arc;
use std::time::Duration;

/// What a round has done since its last commit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Changes {
    /// The state to commit.
    pub state: Option<Json>,
    /// State to show although it is not committed.
    pub progress: Option<Json>,
    pub tasks: Vec<(TaskId, Submission)>,
    pub messages: Vec<(TaskId, Json)>,
    pub mail: Option<Reading>,
    /// The kinds and keys that it has reserved.
    pub reserved: Vec<(Name, Name)>,
    /// The number of the handler's run, if that may have won keys of a shared map.
    pub run: Option<u32>,
}

/// The end of a round.
#[derive(Clone, Debug)]
pub(crate) struct Finish {
    pub claim: Claim,
    pub end: RoundEnd,
    pub changes: Option<Box<Changes>>,
}

#[derive(Clone, Debug)]
pub(crate) enum RoundEnd {
    Done(Json),
    Suspend(Box<Until>),
    /// The attempt failed. It is tried again after this long, or never.
    Failed(Arc<Report>, Option<Duration>),
    /// The round was broken off through no fault of the task.
    Interrupted,
    /// The round never began.
    Unstarted,
}

impl Finish {
    pub fn new(claim: Claim, end: RoundEnd) -> Self {
        Self { claim, end, changes: None }
    }
}

/// The task, if the claim still holds.
#[inline]
pub(super) fn held(unit: &mut Unit, claim: Claim) -> Result<Option<Task>> {
    let task = unit.find(claim.id)?.filter(|&task| unit[task].claim() == Some(claim));
    Ok(if task.is_some() && nodes::is_alive(unit, claim.node)? { task } else { None })
}

/// The task, if the claim's holder may still write to it.
pub(crate) fn writable(unit: &mut Unit, claim: Claim) -> Result<Task> {
    let task = held(unit, claim)?.ok_or(Error::LeaseLost(claim.id))?;
    if unit[task].more().cancelling { Err(Error::Cancelled(claim.id)) } else { Ok(task) }
}

/// Stores the ends of rounds. Returns the tasks whose claims no longer held, for which nothing was written.
pub(crate) fn finish<'a>(unit: &mut Unit, rounds: impl Iterator<Item = &'a Finish> + Clone) -> Result<Vec<TaskId>> {
    unit.fetch(rounds.clone().map(|round| round.claim.id))?;
    let tasks = rounds.clone().map(|round| held(unit, round.claim)).collect::<Result<Vec<_>>>()?;
    life::fetch_ancestors(unit, tasks.iter().flatten().copied())?;
    unit.effects.ended.reserve(tasks.len());
    let mut refused = Vec::new();
    for (round, task) in rounds.zip(tasks) {
        // The same claim may be named twice: only the first finds it held.
        match task.filter(|&task| unit[task].claim() == Some(round.claim)) {
            Some(task) => finish_one(unit, task, round)?,
            None => refused.push(round.claim.id),
        }
        for (kind, key) in round.changes.iter().flat_map(|changes| &changes.reserved) {
            submit::release_key(unit, kind, key)?;
        }
    }
    Ok(refused)
}

/// Like [`finish`], for a caller who is told the first reason why an end did not count.
pub(crate) fn finish_loans(unit: &mut Unit, rounds: &[Finish]) -> Result<Option<Error>> {
    let before = unit.effects.ended.len();
    let lost = finish(unit, rounds.iter())?.first().copied().map(Error::LeaseLost);
    let cancelled = unit.effects.ended[before..].iter().find(|(_, ending)| matches!(ending, Ending::Cancelled));
    Ok(lost.or(cancelled.map(|(id, _)| Error::Cancelled(*id))))
}

fn finish_one(unit: &mut Unit, task: Task, round: &Finish) -> Result<()> {
    let changes = round.changes.as_deref();
    let cancelling = unit[task].more().cancelling;
    let refusal = match &round.end {
        RoundEnd::Done(_) if !cancelling && changes.is_some() => refusal(unit, task, changes, None)?,
        RoundEnd::Suspend(until) if !cancelling => refusal(unit, task, changes, Some(until))?,
        _ => None,
    };
    if let Some(changes) = changes {
        if !cancelling && refusal.is_none() && matches!(round.end, RoundEnd::Done(_) | RoundEnd::Suspend(_)) {
            commit(unit, task, changes)?;
        } else if let Some(latest) = changes.state.as_ref().or(changes.progress.as_ref()) {
            show_progress(unit, task, latest);
        }
    }
    if cancelling {
        return requeue::end_cancelled_round(unit, task);
    }
    if let Some(error) = refusal {
        return fail(unit, task, round.claim, &Arc::new(Report::of(&error)), None);
    }
    match &round.end {
        RoundEnd::Done(output) => life::end(unit, task, Ending::Completed(output.clone())),
        RoundEnd::Suspend(until) => {
            count_commit(unit, task);
            life::note_progress(unit, task);
            wait::suspend(unit, task, until)
        }
        RoundEnd::Failed(report, retry) => fail(unit, task, round.claim, report, *retry),
        RoundEnd::Interrupted => life::enqueue(unit, task).and_then(|()| unit.announce(Transition::Requeued, task)),
        RoundEnd::Unstarted => life::enqueue(unit, task).map(|()| unit.relay(Transition::Requeued, task)),
    }
}

/// Commits a round's changes so far. `commits` is how many the round knows of, so that a checkpoint
/// that was in doubt can be sent again.
pub(crate) fn checkpoint(unit: &mut Unit, claim: Claim, commits: u64, changes: &Changes) -> Result<()> {
    let task = writable(unit, claim)?;
    if unit[task].more().commits == commits {
        refusal(unit, task, Some(changes), None)?.map_or(Ok(()), Err)?;
        commit(unit, task, changes)?;
        count_commit(unit, task);
    }
    Ok(())
}

/// Stores live state for other nodes to see. It is not committed: a retry does not start from it.
pub(crate) fn save_progress(unit: &mut Unit, claim: Claim, commits: u64, state: &Json) -> Result<()> {
    // State from before a checkpoint must not hide what the checkpoint stored.
    if let Some(task) = held(unit, claim)?.filter(|&task| unit[task].more().commits == commits) {
        show_progress(unit, task, state);
    }
    Ok(())
}

fn show_progress(unit: &mut Unit, task: Task, state: &Json) {
    unit[task].more_mut().progress = Some(Text::Here(state.clone()));
    unit.relay(Transition::StateChanged, task);
}

pub(super) fn fail(
    unit: &mut Unit,
    task: Task,
    claim: Claim,
    report: &Arc<Report>,
    retry: Option<Duration>,
) -> Result<()> {
    life::note_failure(unit, task, report, claim.node)?;
    let Some(delay) = retry else { return life::end(unit, task, Ending::Failed(report.clone())) };
    if unit[task].more().slot.is_some() && !control::of(unit, task)?.limits.keeps_groups_in_order() {
        life::free_slot(unit, task);
    }
    unit[task].phase = Phase::Deferred(Timer::after(unit.now, delay));
    unit.announce(Transition::Requeued, task)
}

/// Why the round cannot commit: it names a task that there is not, or waits for itself.
#[inline]
fn refusal(unit: &mut Unit, task: Task, changes: Option<&Changes>, until: Option<&Until>) -> Result<Option<Error>> {
    let awaited = match until.map(|until| &until.awaited) {
        Some(Awaited::Tasks(ids)) => &ids[..],
        _ => &[],
    };
    let messages = changes.map_or(&[][..], |changes| &changes.messages);
    if awaited.is_empty() && messages.is_empty() {
        return Ok(None);
    }
    if awaited.contains(&unit[task].id) {
        return Ok(Some(Error::invalid(format!("task {} cannot wait for itself", unit[task].id))));
    }
    let new: rustc_hash::FxHashSet<_> = changes.iter().flat_map(|changes| &changes.tasks).map(|(id, _)| *id).collect();
    let named = awaited.iter().copied().chain(messages.iter().map(|(to, _)| *to)).filter(|id| !new.contains(id));
    unit.fetch(named.clone())?;
    for id in named {
        match unit.named(id) {
            // What the memory store has dropped had ended.
            Ok(_) | Err(Error::Forgotten) => {}
            Err(error @ Error::Store(_)) => return Err(error),
            Err(error) => return Ok(Some(error)),
        }
    }
    Ok(None)
}

fn commit(unit: &mut Unit, task: Task, changes: &Changes) -> Result<()> {
    if let Some(state) = &changes.state {
        let more = unit[task].more_mut();
        (more.state, more.progress) = (Some(Text::Here(state.clone())), None);
        unit.relay(Transition::StateChanged, task);
    } else if let Some(progress) = &changes.progress {
        show_progress(unit, task, progress);
    }
    submit::submit(unit, changes.tasks.iter().map(|(id, submission)| (Some(*id), submission)), u64::MAX)?;
    if let Some(run) = changes.run {
        shared::confirm(unit, task, run);
    }
    if let Some(reading) = &changes.mail {
        mail::commit(unit, task, reading);
    }
    for (to, message) in &changes.messages {
        if let Some(to) = unit.find(*to)? {
            mail::deliver(unit, to, message)?;
        }
    }
    Ok(())
}

fn count_commit(unit: &mut Unit, task: Task) {
    let more = unit[task].more_mut();
    (more.commits, more.crashes) = (more.commits + 1, 0);
}
