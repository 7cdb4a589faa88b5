//! The ordered map, in two tables: small values in leaves, and each that may be large in a row of its own.

use super::leaf::{Cells, LAST};
use super::sql::{Sql, blob};
use crate::Result;
use crate::backend::ordered::{Walk, is_bulky};
use crate::store::{self, Key, Value};
use crate::task::Direction;
use rusqlite::OptionalExtension;
use std::collections::BTreeMap;
use std::iter::Peekable;
use std::ops::Bound;

/// A loose leaf with this many changes is packed afresh with the next, if that changes too. Cells that
/// are often written together so come to fill few pages.
const BUSY: usize = 8;

pub(super) struct Values<'a> {
    sql: Sql<'a>,
    pub leaves: Leaves,
}

/// The leaves that have been read. They hold until any is written.
#[derive(Default)]
pub(crate) struct Leaves {
    all: Vec<Leaf>,
    by_first: BTreeMap<Key, usize>,
    /// A batch of reads mostly stays in one leaf for a while.
    recent: usize,
}

impl Leaves {
    pub fn are_few(&self) -> bool {
        self.all.len() <= 8
    }
}

struct Leaf {
    row: i64,
    first: Key,
    end: Key,
    cells: Cells,
}

/// Names a leaf by a key.
#[derive(Clone, Copy)]
enum Seek<'a> {
    At(&'a Key),
    JustBelow(&'a Key),
}

impl Leaf {
    fn answers(&self, seek: Seek) -> bool {
        match seek {
            Seek::At(key) => self.first <= *key && *key < self.end,
            Seek::JustBelow(key) => self.first < *key && *key <= self.end,
        }
    }

    /// Appends its cells under those of the writes that fall in it. Returns how many made a difference.
    fn merge_into<'a>(
        &self,
        cells: &mut Cells,
        writes: &mut Peekable<impl Iterator<Item = (&'a Key, &'a Option<Value>)>>,
    ) -> Result<usize> {
        let within = std::iter::from_fn(|| writes.next_if(|(key, _)| **key < self.end));
        cells.merge(&self.cells, within.map(|(key, value)| (&key[..], value.as_deref())))
    }
}

impl<'a> Values<'a> {
    pub fn new(sql: Sql<'a>) -> Self {
        Self { sql, leaves: Leaves::default() }
    }

    pub fn get(&mut self, key: &Key) -> Result<Option<Value>> {
        if !is_bulky(key) {
            return Ok(self.leaf(Seek::At(key))?.cells.get(key).map(Value::from_slice));
        }
        let mut select = self.sql.prepare("SELECT value FROM taskloom_blobs WHERE key = ?1")?;
        self.sql.checked(select.query_row([&key[..]], |row| blob(row, 0).map(Value::from_slice)).optional())
    }

    pub fn walk(&mut self, walk: &Walk) -> Result<Vec<(Key, Value)>> {
        if is_bulky(&walk.from) {
            return self.walk_bulk(walk);
        }
        let (mut found, mut rest) = (Vec::new(), walk.clone());
        while found.len() < walk.limit && rest.from < rest.to {
            let forward = walk.direction == Direction::Forward;
            let leaf = self.leaf(if forward { Seek::At(&rest.from) } else { Seek::JustBelow(&rest.to) })?;
            let (within, room) = (leaf.cells.rank(&rest.from)..leaf.cells.rank(&rest.to), walk.limit - found.len());
            let cell = |index| {
                let (key, value) = leaf.cells.at(index);
                (Key::from_bytes(key), Value::from_slice(value))
            };
            if forward {
                found.extend(within.take(room).map(cell));
                rest.from = leaf.end.clone();
            } else {
                found.extend(within.rev().take(room).map(cell));
                rest.to = leaf.first.clone();
            }
        }
        Ok(found)
    }

