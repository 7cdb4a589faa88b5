//! What a node knows of the store, which saves looking. Nothing but speed rests on it.

use crate::Result;
use crate::rules::{Unit, query};
use crate::runtime::kinds::KindList;
use crate::task::Name;
use crate::time::Time;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// One claim asks for no more kinds than this: those whose next tasks come first.
const MOST_KINDS: usize = 64;

/// The rank and seq of a kind's next task, or `None` if they are not known.
type Head = Option<(u64, u64)>;

#[derive(Default)]
pub(crate) struct View {
    /// No timer of the node's kinds is due before this.
    pub next_due: Time,
    pub may_have_jobs: bool,
    /// Some task may be due to expire when `next_due` comes.
    pub may_have_expiries: bool,
    /// By index, the handled kinds that may have tasks to claim.
    heads: FxHashMap<usize, Head>,
    by_head: BTreeSet<(Head, usize)>,
}

impl View {
    pub fn forget(&mut self, kinds: &KindList) {
        self.next_due = Time(0);
        self.may_have_jobs = true;
        self.may_have_expiries = true;
        self.mark_all(kinds);
    }

    /// Whether the node would miss an expiry at this time, unless it looks at the store again.
    pub fn would_miss_expiry(&self, time: Option<Time>) -> bool {
        time.is_some_and(|time| time < self.next_due || !self.may_have_expiries)
    }

    pub fn mark_all(&mut self, kinds: &KindList) {
        let handled = kinds.all.iter().enumerate().filter(|(_, kind)| kind.is_handled);
        handled.for_each(|(index, _)| _ = self.set_head(index, None));
    }

    /// Notes that these kinds may have more to claim. Says whether any was thought to have nothing.
    pub fn mark<'a>(&mut self, kinds: &KindList, names: impl IntoIterator<Item = &'a Name>) -> bool {
        let indexes = names.into_iter().filter_map(|name| kinds.indexes.get(name).copied());
        indexes.filter(|&index| kinds.all[index].is_handled).fold(false, |any, index| self.set_head(index, None) | any)
    }

    pub fn mark_exhausted(&mut self, kind: usize) {
        if let Some(head) = self.heads.remove(&kind) {
            self.by_head.remove(&(head, kind));
        }
    }

    pub fn claimable(&self) -> impl Iterator<Item = usize> {
        self.by_head.iter().map(|&(_, kind)| kind)
    }

    /// The kinds for a claim, of those that are `wanted`, and whether others are left.
    pub fn choose(
        &mut self,
        unit: &mut Unit,
        name: impl Fn(usize) -> Name,
        wanted: impl Fn(&usize) -> bool,
    ) -> Result<(Vec<usize>, bool)> {
        if self.heads.len() > MOST_KINDS {
            let unknown: Vec<_> = self.by_head.range(..(Some((0, 0)), 0)).map(|&(_, kind)| kind).collect();
            let names: Vec<_> = unknown.iter().copied().map(name).collect();
            for (kind, first) in unknown.into_iter().zip(query::first_ready(unit, &names)?) {
                match first {
                    Some(position) => _ = self.set_head(kind, Some((position.rank, position.seq))),
                    None => self.mark_exhausted(kind),
                }
            }
        }
        let chosen: Vec<_> = self.claimable().filter(wanted).take(MOST_KINDS).collect();
        chosen.iter().for_each(|&kind| _ = self.set_head(kind, None));
        let has_others = chosen.len() == MOST_KINDS;
        Ok((chosen, has_others))
    }

    /// Says whether the kind is new.
    fn set_head(&mut self, kind: usize, head: Head) -> bool {
        let old = self.heads.insert(kind, head);
        if old != Some(head) {
            old.into_iter().for_each(|old| _ = self.by_head.remove(&(old, kind)));
            self.by_head.insert((head, kind));
        }
        old.is_none()
    }
}
