//! Limits on how many tasks of a kind run, and how often.

use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const MOST_WEIGHT: u32 = 100;

/// The limits of one kind, or of one group. They are stored, and hold for every node; see
/// [`Queue::set_limits`](crate::Queue::set_limits) and [`Queue::set_group_limits`](crate::Queue::set_group_limits).
///
/// A task that a limit holds occupies no worker, and a suspended task holds no slot. The per-group
/// limits apply to tasks that have a [`group`](crate::NewTask::group).
///
/// ```
/// # use std::time::Duration;
/// let polite = taskloom::Limits::new().concurrency(50).rate_per_group(2, Duration::from_secs(1));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Limits {
    pub(crate) concurrency: Option<u32>,
    pub(crate) concurrency_per_node: Option<u32>,
    pub(crate) concurrency_per_group: Option<u32>,
    pub(crate) rate: Option<Rate>,
    pub(crate) rate_per_group: Option<Rate>,
    #[serde(default)]
    pub(crate) weight: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rate {
    pub count: u32,
    pub period: Duration,
}

impl Limits {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// At most this many run at once, across all nodes.
    pub fn concurrency(self, tasks: u32) -> Self {
        Self { concurrency: Some(tasks), ..self }
    }

    /// At most this many run at once on each node.
    pub fn concurrency_per_node(self, tasks: u32) -> Self {
        Self { concurrency_per_node: Some(tasks), ..self }
    }

    /// At most this many of each group run at once, across all nodes.
    ///
    /// With 1, a group runs strictly in submit order: priority does not reorder it, and a task that
    /// is backing off for a retry keeps the rest waiting.
    pub fn concurrency_per_group(self, tasks: u32) -> Self {
        Self { concurrency_per_group: Some(tasks), ..self }
    }

    /// At most `count` rounds are claimed in any span of `period`, across all nodes.
    pub fn rate(self, count: u32, period: Duration) -> Self {
        Self { rate: Some(Rate { count, period }), ..self }
    }

    /// At most `count` rounds of each group are claimed in any span of `period`, across all nodes.
    pub fn rate_per_group(self, count: u32, period: Duration) -> Self {
        Self { rate_per_group: Some(Rate { count, period }), ..self }
    }

    /// For one group: it gets this many turns for each turn of an ordinary group. From 1, the default, to 100.
    pub fn weight(self, weight: u32) -> Self {
        Self { weight: Some(weight), ..self }
    }

    /// What [`weight`](Self::weight) set, if anything.
    pub fn get_weight(&self) -> Option<u32> {
        self.weight
    }

    /// What holds for a group that has these limits of its own, in a kind that has `self`.
    pub(crate) fn overridden_by(self, own: &Self) -> Self {
        Self {
            concurrency_per_group: own.concurrency.or(own.concurrency_per_group).or(self.concurrency_per_group),
            rate_per_group: own.rate.or(own.rate_per_group).or(self.rate_per_group),
            weight: own.weight,
            ..self
        }
    }

    pub(crate) fn are_per_group(&self) -> bool {
        self.concurrency_per_group.is_some() || self.rate_per_group.is_some()
    }

    /// What [`concurrency`](Self::concurrency) set, if anything.
    pub fn get_concurrency(&self) -> Option<u32> {
        self.concurrency
    }

    /// What [`concurrency_per_node`](Self::concurrency_per_node) set, if anything.
    pub fn get_concurrency_per_node(&self) -> Option<u32> {
        self.concurrency_per_node
    }

    /// What [`concurrency_per_group`](Self::concurrency_per_group) set, if anything.
    pub fn get_concurrency_per_group(&self) -> Option<u32> {
        self.concurrency_per_group
    }

    /// The count and period that [`rate`](Self::rate) set, if any.
    pub fn get_rate(&self) -> Option<(u32, Duration)> {
        self.rate.map(|rate| (rate.count, rate.period))
    }

    /// The count and period that [`rate_per_group`](Self::rate_per_group) set, if any.
    pub fn get_rate_per_group(&self) -> Option<(u32, Duration)> {
        self.rate_per_group.map(|rate| (rate.count, rate.period))
    }

    pub(crate) fn keeps_groups_in_order(&self) -> bool {
        self.concurrency_per_group == Some(1)
    }

    /// Whether a claim that is wasted could cost a long wait.
    pub(crate) fn has_slow_rate(&self) -> bool {
        let is_slow = |rate: &Rate| rate.period > Duration::from_millis(rate.count.max(1000).into());
        self.rate.iter().chain(&self.rate_per_group).any(is_slow)
    }

    /// Refuses what a kind cannot have.
    pub(crate) fn check(&self) -> Result<()> {
        if self.weight.is_some() {
            return Err(Error::invalid("a weight is for one group; give it to set_group_limits"));
        }
        self.check_above_zero()
    }

    /// Refuses what one group cannot have.
    pub(crate) fn check_for_group(&self) -> Result<()> {
        if self.concurrency_per_node.is_some() {
            return Err(Error::invalid("a group cannot have a limit for each node; give that to set_limits"));
        }
        if self.concurrency.and(self.concurrency_per_group).is_some() || self.rate.and(self.rate_per_group).is_some() {
            return Err(Error::invalid("for one group, a limit and its per_group form mean the same; give only one"));
        }
        if self.weight.is_some_and(|weight| !(1..=MOST_WEIGHT).contains(&weight)) {
            return Err(Error::invalid("a weight must be from 1 to 100"));
        }
        self.check_above_zero()
    }

    fn check_above_zero(&self) -> Result<()> {
        let no_slots = [self.concurrency, self.concurrency_per_node, self.concurrency_per_group].contains(&Some(0));
        let mut rates = self.rate.iter().chain(&self.rate_per_group);
        if no_slots || rates.any(|rate| rate.count == 0 || rate.period.is_zero()) {
            return Err(Error::invalid("a limit and its period must be above zero; to stop a kind, pause it"));
        }
        Ok(())
    }
}
