//! One connection, on which any number of statements take one round trip.

use super::address::Address;
use super::login::log_in;
use super::peer::{Peer, ServerError};
use super::rows::Rows;
use super::statement::{Prepared, Statement};
use super::stream::{Stream, is_timeout};
use crate::StoreFault;
use crate::backend::remote::host::Host;
use crate::backend::remote::random::token;
use crate::backend::remote::trouble::{Tried, Trouble};
use bytes::BytesMut;
use postgres_protocol::message::{backend::Message, frontend};
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// How long a server may be silent before its connection is given up.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// A server is given a second more to answer for each of this many bytes in a request.
const BYTES_PER_SECOND: usize = 4 << 20;

/// Behind a pooler each transaction may meet another server process, so nothing is left set between them.
pub(super) struct Link {
    pub peer: Peer,
    /// Tells it from every other connection.
    pub id: u64,
    /// The process id that the other end gave at login. A pooler makes one up.
    pub stated_process_id: i32,
    /// Whether a pooler stands between it and the server.
    pub is_pooled: bool,
    stream: Stream,
    quoted_schema: Arc<str>,
    prepared: Prepared,
    state: State,
    /// The payloads of notifications that came among replies.
    notifications: VecDeque<String>,
    /// A forked child shares the socket, and must not end its parent's connection.
    owner: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    InTransaction,
    /// A `ROLLBACK` has been sent, and its reply has not been read.
    RollingBack,
    /// A request was not answered in full, so a later reply could be taken for that of another.
    Broken,
}

impl Link {
    pub fn open(address: &Address, host: &Host) -> Tried<Self> {
        let peer = Peer { host: host.clone(), password: address.password.clone() };
        let stream = Stream::connect(host, address.tls.as_ref(), address.connect_timeout);
        let mut stream = stream.map_err(|error| peer.unreached(error))?;
        Ok(Self {
            stated_process_id: log_in(&mut stream, &peer, address)?,
            peer,
            id: token(),
            is_pooled: false,
            stream,
            quoted_schema: address.schema.quoted.clone(),
            prepared: Prepared::default(),
            state: State::Idle,
            notifications: VecDeque::new(),
            owner: std::process::id(),
        })
    }

