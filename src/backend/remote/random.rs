//! Names for connections, sessions and locks.

use std::hash::{BuildHasher, RandomState};

/// A number that no other process will pick. It is never 0, which the scripts take for none.
pub(crate) fn token() -> u64 {
    RandomState::new().hash_one(std::process::id()) | 1
}
