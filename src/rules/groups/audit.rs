//! For tests: works out from the records what the cells of groups should be, and compares.

use super::chunk::{Chunk, Entry};
use super::table::State;
use crate::Result;
use crate::rules::audit::{Records, all};
use crate::rules::chores::Chore;
use crate::rules::place::{Place, Shelf};
use crate::rules::{Unit, control, keys, query};
use crate::store::{Key, Space, Walk};
use crate::task::Name;
use crate::task::record::{Phase, Record};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
struct Expected<'a> {
    holders: Vec<&'a Record>,
    line: BTreeSet<Entry>,
}

pub(crate) fn check(unit: &mut Unit, records: &Records, chores: &[Chore]) -> Result<()> {
    let mut groups = BTreeMap::<(&Name, &Name), Expected>::new();
    for record in records.values() {
        let (more, place) = (record.more(), Place::of(record));
        assert!(place.slot || more.followers.is_empty(), "followers without a slot: {record:?}");
        let Some(group) = &more.group else { continue };
        let needs_slot = matches!(record.phase, Phase::Ready | Phase::Running(_) | Phase::Throttled(_));
        assert!(place.slot == needs_slot || matches!(record.phase, Phase::Deferred(_)), "a wrong slot: {record:?}");
        if place.slot {
            groups.entry((&record.kind, group)).or_default().holders.push(record);
        } else if place.shelf == Shelf::Held {
            groups.entry((&record.kind, group)).or_default().line.insert(Entry::of(record, place));
        }
    }
    if !chores.iter().any(|chore| matches!(chore, Chore::Refile(..))) {
        let rated = query::kinds(unit)?.into_iter().filter(|(_, (_, set))| set.limits.rate_per_group.is_some());
        let rated: Vec<_> = rated.map(|(kind, _)| keys::windows(&kind)).collect();
        for (key, ()) in all(unit, Space::Window)? {
            assert!(rated.iter().any(|prefix| key.starts_with(prefix)), "{key:?} has outlived its rate");
        }
    }
    let is_regrouping = chores.iter().any(|chore| matches!(chore, Chore::Refile(..) | Chore::Regroup(..)));
    let (mut stored, mut chunks) = (BTreeMap::<Key, State>::from_iter(all(unit, Space::Group)?), 0);
    for ((kind, group), Expected { holders, line }) in groups {
        let state = stored.remove(&keys::group(kind, group)).expect("a group has lost its cell");
        let waiting = holders.iter().filter(|holder| holder.claim().is_none()).count();
        assert_eq!([state.slots, state.waiting], [holders.len(), waiting].map(|n| n as i64), "{group:?} is miscounted");
        let mut entries = Vec::new();
        for holder in holders.iter().filter(|holder| !holder.more().followers.is_empty()) {
            let is_known = state.party.entries()?.iter().any(|entry| entry.id() == holder.id);
            assert!(is_known && state.slots == 1, "nothing could recall the followers of {holder:?}");
            entries.extend(Chunk(holder.more().followers.to_vec()).entries()?);
        }
        let filed = unit.cells.walk(Walk::under(keys::line(kind, group), usize::MAX))?;
        chunks += filed.len();
        entries.extend(state.line.entries(filed)?);
        assert!(entries.iter().eq(&line), "the line of {group:?} is {entries:?}, not {line:?}");
        let full = control::get(unit, kind)?.limits.concurrency_per_group.is_some_and(|n| state.slots >= n.into());
        assert!(
            line.is_empty() || waiting > 0 || full || is_regrouping,
            "nothing will call the next task of {group:?}"
        );
    }
    assert!(stored.is_empty() && all::<()>(unit, Space::Line)?.len() == chunks, "a group has outlived its tasks");
    Ok(())
}
