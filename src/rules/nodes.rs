//! Nodes and their leases, and the recovery of a dead node's tasks.

use super::chores::{self, Chore};

use super::keys::{self, Mark};
use super::merge::Merge;
use super::place::Shelf;
use super::runs::RunCell;
use super::{Transition, Unit, life, query, requeue, round, timers};
use crate::store::{Key, Space, Walk};
use crate::task::Name;
use crate::time::Time;
use crate::{NodeId, Report, Result, TaskId};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// After this many crashes a task runs alone on its node.
pub(super) const CRASHES_TO_ISOLATE: u8 = 3;
/// This many crashes while it runs alone fail a task.
const CRASHES_ALONE_TO_FAIL: u8 = 3;

/// A node that holds a lease: one with handlers, or one that pulls tasks by hand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeInfo {
    pub(crate) id: NodeId,
    pub(crate) host: String,
    pub(crate) process: u32,
    pub(crate) workers: usize,
    pub(crate) kinds: Vec<Name>,
    pub(crate) lease: Duration,
    pub(crate) beats: u64,
    pub(crate) seen_at: Time,
    #[serde(skip)]
    pub(crate) status: NodeStatus,
}

/// What a heartbeat says when the node is not simply at work. It has a cell of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct NodeStatus {
    pub is_shutting_down: bool,
    pub overdue: Vec<TaskId>,
}

impl NodeInfo {
    /// Its id.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// The name of its machine.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Its process id there.
    pub fn process(&self) -> u32 {
        self.process
    }

    /// The size of its pool.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// The kinds that it handles or pulls.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.kinds.iter().map(Name::as_str)
    }

    /// How long its heartbeat may stand still before a peer declares it dead.
    pub fn lease(&self) -> Duration {
        self.lease
    }

    /// Its tasks whose handlers have not returned 2 s after a timeout, a cancel or a lost lease.
    pub fn overdue(&self) -> &[TaskId] {
        &self.status.overdue
    }

    /// The time of its last heartbeat.
    pub fn seen_at(&self) -> SystemTime {
        self.seen_at.into()
    }
}

/// What a node's tasks have to answer for when it has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Blame {
    /// It left in good order.
    None,
    /// It died, and any of them may be the cause.
    Shared,
    /// It died while it held just one.
    Sole,
}

/// Takes a lease, or renews it with a heartbeat.
pub(crate) fn beat(unit: &mut Unit, node: &NodeInfo) -> Result<()> {
    if let Some(earlier) = unit.cells.get(keys::mark(Mark::Clock))? {
        timers::check_clock(unit, earlier)?;
    }
    unit.cells.put(keys::mark(Mark::Clock), &unit.now)?;
    set_alive(unit, node.id, true);
    if node.status == NodeStatus::default() {
        unit.cells.delete(keys::node_status(node.id));
    } else {
        unit.cells.put(keys::node_status(node.id), &node.status)?;
    }
    unit.cells.put(keys::node(node.id), &NodeInfo { seen_at: unit.now, ..node.clone() })
}

#[inline]
pub(crate) fn is_alive(unit: &mut Unit, node: NodeId) -> Result<bool> {
    if let Some(&(_, alive)) = unit.leases.iter().find(|(id, _)| *id == node) {
        return Ok(alive);
    }
    let alive = unit.cells.get::<NodeInfo>(keys::node(node))?.is_some();
    set_alive(unit, node, alive);
    Ok(alive)
}

/// Records what is known of a node's lease, which saves looking it up.
pub(crate) fn set_alive(unit: &mut Unit, node: NodeId, alive: bool) {
    unit.leases.retain(|(id, _)| *id != node);
    unit.leases.push((node, alive));
}

