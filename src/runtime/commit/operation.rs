//! A caller's share of a commit.

use crate::rules::Unit;
use crate::runtime::waiters::Waiters;
use crate::{Error, Result};
use std::any::Any;

pub(crate) type Reply = Box<dyn Any + Send>;

pub(crate) trait Operation: Send {
    /// Runs the rule. It may be run again.
    fn apply(&mut self, unit: &mut Unit) -> Result<()>;

    fn reply(self: Box<Self>, waiters: &Waiters) -> Result<Reply>;
}

pub(crate) struct Call<Rule, Then, T> {
    pub rule: Rule,
    pub then: Then,
    pub result: Result<T>,
}

impl<T, U, Rule, Then> Operation for Call<Rule, Then, T>
where
    T: Send,
    U: Send + 'static,
    Rule: Fn(&mut Unit) -> Result<T> + Send,
    Then: FnOnce(&Waiters, T) -> U + Send,
{
    fn apply(&mut self, unit: &mut Unit) -> Result<()> {
        self.result = (self.rule)(unit);
        fault_of(&self.result)
    }

    fn reply(self: Box<Self>, waiters: &Waiters) -> Result<Reply> {
        Ok(Box::new((self.then)(waiters, self.result?)))
    }
}

/// Only an error of the store abandons a unit. Any other is the rule's answer.
pub(crate) fn fault_of<T>(result: &Result<T>) -> Result<()> {
    match result {
        Err(error @ Error::Store(_)) => Err(error.clone()),
        _ => Ok(()),
    }
}
