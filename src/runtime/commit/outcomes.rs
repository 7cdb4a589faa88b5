//! What rounds have left to be stored.

use crate::rules::life::round::{self, Finish, RoundEnd};
use crate::rules::{STEP, Unit};
use crate::task::record::Claim;
use crate::{Error, Json, Report, Result};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// How many other tasks the outcomes of one commit may touch, unless a single one does.
const MOST_REACH: usize = 4 * STEP;
/// An outcome with this much text may be more than the store can take.
const LARGE: usize = 1 << 20;
/// It is, once it has failed this often alone while the store took other writes.
const REFUSALS: u32 = 3;

#[derive(Default)]
pub(crate) struct Outcomes {
    pub waiting: Vec<Finish>,
    /// Live state, with the number of its task's commits.
    pub progress: FxHashMap<Claim, (u64, Json)>,
    /// After a failure, how many may share a commit.
    most: Option<usize>,
    refusals: FxHashMap<Claim, u32>,
}

impl Outcomes {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.progress.is_empty()
    }

    /// Those for the next commit.
    pub fn batch(&self) -> &[Finish] {
        let mut reach = 0;
        let fit = self.waiting.iter().take(self.most.unwrap_or(usize::MAX)).take_while(|finish| {
            let has_room = reach <= MOST_REACH;
            reach += finish.reach();
            has_room
        });
        &self.waiting[..fit.count()]
    }

    pub fn has_large(&self) -> bool {
        self.batch().iter().map(Finish::bytes).sum::<usize>() >= LARGE
    }

    /// Live state is only for show, and must not be what keeps commits failing.
    pub fn drop_large_progress(&mut self) {
        self.progress.retain(|_, (_, state)| state.len() < LARGE);
    }

    /// Stores the batch. Says whether any of its claims no longer held.
    pub fn store(&self, unit: &mut Unit) -> Result<bool> {
        let refused = round::finish(unit, self.batch())?;
        for (claim, (commits, state)) in &self.progress {
            round::save_progress(unit, *claim, *commits, state)?;
        }
        Ok(!refused.is_empty())
    }

    /// Gives the batch, which is stored.
    pub fn take_batch(&mut self) -> impl Iterator<Item = Finish> {
        let len = self.batch().len();
        self.most = self.most.filter(|_| len < self.waiting.len()).map(|most| most.saturating_mul(2));
        self.progress.clear();
        if self.most.is_none() {
            self.refusals.clear();
        }
        self.waiting.drain(..len)
    }

    /// The batch has failed by itself, so the others go first and in smaller ones. `refusal` is the error if the
    /// store may have no way to take that much.
    pub fn note_failure(&mut self, refusal: Option<&Error>) {
        let len = self.batch().len();
        if let Some(error) = refusal.filter(|_| len == 1 && self.has_large()) {
            let finish = &mut self.waiting[0];
            let refusals = self.refusals.entry(finish.claim).or_default();
            *refusals += 1;
            if *refusals >= REFUSALS {
                let why = format_args!("the round's {} bytes are too large for the store: {error}", finish.bytes());
                *finish = Finish::new(finish.claim, RoundEnd::Failed(Arc::new(Report::new(why)), None));
            }
        }
        self.waiting.rotate_left(len);
        self.most = Some(len.div_ceil(2).max(1));
    }
}
