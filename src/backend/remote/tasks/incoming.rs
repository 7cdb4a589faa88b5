//! The incoming table, on a server that has one. A unit resolves rows inside its transaction, ahead of its commit.

use super::protocol::{IncomingAnswer, IncomingQuery, Verdict};
use super::view::View;
use crate::Result;
use crate::store::{Incoming, IncomingRow, Resolution};
use crate::task::Name;

impl View<'_> {
    fn ask(&mut self, asked: IncomingQuery) -> Result<IncomingAnswer> {
        Ok(self.fetch(|query| query.incoming = Some(asked))?.incoming)
    }
}

impl Incoming for View<'_> {
    fn has_waiting(&mut self, kinds: &[Name]) -> Result<bool> {
        Ok(!kinds.is_empty() && !self.ask(IncomingQuery::First(kinds.to_vec()))?.ids.is_empty())
    }

    fn waiting(&mut self, kinds: &[Name], most_rows: usize, most_bytes: usize) -> Result<Vec<IncomingRow>> {
        Ok(self.ask(IncomingQuery::Waiting { kinds: kinds.to_vec(), most_rows, most_bytes })?.rows)
    }

    fn resolve(&mut self, rows: &[(&IncomingRow, Resolution)]) -> Result<Vec<bool>> {
        let verdict = |&(row, resolution): &(&IncomingRow, Resolution)| {
            let rejection = match resolution {
                Resolution::Accept => None,
                Resolution::Reject { reason } => Some(reason.to_owned()),
            };
            Verdict { id: row.id, version: row.version, rejection }
        };
        // Another node may have accepted earlier rows since these numbers were drawn, and given them higher ones.
        self.spare = 0..0;
        let resolved = self.ask(IncomingQuery::Resolve(rows.iter().map(verdict).collect()))?.ids;
        self.seen.has_resolved_rows |= !resolved.is_empty();
        Ok(rows.iter().map(|(row, _)| resolved.binary_search(&row.id).is_ok()).collect())
    }
}
