//! The key of every cell. These layouts are part of the storage format.

use super::place::Shelf;
use crate::store::{Key, Space};
use crate::task::record::Field;
use crate::{NodeId, TaskId};

/// Single facts about the whole store.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// The highest id that the memory store has dropped.
    Forgotten = 0,
    /// The time of the latest heartbeat.
    Clock = 1,
    /// When the clock was last found to have been set back.
    SetBack = 2,
    /// Who watches, and where the feed ends.
    Feed = 8,
    /// The key of the lock after which the next sweep begins.
    SweptLock = 9,
    /// The claim for which a busy node is finishing its other tasks, so that this one can run alone.
    Draining = 10,
}

/// What a task owns besides its record.
#[derive(Clone, Copy)]
pub(super) enum Owned {
    Mail = 0,
    Watchers = 1,
    /// Followed by an era and the bytes of a name.
    Steps = 2,
    /// On a root. Followed by an era and the bytes of a key.
    Map = 3,
    OpenStamps = 4,
    Receipts = 5,
    /// Followed by a number. It shows that the user's transaction with that submit has committed.
    Submits = 6,
}

pub(super) fn mark(mark: Mark) -> Key {
    Key::new(Space::Mark).byte(mark as u8)
}

/// Followed by a task's id: its holder is asked to stop.
pub(super) fn stops(node: NodeId) -> Key {
    Key::new(Space::Stop).number(node.0)
}

pub(super) fn control(kind: &str) -> Key {
    Key::new(Space::Control).name(kind)
}

pub(super) fn meter(kind: &str) -> Key {
    Key::new(Space::Meter).name(kind)
}

pub(super) fn shares(kind: &str) -> Key {
    meter(kind).byte(0)
}

/// Followed by the bytes of a group's name.
pub(super) fn groups(kind: &str) -> Key {
    Key::new(Space::Group).name(kind)
}

pub(super) fn group(kind: &str, group: &str) -> Key {
    groups(kind).bytes(group.as_bytes())
}

/// Followed by a position in the line.
pub(super) fn line(kind: &str, group: &str) -> Key {
    Key::new(Space::Line).name(kind).name(group)
}

/// Followed by the bytes of a group's name.
pub(super) fn windows(kind: &str) -> Key {
    Key::new(Space::Window).name(kind)
}

pub(super) fn window(kind: &str, group: &str) -> Key {
    windows(kind).bytes(group.as_bytes())
}

pub(super) fn task_key(kind: &str, key: &str) -> Key {
    Key::new(Space::Key).name(kind).bytes(key.as_bytes())
}

/// Followed by a seq.
pub(super) fn children(parent: TaskId) -> Key {
    Key::new(Space::Children).number(parent.0)
}

/// Followed by the order within the shelf, and a seq.
pub(super) fn shelf(kind: &str, shelf: Shelf) -> Key {
    Key::new(Space::Place).name(kind).byte(shelf as u8)
}

/// Followed by a seq.
pub(super) fn listing(kind: &str) -> Key {
    Key::new(Space::Listing).name(kind)
}

/// Followed by a time and the bytes of a schedule's name.
pub(super) fn firings(kind: &str) -> Key {
    Key::new(Space::Firing).name(kind)
}

pub(super) fn schedule(name: &str) -> Key {
    Key::new(Space::Schedule).bytes(name.as_bytes())
}

pub(super) fn scheduled_task(name: &str) -> Key {
    Key::new(Space::ScheduledTask).bytes(name.as_bytes())
}

pub(super) fn feed(slot: u64) -> Key {
    Key::new(Space::Feed).number(slot)
}

/// Followed by the bytes of a key.
pub(super) fn shared(name: &str) -> Key {
    Key::new(Space::Shared).name(name)
}

pub(super) fn lock(name: &str) -> Key {
    Key::new(Space::Lock).bytes(name.as_bytes())
}

pub(super) fn node(node: NodeId) -> Key {
    Key::new(Space::Node).number(node.0)
}

pub(super) fn node_status(node: NodeId) -> Key {
    Key::new(Space::NodeStatus).number(node.0)
}

pub(super) fn text(id: TaskId, field: Field) -> Key {
    Key::new(Space::Text).number(id.0).byte(field as u8)
}

pub(super) fn all_owned(id: TaskId) -> Key {
    Key::new(Space::Owned).number(id.0)
}

pub(super) fn owned(id: TaskId, what: Owned) -> Key {
    all_owned(id).byte(what as u8)
}