    /// Returns the leaves that still hold.
    pub fn write(mut self, writes: &BTreeMap<Key, Option<Value>>) -> Result<Leaves> {
        if writes.is_empty() {
            return Ok(self.leaves);
        }
        for (key, value) in writes.iter().filter(|(key, _)| is_bulky(key)) {
            match value {
                Some(value) => self.sql.execute(
                    "INSERT INTO taskloom_blobs VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET value = ?2",
                    (&key[..], &value[..]),
                )?,
                None => self.sql.execute("DELETE FROM taskloom_blobs WHERE key = ?1", [&key[..]])?,
            }
        }
        let (mut writes, mut cells) = (writes.iter().filter(|(key, _)| !is_bulky(key)).peekable(), Cells::default());
        while let Some(&(key, _)) = writes.peek() {
            cells.clear();
            let leaf = self.leaf(Seek::At(key))?;
            let mut changes = leaf.merge_into(&mut cells, &mut writes)?;
            if changes == 0 {
                continue;
            }
            let (mut row, first, mut end) = (Some(leaf.row), leaf.first.clone(), leaf.end.clone());
            while *end != *LAST && (cells.is_sparse() || (changes >= BUSY && cells.are_loose())) {
                let next = self.leaf(Seek::At(&end))?;
                if !cells.is_sparse() && writes.peek().is_none_or(|(key, _)| **key >= next.end) {
                    break;
                }
                changes = next.merge_into(&mut cells, &mut writes)?;
                let joined = next.row;
                end = next.end.clone();
                self.sql.execute("DELETE FROM taskloom_leaves WHERE id = ?1", [joined])?;
            }
            cells.split(&first, &end, |first, stored| match row.take() {
                Some(row) => self.sql.execute("UPDATE taskloom_leaves SET cells = ?2 WHERE id = ?1", (row, stored)),
                None => self.sql.execute("INSERT INTO taskloom_leaves (first, cells) VALUES (?1, ?2)", (first, stored)),
            })?;
        }
        Ok(Leaves::default())
    }
    fn leaf(&mut self, seek: Seek) -> Result<&Leaf> {
        let Leaves { all, by_first, recent } = &self.leaves;
        if !all.get(*recent).is_some_and(|leaf| leaf.answers(seek)) {
            let upper = match seek {
                Seek::At(key) => Bound::Included(key),
                Seek::JustBelow(key) => Bound::Excluded(key),
            };
            let nearest = by_first.range::<Key, _>((Bound::Unbounded, upper)).next_back();
            self.leaves.recent = match nearest.filter(|&(_, &index)| all[index].answers(seek)) {
                Some((_, &index)) => index,
                None => {
                    let (leaf, index) = (self.read_leaf(seek)?, all.len());
                    self.leaves.by_first.insert(leaf.first.clone(), index);
                    self.leaves.all.push(leaf);
                    index
                }
            };
        }
        Ok(&self.leaves.all[self.leaves.recent])
    }

    fn read_leaf(&self, seek: Seek) -> Result<Leaf> {
        let (select, key) = match seek {
            Seek::At(key) => ("SELECT * FROM taskloom_leaves WHERE first <= ?1 ORDER BY first DESC", key),
            Seek::JustBelow(key) => ("SELECT * FROM taskloom_leaves WHERE first < ?1 ORDER BY first DESC", key),
        };
        let mut select = self.sql.prepare(select)?;
        let read =
            |row: &rusqlite::Row<'_>| Ok((row.get(0)?, Key::from_bytes(blob(row, 1)?), Cells::parse(blob(row, 2)?)));
        let missing = || store::damaged("a leaf of cells is missing");
        let (row, first, parsed) =
            self.sql.checked(select.query_row([&key[..]], read).optional())?.ok_or_else(missing)?;
        let (cells, end) = parsed?;
        Some(Leaf { row, first, end, cells }).filter(|leaf| leaf.answers(seek)).ok_or_else(missing)
    }

    fn walk_bulk(&self, Walk { from, to, direction, limit, .. }: &Walk) -> Result<Vec<(Key, Value)>> {
        let mut select = self.sql.prepare(match direction {
            Direction::Forward => "SELECT * FROM taskloom_blobs WHERE key >= ?1 AND key < ?2 ORDER BY key",
            Direction::Backward => "SELECT * FROM taskloom_blobs WHERE key >= ?1 AND key < ?2 ORDER BY key DESC",
        })?;
        let cell = |row: &rusqlite::Row<'_>| Ok((Key::from_bytes(blob(row, 0)?), Value::from_slice(blob(row, 1)?)));
        self.sql.checked(select.query_map([&from[..], &to[..]], cell).and_then(|cells| cells.take(*limit).collect()))
    }
}
