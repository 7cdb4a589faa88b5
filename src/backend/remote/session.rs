//! Commits that take effect once at most, and whose fate is found out when their reply is lost.
//!
//! A session numbers its commits, and the server keeps a receipt of the last. After a lost reply the
//! session *settles* that number before it does anything else: it gets the reply from the receipt, or
//! else leaves a void receipt, which stops the commit should it still be on its way.

use super::random::token;
use super::trouble::{Tried, Trouble};
use crate::{Error, Result};
use std::time::{Duration, SystemTime};

/// Well within the hour for which a server leaves a receipt alone.
const RECEIPT_TRUSTED: Duration = Duration::from_secs(30 * 60);

/// What a commit returned. It is empty if the commit was turned down.
pub(crate) type Reply = Vec<u64>;

/// A connection to the server that keeps the receipts.
pub(crate) trait Receipts {
    /// Tells the connection from every other.
    fn link_id(&self) -> u64;

    /// The number of the session's last commit that the server has, or 0.
    fn last_number(&mut self, session: u64) -> Tried<u64>;

    /// The reply of a commit that took effect. Any other is made void, and its reply is empty.
    fn settle(&mut self, session: u64, number: u64) -> Tried<Reply>;

    /// Waits until enough replicas have this connection's writes, unless a commit does that by itself.
    fn await_replicas(&mut self) -> Tried<()> {
        Ok(())
    }

    /// An error that names the server.
    fn unavailable(&self, why: &str) -> Error;
}

/// What a session knows of its commits.
pub(crate) struct SessionState {
    pub id: u64,
    /// The number of the last commit.
    number: u64,
    /// What `number` was when the present write began.
    earlier: u64,
    /// When the last commit was sent, while its fate is unknown.
    unsettled: Option<SystemTime>,
    confirmed: Option<Confirmed>,
    /// See [`Situation::rollbacks`](crate::store::Situation::rollbacks).
    pub rollbacks: u64,
    /// Whether the last commit that was left in doubt turned out to have taken effect.
    pub doubtful_was_stored: bool,
}

/// The last commit that is known to have taken effect, and the connection on which that was so.
#[derive(Clone, Copy)]
struct Confirmed {
    number: u64,
    link_id: u64,
}

impl SessionState {
    pub fn new() -> Self {
        Self {
            id: token(),
            number: 0,
            earlier: 0,
            unsettled: None,
            confirmed: None,
            rollbacks: 0,
            doubtful_was_stored: false,
        }
    }

    /// A write is any number of attempts, of which one at most commits.
    pub fn begin_write(&mut self) {
        self.earlier = self.number;
    }

    /// Begins an attempt by settling what is unsettled. Returns a reply if the present write has taken effect already.
    pub fn catch_up(&mut self, receipts: &mut impl Receipts) -> Tried<Option<Reply>> {
        self.detect_rollback(receipts)?;
        let Some(sent) = self.unsettled else { return Ok(None) };
        let is_ours = self.number > self.earlier;
        let reply = receipts.settle(self.id, self.number)?;
        if !is_ours {
            self.doubtful_was_stored = !reply.is_empty();
        }
        if !reply.is_empty() {
            self.confirm(receipts)?;
            return Ok(is_ours.then_some(reply));
        }
        if is_ours && sent.elapsed().is_ok_and(|age| age > RECEIPT_TRUSTED) {
            return Err(receipts.unavailable("the receipt is too old").into());
        }
        self.unsettled = None;
        Ok(None)
    }

    pub fn next_number(&mut self) -> u64 {
        self.number += 1;
        self.number
    }

    /// The number of the last commit that is known to have taken effect, or 0.
    #[cfg(feature = "postgres")]
    pub fn confirmed_number(&self) -> u64 {
        self.confirmed.map_or(0, |confirmed| confirmed.number)
    }

    /// Notes what came of sending the last commit. Unless it surely did not run, it is unsettled until it is confirmed.
    pub fn note_sent(&mut self, sent: SystemTime, reply: &Tried<Reply>) {
        let may_have_run = match reply {
            Ok(reply) => !reply.is_empty(),
            Err(trouble) => matches!(trouble, Trouble::Lost(_)),
        };
        if may_have_run {
            self.unsettled = Some(sent);
        }
    }

    /// The last commit has taken effect. It stays unsettled until enough replicas have it.
    pub fn confirm(&mut self, receipts: &mut impl Receipts) -> Tried<()> {
        receipts.await_replicas()?;
        self.unsettled = None;
        self.confirmed = Some(Confirmed { number: self.number, link_id: receipts.link_id() });
        Ok(())
    }

    /// Ends a write. If its commit is still unsettled, this calls `on_doubt`, and the error says that it is in doubt.
    pub fn end_write(&self, outcome: Result<Reply>, on_doubt: impl FnOnce()) -> Result<Reply> {
        match outcome {
            Err(Error::Store(error)) if self.unsettled.is_some() && self.number > self.earlier => {
                on_doubt();
                Err(error.into_unconfirmed().into())
            }
            outcome => outcome,
        }
    }

    /// On a new connection, finds out whether the server still has the last commit that it confirmed.
    fn detect_rollback(&mut self, receipts: &mut impl Receipts) -> Tried<()> {
        let link_id = receipts.link_id();
        if let Some(Confirmed { number, .. }) = self.confirmed.filter(|confirmed| confirmed.link_id != link_id) {
            let kept = receipts.last_number(self.id)?;
            self.rollbacks += u64::from(kept < number);
            self.confirmed = Some(Confirmed { number: number.min(kept), link_id });
        }
        Ok(())
    }
}
