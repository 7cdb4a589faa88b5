//! Which ready tasks their groups let through to a claim, and the windows of the groups' rates.

use crate::Result;
use crate::rules::control::Control;
use crate::rules::window::Window;
use crate::rules::{Task, Unit, keys, life};
use crate::store::{Key, Walk};
use crate::task::Rate;
use crate::task::record::{Phase, Timer};
use rustc_hash::FxHashMap;
use std::mem::take;

/// Decides, for one claim, which ready tasks their groups let through.
#[derive(Default)]
pub(crate) struct Gate {
    windows: Vec<Open>,
    /// How many of those groups had no window.
    new: usize,
    /// For each task in turn that has a rate, the index of its window.
    turns: std::vec::IntoIter<usize>,
}

struct Open {
    key: Key,
    window: Window,
    rate: Rate,
    room: u32,
    /// How many this claim has let through.
    claims: u32,
}

impl Gate {
    /// Reads what deciding on these tasks needs. Each comes with its kind's control.
    pub fn open<'a>(unit: &mut Unit, tasks: impl Iterator<Item = (Task, &'a Control)>) -> Result<Self> {
        let (mut keys, mut rates, mut turns, mut indexes) = (Vec::new(), Vec::new(), Vec::new(), FxHashMap::default());
        for (task, rate) in tasks.filter_map(|(task, control)| Some((task, control.limits.rate_per_group?))) {
            let (kind, more) = (&unit[task].kind, unit[task].more());
            let (Some(group), Some(_)) = (&more.group, more.slot) else { continue };
            turns.push(*indexes.entry((kind.as_str(), group.as_str())).or_insert_with(|| {
                keys.push(keys::window(kind, group));
                rates.push(rate);
                keys.len() - 1
            }));
        }
        let stored = unit.cells.get_all::<Window>(&keys)?;
        let new = stored.iter().filter(|window| window.is_none()).count();
        let windows = keys.into_iter().zip(rates).zip(stored).map(|((key, rate), window)| {
            let mut window = window.unwrap_or_default();
            Open { room: window.room(rate, unit.now), key, window, rate, claims: 0 }
        });
        Ok(Self { windows: windows.collect(), new, turns: turns.into_iter() })
    }

    /// Whether the next of those tasks may be claimed. If not, it has left the ready index.
    #[inline]
    pub fn admits(&mut self, unit: &mut Unit, task: Task, control: &Control) -> Result<bool> {
        let Some(revision) = unit[task].more().slot else { return Ok(true) };
        let rated = control.limits.rate_per_group.and_then(|_| self.turns.next());
        if revision != control.revision {
            life::free_slot(unit, task);
            return life::enqueue(unit, task).map(|()| false);
        }
        let Some(Open { window, rate, room, claims, .. }) = rated.map(|index| &mut self.windows[index]) else {
            return Ok(true);
        };
        if claims < room {
            *claims += 1;
            return Ok(true);
        }
        window.add(*rate, unit.now, take(claims));
        *room = 0;
        unit[task].phase = Phase::Throttled(Timer { due: window.opens_at(*rate), since: unit.now });
        Ok(false)
    }

    /// Stores the windows. Returns how many are new.
    pub fn close(self, unit: &mut Unit) -> Result<usize> {
        for Open { key, mut window, rate, claims, .. } in self.windows {
            window.add(rate, unit.now, claims);
            unit.cells.put(key, &window)?;
        }
        Ok(self.new)
    }
}

/// Looks at up to `limit` of the kind's windows from `from` on, and deletes those that no longer count.
/// Returns where to go on. A claim that sweeps more than it added keeps idle groups from piling up.
pub(crate) fn sweep_windows(unit: &mut Unit, kind: &str, rate: Rate, from: &[u8], limit: usize) -> Result<Vec<u8>> {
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
