//! Metadata: a few small text pairs that travel with a task.

use super::Name;
use crate::{Error, Limit, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

const MOST_PAIRS: usize = 32;

/// It is shared until it is changed, so a parent and its children hold one copy between them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Meta(Option<Arc<BTreeMap<Name, Name>>>);

impl Meta {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.as_ref()?.get(name).map(Name::as_str)
    }

    /// In order of name.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|pairs| pairs.iter()).map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn set(&mut self, name: &str, value: &str) {
        Arc::make_mut(self.0.get_or_insert_default()).insert(name.into(), value.into());
    }

    /// Takes those of the parent's pairs whose names it does not have.
    #[inline]
    pub fn inherit(&mut self, parent: &Self) {
        let own = std::mem::replace(self, parent.clone());
        own.pairs().for_each(|(name, value)| self.set(name, value));
    }

    /// The size of its names and values together.
    pub fn bytes(&self) -> usize {
        self.pairs().map(|(name, value)| name.len() + value.len()).sum()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        let Some(pairs) = &self.0 else { return Ok(()) };
        if pairs.contains_key("") {
            return Err(Error::invalid("a name in a task's metadata cannot be empty"));
        }
        if pairs.len() > MOST_PAIRS {
            return Err(Error::TooLarge(Limit::Meta));
        }
        Limit::Meta.check(self.bytes())
    }
}

/// Values are left out, as payloads are.
impl std::fmt::Debug for Meta {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.pairs().map(|(name, _)| name)).finish()
    }
}
