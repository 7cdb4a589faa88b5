//! Which ready tasks their groups let through to a claim, and the windows of the groups' rates.

use super::unit::Task;
use super::window::Window;
use super::{Unit, control, keys, life};
use crate::Result;
use crate::store::{Key, Walk};
use crate::task::Rate;
use crate::task::record::{Phase, Timer};
use rustc_hash::FxHashMap;

/// Decides, for one claim, which ready tasks their groups let through.
#[derive(Default)]
pub(super) struct Gate {
    windows: FxHashMap<Key, Window>,
}

impl Gate {
    /// Reads what deciding on these tasks needs.
    pub fn open(unit: &mut Unit, tasks: &[Task]) -> Result<Self> {
        let mut keys = Vec::new();
        for &task in tasks {
            keys.extend(rated(unit, task)?.map(|(key, _)| key));
        }
        keys.sort();
        keys.dedup();
        let found = unit.cells.get_all(&keys)?.into_iter().map(Option::unwrap_or_default);
        Ok(Self { windows: keys.into_iter().zip(found).collect() })
    }

    /// Whether the task may be claimed. If not, it has left the ready index.
    #[inline]
    pub fn admits(&mut self, unit: &mut Unit, task: Task) -> Result<bool> {
        let Some(revision) = unit[task].more().slot else { return Ok(true) };
        if revision != control::of(unit, task)?.revision {
            life::free_slot(unit, task);
            return life::enqueue(unit, task).map(|()| false);
        }
        let Some((key, rate)) = rated(unit, task)? else { return Ok(true) };
        let (window, now) = (self.windows.entry(key).or_default(), unit.now);
        if window.room(rate, now) == 0 {
            unit[task].phase = Phase::Throttled(Timer { due: window.opens_at(rate), since: now });
            return Ok(false);
        }
        window.add(rate, now, 1);
        Ok(true)
    }

    /// Stores the windows. Returns how many there are.
    pub fn close(self, unit: &mut Unit) -> Result<usize> {
        let count = self.windows.len();
        self.windows.into_iter().try_for_each(|(key, window)| unit.cells.put(key, &window)).map(|()| count)
    }
}

/// Looks at up to `limit` of the kind's windows from `from` on, and deletes those that no longer count.
/// Returns where to go on. A claim that sweeps more than it wrote keeps idle groups from piling up.
pub(super) fn sweep_windows(unit: &mut Unit, kind: &str, rate: Rate, from: &[u8], limit: usize) -> Result<Vec<u8>> {
    let prefix = keys::windows(kind);
    let walk = Walk { from: prefix.clone().bytes(from), ..Walk::under(prefix.clone(), limit) };
    let cells = unit.cells.walk::<Window>(walk)?;
    let next = cells.last().filter(|_| cells.len() == limit).map(|(key, _)| key[prefix.len()..].to_vec());
    for (key, mut window) in cells {
        window.room(rate, unit.now);
        if window.is_empty() {
            unit.cells.delete(key);
        }
    }
    Ok(next.unwrap_or_default())
}

#[inline]
fn rated(unit: &mut Unit, task: Task) -> Result<Option<(Key, Rate)>> {
    let Some(group) = unit[task].more().group.clone() else { return Ok(None) };
    let rate = control::of(unit, task)?.limits.rate_per_group;
    Ok(rate.map(|rate| (keys::window(&unit[task].kind, &group), rate)))
}
