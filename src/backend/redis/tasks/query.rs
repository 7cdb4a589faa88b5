//! A unit's queries, as calls of the fetch script.

use super::{frames, numbers};
use crate::backend::ordered::{Walk, bundle, feed, range::Range};
use crate::backend::redis::link::{Link, Tried};
use crate::backend::redis::script::{Call, Script, script};
use crate::backend::redis::server::{PATIENCE, Server};
use crate::backend::remote::tasks::{Answer, Item, Query, Values};
use crate::store::{self, FeedEnd, FeedPage, Key, Value};
use crate::task::{Direction, Name};
use crate::time::Time;
use crate::{Result, StoreFault, TaskId};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

static FETCH: LazyLock<Script> = script!("allow-oom", "tasks", "tasks_fetch");

/// For a query that only reads, so that it runs on a server that takes no writes.
static READ: LazyLock<Script> = script!("no-writes", "tasks", "tasks_fetch");

/// One that waits for locks sleeps this long for each unit that is ahead of it, but for the first.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(1);

type Bytes = Vec<u8>;
type Found = Vec<Option<Bytes>>;
type Taken = (Vec<Vec<Bytes>>, bool, Vec<u64>, Found);
type Read = (Vec<(String, Bytes)>, Found, Found, Found, Found, Vec<[Found; 2]>, Found);

/// `holder` stands for the unit in what the server holds for it.
pub(super) fn fetch(server: &Server, link: &mut Link, holder: u64, query: &Query) -> Tried<Answer> {
    let began = Instant::now();
    let mut waiting_since = 0;
    loop {
        let call = encode(server, link, holder, waiting_since, query);
        let (now, ahead, found): (u64, u32, Option<(u64, Taken, Read)>) = link.run(&call)?;
        if let Some((last_number, taken, read)) = found {
            server.highest.fetch_max(last_number, Relaxed);
            let mut answer = Answer { now: Time(now), has_try_lock: ahead == 0, last_number, ..Answer::default() };
            decode_taken(taken, &mut answer)?;
            decode_read(query, read, &mut answer)?;
            return Ok(answer);
        }
        if began.elapsed() > PATIENCE {
            return Err(link.peer.error(StoreFault::Busy, "other nodes held a lock for too long").into());
        }
        if waiting_since == 0 {
            waiting_since = now;
        }
        let pause = PAUSE_FOR_EACH * ahead.saturating_sub(1).min(200);
        std::thread::sleep(
            pause.max((began.elapsed() / 16).clamp(Duration::from_micros(100), Duration::from_millis(5))),
        );
    }
}

/// No cell's key begins with this byte.
pub(super) fn name_of(item: &Item) -> Bytes {
    match item {
        Item::Record(id) => Key::default().byte(u8::MAX).number(id.0).to_vec(),
        Item::Cell(key) => key.to_vec(),
    }
}

fn encode(server: &Server, link: &Link, holder: u64, waiting_since: u64, query: &Query) -> Call {
    let writes = query.acquires() || query.releases || query.numbers > 0;
    let mut call = server.keys.call(link, if writes { &FETCH } else { &READ });
    call.arg(holder).arg(query.hold.as_micros() as u64).arg(waiting_since);
    call.arg(query.locks.closes.0).arg(query.locks.passes.0);
    match &query.try_lock {
        Some(key) => call.list([&key[..]].into_iter()),
        None => call.list(query.locks.items.iter().map(name_of)),
    };
    call.arg(query.try_lock.is_some()).arg(query.releases);
    call.list(query.takes.iter().map(|take| (&take.from[..], &take.to[..], take.tasks)));
    call.arg(query.numbers).arg(query.all_counters).list(query.counters.iter().map(Name::as_str));
    call.list(Vec::from_iter(bundle::group(&query.records).map(|(number, _)| number)).iter());
    call.list(query.values.iter().map(|key| &key[..])).list(query.lanes.iter().map(|key| &key[..]));
    call.list(query.walks.iter().map(|Walk { from, to, direction, limit, .. }| {
        (&from[..], &to[..], *direction == Direction::Backward, i64::try_from(*limit).unwrap_or(i64::MAX))
    }));
    call.arg(query.feed.is_some()).arg(query.feed).arg(feed::KEPT);
    call
}

fn decode_taken((takes, has_passed_over, numbers, bundles): Taken, answer: &mut Answer) -> Result<()> {
    let mut ids = Vec::new();
    for found in takes {
        let pair = |[key, value]: &[Bytes; 2]| (Key::from_bytes(key), Value::from_slice(value));
        let ranges: Values = found.as_chunks().0.iter().map(pair).collect();
        for range in &ranges {
            let members = Range::decode(range.clone())?.members;
            ids.extend((members.first.0..members.first.0 + members.len).map(TaskId));
        }
        answer.takes.push(ranges);
    }
    ids.sort();
    let bundles: FxHashMap<_, _> = numbers.into_iter().zip(bundles).collect();
    for (number, ids) in bundle::group(&ids) {
        frames::find(bundles.get(&number).and_then(Option::as_deref).unwrap_or_default(), ids, &mut answer.records);
    }
    answer.look_again = has_passed_over.then_some(Answer::RESERVED_FOR);
    Ok(())
}

fn decode_read(
    query: &Query,
    (all, some, bundles, values, lanes, walks, feed): Read,
    answer: &mut Answer,
) -> Result<()> {
    let some = query.counters.iter().cloned().zip(some).filter_map(|(kind, counters)| Some((kind, counters?)));
    for (kind, counters) in all.into_iter().map(|(kind, counters)| (kind.into(), counters)).chain(some) {
        answer.counters.push((kind, numbers::decode_counters(&counters)?));
    }
    for ((_, ids), stored) in bundle::group(&query.records).zip(bundles) {
        frames::find(&stored.unwrap_or_default(), ids, &mut answer.records);
    }
    answer.values = values.into_iter().map(|value| value.map(Value::from_vec)).collect();
    answer.lanes = lanes.into_iter().map(|lanes| numbers::decode_lanes(&lanes.unwrap_or_default())).collect();
    let pair = |pair| match pair {
        (Some::<Bytes>(key), Some(value)) => Ok((Key::from_bytes(&key), Value::from_vec(value))),
        _ => Err(store::damaged("the index names a cell that is missing")),
    };
    for [keys, values] in walks {
        answer.walks.push(keys.into_iter().zip(values).map(pair).collect::<Result<_>>()?);
    }
    if let Some((end, entries)) = feed.split_first() {
        let entry = |bytes: &Bytes| numbers::decode_feed_end(bytes).map(|(end, entry)| (end, Value::from_slice(entry)));
        let end = end.as_ref().map(entry).transpose()?.map_or(FeedEnd::default(), |(end, _)| end);
        answer.feed = Some(FeedPage { end, entries: entries.iter().flatten().map(entry).collect::<Result<_>>()? });
    }
    Ok(())
}
