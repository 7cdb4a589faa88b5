//! A server keeps a group's lanes apart from the rest of its cell, and merges the changes to them.

use crate::Result;
use crate::store::{self, Lane, Lanes, Value};

/// The rest of a cell that has only lanes: `None`, as it is encoded.
const NO_REST: &[u8] = &[0];

pub(super) fn join(lanes: &Lanes, rest: Option<&[u8]>) -> Result<Option<Value>> {
    if lanes.0.is_empty() && rest.is_none() {
        return Ok(None);
    }
    let mut cell = store::encode(lanes)?;
    cell.extend_from_slice(rest.unwrap_or(NO_REST));
    Ok(Some(cell))
}

pub(super) fn split(cell: Option<Value>) -> Result<(Lanes, Option<Value>)> {
    let Some(cell) = cell else { return Ok((Lanes::default(), None)) };
    let (lanes, rest) = store::decode_first(&cell)?;
    Ok((lanes, (rest != NO_REST).then(|| Value::from_slice(rest))))
}

/// What must be added to `old` to make it `new`.
pub(super) fn difference(old: &Lanes, new: &Lanes) -> Lanes {
    let find = |lanes: &Lanes, lane: &Lane| lanes.0.iter().copied().find(|other| other.id == lane.id);
    let emptied =
        old.0.iter().filter(|lane| find(new, lane).is_none()).map(|&lane| Lane { tasks: -lane.tasks, ..lane });
    let changed = new.0.iter().filter(|lane| !old.0.contains(lane));
    let changed = changed.map(|&lane| Lane { tasks: lane.tasks - find(old, &lane).map_or(0, |old| old.tasks), ..lane });
    Lanes(emptied.chain(changed).collect())
}
