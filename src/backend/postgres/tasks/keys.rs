//! The keys of advisory locks, and ranges as rows. `sql/tasks_fetch.sql` lists the locks.

use crate::backend::ordered::layout;
use crate::backend::ordered::ranges::Members;
use crate::store::{self, Family, Key, State, Value};
use crate::{Result, TaskId};

const FIRST_GUARD: i32 = 32;
const GUARDS_FOR_EACH: u32 = 64;
const FIRST_HASH: i32 = 1024;

/// Cells that units rely on while they have no row, or that all nodes read at once.
const GUARDED: [Family; 5] = [Family::Control, Family::Lease, Family::Fact, Family::Budget, Family::SecretKind];

/// Several cells share each guard, so that a commit needs few.
pub(super) fn guard_of(key: &Key) -> Option<i32> {
    let family = GUARDED.iter().position(|family| family.has(key))? as u32;
    Some(FIRST_GUARD + (family * GUARDS_FOR_EACH + crc32fast::hash(key) % GUARDS_FOR_EACH).cast_signed())
}

pub(super) fn hash_of(key: &Key) -> i32 {
    (crc32fast::hash(key) >> 1).cast_signed() | FIRST_HASH
}

pub(super) fn is_ready(key: &[u8]) -> bool {
    layout::state_of(key).is_some_and(|(_, state)| State::READY.iter().any(|&ready| ready as u8 == state))
}

/// All of a range's value but its first id and its length, which have columns of their own.
pub(super) fn details_of(members: &Members) -> Result<Value> {
    store::encode(&(members.lag, members.parent, &members.slot_in))
}

pub(super) fn range_value(first: u64, len: u64, details: &[u8]) -> Result<Value> {
    let mut value = store::encode(&(TaskId(first), len))?;
    value.extend_from_slice(details);
    Ok(value)
}
