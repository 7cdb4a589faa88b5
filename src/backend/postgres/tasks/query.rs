//! A unit's query, as statements that take one round trip.

use super::heads::Heads;
use super::{incoming, keys};
use crate::backend::ordered::bundle::Bundle;
use crate::backend::ordered::{feed, layout};
use crate::backend::postgres::rows::Rows;
use crate::backend::postgres::statement::Statement;
use crate::backend::remote::tasks::{Answer, Found, Item, Query};
use crate::store::{Counters, FeedEnd, FeedPage, Key, KindSet, Lane, LaneId, Lanes, Loaded, Value};
use crate::task::{Direction, Name};
use crate::time::Time;
use crate::{Result, TaskId};
use rustc_hash::FxHashMap;
use std::time::Duration;

/// What a statement asks for.
#[derive(Clone, Copy)]
enum Part {
    Locks,
    TryLock,
    Takes,
    Incoming,
    Numbers,
    Counters,
    Records,
    Values,
    Lanes,
    Walks,
    Feed,
    Time,
}

pub(super) struct Request<'a> {
    query: &'a Query,
    parts: Vec<Part>,
    pub statements: Vec<Statement>,
    /// For each take that does not look from the start of its index, how long until one will.
    pauses: Vec<Option<Duration>>,
}

impl<'a> Request<'a> {
    pub fn new(query: &'a Query, space: i32, heads: &Heads) -> Self {
        let pauses = query.takes.iter().map(|take| heads.pause_left(take)).collect();
        let mut request = Self { query, parts: Vec::new(), statements: Vec::new(), pauses };
        request.add_locks(space);
        request.add_takes(heads);
        if let Some(asked) = &query.incoming {
            request.add(Part::Incoming, incoming::statement(asked, space));
        }
        request.add_reads(space);
        // It comes last, so that it is no earlier than any time that was read.
        let time = match query.acquires() {
            false => Statement::new("SELECT (date_part('epoch', clock_timestamp()) * 1e6)::int8"),
            true => Statement::new(
                "SELECT (date_part('epoch', clock_timestamp()) * 1e6)::int8, \
                 set_config('idle_in_transaction_session_timeout', $1, true)",
            )
            .bind(query.hold.as_millis().to_string()),
        };
        request.add(Part::Time, time);
        request
    }

    fn add(&mut self, part: Part, statement: Statement) {
        self.parts.push(part);
        self.statements.push(statement.frequent());
    }

    fn add_locks(&mut self, space: i32) {
        let Query { locks, try_lock, .. } = self.query;
        if *locks != Default::default() {
            let (mut ids, mut cells) = (Vec::new(), Vec::new());
            for item in &locks.items {
                match item {
                    Item::Record(id) => ids.push(id.0),
                    Item::Cell(key) => cells.push(key),
                }
            }
            let lock = Statement::new("SELECT {schema}.lock_items($1, $2, $3, $4, $5, $6)").bind(space);
            let gates = keys::gates_of(KindSet(locks.closes.0 | locks.passes.0));
            let lock = lock.array(gates).array(keys::gates_of(locks.closes)).array(ids);
            let lock = lock.array(cells.iter().map(|key| &key[..])).array(cells.iter().map(|key| keys::hash_of(key)));
            self.add(Part::Locks, lock);
        }
        if let Some(key) = try_lock {
            let lock = Statement::new("SELECT pg_try_advisory_xact_lock($1, $2)");
            self.add(Part::TryLock, lock.bind(space).bind(keys::hash_of(key)));
        }
    }

    fn add_takes(&mut self, heads: &Heads) {
        let takes = &self.query.takes;
        if takes.is_empty() {
            return;
        }
        let mut stretches = Vec::new();
        for ((number, take), pause) in (1..).zip(takes).zip(&self.pauses) {
            let each = if pause.is_some() { heads.stretches(take) } else { vec![(take.from.clone(), take.to.clone())] };
            stretches.extend(each.into_iter().map(|(from, to)| (number, from, to)));
        }
        let take = Statement::new("SELECT * FROM {schema}.take_ready($1, $2, $3, $4)")
            .array(stretches.iter().map(|(number, ..)| number as &i32))
            .array(stretches.iter().map(|(_, from, _)| &from[..]))
            .array(stretches.iter().map(|(.., to)| &to[..]))
            .array(takes.iter().map(|take| capped(take.tasks)));
        self.add(Part::Takes, take);
    }

