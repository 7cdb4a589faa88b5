//! The connection that writes, and its receipts. `remote/session.rs` says how a commit takes effect once at most.

use super::fitness::least_synchronous_commit;
use super::link::Link;
use super::rows::Rows;
use super::server::Server;
use super::statement::Statement;
use super::wake::Wake;
use crate::backend::remote::retry::with_patience;
use crate::backend::remote::session::{Receipts, Reply, SessionState};
use crate::backend::remote::trouble::{Conflict, Tried, Trouble};
use crate::{Error, Result, StoreFault};
use std::time::SystemTime;

pub(super) struct Session {
    link: Option<Link>,
    state: SessionState,
}

/// A session's connection, with nothing unsettled.
pub(super) struct Writer<'a> {
    pub transaction: Transaction<'a>,
    pub state: &'a mut SessionState,
}

/// It begins with the first statements that are run, in the same round trip.
pub(super) struct Transaction<'a> {
    pub link: &'a mut Link,
    server: &'a Server,
}

impl Session {
    pub fn new() -> Self {
        Self { link: None, state: SessionState::new() }
    }

    /// Runs `work`, which ends with the commit that takes effect, if any, and returns its reply. What it does not
    /// commit is rolled back. After trouble it is run again, unless that commit turns out to have taken effect.
    pub fn write(
        &mut self,
        server: &Server,
        wake: &Wake,
        mut work: impl FnMut(&mut Writer) -> Tried<Reply>,
    ) -> Result<Reply> {
        let state = &mut self.state;
        state.begin_write();
        let outcome = with_patience(|| {
            server.attempt(&mut self.link, |link| {
                let mut transaction = Transaction { link, server };
                match state.catch_up(&mut transaction)? {
                    Some(reply) => Ok(reply),
                    None => work(&mut Writer { transaction, state }),
                }
            })
        });
        // If the commit lands after all, this process must hear of it as it would of another's.
        state.end_write(outcome, || wake.news().disown_commits())
    }
}

impl Writer<'_> {
    /// Begins the last statement of a commit, whose `$1` is the commit's ticket.
    ///
    /// It must return `{schema}.committed($1, reply)`, itself or from a function. To turn the commit down, it calls
    /// `{schema}.turn_down()`, or returns an empty array if the transaction has written nothing.
    pub fn with_ticket(&mut self, sql: &'static str) -> Statement {
        Statement::new(sql).array([self.state.id, self.state.next_number(), self.state.confirmed_number()])
    }

    /// Runs statements and commits, in one round trip. The last must come from [`with_ticket`](Self::with_ticket).
    pub fn commit(&mut self, statements: &[Statement]) -> Tried<Reply> {
        let sent = SystemTime::now();
        let reply = self.transaction.commit(statements);
        self.state.note_sent(sent, &reply);
        let reply = reply?;
        if !reply.is_empty() {
            self.state.confirm(&mut self.transaction)?;
        }
        Ok(reply)
    }
}

impl Transaction<'_> {
    /// Runs statements in one round trip, and leaves the transaction open.
    pub fn run<'s>(&mut self, statements: impl IntoIterator<Item = &'s Statement>) -> Tried<Vec<Rows>> {
        let opening = if self.link.is_in_transaction() { Vec::new() } else { self.opening() };
        let mut all: Vec<&Statement> = statements.into_iter().collect();
        all.splice(..0, &opening);
        Ok(self.link.run(all)?.into_iter().skip(opening.len()).collect())
    }

    fn opening(&self) -> Vec<Statement> {
        let Server { schema, durability, .. } = self.server;
        let prepare = Statement::new("SELECT {schema}.begin_write($1, $2, $3)");
        let prepare = prepare.bind(schema.name).bind(schema.format).bind(least_synchronous_commit(*durability));
        vec![Statement::new("BEGIN ISOLATION LEVEL READ COMMITTED").frequent(), prepare.frequent()]
    }

    /// Returns the reply that the last statement gave.
    fn commit(&mut self, statements: &[Statement]) -> Tried<Reply> {
        match self.run(statements.iter().chain([&Statement::new("COMMIT").frequent()])) {
            Ok(results) => {
                let reply = results.iter().nth_back(1).map_or(Ok(Reply::new()), Rows::one);
                // The commit has been made, so only its receipt can now say what came of it.
                reply.map_err(Trouble::Lost)
            }
            Err(Trouble::Conflict(Conflict::TurnedDown, _)) => {
                self.link.roll_back();
                Ok(Reply::new())
            }
            Err(trouble) => Err(trouble),
        }
    }
}

impl Receipts for Transaction<'_> {
    fn link_id(&self) -> u64 {
        self.link.id
    }

    fn last_number(&mut self, session: u64) -> Tried<u64> {
        Ok(self.link.query(&Statement::new("SELECT {schema}.last_receipt($1)").bind(session))?.one()?)
    }

    fn settle(&mut self, session: u64, number: u64) -> Tried<Reply> {
        self.commit(&[Statement::new("SELECT {schema}.settle($1, $2)").bind(session).bind(number)])
    }

    fn unavailable(&self, why: &str) -> Error {
        self.link.peer.error(StoreFault::Unavailable, why)
    }
}
