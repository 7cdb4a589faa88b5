//! Leased locks. Fencing numbers come from the store's sequence, so they rise even after a lock's cell has gone.

use super::keys::{self, Mark};
use super::{Unit, timers};
use crate::Result;
use crate::time::Time;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Serialize, Deserialize)]
struct Held {
    /// The call that took it, which may be sent again.
    call: u64,
    fence: u64,
    since: Time,
    lease: Duration,
    /// [`Mark::SetBack`] as it was at `since`.
    set_back: Option<Time>,
}

/// Takes the lock unless it is held, and returns its fencing number.
pub(crate) fn acquire(unit: &mut Unit, name: &str, call: u64, lease: Duration) -> Result<Option<u64>> {
    let (held, set_back) = read(unit, name)?;
    // There is no telling how much of a lease is left once the clock has been set back, so it ends.
    let runs = |held: &Held| {
        held.set_back == set_back
            && held.since.since(unit.now) <= timers::JUMP
            && unit.now < held.since.plus(held.lease)
    };
    let fence = match held {
        Some(held) if held.call == call => held.fence,
        Some(held) if runs(&held) => return Ok(None),
        _ => unit.reserve(1)?,
    };
    unit.cells.put(keys::lock(name), &Held { call, fence, since: unit.now, lease, set_back })?;
    Ok(Some(fence))
}

/// Begins the lease again, unless someone else has had the lock since. Says whether it did.
pub(crate) fn renew(unit: &mut Unit, name: &str, fence: u64) -> Result<bool> {
    let (held, set_back) = read(unit, name)?;
    let Some(held) = held.filter(|held| held.fence == fence) else { return Ok(false) };
    unit.cells.put(keys::lock(name), &Held { since: unit.now, set_back, ..held }).map(|()| true)
}

pub(crate) fn release(unit: &mut Unit, name: &str, fence: u64) -> Result<()> {
    if unit.cells.get::<Held>(keys::lock(name))?.is_some_and(|held| held.fence == fence) {
        unit.cells.delete(keys::lock(name));
    }
    Ok(())
}

fn read(unit: &mut Unit, name: &str) -> Result<(Option<Held>, Option<Time>)> {
    Ok((unit.cells.get(keys::lock(name))?, unit.cells.get(keys::mark(Mark::SetBack))?))
}
