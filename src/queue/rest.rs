//! What a node holds back of one kind after failures, so that they do not burn through their attempts.
//!
//! Failures in a row are counted for each group. Those of tasks without a group rest the whole kind.

use super::node::Node;
use crate::rules::claim::Wanted;
use crate::rules::round::{Finish, RoundEnd};
use crate::task::Name;
use crate::{TaskId, TaskRecord, guard, time};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How many groups' failures, and how many unreadable tasks, are remembered.
const REMEMBERED: usize = 4096;
/// How long other nodes have to take a task that this one cannot read, once its back-off is over.
const HEAD_START: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Rest {
    /// Whether `state` holds anything, so that the usual case takes no lock.
    in_use: AtomicBool,
    state: Mutex<State>,
}

/// In each map by group, `None` stands for the tasks that have none.
#[derive(Default)]
struct State {
    failures: FxHashMap<Option<Name>, u32>,
    resting_until: FxHashMap<Option<Name>, Instant>,
    /// The tasks that are left to other nodes, and until when.
    unreadable: FxHashMap<TaskId, Instant>,
}

impl Rest {
    /// When the rest of the whole kind ends, if there is one now.
    #[inline]
    pub fn until(&self, node: &Node) -> Option<Instant> {
        self.look(|state| state.end_of_rest(&None, node))
    }

    /// Whether the task's kind or group is resting.
    #[inline]
    pub fn holds(&self, node: &Node, task: &TaskRecord) -> bool {
        self.look(|state| state.end_of_rest(&None, node).or(state.end_of_rest(&task.0.extra().group, node))).is_some()
    }

    /// When the node may claim more than it may now. A group's tasks have timers of their own.
    pub fn next_change(&self, node: &Node) -> Option<Instant> {
        let now = node.clock.instant();
        let unreadable = self.look(|state| state.unreadable.values().copied().filter(|&until| until > now).min());
        self.until(node).into_iter().chain(unreadable).min()
    }

    /// Leaves a task that has just failed to nodes that may have a newer program.
    pub fn note_unreadable(&self, node: &Node, finish: &Finish) {
        if let RoundEnd::Failed(_, Some(delay)) = finish.end
            && node.store.shared().is_some()
        {
            let mut state = self.state.lock();
            if state.unreadable.len() < REMEMBERED {
                state.unreadable.insert(finish.claim.id, time::deadline(delay.saturating_add(HEAD_START)));
                self.in_use.store(true, SeqCst);
            }
        }
    }

    /// Counts the end of a round, whether a worker or a caller ran it.
    #[inline]
    pub fn note(&self, node: &Node, task: &TaskRecord, finish: &Finish) {
        let group = &task.0.extra().group;
        match finish.end {
            RoundEnd::Done(_) | RoundEnd::Suspend(_) => _ = self.look(|state| state.failures.remove(group)),
            // A round that is broken off by a shutdown, a cancel or a lost lease says nothing of its kind.
            _ if !node.may_run(finish.claim) => {}
            RoundEnd::Failed(_, Some(_)) | RoundEnd::Interrupted => self.note_retry(node, task.kind(), group),
            RoundEnd::Failed(_, None) | RoundEnd::Unstarted => {}
        }
    }

    fn note_retry(&self, node: &Node, kind: &str, group: &Option<Name>) {
        let (most, rest) = (node.settings.rest_after, node.settings.rest_for);
        let mut state = self.state.lock();
        self.in_use.store(true, SeqCst);
        if state.failures.len() >= REMEMBERED {
            // Groups that fail now and then make room for those that keep failing.
            state.failures.values_mut().for_each(|failures| *failures /= 2);
            state.failures.retain(|_, failures| *failures > 0);
        }
        let failures = state.failures.entry(group.clone()).or_default();
        *failures += 1;
        if *failures < most {
            return;
        }
        state.failures.remove(group);
        state.resting_until.insert(group.clone(), node.clock.instant() + rest);
        drop(state);
        // The dispatcher sets its alarm for the end of the rest.
        node.threads.dispatcher.ring();
        let whose = group.as_ref().map(|group| format!("group {group:?} of ")).unwrap_or_default();
        guard::warn(format_args!("resting {whose}kind {kind:?} for {rest:?} after {most} failures in a row"));
    }

    #[inline]
    fn look<T>(&self, look: impl FnOnce(&mut State) -> Option<T>) -> Option<T> {
        if self.in_use.load(SeqCst) { look(&mut self.state.lock()) } else { None }
    }
}

impl State {
    fn end_of_rest(&self, group: &Option<Name>, node: &Node) -> Option<Instant> {
        self.resting_until.get(group).copied().filter(|&until| until > node.clock.instant())
    }
}

impl Node {
    /// Asks for a kind, but for what this node must not take now. Only a commit's leader may call it.
    pub(super) fn wanted(&self, kind: &Name, rest: &Rest) -> Wanted {
        let mut wanted = Wanted { kind: kind.clone(), ..Wanted::default() };
        wanted.pass_by.extend(self.pool.stale_rounds(self.lease()));
        rest.look(|state| {
            let now = self.clock.instant();
            state.resting_until.retain(|_, until| *until > now);
            state.unreadable.retain(|_, until| *until > now);
            let is_empty = state.failures.is_empty() && state.resting_until.is_empty() && state.unreadable.is_empty();
            rest.in_use.store(!is_empty, SeqCst);
            wanted.pass_by.extend(state.unreadable.keys());
            let groups = state.resting_until.iter().filter_map(|(group, until)| Some((group.clone()?, *until - now)));
            wanted.resting.extend(groups);
            Some(())
        });
        wanted
    }
}
