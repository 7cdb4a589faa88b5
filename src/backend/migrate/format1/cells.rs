//! The keys and values of format 1's cells.

use super::source::{Cell, Source};
use crate::rules::jobs::{Blame, Removal};
use crate::store::{self, Key};
use crate::task::Name;
use crate::task::record::Seq;
use crate::time::Time;
use crate::{NodeId, Result, TaskId};
use serde::Deserialize;
use std::time::Duration;

/// The first byte of a key. Those that are left out follow from the records, or mattered only to running nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Space {
    Mark = 1,
    Chore = 2,
    Stop = 3,
    Control = 4,
    Window = 6,
    TaskKey = 7,
    Children = 8,
    Listing = 10,
    Lock = 12,
    Node = 64,
    Meter = 65,
    Text = 66,
    Owned = 67,
    Schedule = 68,
    ScheduledTask = 69,
    SharedMap = 70,
}

// The second byte of a mark.
pub(crate) const CLOCK: u8 = 1;
pub(crate) const SET_BACK: u8 = 2;

// The byte after the id in an owned cell. These two have an era next.
pub(crate) const STEPS: u8 = 2;
pub(crate) const TREE_MAP: u8 = 3;

/// The next cells of a space, after this key.
pub(crate) fn next(old: &dyn Source, space: Space, after: &[u8]) -> Result<Vec<Cell>> {
    let first = Key::default().byte(space as u8);
    let end = first.end_of_prefix();
    let from = Key::from_bytes(after).successor().max(first);
    if from < end { old.cells(&from, &end) } else { Ok(Vec::new()) }
}

/// Reads the parts of a key in turn.
pub(crate) struct Parts<'a>(&'a [u8]);

impl<'a> Parts<'a> {
    /// Those after the space.
    pub fn of(key: &'a [u8]) -> Self {
        Self(key.get(1..).unwrap_or_default())
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn number(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    pub fn name(&mut self) -> Result<Name> {
        let len = u16::from_be_bytes(self.array()?);
        Self(self.0.split_off(..usize::from(len)).ok_or_else(cut_short)?).last_name()
    }

    /// All the rest, which has no length before it.
    pub fn last_name(self) -> Result<Name> {
        str::from_utf8(self.0).map(Name::from).map_err(store::damaged)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn array<const LEN: usize>(&mut self) -> Result<[u8; LEN]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(*first)
    }
}

fn cut_short() -> crate::Error {
    store::damaged("a key is cut short")
}

// Fields at the end of a value that are of no more use are left out.

#[derive(Deserialize)]
pub(crate) struct Control {
    pub paused: bool,
    pub concurrency: Option<u32>,
    pub concurrency_per_node: Option<u32>,
    pub concurrency_per_group: Option<u32>,
    pub rate: Option<(u32, Duration)>,
    pub rate_per_group: Option<(u32, Duration)>,
}

/// A group's window, or the kind's own at the start of its meter.
#[derive(Deserialize)]
pub(crate) struct Window {
    pub claims: Vec<(Time, u32)>,
}

#[derive(Deserialize)]
pub(crate) struct Node {
    pub id: NodeId,
    pub host: String,
    pub process: u32,
    pub workers: usize,
    pub kinds: Vec<Name>,
    pub lease: Duration,
    pub beats: u64,
    pub seen_at: Time,
}

#[derive(Deserialize)]
pub(crate) enum Chore {
    Cancel { parent: TaskId, after: Seq, before: Seq },
    TellWatchers(TaskId),
    Recover(NodeId, Blame),
    Regroup,
    Refile,
    Rewind,
    Purge(TaskId, Removal),
    Reschedule(Name),
}
