//! Maintenance jobs: work with no bound of its own, which is stored, and done in steps that any node can resume.

use super::Unit;
use crate::store::{Address, Family, Position};
use crate::task::Name;
use crate::task::record::Cancellation;
use crate::{NodeId, Result, TaskId};
use serde::{Deserialize, Serialize};

/// How many records one unit may spend on such work. The crate's own tests make steps small, so that a few
/// tasks are enough to break a job off and resume it, unless they are built with `PROOF_SHIPPED_STEP` set.
pub(crate) const STEP: usize = if cfg!(test) && option_env!("PROOF_SHIPPED_STEP").is_none() { 8 } else { 2048 };

/// A position or an address in a job says where it goes on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    /// Cancel this task's children.
    Cancel(TaskId, Option<Position>),
    /// Bring back the children that were cancelled with a task that has been queued again.
    Restore(Restore),
    /// Tell those who wait for this task that it has ended.
    TellWaiters(TaskId),
    /// Tell this task's ancestors that its subtree has ended.
    CloseSubtree(TaskId),
    /// Put back the tasks of a node that has gone.
    Recover(NodeId, Blame),
    /// Put a kind's tasks under its new limits on groups.
    Regroup(Name, Option<Position>),
    /// And then let its groups take tasks off their wait lists.
    ReopenGroups(Name, Option<Address>),
    /// Begin again the delays that began in what is now the future.
    RewindTimers(Option<Position>),
    /// Work out the next times of the schedules after this name again, as the clock was set back.
    RewindSchedules(Name),
    /// Remove the children and the cells of a task that has been removed.
    Purge(TaskId, Removal, Option<Address>),
    /// Find this damaged task in the index, and set it aside.
    SetAside(TaskId, Option<Position>),
    /// Put one group's tasks under its own new limits.
    RegroupOne(RegroupOne),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RegroupOne {
    pub kind: Name,
    pub group: Name,
    pub stage: GroupStage,
    pub after: Option<Position>,
}

/// Which tasks that job has come to. Running ones are first, since one with no slot backs off without reading its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum GroupStage {
    Running,
    Deferred,
    Held,
    Ready,
}

impl GroupStage {
    pub const ALL: [Self; 4] = [Self::Running, Self::Deferred, Self::Held, Self::Ready];
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Restore {
    pub parent: TaskId,
    pub depth: u32,
    pub cancellation: Option<Cancellation>,
    pub after: Option<Position>,
    pub has_seen_all: bool,
}

/// What a node's tasks have to answer for when it has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Blame {
    /// It left in good order.
    None,
    /// It died, and any of them may be the cause.
    Shared,
    /// It died while it held just one.
    Sole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Removal {
    /// The user asked for it, and the counts go down.
    Purge,
    /// The memory store needs the room. The counts stay whole.
    Forget,
}

/// Which jobs to do. The numbers are part of the storage format, and the order in which jobs are done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sort {
    /// Cancels, the requeues that undo them, and what follows from the end of a task.
    Trees = 0,
    Recover = 1,
    Regroup = 2,
    Rewind = 3,
    Purge = 4,
    Damage = 5,
}

/// The address of all jobs of a sort, or of all.
pub(crate) fn all(sort: Option<Sort>) -> Address {
    sort.into_iter().fold(Address::all(Family::Job), |all, sort| all.number(sort as u64))
}

impl Job {
    /// A job replaces an earlier one of its sort for the same thing.
    pub fn address(&self) -> Address {
        let of = |sort, order| all(Some(sort)).number(order);
        match self {
            Self::Cancel(id, _) => of(Sort::Trees, 0).number(id.0),
            Self::Restore(restore) => restore_address(restore.parent, restore.depth),
            Self::TellWaiters(id) => of(Sort::Trees, 2).number(id.0),
            Self::CloseSubtree(id) => of(Sort::Trees, 3).number(id.0),
            Self::Recover(node, _) => of(Sort::Recover, node.0),
            Self::Regroup(kind, _) | Self::ReopenGroups(kind, _) => of(Sort::Regroup, 0).item(kind),
            Self::RegroupOne(job) => of(Sort::Regroup, 1).name(&job.kind).item(&job.group),
            Self::RewindTimers(_) => of(Sort::Rewind, 0),
            Self::RewindSchedules(_) => of(Sort::Rewind, 1),
            Self::Purge(id, ..) => of(Sort::Purge, id.0),
            Self::SetAside(id, _) => of(Sort::Damage, id.0),
        }
    }
}

/// After every cancel, which it may be undoing, and deepest first.
pub(super) fn restore_address(id: TaskId, depth: u32) -> Address {
    all(Some(Sort::Trees)).number(1).number((!depth).into()).number(id.0)
}

pub(crate) fn add(unit: &mut Unit, job: &Job) -> Result<()> {
    unit.effects.jobs = true;
    unit.cells.put(job.address(), job)
}
