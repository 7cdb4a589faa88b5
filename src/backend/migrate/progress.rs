//! How far a migration has come. Only a migration that is under way has this cell.

use crate::TaskId;
use crate::store::Address;
use crate::store::address::{self, Fact};
use crate::task::record::Seq;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub stage: Stage,
    /// The last key of format 1 that the stage has dealt with.
    pub after: Vec<u8>,
}

/// In the order in which they are done.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// Limits come before the tasks that are put under them. No task leaves a wait list until all are on it.
    #[default]
    Controls,
    Tasks,
    Inbox,
    Cells,
    CountChildren,
    CloseSubtrees,
    OpenGroups,
    /// Does the jobs that the stages so far have left.
    OwnJobs,
    Chores,
    /// It breaks into `Chores`, which then goes on.
    Cancel(Cancel),
    Done,
}

/// A cancel of `parent`'s children with seqs between these.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Cancel {
    pub parent: TaskId,
    pub after: Seq,
    pub before: Seq,
}

impl Progress {
    pub fn start_of(stage: Stage) -> Self {
        Self { stage, after: Vec::new() }
    }

    pub fn address() -> Address {
        address::fact(Fact::Migration)
    }
}

/// The cell that shows that all is copied, as it is stored.
#[cfg(feature = "redis")]
pub(crate) fn finished_mark() -> crate::Result<(crate::store::Key, crate::store::Value)> {
    Ok((Progress::address().into(), crate::store::encode(&Progress::start_of(Stage::Done))?))
}
