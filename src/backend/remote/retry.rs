//! Trying again: after a pause, and on another host.

use super::host::Host;
use super::trouble::{Tried, Trouble};
use crate::{Error, Result};
use parking_lot::Mutex;
use std::time::{Duration, Instant};

/// How long a call keeps trying once it has met trouble.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// Repeats `attempt`, with growing pauses, for as long as there is hope and patience.
pub(crate) fn with_patience<T>(mut attempt: impl FnMut() -> Tried<T>) -> Result<T> {
    let mut troubled_at = None;
    loop {
        let trouble = match attempt() {
            Ok(value) => return Ok(value),
            Err(Trouble::Final(error)) => return Err(error),
            Err(trouble) => trouble,
        };
        let lasted = troubled_at.get_or_insert_with(Instant::now).elapsed();
        if lasted >= PATIENCE {
            return Err(trouble.into());
        }
        std::thread::sleep((lasted / 2).clamp(Duration::from_millis(1), Duration::from_millis(250)));
    }
}

/// Tries hosts in turn, for about `limit`. One that fails goes last, so a later call begins where this one gave up.
///
/// If none serves, a refusal is reported before an outage, since it says what to put right.
pub(crate) fn on_any_host<T>(
    hosts: &Mutex<Vec<Host>>,
    limit: Duration,
    attempt: impl Fn(&Host) -> Tried<T>,
) -> Tried<T> {
    let in_order = hosts.lock().clone();
    let began = Instant::now();
    let (mut refusal, mut outage) = (None, None);
    for host in in_order {
        match attempt(&host) {
            Ok(value) => return Ok(value),
            Err(trouble @ Trouble::Final(_)) => refusal = Some(trouble),
            Err(trouble) => outage = Some(trouble),
        }
        hosts.lock().sort_by_key(|other| *other == host);
        if began.elapsed() > limit {
            break;
        }
    }
    Err(refusal.or(outage).unwrap_or_else(|| Error::invalid("the URL names no host").into()))
}
