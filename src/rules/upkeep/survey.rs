//! What a node finds to do after other nodes have committed. It only reads, so it holds up nobody.

use super::nodes;
use crate::rules::life::{cancel, expiry, incoming, timers};
use crate::rules::schedules::firings;
use crate::rules::{Unit, jobs};
use crate::store::{self, CellRange, Index, Scan, State};
use crate::task::Name;
use crate::task::record::Claim;
use crate::time::Time;
use crate::{NodeId, Result};

pub(crate) struct Survey {
    pub has_lost_lease: bool,
    /// The node's claims that a cancel is waiting for.
    pub stops: Vec<Claim>,
    pub has_jobs: bool,
    pub has_ready_tasks: bool,
    pub has_incoming_rows: bool,
    /// When the next timer or schedule of these kinds is due.
    pub next_due: Time,
    /// When the next task of any kind expires.
    pub next_expiry: Option<Time>,
}

pub(crate) fn survey(unit: &mut Unit, node: Option<NodeId>, kinds: &[Name]) -> Result<Survey> {
    let ranges = [CellRange::under(jobs::all(None), 1), expiry::first(1)];
    let [jobs, expiries] = unit.cells.transaction.list_cells(&ranges)?.try_into().unwrap_or_default();
    let mut survey = Survey {
        has_lost_lease: false,
        stops: Vec::new(),
        has_jobs: !jobs.is_empty(),
        next_expiry: expiries.first().map(|(_, time)| store::decode(time)).transpose()?,
        has_ready_tasks: !unit.scan(Scan::new(Index::States(Some(kinds), &State::READY), 1))?.is_empty(),
        has_incoming_rows: incoming::has_waiting(unit, kinds)?,
        next_due: timers::next(unit, kinds)?.unwrap_or(Time::NEVER).min(firings::next(unit, kinds)?),
    };
    if let Some(node) = node {
        survey.has_lost_lease = !nodes::is_alive(unit, node)?;
        survey.stops = cancel::stop_requests(unit, node)?;
    }
    Ok(survey)
}
