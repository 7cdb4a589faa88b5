//! The model: a plain copy of what was committed, which judges each commit by the contract.

use super::job::{Script, Token};
use crate::rules::control::Control;
use crate::store::{self, Key, Space, Value, Writes};
use crate::task::record::{End, Phase, Record};
use crate::task::{Name, Rate};
use crate::time::Time;
use crate::{Json, NodeId, TaskId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub struct Commit {
    now: Time,
    records: Vec<Record>,
    removed: Vec<TaskId>,
    cells: BTreeMap<Key, Option<Value>>,
}

impl Commit {
    pub fn of(writes: &Writes, now: Time) -> Self {
        Self { now, records: writes.records.clone(), removed: writes.removed.clone(), cells: writes.cells.clone() }
    }
}

#[derive(Default)]
pub struct Mirror {
    pub commits: u64,
    pub records: BTreeMap<TaskId, Record>,
    /// Every id that has had a record.
    pub ever: BTreeSet<TaskId>,
    /// Every token that a stored task or message has borne.
    pub tokens: BTreeSet<Token>,
    /// What was against the contract. A panic in a commit or a handler would be caught, and so hide it.
    pub breaches: Vec<String>,
    /// Pools hold more tasks than they run, so claims say nothing of a kind's concurrency.
    pub claims_ahead: bool,
    /// Ended tasks go unasked, perhaps in the commit that cancels them.
    pub expires: bool,
    controls: BTreeMap<Name, Control>,
    leases: BTreeSet<NodeId>,
    has_lost_a_lease: bool,
    /// The claims since the kind's limits changed or the clock was set back.
    claims: Vec<Record>,
    now: Time,
}

impl Mirror {
    pub fn control(&self, kind: &str) -> Control {
        self.controls.get(kind).copied().unwrap_or_default()
    }

    pub fn require(&mut self, holds: bool, rule: &str, of: impl std::fmt::Debug) {
        if !holds {
            self.breaches.push(format!("commit {}: {rule}: {of:?}", self.commits));
        }
    }

    pub fn set_time(&mut self, now: Time) {
        if now < std::mem::replace(&mut self.now, now) {
            self.claims.clear();
        }
    }

    pub fn apply(&mut self, commit: Commit) {
        let Commit { now, records, removed, cells } = commit;
        self.commits += 1;
        self.set_time(now);
        let ids: BTreeSet<_> = records.iter().map(|record| record.id).chain(removed.iter().copied()).collect();
        self.require(ids.len() == records.len() + removed.len(), "no record is named twice", &removed);
        let leases = self.leases.clone();
        cells.iter().for_each(|(key, value)| self.note_cell(key, value.as_deref()));
        let before = self.records.clone();
        self.ever.extend(&ids);
        self.records.extend(records.iter().map(|record| (record.id, record.clone())));
        for id in removed {
            self.records.remove(&id);
            let waited = before.get(&id).filter(|old| old.end().is_none() && old.claim().is_none());
            self.require(waited.is_none() || self.expires, "a task goes only once it has ended", waited);
        }
        for new in &records {
            let old = before.get(&new.id).filter(|old| old.seq == new.seq);
            match old {
                Some(old) => self.judge_change(old, new, &leases),
                None => {
                    let script = new.input.here().and_then(|input| input.decode::<Script>().ok());
                    script.and_then(|script| script.token).into_iter().for_each(|token| self.note_token(token));
                }
            }
            if new.claims > old.map_or(0, |old| old.claims) {
                self.judge_claim(new, &before);
            }
        }
    }

    fn note_cell(&mut self, key: &Key, value: Option<&[u8]>) {
        if key[0] == Space::Node as u8 {
            let node = NodeId(key.last_number());
            self.has_lost_a_lease |= value.is_none();
            _ = if value.is_some() { self.leases.insert(node) } else { self.leases.remove(&node) };
        }
        let Some(value) = value else { return };
        if key[0] == Space::Control as u8 {
            let kind = Name::new(String::from_utf8_lossy(&key[Key::new(Space::Control).name("").len()..]));
            self.claims.retain(|claim| claim.kind != kind);
            self.controls.insert(kind, store::decode(value).unwrap());
        } else if key[0] == Space::Owned as u8
            && let Ok(token) = store::decode::<Json>(value).and_then(|message| message.decode())
        {
            self.note_token(token);
        }
    }

    fn note_token(&mut self, token: Token) {
        let is_new = self.tokens.insert(token);
        self.require(is_new, "a round's work is committed once", token);
    }

    fn judge_change(&mut self, old: &Record, new: &Record, leases: &BTreeSet<NodeId>) {
        let both = (old, new);
        let progressed = new.extra().commits > old.extra().commits || new.end() == Some(End::Completed);
        if old.end() == Some(End::Completed) {
            self.require(new.phase == old.phase, "a completed task stays so", both);
        } else if progressed && old.end().is_none() && !is_taking_up_its_wait(old, new) {
            let held = old.claim().is_some_and(|claim| leases.contains(&claim.node));
            self.require(held, "only a holder with a lease commits", both);
            self.require(!old.extra().cancel_requested, "a cancel beats success", both);
        }
        if let Phase::Scheduled(timer) | Phase::Deferred(timer) = old.phase
            && matches!(new.phase, Phase::Ready | Phase::Held(_) | Phase::Running(_))
            && new.extra().not_before.is_none()
        {
            self.require(timer.due <= self.now, "nothing falls due early", both);
        }
    }

    fn judge_claim(&mut self, new: &Record, before: &BTreeMap<TaskId, Record>) {
        let Control { paused, limits, .. } = self.control(&new.kind);
        self.require(!paused, "a paused kind is not claimed", new);
        self.claims.push(new.clone());
        let kin = || self.records.values().filter(|other| other.kind == new.kind);
        let in_group = |other: &Record| new.extra().group.is_some() && other.extra().group == new.extra().group;
        let running = |limit: Option<u32>, counts: &dyn Fn(&Record) -> bool| {
            limit.is_none_or(|most| kin().filter(|task| task.claim().is_some() && counts(task)).count() as u32 <= most)
        };
        let claimed = |rate: Option<Rate>, counts: &dyn Fn(&Record) -> bool| {
            rate.is_none_or(|rate| {
                let recent = self.claims.iter().filter(|claim| claim.claimed_at.plus(rate.period) > self.now);
                recent.filter(|claim| claim.kind == new.kind && counts(claim)).count() as u32 <= rate.count
            })
        };
        let rank = |task: &Record| (Reverse(task.priority), Reverse(task.depth()), task.turn());
        let was_passed_over = |task: &Record| {
            let is_same = |old: &Record| (old.phase, old.extra().slot) == (task.phase, task.extra().slot);
            // One that its node may still be running, or that must run alone, is passed by.
            let may_be_passed_by = task.claims > 0 && self.has_lost_a_lease;
            !may_be_passed_by
                && task.phase == Phase::Ready
                && rank(task) < rank(new)
                && before.get(&task.id).is_some_and(is_same)
        };
        let on_node = |other: &Record| other.phase == new.phase;
        let rules = [
            (self.claims_ahead || running(limits.concurrency, &|_| true), "the kind's concurrency"),
            (self.claims_ahead || running(limits.concurrency_per_node, &on_node), "the node's concurrency"),
            (running(limits.concurrency_per_group, &in_group), "the group's concurrency"),
            (claimed(limits.rate, &|_| true), "the kind's rate"),
            (claimed(limits.rate_per_group, &in_group), "the group's rate"),
            (!kin().any(was_passed_over), "the order of claims"),
        ];
        rules.into_iter().for_each(|(holds, rule)| self.require(holds, rule, new));
    }
}

/// A requeue counts that as a new wait, and a task may be cancelled and requeued within one commit.
fn is_taking_up_its_wait(old: &Record, new: &Record) -> bool {
    let was_suspended = matches!(old.phase, Phase::Suspended(_));
    was_suspended && new.end() != Some(End::Completed)
}
