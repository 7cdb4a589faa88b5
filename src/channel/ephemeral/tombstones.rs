//! Where evicted channels' seqs stood, so that a name that comes back never gives a seq out twice.

use super::log::Seqs;
use rustc_hash::FxHashMap;
use std::hash::{BuildHasher, RandomState};

/// Between one and two generations of evictions are remembered exactly, in 3 MB at most.
const GENERATION: usize = 50_000;

/// Recent evictions by the hash of the name. Older ones are folded into one floor, above which every
/// unknown name starts: an old cursor may then be told that it missed too many, but never too few.
#[derive(Default)]
pub(super) struct Tombstones {
    hasher: RandomState,
    young: FxHashMap<u64, Seqs>,
    old: FxHashMap<u64, Seqs>,
    floor: u64,
}

impl Tombstones {
    pub fn bury(&mut self, name: &str, seqs: Seqs) {
        if seqs.last == seqs.origin {
            return;
        }
        if self.young.len() >= GENERATION {
            let forgotten = std::mem::replace(&mut self.old, std::mem::take(&mut self.young));
            self.floor = forgotten.values().map(|seqs| seqs.last).fold(self.floor, u64::max);
        }
        self.young.insert(self.key(name), seqs);
    }

    /// The same for one name throughout a registry's life, and unlike that of any other name or registry.
    pub fn key(&self, name: &str) -> u64 {
        self.hasher.hash_one(name)
    }

    /// Where a new channel of this name goes on from.
    pub fn seqs(&self, name: &str) -> Seqs {
        let key = self.key(name);
        let known = self.young.get(&key).or_else(|| self.old.get(&key));
        known.copied().unwrap_or(Seqs { origin: self.floor, last: self.floor })
    }
}
