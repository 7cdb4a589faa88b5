//! Where the live rows of the ready indexes begin.
//!
//! A claimed task leaves a dead row at the head of its index, which every take would have to wade through until the next
//! vacuum, or for as long as any old transaction is open. So once there are many, a node begins where it last found live
//! ones. A task that another node puts back before that place waits until some node next looks from the very start.

use crate::backend::ordered::layout;
use crate::backend::remote::tasks::Take;
use crate::store::Key;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Up to this many pages of dead rows, every take looks from the start. Beyond it, one does after this long for each.
const FEW_PAGES: u32 = 32;
const PAUSE_FOR_EACH_PAGE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Submits commit a little out of order, so a take begins where the live rows did this long before.
const LAG: Duration = Duration::from_millis(100);

const MOST_RANKS: usize = 1024;

#[derive(Default)]
pub(super) struct Heads {
    /// By the start of the keys of one priority in one index.
    by_rank: BTreeMap<Key, Head>,
    /// By the end of an index: when a take is next to look from its start.
    next_full_look: FxHashMap<Key, Instant>,
}

struct Head {
    dead_before: Key,
    /// What `dead_before` is to become, and when that was found.
    next: (Key, Instant),
}

impl Heads {
    /// How long until this take would look from the start, if it does not now.
    pub fn pause_left(&self, take: &Take) -> Option<Duration> {
        self.next_full_look.get(&take.to)?.checked_duration_since(Instant::now())
    }

    /// The take's keys without those that are known to be dead.
    pub fn stretches(&self, take: &Take) -> Vec<(Key, Key)> {
        let mut stretches = Vec::new();
        let mut from = take.from.clone();
        for (rank, head) in self.by_rank.range::<Key, _>(&take.from..&take.to) {
            stretches.push((from, rank.clone()));
            from = head.dead_before.clone();
        }
        stretches.push((from, take.to.clone()));
        stretches
    }

    /// These takes have looked from the start, and so many pages were read before the live rows.
    pub fn note_full_look<'a>(&mut self, takes: impl Iterator<Item = &'a Take>, dead_pages: u32) {
        let next = Instant::now() + (PAUSE_FOR_EACH_PAGE * dead_pages).min(LONGEST_PAUSE);
        for take in takes {
            match dead_pages > FEW_PAGES {
                true => self.next_full_look.insert(take.to.clone(), next),
                false => self.next_full_look.remove(&take.to),
            };
        }
    }

    pub fn note_first_live(&mut self, key: &[u8]) {
        let Some(rank) = layout::through_rank(key).map(Key::from_bytes) else { return };
        if self.by_rank.len() >= MOST_RANKS {
            self.by_rank.clear();
        }
        let (key, now) = (Key::from_bytes(key), Instant::now());
        let head = self.by_rank.entry(rank.clone()).or_insert(Head { dead_before: rank, next: (key.clone(), now) });
        if now - head.next.1 >= LAG {
            head.dead_before = std::mem::replace(&mut head.next, (key.clone(), now)).0;
        }
        head.lower_to(&key);
    }

    /// This node is making a task ready.
    pub fn note_arrival(&mut self, key: &Key) {
        let rank = layout::through_rank(key).map(Key::from_bytes);
        rank.and_then(|rank| self.by_rank.get_mut(&rank)).into_iter().for_each(|head| head.lower_to(key));
    }
}

impl Head {
    fn lower_to(&mut self, key: &Key) {
        for bound in [&mut self.dead_before, &mut self.next.0] {
            if *key < *bound {
                bound.clone_from(key);
            }
        }
    }
}
