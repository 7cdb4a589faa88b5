//! How a shared map or a lock reaches the store: for a round, or for a caller outside any.

use super::{Context, Queue};
use crate::Result;
use crate::rules::Unit;
use crate::rules::workflow::shared::Run;
use crate::runtime::{Holder, Node};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

#[derive(Clone)]
pub(super) enum Access {
    /// It waits out an outage, and so may send a write again.
    Round(Holder, Run),
    Outside(Arc<Node>),
}

impl Queue {
    pub(super) fn access(&self) -> Access {
        Access::Outside(self.node().clone())
    }
}

impl Context {
    pub(super) fn access(&self) -> Access {
        Access::Round(self.holder(), Run { claim: self.claim, number: self.run })
    }
}

impl Access {
    pub fn node(&self) -> &Arc<Node> {
        match self {
            Self::Round(holder, _) => &holder.node,
            Self::Outside(node) => node,
        }
    }

    pub fn run(&self) -> Option<Run> {
        match self {
            Self::Round(_, run) => Some(*run),
            Self::Outside(_) => None,
        }
    }

    pub fn read<T>(&self, rule: impl FnMut(&mut Unit) -> Result<T>) -> Result<T> {
        match self {
            Self::Round(holder, _) => holder.read(rule),
            Self::Outside(node) => node.read(rule),
        }
    }

    pub fn write<T: Send + 'static>(&self, rule: impl Fn(&mut Unit) -> Result<T> + Send + Sync + 'static) -> Result<T> {
        match self {
            Self::Round(holder, _) => holder.write(rule),
            Self::Outside(node) => node.admit().and_then(|()| node.write(rule)),
        }
    }
}

/// A number by which a rule knows a call that it has applied before.
pub(super) fn call_number() -> u64 {
    RandomState::new().hash_one(())
}
