//! Migrates the tasks of a file from format 1, inside the transaction that then drops the old tables.

use super::database::Database;
use super::sql::{Sql, blob};
use super::tables::Tables;
use crate::Result;
use crate::backend::migrate::format1::{MOST_BYTES, MOST_ITEMS};
use crate::backend::migrate::{self, Bundle, Cell, Remaining, Source};
use crate::backend::ordered;
use crate::store::{self, Key};
use rusqlite::{Connection, OptionalExtension, ToSql};

pub(super) const OLD_TABLES: &[&str] =
    &["taskloom_records", "taskloom_updates", "taskloom_inbox", "taskloom_cells", "taskloom_bulk"];

/// Cells whose keys begin with this byte or a higher one have rows of their own.
const FIRST_BULKY: u8 = 64;

pub(super) fn copy(database: &Database, connection: &Connection) -> Result<()> {
    let sql = Sql { database, connection };
    sql.execute("UPDATE taskloom_staging SET last_number = (SELECT sequence FROM taskloom_inbox)", [])?;
    let mut remaining = Remaining::More;
    while remaining == Remaining::More {
        let mut tables = Tables::new(sql);
        let changes = ordered::run(&mut tables, &mut |transaction| {
            remaining = migrate::step(transaction, &OldTables(sql))?;
            Ok(())
        })?;
        tables.apply(changes)?;
    }
    let mut tables = Tables::new(sql);
    let changes = ordered::run(&mut tables, &mut migrate::forget_progress)?;
    tables.apply(changes).map(drop)
}

struct OldTables<'a>(Sql<'a>);

impl OldTables<'_> {
    fn value(&self, select: &str, key: impl ToSql) -> Result<Option<Vec<u8>>> {
        self.0.checked(self.0.prepare(select)?.query_row([key], |row| row.get(0)).optional())
    }
}

impl Source for OldTables<'_> {
    fn bundles(&self, numbers: &[u64]) -> Result<Vec<Bundle>> {
        let read = |select, number: u64| self.value(select, number as i64).map(Option::unwrap_or_default);
        let bundle = |&number| {
            Ok(Bundle {
                records: read("SELECT CAST(records AS BLOB) FROM taskloom_records WHERE bundle = ?1", number)?,
                updates: read("SELECT CAST(records AS BLOB) FROM taskloom_updates WHERE bundle = ?1", number)?,
            })
        };
        numbers.iter().map(bundle).collect()
    }

    fn texts(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        keys.iter().map(|key| self.value("SELECT value FROM taskloom_bulk WHERE key = ?1", &key[..])).collect()
    }

    fn cells(&self, from: &[u8], to: &[u8]) -> Result<Vec<Cell>> {
        let sql = self.0;
        let is_bulky = from.first() >= Some(&FIRST_BULKY);
        let mut select = sql.prepare(if is_bulky {
            "SELECT key, value FROM taskloom_bulk WHERE key >= ?1 AND key < ?2 ORDER BY key"
        } else {
            "SELECT first, cells FROM taskloom_cells
             WHERE first >= (SELECT max(first) FROM taskloom_cells WHERE first <= ?1) AND first < ?2 ORDER BY first"
        })?;
        let mut rows = sql.checked(select.query([from, to]))?;
        let mut cells = Vec::new();
        let mut bytes = 0;
        while cells.len() < MOST_ITEMS && bytes < MOST_BYTES {
            let Some(row) = sql.checked(rows.next())? else { break };
            let value = sql.checked(blob(row, 1))?;
            bytes += value.len();
            if is_bulky {
                cells.push((Key::from_bytes(sql.checked(blob(row, 0))?), value.to_vec()));
            } else {
                cells.extend(cells_of_leaf(value)?.into_iter().filter(|(key, _)| (from..to).contains(&&key[..])));
            }
        }
        Ok(cells)
    }

    fn inbox(&self) -> Result<Vec<u8>> {
        self.0.checked(self.0.prepare("SELECT records FROM taskloom_inbox")?.query_row([], |row| row.get(0)))
    }
}

/// A leaf is a series of frames: a key's and a value's 16-bit little-endian lengths, and then the two. The last frame
/// is no cell, and zeros follow it.
fn cells_of_leaf(mut leaf: &[u8]) -> Result<Vec<Cell>> {
    let cut_short = || store::damaged("a leaf of cells is cut short");
    let mut cells = Vec::new();
    while let Some((&[k0, k1, v0, v1], rest)) = leaf.split_first_chunk().filter(|(header, _)| **header != [0; 4]) {
        let (key, rest) = rest.split_at_checked(u16::from_le_bytes([k0, k1]).into()).ok_or_else(cut_short)?;
        let (value, rest) = rest.split_at_checked(u16::from_le_bytes([v0, v1]).into()).ok_or_else(cut_short)?;
        cells.push((Key::from_bytes(key), value.to_vec()));
        leaf = rest;
    }
    cells.pop().ok_or_else(cut_short).map(|_| cells)
}
