//! One step of a migration.

use super::cells::{self, WaitLists};
use super::format1::Source;
use super::progress::{Progress, Stage};
use super::{chores, tasks, trees};
use crate::Result;
use crate::rules::upkeep::maintenance;
use crate::rules::{self, Unit};
use crate::store::{Key, Transaction, Writes};
use std::time::SystemTime;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remaining {
    More,
    Nothing,
}

/// Does the next step, whoever did the last.
pub(crate) fn step(transaction: &mut dyn Transaction, old: &dyn Source) -> Result<Remaining> {
    let mut unit = Unit::new(transaction, SystemTime::now().into())?;
    let progress: Progress = unit.cells.get(Progress::address())?.unwrap_or_default();
    if progress.stage == Stage::Done {
        return Ok(Remaining::Nothing);
    }
    let progress = advance(&mut unit, old, progress)?;
    unit.cells.put(Progress::address(), &progress)?;
    rules::finish(unit).map(|_| Remaining::More)
}

fn advance(unit: &mut Unit, old: &dyn Source, Progress { stage, after }: Progress) -> Result<Progress> {
    // A stage returns the last key that it has dealt with, or `None` if it found no more.
    let until_done = |last: Option<Key>, next| match last {
        Some(last) => Progress { stage, after: last.to_vec() },
        None => Progress::start_of(next),
    };
    Ok(match stage {
        Stage::Controls => until_done(cells::copy_controls(unit, old, &after, WaitLists::Shut)?, Stage::Tasks),
        Stage::Tasks => until_done(tasks::copy_listed(unit, old, &after)?, Stage::Inbox),
        Stage::Inbox => {
            tasks::copy_inbox(unit, old)?;
            Progress::start_of(Stage::Cells)
        }
        Stage::Cells => until_done(cells::copy_others(unit, old, &after)?, Stage::CountChildren),
        Stage::CountChildren => until_done(trees::count_children(unit, old, &after)?, Stage::CloseSubtrees),
        Stage::CloseSubtrees => until_done(trees::close_subtrees(unit, old, &after)?, Stage::OpenGroups),
        Stage::OpenGroups => until_done(cells::copy_controls(unit, old, &after, WaitLists::Open)?, Stage::OwnJobs),
        Stage::OwnJobs => {
            let has_more = maintenance::step(unit, None)?;
            Progress::start_of(if has_more { Stage::OwnJobs } else { Stage::Chores })
        }
        Stage::Chores => chores::copy(unit, old, &after)?,
        Stage::Cancel(cancel) => Progress { stage: chores::cancel_now(unit, cancel)?, after },
        Stage::Done => Progress::start_of(Stage::Done),
    })
}

/// The last unit of work, once nothing remains.
pub(crate) fn forget_progress(transaction: &mut dyn Transaction) -> Result<()> {
    transaction.put_cell(Progress::address(), None);
    transaction.save(Writes::default()).map(drop)
}
