//! A unit's commit, as one statement that calls the functions of `sql/tasks_commit.sql`.

use super::heads::Heads;
use super::keys;
use crate::backend::ordered::range::Range;
use crate::backend::postgres::statement::Statement;
use crate::backend::remote::tasks::{Commit, Expected, RecordEdit, Write};
use crate::store::{Family, FeedChange, Key, Topics};
use crate::task::record::{Field, Record, Text};
use crate::{Result, Status, TaskId};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// How the row of a cell is locked while it is checked. The numbers are those of `check_commit`.
#[derive(Clone, Copy)]
enum RowLock {
    None = 0,
    /// Keeps out only `Update`.
    KeyShare = 1,
    Share = 2,
    NoKeyUpdate = 3,
    Update = 4,
}

/// `ticket` has the commit's ticket as its one parameter. The reply is for how many more microseconds the last message
/// covers the commit's news.
pub(super) fn statement(ticket: Statement, commit: &Commit, space: i32, heads: &mut Heads) -> Result<Statement> {
    // The transaction commits whatever this returns, unless it raises an error.
    let refusal = if commit.has_resolved_rows { " THEN {schema}.turn_down()" } else { " THEN '{}'" };
    let mut statement = check(ticket.then("SELECT CASE WHEN NOT "), commit, space).then(refusal).then(" WHEN true");
    statement = write_records(statement, &commit.records);
    statement = write_places(statement, commit, heads)?;
    statement = write_cells(statement, commit);
    statement = add_up(statement, commit, space);
    let Topics { tasks, timers, .. } = commit.news.unwrap_or_default();
    let topics = u64::from(timers.0) << 32 | u64::from(tasks.0);
    let statement = statement.then(" THEN {schema}.committed($1, ARRAY[");
    Ok(statement.call("{schema}.quiet_left", |call| call.bind(topics)).then("]) END").frequent())
}

fn check(statement: Statement, commit: &Commit, space: i32) -> Statement {
    let is_own = |id: TaskId| {
        commit.records.binary_search_by_key(&id, |edit| edit.id).is_ok_and(|index| commit.records[index].is_own)
    };
    let ready_cuts = commit.cuts.iter().filter(|cut| keys::is_ready(&cut.stem)).flat_map(singles);
    let unreserved: Vec<_> = ready_cuts.filter(|&(_, id)| !is_own(id)).map(|(key, _)| key).collect();

    // For each guard, whether a cell under it is written.
    let mut guards = BTreeMap::new();
    guards.extend(commit.checks.iter().filter_map(|(key, _)| Some((keys::guard_of(key)?, false))));
    guards.extend(commit.values.iter().filter_map(|(key, _)| Some((keys::guard_of(key)?, true))));

    let is_checked_here = |edit: &&RecordEdit| !(edit.is_own && matches!(edit.write, Write::Put(..)));
    let records = commit.records.iter().filter(|edit| edit.expected.is_some()).filter(is_checked_here);

    statement.call("{schema}.check_commit", |call| {
        call.bind(space)
            .array(keys::gates_of(commit.kinds))
            .array(unreserved.iter().map(|key| &key[..]))
            .array(guards.into_iter().map(|(guard, is_written)| if is_written { -guard } else { guard }))
            .array(records.clone().map(|edit| edit.id.0))
            .array(records.clone().map(old_frame))
            .array(records.map(|edit| !matches!(edit.write, Write::Keep)))
            .array(commit.checks.iter().map(|(key, _)| &key[..]))
            .array(commit.checks.iter().map(|(_, expected)| expected.ending()))
            .array(commit.checks.iter().map(|(key, expected)| row_lock(commit, key, expected) as i16))
    })
}