    /// Runs statements in one round trip, and returns the rows of each. An error skips the rest.
    ///
    /// They are one transaction, unless they say otherwise. One that `BEGIN` opens lasts into later calls.
    pub fn run<'a>(&mut self, statements: impl IntoIterator<Item = &'a Statement>) -> Tried<Vec<Rows>> {
        let mut request = BytesMut::new();
        self.prepared.pending.clear();
        for statement in statements {
            let prepared = (!self.is_pooled).then_some(&mut self.prepared);
            statement.encode(&self.quoted_schema, prepared, &mut request).map_err(|error| self.unsendable(&error))?;
        }
        frontend::sync(&mut request);
        self.exchange(&request)
    }

    /// Runs one statement.
    pub fn query(&mut self, statement: &Statement) -> Tried<Rows> {
        Ok(self.run([statement])?.pop().unwrap_or_default())
    }

    /// Runs any number of statements that take no parameters, such as those of a file.
    pub fn run_script(&mut self, sql: &str) -> Tried<()> {
        let mut request = BytesMut::new();
        let sql = sql.replace("'{schema}", &literal_beginning_with(&self.quoted_schema));
        let sql = sql.replace("{schema}", &self.quoted_schema);
        frontend::query(&sql, &mut request).map_err(|error| self.unsendable(&error))?;
        self.exchange(&request).map(drop)
    }

    /// Whether a transaction is open. It is after an error in it too, until it is rolled back.
    pub fn is_in_transaction(&self) -> bool {
        self.state == State::InTransaction
    }

    pub fn is_broken(&self) -> bool {
        self.state == State::Broken
    }

    /// Ends the open transaction, if there is one, without waiting for the reply.
    pub fn roll_back(&mut self) {
        if self.is_in_transaction() {
            let mut request = BytesMut::new();
            let sent = frontend::query("ROLLBACK", &mut request).and_then(|()| self.stream.send(&request));
            self.state = if sent.is_ok() { State::RollingBack } else { State::Broken };
        }
    }

    /// The payload of the next notification, if one comes within `timeout`.
    pub fn notification(&mut self, timeout: Duration) -> Tried<Option<String>> {
        self.finish_rollback()?;
        self.stream.set_timeout(timeout).map_err(|error| self.peer.lost(error))?;
        while self.notifications.is_empty() {
            match self.stream.receive() {
                Ok(message) => self.keep_if_notification(&message),
                Err(error) if is_timeout(&error) => break,
                Err(error) => return Err(self.peer.lost(error)),
            }
        }
        Ok(self.notifications.pop_front())
    }

    fn exchange(&mut self, request: &[u8]) -> Tried<Vec<Rows>> {
        let timeout = REPLY_TIMEOUT + Duration::from_secs((request.len() / BYTES_PER_SECOND) as u64);
        self.stream.set_timeout(timeout).map_err(|error| self.peer.lost(error))?;
        self.finish_rollback()?;
        if self.is_broken() {
            return Err(Trouble::NotNow(self.peer.error(StoreFault::Unavailable, "the connection broke")));
        }
        self.state = State::Broken;
        self.stream.send(request).map_err(|error| self.peer.lost(error))?;
        self.read_reply()
    }

    /// This comes before the next request is sent, since a pooler may hand that to another server process.
    fn finish_rollback(&mut self) -> Tried<()> {
        if self.state == State::RollingBack {
            self.state = State::Broken;
            self.read_reply().map_err(|trouble| Trouble::NotNow(trouble.into()))?;
        }
        Ok(())
    }

    fn read_reply(&mut self) -> Tried<Vec<Rows>> {
        let mut results = Vec::new();
        let mut rows = Rows::default();
        let mut trouble = None;
        loop {
            match self.stream.receive() {
                Ok(Message::ParseComplete) => self.prepared.note_parsed(),
                Ok(Message::DataRow(row)) => rows.0.push(row),
                Ok(Message::CommandComplete(_) | Message::EmptyQueryResponse) => {
                    results.push(std::mem::take(&mut rows))
                }
                Ok(Message::ErrorResponse(body)) => trouble = Some(self.peer.trouble(&ServerError::of(&body))),
                Ok(Message::ReadyForQuery(body)) => {
                    self.state = if body.status() == b'I' { State::Idle } else { State::InTransaction };
                    return trouble.map_or(Ok(results), Err);
                }
                Ok(message) => self.keep_if_notification(&message),
                // An error that ends the connection may have come after the commit, whatever it says.
                Err(error) => {
                    return Err(trouble.map_or_else(|| self.peer.lost(error), |said| Trouble::Lost(said.into())));
                }
            }
        }
    }

    fn keep_if_notification(&mut self, message: &Message) {
        if let Message::NotificationResponse(body) = message {
            self.notifications.push_back(body.message().unwrap_or_default().into());
        }
    }

    fn unsendable(&self, error: &io::Error) -> Trouble {
        self.peer.error(StoreFault::Unusable, format_args!("a statement cannot be sent: {error}")).into()
    }
}

/// The start of a string that names a table or a sequence. Such a name cannot have Unicode escapes, but the string can.
fn literal_beginning_with(quoted_schema: &str) -> String {
    const QUOTE: &str = "\\+000022";
    match quoted_schema.strip_prefix("U&") {
        Some(escaped) => format!("U&'{}", escaped.replace(QUOTE, &QUOTE.repeat(2))),
        None => format!("'{quoted_schema}"),
    }
}

impl Drop for Link {
    /// Says goodbye, which keeps a complaint out of the server's log.
    fn drop(&mut self) {
        if !self.is_broken() && self.owner == std::process::id() {
            let mut goodbye = BytesMut::new();
            frontend::terminate(&mut goodbye);
            _ = self.stream.send(&goodbye);
        }
    }
}
