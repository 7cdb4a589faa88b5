//! Leased locks, with fencing numbers that rise even after a lock's cell has gone.

use crate::Result;
use crate::rules::Unit;
use crate::rules::upkeep::clock;
use crate::store::address::{self, Fact};
use crate::store::{Address, CellRange, Family};
use crate::time::Time;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How long after its lease a lock that nobody else takes can still be renewed.
const GRACE: Duration = Duration::from_secs(60);
/// One in this many new holders sweeps.
const SWEEP_EVERY: u64 = 16;
/// How many locks a sweep looks at. That is several for each new one, so sweeps keep up.
const SWEPT: usize = 64;

#[derive(Serialize, Deserialize)]
struct Held {
    /// The call that took it, which may be sent again.
    call: u64,
    fence: u64,
    since: Time,
    lease: Duration,
    /// [`Fact::SetBack`] as it was at `since`.
    set_back: Option<Time>,
}

impl Held {
    /// Whether its lease, made longer by `extra`, still runs.
    fn runs(&self, now: Time, set_back: Option<Time>, extra: Duration) -> bool {
        // There is no telling how much of a lease is left once the clock has been set back, so it ends.
        self.set_back == set_back
            && self.since.since(now) <= clock::JUMP
            && now < self.since.plus(self.lease).plus(extra)
    }
}

/// Takes the lock unless it is held, and returns its fencing number.
pub(crate) fn acquire(unit: &mut Unit, name: &str, call: u64, lease: Duration) -> Result<Option<u64>> {
    let (held, set_back) = read(unit, name)?;
    let fence = match held {
        Some(held) if held.call == call => held.fence,
        Some(held) if held.runs(unit.latest_time()?, set_back, Duration::ZERO) => return Ok(None),
        _ => next_fence(unit, name)?,
    };
    unit.cells.put(address::lock(name), &Held { call, fence, since: unit.now, lease, set_back })?;
    // Tasks draw on the same sequence, so fences may rise in any stride. Scrambled, they fall evenly.
    if fastrand::Rng::with_seed(fence).u64(..SWEEP_EVERY) == 0 {
        sweep(unit, set_back)?;
    }
    Ok(Some(fence))
}

/// Locks share a few counters, which are never deleted. A new number keeps a fence above any that a failover has lost.
fn next_fence(unit: &mut Unit, name: &str) -> Result<u64> {
    const COUNTERS: u32 = 64;
    let counter = address::fact(Fact::Fence).number((crc32fast::hash(name.as_bytes()) % COUNTERS).into());
    let last: u64 = unit.cells.get(counter.clone())?.unwrap_or(0);
    let fence = unit.new_numbers(1)?.max(last.saturating_add(1));
    unit.cells.put(counter, &fence).map(|()| fence)
}

/// Deletes the abandoned among the next few locks. Sweeps go round them all, so long leases hide none.
fn sweep(unit: &mut Unit, set_back: Option<Time>) -> Result<()> {
    let swept = address::fact(Fact::SweptLock);
    let last = unit.cells.get::<Address>(swept.clone())?;
    let locks = unit.cells.list::<Held>(CellRange::under(Address::all(Family::Lock), SWEPT).after(last.clone()))?;
    match locks.get(SWEPT - 1) {
        Some((address, _)) => unit.cells.put(swept, address)?,
        None if last.is_some() => unit.cells.delete(swept),
        None => {}
    }
    let now = unit.latest_time()?;
    for (key, held) in locks {
        if !held.runs(now, set_back, GRACE) {
            unit.cells.delete(key);
        }
    }
    Ok(())
}

/// Begins the lease again, unless someone else has had the lock since, or it was swept. Says whether it did.
pub(crate) fn renew(unit: &mut Unit, name: &str, fence: u64) -> Result<bool> {
    let (held, set_back) = read(unit, name)?;
    let Some(held) = held.filter(|held| held.fence == fence) else { return Ok(false) };
    unit.cells.put(address::lock(name), &Held { since: unit.now, set_back, ..held }).map(|()| true)
}

pub(crate) fn release(unit: &mut Unit, name: &str, fence: u64) -> Result<()> {
    if unit.cells.get::<Held>(address::lock(name))?.is_some_and(|held| held.fence == fence) {
        unit.cells.delete(address::lock(name));
    }
    Ok(())
}

fn read(unit: &mut Unit, name: &str) -> Result<(Option<Held>, Option<Time>)> {
    Ok((unit.cells.get(address::lock(name))?, unit.cells.get(address::fact(Fact::SetBack))?))
}
