//! Which ready tasks their groups let through to a claim, and the windows of the groups' rates.

use super::control::Control;
use super::unit::Task;
use super::window::Window;
use super::{Unit, keys, life};
use crate::Result;
use crate::store::{Key, Walk};
use crate::task::Rate;
use crate::task::record::{Phase, Timer};
use rustc_hash::FxHashMap;

/// Decides, for one claim, which ready tasks their groups let through.
#[derive(Default)]
pub(super) struct Gate {
    keys: Vec<Key>,
    windows: Vec<Window>,
    /// How many of those groups had no window.
    new: usize,
    /// For each task in turn that has a rate, the index of its window.
    turns: std::vec::IntoIter<usize>,
}

impl Gate {
    /// Reads what deciding on these tasks needs. Each comes with its kind's control.
    pub fn open<'a>(unit: &mut Unit, tasks: impl Iterator<Item = (Task, &'a Control)>) -> Result<Self> {
        let (mut keys, mut turns, mut indexes) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (task, _) in tasks.filter(|(_, control)| control.limits.rate_per_group.is_some()) {
            let (kind, more) = (&unit[task].kind, unit[task].more());
            let (Some(group), Some(_)) = (&more.group, more.slot) else { continue };
            turns.push(*indexes.entry((kind, group)).or_insert_with(|| {
                keys.push(keys::window(kind, group));
                keys.len() - 1
            }));
        }
        let stored = unit.cells.get_all(&keys)?;
        let new = stored.iter().filter(|window| window.is_none()).count();
        let windows = stored.into_iter().map(Option::unwrap_or_default).collect();
        Ok(Self { keys, windows, new, turns: turns.into_iter() })
    }

    /// Whether the next of those tasks may be claimed. If not, it has left the ready index.
    #[inline]
    pub fn admits(&mut self, unit: &mut Unit, task: Task, control: &Control) -> Result<bool> {
        let Some(revision) = unit[task].more().slot else { return Ok(true) };
        let rated = control.limits.rate_per_group.and_then(|rate| Some((rate, self.turns.next()?)));
        if revision != control.revision {
            life::free_slot(unit, task);
            return life::enqueue(unit, task).map(|()| false);
        }
        let Some((rate, index)) = rated else { return Ok(true) };
        let (window, now) = (&mut self.windows[index], unit.now);
        if window.room(rate, now) == 0 {
            unit[task].phase = Phase::Throttled(Timer { due: window.opens_at(rate), since: now });
            return Ok(false);
        }
        window.add(rate, now, 1);
        Ok(true)
    }

    /// Stores the windows. Returns how many are new.
    pub fn close(self, unit: &mut Unit) -> Result<usize> {
        let mut all = self.keys.into_iter().zip(&self.windows);
        all.try_for_each(|(key, window)| unit.cells.put(key, window)).map(|()| self.new)
    }
}

/// Looks at up to `limit` of the kind's windows from `from` on, and deletes those that no longer count.
/// Returns where to go on. A claim that sweeps more than it added keeps idle groups from piling up.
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