pub(crate) fn all(unit: &mut Unit) -> Result<Vec<NodeInfo>> {
    let nodes = unit.cells.walk::<NodeInfo>(Walk::under(Key::new(Space::Node), usize::MAX))?;
    let keys: Vec<_> = nodes.iter().map(|(_, node)| keys::node_status(node.id)).collect();
    let statuses = unit.cells.get_all(&keys)?.into_iter().map(Option::unwrap_or_default);
    Ok(nodes.into_iter().zip(statuses).map(|((_, node), status)| NodeInfo { status, ..node }).collect())
}

/// Gives up the node's own lease.
pub(crate) fn leave(unit: &mut Unit, node: NodeId) -> Result<()> {
    let holds_any = holding(unit, node)? > 0;
    remove(unit, node, holds_any.then_some(Blame::None))
}

/// Declares a peer dead, unless its heartbeat has moved on from `beats`. Says whether it did.
pub(crate) fn reap(unit: &mut Unit, node: NodeId, beats: u64) -> Result<bool> {
    if unit.cells.get::<NodeInfo>(keys::node(node))?.is_none_or(|peer| peer.beats != beats) {
        return Ok(false);
    }
    let status: NodeStatus = unit.cells.get(keys::node_status(node))?.unwrap_or_default();
    let blame = match holding(unit, node)? {
        0 => None,
        // Its process most likely ended when the grace ran out, which is no task's fault.
        _ if status.is_shutting_down => Some(Blame::None),
        1 => Some(Blame::Sole),
        _ => Some(Blame::Shared),
    };
    remove(unit, node, blame).map(|()| true)
}

fn remove(unit: &mut Unit, node: NodeId, blame: Option<Blame>) -> Result<()> {
    unit.cells.delete(keys::node(node));
    unit.cells.delete(keys::node_status(node));
    set_alive(unit, node, false);
    blame.map_or(Ok(()), |blame| chores::add(unit, &Chore::Recover(node, blame)))
}

/// Puts back up to `limit` of a gone node's tasks. Returns how many.
pub(super) fn recover(unit: &mut Unit, node: NodeId, blame: Blame, limit: usize) -> Result<usize> {
    let shelves = shelves_of(unit, node)?;
    let found = Merge::open(unit, shelves)?.take(unit, limit)?;
    if found.len() == limit {
        chores::add(unit, &Chore::Recover(node, blame))?;
    }
    for task in unit.indexed(found.iter().map(|(id, _)| *id))? {
        let Some(claim) = unit[task].claim() else { continue };
        let crashes = unit[task].more().crashes;
        // Past the point of isolation, only crashes that are surely its own count.
        if blame == Blame::Sole || (blame == Blame::Shared && crashes < CRASHES_TO_ISOLATE) {
            unit[task].more_mut().crashes = crashes.saturating_add(1);
        }
        if unit[task].more().cancelling {
            requeue::end_cancelled_round(unit, task)?;
        } else if unit[task].more().crashes >= CRASHES_TO_ISOLATE + CRASHES_ALONE_TO_FAIL {
            let why = format_args!("its process crashed {CRASHES_ALONE_TO_FAIL} times while the task ran alone in it");
            round::fail(unit, task, claim, &Arc::new(Report::new(why)), None)?;
        } else {
            life::enqueue(unit, task)?;
            unit.announce(Transition::Requeued, task)?;
        }
    }
    Ok(found.len())
}

/// How many tasks the node has claimed.
pub(super) fn holding(unit: &mut Unit, node: NodeId) -> Result<u64> {
    let shelves = shelves_of(unit, node)?;
    let walks = shelves.into_iter().map(|shelf| Walk::under(shelf, usize::MAX)).collect();
    Ok(unit.cells.walk_all::<RunCell>(walks)?.into_iter().flatten().map(|(_, (_, len))| len).sum())
}

fn shelves_of(unit: &mut Unit, node: NodeId) -> Result<Vec<Key>> {
    Ok(query::stocked(unit, None, &[Shelf::Running])?.into_iter().map(|shelf| shelf.number(node.0)).collect())
}
