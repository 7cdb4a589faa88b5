//! A task that was running in several crashes runs alone on its node, so that the next crash shows whether it is the cause.
//!
//! An idle node takes such a task at once. A busy node claims it and then *drains*: it starts the task once its
//! others have ended. Only one node drains at a time, and the rest pass such tasks by.

use crate::rules::Unit;
use crate::rules::upkeep::nodes;
use crate::store::address::{self, Fact};
use crate::task::record::Record;
use crate::{NodeId, Result, TaskId};

/// Where among a claim's tasks one that must run alone may come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Nowhere,
    /// Only as the first, because the node must not drain.
    First,
    Anywhere,
}

impl Admission {
    pub fn allows(self, is_first: bool) -> bool {
        self == Self::Anywhere || (self == Self::First && is_first)
    }
}

#[inline]
pub(super) fn must_run_alone(record: &Record) -> bool {
    record.extra().crashes >= nodes::CRASHES_TO_ISOLATE
}

pub(super) fn admission(unit: &mut Unit, node: NodeId) -> Result<Admission> {
    if !is_any_node_draining(unit)? {
        return Ok(Admission::Anywhere);
    }
    Ok(if nodes::claimed_by(unit, node, 1)?.is_empty() { Admission::First } else { Admission::Nowhere })
}

/// Keeps other busy nodes from draining for as long as this claim lasts.
pub(super) fn note_draining(unit: &mut Unit, node: NodeId, id: TaskId) -> Result<()> {
    unit.cells.put(address::fact(Fact::Draining), &(node, id))
}

fn is_any_node_draining(unit: &mut Unit) -> Result<bool> {
    let Some((node, id)) = unit.cells.get::<(NodeId, TaskId)>(address::fact(Fact::Draining))? else { return Ok(false) };
    let claim = unit.find(id)?.and_then(|task| unit[task].claim());
    Ok(claim.is_some_and(|claim| claim.node == node))
}
