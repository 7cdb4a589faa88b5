//! Finding the ended trees whose retention is over.
//!
//! A tree is kept for the longest retention that any of its tasks has, counted from the end of its root. The index has
//! it by its root's status alone. So there is a *pass* for each retention, over the roots that are that old, which
//! passes over the trees that have a longer one.

use super::{damage, purge};
use crate::Result;
use crate::rules::{STEP, Task, Unit};
use crate::store::{Index, Position, Scan, State};
use crate::task::record::{End, Record, Setbacks};
use crate::time::Time;
use std::ops::Range;
use std::time::Duration;

/// The retention of each [`End`]. [`Duration::MAX`] is for ever.
pub(crate) type Ages = [Duration; 3];

/// A tree can close, or lose its last failure, behind a pass. So the pass begins again at least this often,
const LONGEST_LAP: Duration = Duration::from_secs(3600);

/// unless it would then read more than one kept tree in this time.
const TIME_FOR_EACH_KEPT: Duration = Duration::from_millis(1);

/// One node's progress with one retention.
#[derive(Clone, Default)]
pub(super) struct Pass {
    /// The last root that it has passed over, and how many it has.
    after: Option<Position>,
    kept: u32,
    /// When this lap began.
    began: Time,
}

impl Pass {
    /// Purges some of the trees whose retention is `age` or less, and that are so old. Says whether more may be left.
    pub fn step(&mut self, unit: &mut Unit, ages: Ages, age: Duration) -> Result<bool> {
        let with_ages = State::PURGEABLE.into_iter().zip(ages);
        let states: Vec<_> = with_ages.filter_map(|(state, own)| (own <= age).then_some(state)).collect();
        let limit = (STEP + unit.effects.ended.len()).min(purge::MOST_ROOTS);
        let old = 0..=unit.now.minus(age).0.saturating_sub(1);
        let entries = unit.scan(Scan::new(Index::States(None, &states), limit).ranks(old).after(self.after))?;
        if self.after.is_none() {
            self.began = unit.now;
        }
        let mut expired: Vec<Task> = Vec::new();
        for (entry, root) in entries.iter().zip(damage::load(unit, &entries)?) {
            let Some(root) = root else { continue };
            if retention_of(&unit[root], ages) <= age {
                expired.push(root);
            } else {
                self.after = Some(entry.position);
                self.kept = self.kept.saturating_add(1);
            }
        }
        purge::purge(unit, &expired)?;
        let has_more = entries.len() == limit;
        if !has_more && !self.lap(age).contains(&unit.now) {
            *self = Self::default();
        }
        Ok(has_more)
    }

    fn lap(&self, age: Duration) -> Range<Time> {
        self.began..self.began.plus(age.min(LONGEST_LAP).max(TIME_FOR_EACH_KEPT * self.kept))
    }
}

fn retention_of(root: &Record, ages: Ages) -> Duration {
    let Setbacks { failed, cancelled } = Setbacks::of_subtree(root);
    let completed = root.closed_subtree().unwrap_or(0).saturating_sub(failed).saturating_sub(cancelled);
    let tasks = [(End::Completed, completed), (End::Failed, failed), (End::Cancelled, cancelled)];
    tasks.into_iter().filter(|&(_, count)| count > 0).map(|(end, _)| ages[end as usize]).max().unwrap_or_default()
}
