//! The pools that a node reserves for some kinds.

use crate::Limit;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

/// In any one pool.
pub(super) const MOST_WORKERS: usize = 4096;

/// By name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub(crate) struct ReservedPools(pub BTreeMap<String, ReservedPool>);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReservedPool {
    pub workers: usize,
    pub kinds: BTreeSet<String>,
}

impl ReservedPools {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let is_name = |name: &String| (1..=Limit::Name.max()).contains(&name.len());
        let mut reserved = BTreeSet::new();
        for (name, pool) in &self.0 {
            if !is_name(name) || name.contains(char::is_control) {
                return Err("the name of a pool must be 1 to 1,024 bytes, with no control character");
            }
            if !(1..=MOST_WORKERS).contains(&pool.workers) {
                return Err("a pool must have from 1 to 4,096 workers");
            }
            if pool.kinds.is_empty() || !pool.kinds.iter().all(is_name) {
                return Err("a pool needs at least one kind, and each name must be 1 to 1,024 bytes");
            }
            if !pool.kinds.iter().all(|kind| reserved.insert(kind)) {
                return Err("a kind cannot be in two pools");
            }
        }
        Ok(())
    }
}