fn row_lock(commit: &Commit, key: &Key, expected: &Expected) -> RowLock {
    let Some(ending) = expected.ending() else { return RowLock::None };
    let is_group = Family::Group.has(key);
    match commit.written(key) {
        // Those who only join a wait list must keep out no more than a change of its state.
        Some(Some(new)) if is_group && new.last() == ending.last() => RowLock::NoKeyUpdate,
        None if is_group => RowLock::KeyShare,
        Some(_) => RowLock::Update,
        None if keys::guard_of(key).is_some() => RowLock::None,
        None => RowLock::Share,
    }
}

fn old_frame(edit: &RecordEdit) -> Option<&[u8]> {
    edit.expected.as_deref().filter(|frame| !frame.is_empty())
}

fn write_records(statement: Statement, edits: &[RecordEdit]) -> Statement {
    let removed = edits.iter().filter(|edit| matches!(edit.write, Write::Remove));
    let puts = edits.iter().filter_map(|edit| match &edit.write {
        Write::Put(record, frame) => Some((edit, record, frame)),
        _ => None,
    });
    let mut puts: Vec<_> = puts.collect();
    if removed.clone().next().is_none() && puts.is_empty() {
        return statement;
    }
    puts.sort_by_key(|(edit, ..)| old_frame(edit).is_some());
    let puts = puts.iter().copied();
    let records = puts.clone().map(|(_, record, _)| record);
    statement.then(" AND ").call("{schema}.write_records", |call| {
        call.array(removed.map(|edit| edit.id.0))
            .array(records.clone().map(|record| record.id.0))
            .array(puts.clone().map(|(edit, ..)| old_frame(edit)))
            .array(puts.clone().map(|(.., frame)| frame))
            .array(records.clone().map(|record| record.submitted_at.0))
            .array(records.clone().map(|record| record.parent().map(|id| id.0)))
            .array(records.clone().map(|record| record.priority))
            .array(records.clone().map(|record| Status::of(record.phase).to_string()))
            .array(records.clone().map(|record| shown(&record.kind)))
            .array(records.clone().map(|record| record.extra().key.as_deref().map(shown)))
            .array(records.clone().map(|record| record.extra().group.as_deref().map(shown)))
            .array(puts.clone().map(|(_, record, frame)| span(record, Field::Input, frame)))
            .array(puts.clone().map(|(_, record, frame)| span(record, Field::Output, frame)))
            .array(puts.map(|(_, record, frame)| span(record, Field::Failures, frame)))
    })
}

/// A column of text cannot hold a NUL. The record keeps it.
pub(super) fn shown(name: &str) -> Cow<'_, str> {
    if name.contains('\0') { name.replace('\0', "\u{FFFD}").into() } else { name.into() }
}

/// Where a short text is in its record's frame, as `task_records` has it.
fn span(record: &Record, field: Field, frame: &[u8]) -> Option<i32> {
    let text = record.text(field).and_then(Text::here)?.as_str().as_bytes();
    let start = (0..frame.len()).find(|&at| frame.get(at) == text.first() && frame[at..].starts_with(text))?;
    i32::try_from((start + 1) << 16 | text.len()).ok()
}

/// The key and the id of each task in a range.
fn singles(range: &Range) -> impl Iterator<Item = (Key, TaskId)> {
    (0..range.members.len).map(|n| (range.stem.clone().number(range.seq + n), TaskId(range.members.first.0 + n)))
}

