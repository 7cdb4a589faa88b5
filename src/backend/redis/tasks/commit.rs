//! A unit's writes, as the arguments of the commit script.

use super::footprint::Footprint;
use super::lock::Lock;
use super::query::encode_counters;
use crate::Result;
use crate::backend::ordered::Changes;
use crate::backend::ordered::bundle::{Bundle, Edits};
use crate::backend::redis::link::Tried;
use crate::backend::redis::script::{Call, Script, script};
use crate::backend::redis::session::{Reply, Writer};
use std::sync::LazyLock;

/// A full server refuses a commit that submits tasks.
static SUBMIT: LazyLock<Script> = script!("", "commit", "tasks", "tasks_commit");
/// It takes any other, because it gets room again only if its tasks can be claimed, ended and purged.
static COMMIT: LazyLock<Script> = script!("allow-oom", "commit", "tasks", "tasks_commit");

pub(super) struct Commit<'a> {
    writes: &'a Changes,
    footprint: &'a Footprint,
    /// Whether it is a plain submit, provided that the cells it puts are new, which the script checks.
    pub only_adds: bool,
    /// Whether it adds tasks from outside a round. Those of a round have ids that an earlier unit reserved.
    submits: bool,
}

impl<'a> Commit<'a> {
    pub fn new(writes: &'a Changes, footprint: &'a Footprint) -> Self {
        let submitted = writes.records.iter().filter(|record| footprint.has_reserved(record.id)).count();
        let submits = submitted > 0;
        // Plain submits commit in any order. Ids can bear that, but a fence or a revision must rise with each commit.
        let reserved_only_ids = footprint.reserved_count() == submitted as u64;
        let only_adds = submits
            && reserved_only_ids
            && !footprint.found_any
            && writes.records.len() == submitted
            && writes.removed.is_empty()
            && writes.values.values().all(Option::is_some);
        Self { writes, footprint, only_adds, submits }
    }

    /// The reply is empty if the unit no longer stands.
    pub fn send(&self, writer: &mut Writer, lock: &mut Lock, token: u64) -> Tried<Reply> {
        let Self { writes, footprint, only_adds, submits } = *self;
        let mut call = writer.begin_about(if submits { &SUBMIT } else { &COMMIT }, writes.topics);
        call.arg(lock.id).arg(token).arg(footprint.stamp.edit).arg(footprint.stamp.version).arg(only_adds);
        call.list(footprint.missing.iter().map(|key| &key[..]));
        call.list(writes.values.iter().filter_map(|(key, value)| Some((&key[..], value.as_deref()?))));
        call.list(writes.values.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| &key[..]));
        self.add_records(&mut call)?;
        call.list(writes.counters.iter().map(|(kind, delta)| (kind.as_str(), encode_counters(delta))));
        let reply = writer.commit(&call)?;
        if !reply.is_empty() {
            lock.committed();
        }
        Ok(reply)
    }

    /// The script merges a partly changed bundle, since a plain submit may be adding to the same one.
    fn add_records(&self, call: &mut Call) -> Result<()> {
        let (mut whole, mut emptied, mut partial, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for change in Edits::new(self.writes.records.iter(), &self.writes.removed).by_bundle() {
            let start = bytes.len();
            change.apply(Bundle::EMPTY, |record| &record.input, &mut bytes)?;
            let frames = start..bytes.len();
            if !change.is_whole() {
                partial.push((change.number(), change.slots().collect::<Vec<u8>>(), frames));
            } else if frames.is_empty() {
                emptied.push(change.number());
            } else {
                whole.push((change.number(), frames));
            }
        }
        call.list(whole.iter().map(|(number, frames)| (number, &bytes[frames.clone()]))).list(emptied.iter());
        call.list(partial.iter().map(|(number, slots, frames)| (number, slots, &bytes[frames.clone()])));
        Ok(())
    }
}
