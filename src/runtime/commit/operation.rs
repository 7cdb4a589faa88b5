//! A caller's share of a commit.

use crate::rules::Unit;
use crate::runtime::waiters::Waiters;
use crate::{Error, Result};
use std::any::Any;

/// Runs a caller's rule. It may be run again, and only the answer of the last run counts.
pub(crate) type Operation = Box<dyn Fn(&mut Unit) -> Result<Answer> + Send>;
/// Makes the caller's reply, once the unit is stored.
pub(crate) type Answer = Box<dyn FnOnce(&Waiters) -> Result<Reply>>;
pub(crate) type Reply = Box<dyn Any + Send>;

/// Only an error of the store abandons a unit. Any other is the rule's answer.
pub(crate) fn fault_of<T>(result: &Result<T>) -> Result<()> {
    match result {
        Err(error @ Error::Store(_)) => Err(error.clone()),
        _ => Ok(()),
    }
}
