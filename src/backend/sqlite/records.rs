//! Records in two tables: each as it was first stored, and its latest update without its input.
//!
//! A claim or an outcome then writes a few dozen bytes, not the payload again.

use super::sql::{Sql, blob};
use crate::backend::ordered::bundle::{self, Bundle, Edits};
use crate::store::Loaded;
use crate::task::record::{Field, Origin, Record, Text};
use crate::{Result, TaskId};

/// Stands in an update for the input that was first stored. No text that is apart is empty.
static AS_AT_FIRST: Text = Text::Apart { len: 0 };
/// An input this short costs less to write again than to fetch from the other table.
const SHORT: usize = 16;

struct Table {
    get: &'static str,
    put: &'static str,
    delete: &'static str,
}

macro_rules! table {
    ($name:literal) => {
        Table {
            get: concat!("SELECT records FROM ", $name, " WHERE bundle = ?1"),
            put: concat!("INSERT INTO ", $name, " VALUES (?1, ?2) ON CONFLICT (bundle) DO UPDATE SET records = ?2"),
            delete: concat!("DELETE FROM ", $name, " WHERE bundle = ?1"),
        }
    };
}

const FIRSTS: Table = table!("taskloom_tasks");
const UPDATES: Table = table!("taskloom_task_updates");

pub(super) fn read(sql: Sql, ids: &[TaskId], found: &mut dyn FnMut(Loaded)) -> Result<()> {
    let mut get_first = sql.prepare(FIRSTS.get)?;
    let mut get_update = sql.prepare(UPDATES.get)?;
    let mut inputless = Vec::new();
    let mut wanted = Vec::new();
    for (number, ids) in bundle::group(ids) {
        wanted.clear();
        wanted.extend_from_slice(ids);
        with_bundle(sql, &mut get_update, number, |updates| {
            updates.read(ids, &mut |update| match update {
                Loaded::Whole(update) if update.input == AS_AT_FIRST => inputless.push(update),
                Loaded::Whole(mut update) => {
                    wanted.retain(|&id| id != update.id);
                    update.note.origin = Origin::OwnInput;
                    found(Loaded::Whole(update));
                }
                Loaded::Damaged(damaged) => {
                    wanted.retain(|&id| id != damaged);
                    found(update);
                }
            });
        })?;
        if wanted.is_empty() {
            continue;
        }
        with_bundle(sql, &mut get_first, number, |firsts| {
            firsts.read(&wanted, &mut |first| {
                let id = first.id();
                let update = inputless.iter().position(|update| update.id == id).map(|at| inputless.swap_remove(at));
                found(match first {
                    Loaded::Whole(first) => Loaded::Whole(latest(first, update)),
                    damaged => damaged,
                });
            });
        })?;
        inputless.drain(..).for_each(|update| found(Loaded::Damaged(update.id)));
    }
    Ok(())
}

fn latest(mut first: Record, update: Option<Record>) -> Record {
    if let Some(mut update) = update {
        std::mem::swap(&mut update.input, &mut first.input);
        // Only an input that is here is left out of an update.
        update.note.apart &= !(1 << Field::Input as u8);
        first = update;
    }
    first.note.origin = Origin::FirstInput;
    first
}

pub(super) fn write(sql: Sql, records: &[Record], removed: &[TaskId]) -> Result<()> {
    let is_new = |record: &&Record| record.note.origin == Origin::New;
    edit(sql, &FIRSTS, Edits::new(records.iter().filter(is_new), removed))?;
    edit(sql, &UPDATES, Edits::new(records.iter().filter(|record| !is_new(record)), removed))
}

fn edit(sql: Sql, table: &Table, edits: Edits) -> Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    let mut get = sql.prepare(table.get)?;
    let mut put = sql.prepare(table.put)?;
    let mut bytes = Vec::new();
    for edit in edits.by_bundle() {
        bytes.clear();
        if edit.is_whole() {
            edit.apply(Bundle::EMPTY, input_to_store, &mut bytes)?;
        } else {
            with_bundle(sql, &mut get, edit.number(), |old| edit.apply(old, input_to_store, &mut bytes))??;
        }
        let number = edit.number() as i64;
        if bytes.is_empty() {
            sql.execute(table.delete, [number])?;
        } else {
            sql.checked(put.execute((number, &bytes)))?;
        }
    }
    Ok(())
}

fn input_to_store(record: &Record) -> &Text {
    let is_long = record.input.here().is_some_and(|input| input.len() > SHORT);
    if record.note.origin == Origin::FirstInput && is_long { &AS_AT_FIRST } else { &record.input }
}

fn with_bundle<T>(
    sql: Sql,
    get: &mut rusqlite::Statement<'_>,
    number: u64,
    read: impl FnOnce(Bundle<'_>) -> T,
) -> Result<T> {
    let mut rows = sql.checked(get.query([number as i64]))?;
    Ok(read(match sql.checked(rows.next())? {
        // A value of another type is as damaged as any.
        Some(row) => Bundle(blob(row, 0).unwrap_or(b"?")),
        None => Bundle::EMPTY,
    }))
}
