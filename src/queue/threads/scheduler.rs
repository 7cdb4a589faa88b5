//! Takes due firings through the advisors, which are user code and so must hold up no other thread.
//!
//! It keeps no time of its own: the node's turn finds that a firing is due, and calls it.

use super::pauses;
use crate::queue::node::Node;
use crate::rules::firings::{self, Plan, Unreadable};
use crate::{Error, Result};
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

fn run(node: &Arc<Node>) {
    let mut retries = pauses();
    let mut warned_of = HashSet::new();
    while node.is_open() {
        match node.fire_schedules() {
            Ok(unreadable) => {
                for Unreadable { name, error } in unreadable {
                    if warned_of.insert(name.clone()) {
                        node.warn(format!("schedule {name:?} is left to other nodes: {:?}", error.to_string()));
                    }
                }
                retries = pauses();
                node.threads.scheduler.bell.wait(None);
            }
            Err(_) => node.threads.scheduler.bell.wait(retries.next().map(crate::time::deadline)),
        }
    }
}

impl Node {
    pub fn call_scheduler(self: &Arc<Self>) {
        self.requests.fire.store(true, SeqCst);
        if let Err(error) = self.start(&self.threads.scheduler, "scheduler", run) {
            self.note_trouble(&error);
        }
    }

    /// Makes a commit's worth of firings, if the turn has called for that, and has it look for more.
    /// When the only schedules that are due are ones that this node cannot fire, it returns those.
    pub fn fire_schedules(self: &Arc<Self>) -> Result<Vec<Unreadable>> {
        let held_back = self.observers.is_behind() || !self.is_open() || self.dropped_at.get().is_some();
        if held_back || !self.requests.fire.swap(false, SeqCst) {
            return Ok(Vec::new());
        }
        let unreadable = self.fire_some().inspect_err(|_| self.requests.fire.store(true, SeqCst))?;
        // They stay due, so a turn would only call this again.
        if unreadable.is_empty() {
            self.requests.look.store(true, SeqCst);
            self.threads.dispatcher.ring();
        }
        Ok(unreadable)
    }

    fn fire_some(self: &Arc<Self>) -> Result<Vec<Unreadable>> {
        let kinds = self.kinds.names();
        let plans = self.read(|unit| firings::plan(unit, &kinds)).inspect_err(|error| self.note_trouble(error))?;
        if plans.is_empty() {
            return self.read(|unit| firings::unreadable(unit, &kinds));
        }
        self.carry_out(plans)?;
        Ok(Vec::new())
    }

    fn carry_out(self: &Arc<Self>, mut plans: Vec<Plan>) -> Result<()> {
        let mut warnings = Vec::new();
        for (index, plan) in plans.iter_mut().enumerate() {
            let mut refusals: Vec<Error> = Vec::new();
            let tasks = std::mem::take(&mut plan.tasks).into_iter();
            plan.tasks =
                tasks.filter_map(|task| self.advise(task).map_err(|error| refusals.push(error)).ok()).collect();
            let line = |error: &Error| format!("schedule {:?} skipped a firing: {:?}", plan.name(), error.to_string());
            warnings.extend(refusals.iter().map(|error| (index, line(error))));
        }
        let made = self.write(move |unit| firings::fire(unit, &plans))?;
        warnings.into_iter().filter(|(index, _)| made[*index]).for_each(|(_, line)| self.warn(line));
        Ok(())
    }
}
