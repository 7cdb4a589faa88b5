//! What a node holds back after failures, so that they do not burn through their attempts.
//!
//! Failures in a row are counted for each group. Those of tasks without a group rest the whole kind.

use crate::rules::flow::demand::Wanted;
use crate::task::Name;
use crate::{TaskId, TaskRecord, time};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How many groups' failures, and how many unreadable tasks, are remembered.
const REMEMBERED: usize = 4096;
/// How long other nodes have to take a task that this one cannot read, once its back-off is over.
const HEAD_START: Duration = Duration::from_secs(1);

/// A kind, with a group or with `None` for its tasks that have none.
type Subject = (Name, Option<Name>);

#[derive(Default)]
pub(crate) struct Rests {
    /// Whether `state` holds anything, so that the usual case takes no lock.
    in_use: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures: FxHashMap<Subject, u32>,
    resting_until: FxHashMap<Subject, Instant>,
    /// The tasks that are left to other nodes, and until when.
    unreadable: FxHashMap<TaskId, (Name, Instant)>,
}

impl Rests {
    /// Whether the whole kind is resting, or this group of it.
    #[inline]
    pub fn holds(&self, kind: &Name, group: &Option<Name>, now: Instant) -> bool {
        let until = |state: &State, group| state.resting_until.get(&(kind.clone(), group)).copied();
        self.look(|state| until(state, None).max(until(state, group.clone()))).is_some_and(|until| until > now)
    }

    /// When the node may claim more than it may now. A group's tasks have timers of their own.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        self.look(|state| {
            let kinds = state.resting_until.iter().filter(|((_, group), _)| group.is_none()).map(|(_, until)| *until);
            kinds.chain(state.unreadable.values().map(|(_, until)| *until)).filter(|&until| until > now).min()
        })
    }

    /// Leaves out of a claim what the node must not take now.
    pub fn restrict(&self, wanted: &mut Wanted, now: Instant) {
        self.look(|state| {
            state.resting_until.retain(|_, until| *until > now);
            state.unreadable.retain(|_, (_, until)| *until > now);
            let is_empty = state.failures.is_empty() && state.resting_until.is_empty() && state.unreadable.is_empty();
            self.in_use.store(!is_empty, SeqCst);
            let unreadable = state.unreadable.iter().filter(|(_, (kind, _))| *kind == wanted.kind);
            wanted.pass_by.extend(unreadable.map(|(id, _)| id));
            let resting = state.resting_until.iter().filter(|((kind, _), _)| *kind == wanted.kind);
            wanted.resting.extend(resting.filter_map(|((_, group), until)| Some((group.clone()?, *until - now))));
            Some(())
        });
    }

    /// Leaves a task that goes back for this long to nodes that may have a newer program.
    pub fn note_unreadable(&self, task: &TaskRecord, delay: Duration) {
        let mut state = self.state.lock();
        if state.unreadable.len() < REMEMBERED {
            state.unreadable.insert(task.id(), (task.0.kind.clone(), time::deadline(delay.saturating_add(HEAD_START))));
            self.in_use.store(true, SeqCst);
        }
    }

    #[inline]
    pub fn note_success(&self, task: &TaskRecord) {
        self.look(|state| state.failures.remove(&subject(task)));
    }

    /// Counts a task that goes back. If it makes `most` in a row, this begins a rest, and says so.
    pub fn note_retry(&self, task: &TaskRecord, most: u32, rest_until: Instant) -> bool {
        let mut state = self.state.lock();
        self.in_use.store(true, SeqCst);
        if state.failures.len() >= REMEMBERED {
            // Groups that fail now and then make room for those that keep failing.
            state.failures.values_mut().for_each(|failures| *failures /= 2);
            state.failures.retain(|_, failures| *failures > 0);
        }
        let failures = state.failures.entry(subject(task)).or_default();
        *failures += 1;
        if *failures < most {
            return false;
        }
        state.failures.remove(&subject(task));
        state.resting_until.insert(subject(task), rest_until);
        true
    }

    #[inline]
    fn look<T>(&self, look: impl FnOnce(&mut State) -> Option<T>) -> Option<T> {
        if self.in_use.load(SeqCst) { look(&mut self.state.lock()) } else { None }
    }
}

fn subject(task: &TaskRecord) -> Subject {
    (task.0.kind.clone(), task.0.extra().group.clone())
}
