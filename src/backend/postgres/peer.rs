//! The other end of a connection, and what its failures mean.

use super::stream::is_timeout;
use crate::backend::remote::host::Host;
use crate::backend::remote::trouble::{Conflict, Trouble};
use crate::{Error, StoreError, StoreFault};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;
use std::fmt::Display;
use std::io;
use std::sync::Arc;

/// PgBouncer gives all its errors one SQLSTATE, so those that last are known by their words.
const POOLER_REFUSALS: [&str; 6] = [
    "authentication failed",
    "no such database",
    "no such user",
    "unsupported startup parameter",
    "SSL required",
    "not allowed in statement pooling mode",
];

pub(super) struct Peer {
    pub host: Host,
    pub password: Option<Arc<str>>,
}

/// An error that the server sent. Its detail is left out, because that quotes rows.
#[derive(Default)]
pub(super) struct ServerError {
    sqlstate: String,
    message: String,
}

impl ServerError {
    pub fn of(body: &ErrorResponseBody) -> Self {
        let mut error = Self::default();
        for field in body.fields().iterator().map_while(Result::ok) {
            let text = || String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'C' => error.sqlstate = text(),
                b'M' => error.message = text(),
                _ => {}
            }
        }
        error
    }
}

impl Peer {
    pub fn error(&self, fault: StoreFault, what: impl Display) -> Error {
        self.store_error(fault, what).into()
    }

    fn store_error(&self, fault: StoreFault, what: impl Display) -> StoreError {
        StoreError::new(fault, format_args!("PostgreSQL at {}: {what}", self.host))
    }

    /// The connection broke.
    pub fn lost(&self, error: io::Error) -> Trouble {
        let what = if is_timeout(&error) { "it did not answer in time".into() } else { error.to_string() };
        Trouble::Lost(self.store_error(StoreFault::Unavailable, what).with_source(error).into())
    }

    /// No connection was made.
    pub fn unreached(&self, error: io::Error) -> Trouble {
        let is_tls = error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>());
        if is_tls || error.kind() == io::ErrorKind::Unsupported {
            return Trouble::Final(self.store_error(StoreFault::Unusable, &error).with_source(error).into());
        }
        self.lost(error)
    }

    /// Only an error that is known to last is `Unusable`, because callers give up on that.
    pub fn trouble(&self, error: &ServerError) -> Trouble {
        let ServerError { sqlstate, message } = error;
        let shown = self.password.as_deref().map_or(message.clone(), |password| message.replace(password, "***"));
        let told = |fault| self.error(fault, format_args!("{shown} [SQLSTATE {sqlstate}]"));
        let conflict = |conflict| Trouble::Conflict(conflict, told(StoreFault::Busy));
        let class = sqlstate.get(..2).unwrap_or_default();
        match (class, sqlstate.as_str()) {
            (_, "40P01") => conflict(Conflict::Deadlock),
            (_, "55P03") => conflict(Conflict::LockTimeout),
            (_, "40001") => conflict(Conflict::Serialization),
            (_, "23505") => conflict(Conflict::Duplicate),
            // The class TL is raised by `sql/session.sql`.
            (_, "TL001") => conflict(Conflict::TurnedDown),
            (_, "TL002") => Trouble::NotNow(told(StoreFault::Unavailable)),
            (_, "53100") => told(StoreFault::Full).into(),
            // Too many connections, or a cancelled statement.
            (_, "53300" | "57014") => Trouble::NotNow(told(StoreFault::Busy)),
            (_, "08P01") if POOLER_REFUSALS.iter().any(|words| message.contains(words)) => {
                told(StoreFault::Unusable).into()
            }
            // The connection failed, the server is stopping, or it cannot tell whether the statement ran.
            ("08" | "57", _) | (_, "40003") => Trouble::Lost(told(StoreFault::Unavailable)),
            // A login, a database or a schema that will not do; a missing right or object; a limit; damage.
            ("28" | "3D" | "3F" | "42" | "0A" | "54", _) | (_, "XX001" | "XX002") => told(StoreFault::Unusable).into(),
            // The same values would be refused again.
            ("21" | "22" | "23" | "P0", _) => told(StoreFault::Unusable).into(),
            _ => Trouble::NotNow(told(StoreFault::Unavailable)),
        }
    }
}
