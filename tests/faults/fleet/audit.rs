//! What must hold of the store and the journal once all the work has ended.

use super::journal::{Entry, Round};
use super::work::*;
use crate::support::*;
use std::collections::{BTreeMap, BTreeSet};
use taskloom::{Filter, NodeId, TaskRecord};

pub type Records = BTreeMap<TaskId, TaskRecord>;

/// Returns every record.
pub fn counts_agree_with_listings(queue: &Queue) -> Records {
    let mut all = Records::new();
    for kind in queue.kinds().unwrap() {
        let records = Vec::from_iter(queue.records(&kind.name).map(Result::unwrap));
        let listed = records.len() as u64;
        assert_eq!((kind.counts.completed, kind.counts.total()), (listed, listed), "{}", kind.name);
        for record in records {
            assert_eq!(record.status(), Status::Completed, "{record:?}");
            assert!(all.insert(record.id(), record).is_none(), "a task is listed twice");
        }
    }
    for status in [Status::Queued, Status::Running, Status::Suspended] {
        assert_eq!(queue.list(&Filter::new().status(status), None, 1).unwrap().records.len(), 0, "{status:?}");
    }
    all
}

pub fn the_store_has_exactly_what_was_acknowledged(records: &Records, clients: &[Acks]) {
    let stored = |id| records.get(id).unwrap_or_else(|| panic!("task {id} is lost"));
    let acks = || clients.iter().flat_map(|client| &client.tasks);
    for ack in acks() {
        assert_eq!(stored(&ack.id).kind(), ack.kind.name());
        assert_eq!(stored(&ack.id).input(ack.kind).unwrap(), ack.input);
    }
    let keys = BTreeSet::from_iter(acks().filter(|ack| ack.kind.name() == KEYED.name()).map(|ack| ack.input));
    let keyed = records.values().filter(|record| record.kind() == KEYED.name());
    assert_eq!(keyed.count(), keys.len(), "a key has two tasks");

    let roots = Vec::from_iter(clients.iter().flat_map(|client| &client.trees));
    for root in &roots {
        assert_eq!(stored(root).output(TREE).unwrap(), TREE_SIZE);
    }
    let new = acks().filter(|ack| ack.is_new).count();
    assert_eq!(records.len(), new + roots.len() * TREE_SIZE as usize, "a task was doubled, or was new twice");
}

/// The entries of the rounds whose outcomes were stored. Each of them held its claim from its start to its end.
///
/// Only a node that has died or lost its lease may have other rounds: its writes are refused, and no limit binds it.
pub fn rounds_that_counted(records: &Records, entries: &[Entry], lease_holders: &BTreeSet<NodeId>) -> Vec<Entry> {
    let journalled = records.values().filter(|record| record.kind() != TREE.name());
    let stored: BTreeSet<Round> = journalled.map(|record| record.output(kind_of(record)).unwrap()).collect();
    let mut counted = Vec::new();
    for &entry in entries {
        let (Entry::Start(round) | Entry::End(round)) = entry;
        if stored.contains(&round) {
            counted.push(entry);
        } else {
            assert!(!lease_holders.contains(&round.node), "{round:?} was thrown away, and its node kept its lease");
        }
    }
    assert_eq!(counted.len(), 2 * stored.len(), "an output came from no round");
    counted
}

fn kind_of(record: &TaskRecord) -> Kind<u64, Round> {
    JOURNALLED.into_iter().find(|kind| kind.name() == record.kind()).unwrap()
}

/// Returns the most limited tasks that ran at once.
pub fn no_limit_was_exceeded(records: &Records, entries: &[Entry]) -> usize {
    let mut running: BTreeMap<TaskId, &str> = BTreeMap::new();
    let mut most = 0;
    for entry in entries {
        match entry {
            Entry::Start(round) if records[&round.task].kind() == LIMITED.name() => {
                let group = records[&round.task].group().unwrap();
                running.insert(round.task, group);
                let in_group = running.values().filter(|&&other| other == group).count();
                assert!(running.len() <= KIND_LIMIT as usize, "the kind is over its limit: {running:?}");
                assert!(in_group <= GROUP_LIMIT as usize, "group {group} is over its limit: {running:?}");
                most = most.max(running.len());
            }
            Entry::Start(_) => {}
            Entry::End(round) => _ = running.remove(&round.task),
        }
    }
    most
}

/// Each task of a strict group starts only when all those before it have ended.
pub fn strict_groups_ran_in_order(records: &Records, entries: &[Entry]) {
    let mut ended: BTreeMap<&str, u64> = BTreeMap::new();
    for entry in entries {
        let (Entry::Start(round) | Entry::End(round)) = entry;
        let record = &records[&round.task];
        if record.kind() == STRICT.name() {
            let ended = ended.entry(record.group().unwrap()).or_default();
            assert_eq!(record.input(STRICT).unwrap(), *ended, "{record:?} ran out of turn");
            *ended += u64::from(matches!(entry, Entry::End(_)));
        }
    }
    assert!(!ended.is_empty());
}
