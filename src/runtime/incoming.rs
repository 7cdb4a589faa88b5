//! Takes the rows that users insert with SQL through the advisors, outside any commit.
//!
//! Advisors are a program's own, so a node does this only for the kinds that it handles or pulls.

use super::node::Node;
use super::requests::Request;
use crate::rules::life::incoming::{self, Judged};
use crate::store::IncomingRow;
use crate::task::Name;
use crate::{Error, Result};
use std::time::Duration;

/// The pause after another transaction has had all the rows of a batch. It may still have them locked.
const AFTER_LOSING: Duration = Duration::from_millis(20);

impl Node {
    /// Has the scheduler accept the waiting rows of this node's kinds.
    pub(super) fn ask_to_accept(&self) {
        if self.life.is_open() {
            self.requests.add(Request::Accept);
            self.roles.scheduler.start().unwrap_or_else(|error| self.note_trouble(&error));
        }
    }

    /// Accepts or rejects a commit's worth of rows. Says whether there were any.
    pub(super) fn accept_some(&self, kinds: &[Name]) -> Result<bool> {
        let rows = self.read(|unit| incoming::waiting(unit, kinds)).inspect_err(|error| self.note_trouble(error))?;
        if rows.is_empty() {
            return Ok(false);
        }
        let batch: Vec<_> = rows.into_iter().map(|row| self.judge(row)).collect();
        let warnings: Vec<_> = batch.iter().map(warning).collect();
        let resolved = self.write(move |unit| incoming::resolve(unit, &batch));
        // After a commit in doubt, a line too many is better than none.
        let may_be_resolved = |index: usize| resolved.as_ref().map_or_else(Error::is_in_doubt, |all| all[index]);
        let warnings = warnings.into_iter().enumerate().filter(|&(index, _)| may_be_resolved(index));
        warnings.filter_map(|(_, line)| line).for_each(|line| self.observers.warn(line));
        if !resolved?.contains(&true) && self.peers().is_some_and(|peers| peers.is_server()) {
            std::thread::sleep(AFTER_LOSING);
        }
        Ok(true)
    }

    fn judge(&self, row: IncomingRow) -> Judged {
        let task = incoming::submission(&row).and_then(|task| self.policy.advise(task));
        Judged { row, task: task.map_err(|error| error.to_string()) }
    }
}

fn warning(Judged { row, task }: &Judged) -> Option<String> {
    let reason = task.as_ref().err()?;
    Some(format!("rejected incoming row {} of kind {:?}: {reason:?}", row.id, row.kind))
}