    fn add_reads(&mut self, space: i32) {
        let query = self.query;
        if query.numbers > 0 {
            self.add(
                Part::Numbers,
                Statement::new("SELECT {schema}.draw_numbers($1, $2)").bind(space).bind(query.numbers),
            );
        }
        if query.all_counters || !query.counters.is_empty() {
            let sums = Statement::new(
                "SELECT kind, counter, sum(tasks)::int8 FROM {schema}.task_counters \
                 WHERE $1 OR kind = ANY ($2) GROUP BY kind, counter",
            );
            self.add(
                Part::Counters,
                sums.bind(query.all_counters).array(query.counters.iter().map(|kind| kind.as_bytes())),
            );
        }
        if !query.records.is_empty() {
            let read = Statement::new("SELECT * FROM {schema}.read_records($1)");
            self.add(Part::Records, read.array(query.records.iter().map(|id| id.0)));
        }
        for (part, sql, keys) in [
            (Part::Values, "SELECT * FROM {schema}.read_cells($1)", &query.values),
            (Part::Lanes, "SELECT * FROM {schema}.read_lanes($1)", &query.lanes),
        ] {
            if !keys.is_empty() {
                self.add(part, Statement::new(sql).array(keys.iter().map(|key| &key[..])));
            }
        }
        if !query.walks.is_empty() {
            let walk = Statement::new("SELECT * FROM {schema}.walk($1, $2, $3, $4, $5)")
                .array(query.walks.iter().map(|walk| layout::is_index(&walk.from)))
                .array(query.walks.iter().map(|walk| &walk.from[..]))
                .array(query.walks.iter().map(|walk| &walk.to[..]))
                .array(query.walks.iter().map(|walk| walk.direction == Direction::Backward))
                .array(query.walks.iter().map(|walk| capped(walk.limit)));
            self.add(Part::Walks, walk);
        }
        if let Some((after, most)) = query.feed {
            let read = Statement::new("SELECT * FROM {schema}.read_feed($1, $2, $3, $4)");
            self.add(Part::Feed, read.bind(space).bind(after).bind(most).bind(feed::KEPT));
        }
    }

    pub fn answer(&self, results: &[Rows], heads: &mut Heads) -> Result<Answer> {
        let query = self.query;
        let mut answer = Answer::default();
        for (part, rows) in self.parts.iter().zip(results) {
            match part {
                Part::Locks => {}
                Part::TryLock => answer.has_try_lock = rows.one()?,
                Part::Takes => self.read_takes(rows, heads, &mut answer)?,
                Part::Incoming => {
                    if let Some(asked) = &query.incoming {
                        answer.incoming = incoming::answer(asked, rows)?;
                    }
                }
                Part::Numbers => answer.last_number = rows.one()?,
                Part::Counters => answer.counters = counters(rows)?,
                Part::Records => {
                    let frames: FxHashMap<u64, &[u8]> = rows.all()?.into_iter().collect();
                    answer.records.extend(query.records.iter().map(|&id| found(id, frames.get(&id.0).copied())));
                }
                Part::Values => {
                    let values: FxHashMap<&[u8], &[u8]> = rows.all()?.into_iter().collect();
                    let value_of = |key: &Key| values.get(&key[..]).copied().map(Value::from_slice);
                    answer.values = query.values.iter().map(value_of).collect();
                }
                Part::Lanes => answer.lanes = lanes(rows, &query.lanes)?,
                Part::Walks => answer.walks = walks(rows, query.walks.len())?,
                Part::Feed => answer.feed = Some(feed_page(rows)?),
                Part::Time => answer.now = Time(rows.one()?),
            }
        }
        Ok(answer)
    }

