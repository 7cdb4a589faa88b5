//! The map as a unit of work sees it: the store's values, under the unit's own writes.

use super::map::{Map, Walk};
use crate::Result;
use crate::store::{Key, Value};
use crate::task::Direction;
use std::collections::BTreeMap;

pub(super) struct Overlay<'a> {
    pub map: &'a mut dyn Map,
    pub written: BTreeMap<Key, Option<Value>>,
}

impl Overlay<'_> {
    pub fn values(&mut self, keys: &[Key]) -> Result<Vec<Option<Value>>> {
        let mut values = self.map.values(keys)?;
        for (key, value) in keys.iter().zip(&mut values) {
            if let Some(own) = self.written.get(key) {
                value.clone_from(own);
            }
        }
        Ok(values)
    }

    /// Like [`walk`](Self::walk), over nothing but the unit's own writes. It goes only forward.
    pub fn walk_own(&self, walks: Vec<Walk>) -> Vec<Vec<(Key, Value)>> {
        let each = walks.into_iter().map(|Walk { from, to, limit, .. }| {
            let puts = self.written.range(from..to).filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
            puts.take(limit).collect()
        });
        each.collect()
    }

    pub fn walk(&mut self, mut walks: Vec<Walk>) -> Result<Vec<Vec<(Key, Value)>>> {
        if walks.is_empty() {
            return Ok(Vec::new());
        }
        let mut own = Vec::with_capacity(walks.len());
        for walk in &mut walks {
            if walk.to < walk.from {
                walk.to = walk.from.clone();
            }
            let range = self.written.range::<Key, _>(&walk.from..&walk.to);
            let writes = match walk.direction {
                Direction::Forward => first_writes(range, walk.limit),
                Direction::Backward => first_writes(range.rev(), walk.limit),
            };
            let limit = walk.limit;
            // Each deletion may hide one of the store's values.
            walk.limit = limit.saturating_add(writes.iter().filter(|(_, value)| value.is_none()).count());
            own.push((writes, limit));
        }
        let stored = self.map.walk(&walks)?;
        let merged = walks.iter().zip(stored).zip(own).map(|((walk, stored), (writes, limit))| {
            let mut found = lay_over(stored, writes, walk.direction);
            found.truncate(limit);
            found
        });
        Ok(merged.collect())
    }
}

type Write<'a> = (&'a Key, &'a Option<Value>);

/// The writes up to the `limit`th that is no deletion. Later ones cannot be among a walk's results.
fn first_writes<'a>(writes: impl Iterator<Item = Write<'a>>, limit: usize) -> Vec<Write<'a>> {
    let mut live = 0;
    let within = writes.take_while(|(_, value)| {
        let wanted = live < limit;
        live += usize::from(value.is_some());
        wanted
    });
    within.collect()
}

fn lay_over(stored: Vec<(Key, Value)>, writes: Vec<Write<'_>>, direction: Direction) -> Vec<(Key, Value)> {
    if writes.is_empty() {
        return stored;
    }
    let precedes = |a: &Key, b: &Key| if direction == Direction::Forward { a < b } else { a > b };
    let mut merged = Vec::with_capacity(stored.len() + writes.len());
    let mut stored = stored.into_iter().peekable();
    for (key, value) in writes {
        merged.extend(std::iter::from_fn(|| stored.next_if(|(other, _)| precedes(other, key))));
        stored.next_if(|(other, _)| other == key);
        merged.extend(value.clone().map(|value| (key.clone(), value)));
    }
    merged.extend(stored);
    merged
}