fn write_places(statement: Statement, commit: &Commit, heads: &mut Heads) -> Result<Statement> {
    if commit.cuts.is_empty() && commit.ranges.is_empty() {
        return Ok(statement);
    }
    let (ready_cuts, cuts): (Vec<_>, Vec<_>) = commit.cuts.iter().partition(|cut| keys::is_ready(&cut.stem));
    let ready_keys: Vec<_> = ready_cuts.into_iter().flat_map(singles).map(|(key, _)| key).collect();
    let mut rows = Vec::with_capacity(commit.ranges.len());
    for stored in &commit.ranges {
        let range = Range::decode(stored.clone())?;
        let details = keys::details_of(&range.members)?;
        if keys::is_ready(&range.stem) {
            heads.note_arrival(&range.stem.clone().number(range.seq));
            rows.extend(singles(&range).map(|(key, id)| (key, id, 1, details.clone())));
        } else {
            rows.push((range.key(), range.members.first, range.members.len, details));
        }
    }
    Ok(statement.then(" AND ").call("{schema}.write_places", |call| {
        call.array(ready_keys.iter().map(|key| &key[..]))
            .array(cuts.iter().map(|cut| &cut.stem[..]))
            .array(cuts.iter().map(|cut| cut.seq))
            .array(cuts.iter().map(|cut| cut.end() - 1))
            .array(rows.iter().map(|(key, ..)| &key[..]))
            .array(rows.iter().map(|(_, first, ..)| first.0))
            .array(rows.iter().map(|(_, _, len, _)| len))
            .array(rows.iter().map(|(.., details)| &details[..]))
    }))
}

fn write_cells(statement: Statement, commit: &Commit) -> Statement {
    if commit.values.is_empty() && commit.hints.is_empty() {
        return statement;
    }
    let was_missing = |key: &Key| {
        let check = commit.checks.binary_search_by(|(checked, _)| checked.cmp(key));
        check.is_ok_and(|index| matches!(commit.checks[index].1, Expected::Missing))
    };
    let deleted = commit.values.iter().filter(|(key, value)| value.is_none() && !was_missing(key));
    let puts = commit.values.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    let puts = puts.chain(commit.hints.iter().map(|(key, value)| (key, value)));
    let (new, others): (Vec<_>, Vec<_>) = puts.partition(|(key, _)| was_missing(key));
    let (hints, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|(key, _)| Family::Rotation.has(key));
    statement.then(" AND ").call("{schema}.write_cells", |call| {
        [new, others, hints].iter().fold(call.array(deleted.map(|(key, _)| &key[..])), |call, cells| {
            call.array(cells.iter().map(|(key, _)| &key[..])).array(cells.iter().map(|(_, value)| &value[..]))
        })
    })
}

/// The writes that need no check.
fn add_up(mut statement: Statement, commit: &Commit, space: i32) -> Statement {
    let counters = commit.counters.iter().flat_map(|(kind, added)| (0..).zip(added.0).map(move |each| (kind, each)));
    let counters: Vec<(_, (i32, i64))> = counters.filter(|(_, (_, tasks))| *tasks != 0).collect();
    if !counters.is_empty() {
        statement = statement.then(" AND ").call("{schema}.add_to_counters", |call| {
            call.array(counters.iter().map(|(kind, _)| kind.as_bytes()))
                .array(counters.iter().map(|(_, (counter, _))| counter))
                .array(counters.iter().map(|(_, (_, tasks))| tasks))
        });
    }
    statement = match &commit.feed {
        FeedChange::None => statement,
        FeedChange::Append { transitions, entry } => {
            statement.then(" AND ").call("{schema}.append_to_feed", |call| call.bind(transitions).bind(&entry[..]))
        }
        FeedChange::Clear => statement.then(" AND ").call("{schema}.clear_feed", |call| call.bind(space)),
    };
    let lanes: Vec<_> =
        commit.lanes.iter().flat_map(|(key, added)| added.0.iter().map(move |lane| (key, lane))).collect();

    if lanes.is_empty() {
        return statement;
    }
    statement.then(" AND ").call("{schema}.add_to_lanes", |call| {
        call.array(lanes.iter().map(|(key, _)| &key[..]))
            .array(lanes.iter().map(|(_, lane)| lane.id.priority))
            .array(lanes.iter().map(|(_, lane)| i64::from(lane.id.depth)))
            .array(lanes.iter().map(|(_, lane)| lane.id.is_woken))
            .array(lanes.iter().map(|(_, lane)| lane.tasks))
            .array(lanes.iter().map(|(_, lane)| lane.last_turn))
    })
}