    fn read_takes(&self, rows: &Rows, heads: &mut Heads, answer: &mut Answer) -> Result<()> {
        type Row<'a> = (i32, Option<&'a [u8]>, Option<u64>, Option<&'a [u8]>, Option<&'a [u8]>);
        let takes = &self.query.takes;
        let mut pauses = self.pauses.clone();
        answer.takes.resize(takes.len(), Vec::new());
        for (number, key, id, details, frame) in rows.all::<Row>()? {
            let take = (number as usize).wrapping_sub(1);
            match (key, id, answer.takes.get_mut(take)) {
                (Some(key), Some(id), Some(taken)) => {
                    taken.push((Key::from_bytes(key), keys::range_value(id, 1, details.unwrap_or_default())?));
                    answer.records.push(found(TaskId(id), frame));
                }
                (Some(first_live), None, Some(_)) => {
                    heads.note_first_live(first_live);
                    if frame.is_some() {
                        pauses[take] = Some(Answer::RESERVED_FOR);
                    }
                }
                (_, dead_pages, _) => {
                    let full = takes.iter().zip(&self.pauses).filter(|(_, pause)| pause.is_none());
                    let dead_pages = dead_pages.unwrap_or(0).cast_signed().clamp(0, u32::MAX.into());
                    heads.note_full_look(full.map(|(take, _)| take), dead_pages as u32);
                }
            }
        }
        let short = takes.iter().zip(&answer.takes).zip(pauses).filter(|((take, got), _)| got.len() < take.tasks);
        answer.look_again = short.filter_map(|(_, pause)| pause).min();
        Ok(())
    }
}

fn capped(number: usize) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn found(id: TaskId, frame: Option<&[u8]>) -> Found {
    let mut loaded = frame.map(|_| Loaded::Damaged(id));
    Bundle(frame.unwrap_or_default()).read(&[id], &mut |read| loaded = Some(read));
    Found { id, frame: frame.unwrap_or_default().to_vec(), loaded }
}

fn counters(rows: &Rows) -> Result<Vec<(Name, Counters)>> {
    let mut by_kind = FxHashMap::<Name, Counters>::default();
    for (kind, counter, tasks) in rows.all::<(&str, i32, i64)>()? {
        by_kind.entry(kind.into()).or_default().0.get_mut(counter as usize).into_iter().for_each(|sum| *sum = tasks);
    }
    Ok(by_kind.into_iter().filter(|(_, counters)| !counters.is_empty()).collect())
}

fn lanes(rows: &Rows, groups: &[Key]) -> Result<Vec<Lanes>> {
    let mut by_group = FxHashMap::<&[u8], Lanes>::default();
    for (group, priority, depth, is_woken, tasks, last_turn) in rows.all::<(_, _, i64, _, _, _)>()? {
        let id = LaneId { priority, depth: depth as u32, is_woken };
        by_group.entry(group).or_default().add(Lane { id, tasks, last_turn });
    }
    Ok(groups.iter().map(|group| by_group.get(&group[..]).cloned().unwrap_or_default()).collect())
}

fn walks(rows: &Rows, count: usize) -> Result<Vec<Vec<(Key, Value)>>> {
    let mut walks = vec![Vec::new(); count];
    for (number, key, first, len, bytes) in rows.all::<(i32, &[u8], Option<u64>, Option<u64>, &[u8])>()? {
        let value = match first.zip(len) {
            Some((first, len)) => keys::range_value(first, len, bytes)?,
            None => Value::from_slice(bytes),
        };
        if let Some(walk) = walks.get_mut((number as usize).wrapping_sub(1)) {
            walk.push((Key::from_bytes(key), value));
        }
    }
    Ok(walks)
}

fn feed_page(rows: &Rows) -> Result<FeedPage> {
    let entry = |(commits, transitions, entry)| (FeedEnd { commits, transitions }, Value::from_slice(entry));
    let mut entries = rows.all()?.into_iter().map(entry);
    Ok(FeedPage { end: entries.next().map(|(end, _)| end).unwrap_or_default(), entries: entries.collect() })
}
