//! Cells as a unit of work sees them: the store's, under the unit's own writes.

use crate::Result;
use crate::store::{self, Key, Source, Value, Walk};
use crate::task::Direction;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;

pub(super) struct Overlay<'a> {
    pub source: &'a mut dyn Source,
    pub written: BTreeMap<Key, Option<Value>>,
    buffer: Vec<u8>,
}

impl<'a> Overlay<'a> {
    pub fn new(source: &'a mut dyn Source) -> Self {
        Self { source, written: BTreeMap::new(), buffer: Vec::new() }
    }

    pub fn get<T: DeserializeOwned>(&mut self, key: Key) -> Result<Option<T>> {
        Ok(self.get_all(&[key])?.pop().flatten())
    }

    pub fn get_all<T: DeserializeOwned>(&mut self, keys: &[Key]) -> Result<Vec<Option<T>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let stored = self.source.cells(keys)?;
        let current = keys.iter().zip(&stored).map(|(key, stored)| self.written.get(key).unwrap_or(stored));
        current.map(|value| value.as_deref().map(store::decode).transpose()).collect()
    }

    pub fn put<T: Serialize + ?Sized>(&mut self, key: Key, value: &T) -> Result<()> {
        self.buffer.clear();
        store::encode_into(value, &mut self.buffer)?;
        // A large value is not worth copying.
        let large = self.buffer.len() > 1024;
        let bytes =
            if large { Value::from_vec(std::mem::take(&mut self.buffer)) } else { Value::from_slice(&self.buffer) };
        self.written.insert(key, Some(bytes));
        Ok(())
    }

    pub fn delete(&mut self, key: Key) {
        self.written.insert(key, None);
    }

    pub fn walk<T: DeserializeOwned>(&mut self, walk: Walk) -> Result<Vec<(Key, T)>> {
        Ok(self.walk_all(vec![walk])?.pop().unwrap_or_default())
    }

    pub fn walk_all<T: DeserializeOwned>(&mut self, mut walks: Vec<Walk>) -> Result<Vec<Vec<(Key, T)>>> {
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
            // Each deletion may hide one of the store's cells.
            walk.limit = limit.saturating_add(writes.iter().filter(|(_, value)| value.is_none()).count());
            own.push((writes, limit));
        }
        let stored = self.source.walk(&walks)?;
        let merged = walks.iter().zip(stored).zip(own).map(|((walk, stored), (writes, limit))| {
            let cells = lay_over(stored, writes, walk.direction).into_iter().take(limit);
            cells.map(|(key, value)| Ok((key, store::decode(&value)?))).collect()
        });
        merged.collect()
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
