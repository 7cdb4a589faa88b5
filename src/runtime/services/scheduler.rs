//! Takes due firings and incoming rows through the advisors, which are user code and so must hold up no other thread.
//!
//! It keeps no time of its own: the node finds that a firing is due or that a row waits, and calls it.

use crate::rules::schedules::firings::{self, Plan, Unreadable};
use crate::runtime::node::Node;
use crate::runtime::requests::Request;
use crate::task::Name;
use crate::threads::{Retries, Service, Step};
use crate::{Error, Result};
use rustc_hash::FxHashSet;
use std::sync::Arc;

pub(crate) struct Scheduler {
    pub node: Arc<Node>,
    pub retries: Retries,
    /// The schedules that it has said it cannot fire.
    pub warned_of: FxHashSet<Name>,
}

impl Service for Scheduler {
    fn step(&mut self) -> Step {
        let node = &self.node;
        if !node.life.is_open() {
            return Step::Done;
        }
        if node.observers.is_behind() || node.life.dropped_at.get().is_some() {
            return Step::IDLE;
        }
        // Each has its turn, so that neither a backlog nor a failure of one holds up the other.
        let fired = self.serve(Request::Fire, Self::fire_some);
        let accepted = self.serve(Request::Accept, Self::accept_some);
        if fired.and(accepted).is_err() {
            return Step::BackOff(self.retries.next_pause());
        }
        self.retries = Retries::default();
        Step::IDLE
    }
}

impl Scheduler {
    /// Does the work if it has been asked for. After a failure, the request stands.
    fn serve(&mut self, request: Request, work: fn(&mut Self) -> Result<()>) -> Result<()> {
        if !self.node.requests.take(request) {
            return Ok(());
        }
        work(self).inspect_err(|_| self.node.requests.add(request))
    }

    /// Resolves a commit's worth of rows, and comes back until it finds none.
    fn accept_some(&mut self) -> Result<()> {
        if self.node.accept_some(&self.node.kinds.names(0))? {
            self.node.ask_to_accept();
        }
        Ok(())
    }

    /// Makes a commit's worth of firings, and has the tick look for more.
    fn fire_some(&mut self) -> Result<()> {
        let node = &self.node;
        let kinds = node.kinds.names(0);
        let plans = node.read(|unit| firings::plan(unit, &kinds)).inspect_err(|error| node.note_trouble(error))?;
        let unreadable = match plans.is_empty() {
            true => node.read(|unit| firings::unreadable(unit, &kinds))?,
            false => carry_out(node, plans).map(|()| Vec::new())?,
        };
        // They stay due, so a tick would only call this again.
        if unreadable.is_empty() {
            node.ask(Request::Look);
        }
        for Unreadable { name, error } in unreadable {
            if self.warned_of.insert(name.clone()) {
                node.observers.warn(format!("schedule {name:?} is left to other nodes: {:?}", error.to_string()));
            }
        }
        Ok(())
    }
}

fn carry_out(node: &Node, mut plans: Vec<Plan>) -> Result<()> {
    let mut warnings = Vec::new();
    for (index, plan) in plans.iter_mut().enumerate() {
        let mut refusals: Vec<Error> = Vec::new();
        let tasks = std::mem::take(&mut plan.tasks).into_iter();
        plan.tasks =
            tasks.filter_map(|task| node.policy.advise(task).map_err(|error| refusals.push(error)).ok()).collect();
        let line = |error: &Error| format!("schedule {:?} skipped a firing: {:?}", plan.name(), error.to_string());
        warnings.extend(refusals.iter().map(|error| (index, line(error))));
    }
    let made = node.write(move |unit| firings::fire(unit, &plans))?;
    warnings.into_iter().filter(|(index, _)| made[*index]).for_each(|(_, line)| node.observers.warn(line));
    Ok(())
}
