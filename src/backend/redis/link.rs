//! One connection, and what its failures mean.

use super::address::{Address, Host};
use super::script::Call;
use crate::{Error, StoreFault};
use redis::{Cmd, Connection, ErrorKind, FromRedisValue, RedisConnectionInfo, RedisError};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a server may be silent before its connection is given up.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(3);

/// Why a request has no answer.
pub(super) enum Trouble {
    /// The connection broke, so the request may have run, or may yet.
    Lost(Error),
    /// It did not run, but may on a new connection in a moment.
    NotNow(Error),
    /// It did not run, because another node of the cluster has our keys.
    Moved(Host, Error),
    /// It did not run, and trying again will not help.
    Final(Error),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<Trouble> for Error {
    fn from(trouble: Trouble) -> Self {
        let (Trouble::Lost(error) | Trouble::NotNow(error) | Trouble::Moved(_, error) | Trouble::Final(error)) =
            trouble;
        error
    }
}

pub(super) type Tried<T> = Result<T, Trouble>;

/// A connection lasts no longer than one run of one server, so all that is read on it is of one history.
pub(super) struct Link {
    pub connection: Connection,
    pub peer: Peer,
    /// Tells it from every other connection.
    pub id: u64,
}

/// The other end of a connection, as errors name it.
pub(super) struct Peer {
    pub host: Host,
    password: Option<Arc<str>>,
}

impl Link {
    pub fn open(address: &Address, host: &Host, login: &RedisConnectionInfo) -> Tried<Self> {
        let password = login.password().filter(|password| !password.is_empty()).map(Arc::from);
        let peer = Peer { host: host.clone(), password };
        let client = address.client(host, login).map_err(|error| peer.error(StoreFault::Unusable, error))?;
        let connection = client.get_connection_with_timeout(CONNECT_TIMEOUT).map_err(|error| peer.trouble(&error))?;
        let link = Self { connection, peer, id: super::token() };
        link.set_timeout(REPLY_TIMEOUT).map(|()| link)
    }

    pub fn set_timeout(&self, timeout: Duration) -> Tried<()> {
        let set = self.connection.set_read_timeout(Some(timeout)).and(self.connection.set_write_timeout(Some(timeout)));
        set.map_err(|error| self.peer.trouble(&error))
    }

    pub fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Tried<T> {
        command.query(&mut self.connection).map_err(|error| self.peer.trouble(&error))
    }

    pub fn run<T: FromRedisValue>(&mut self, call: &Call) -> Tried<T> {
        match call.command.query(&mut self.connection) {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                self.ask::<()>(redis::cmd("SCRIPT").arg("LOAD").arg(call.script.source))?;
                self.ask(&call.command)
            }
            reply => reply.map_err(|error| self.peer.trouble(&error)),
        }
    }
}

impl Peer {
    pub fn error(&self, fault: StoreFault, what: impl Display) -> Error {
        Error::store(fault, format_args!("Redis at {}: {what}", self.host))
    }

    pub fn trouble(&self, error: &RedisError) -> Trouble {
        // A server that does not know a command quotes its arguments, and those of AUTH are secret.
        let text = error.to_string();
        let text = self.password.as_ref().map_or_else(|| text.clone(), |password| text.replace(&**password, "***"));
        let told = |fault| self.error(fault, &text);
        if error.kind() == ErrorKind::AuthenticationFailed || matches!(error.code(), Some("NOAUTH" | "WRONGPASS")) {
            return self.error(StoreFault::Unusable, "authentication failed; check the URL's user and password").into();
        }
        match (error.code(), error.redirect_node()) {
            (Some("MOVED"), Some((target, _))) => match self.redirection(target) {
                Some(host) => Trouble::Moved(host, told(StoreFault::Unavailable)),
                None => Trouble::NotNow(told(StoreFault::Unavailable)),
            },
            (Some("OOM"), _) => told(StoreFault::Full).into(),
            (Some("MISCONF"), _) if text.contains("No space") => told(StoreFault::Full).into(),
            (Some("MISCONF"), _) => told(StoreFault::Unavailable).into(),
            (Some("BUSY" | "ASK" | "TRYAGAIN"), _) => Trouble::NotNow(told(StoreFault::Busy)),
            (Some("LOADING" | "READONLY" | "MASTERDOWN" | "CLUSTERDOWN" | "NOREPLICAS" | "NOSCRIPT" | "REOPEN"), _) => {
                Trouble::NotNow(told(StoreFault::Unavailable))
            }
            (Some("ERR"), _) if text.contains("max number of clients") => Trouble::NotNow(told(StoreFault::Busy)),
            (Some(_), _) => told(StoreFault::Unusable).into(),
            (None, _) => Trouble::Lost(told(StoreFault::Unavailable)),
        }
    }

    /// A cluster names a node without a host when that is the host that was asked.
    pub fn sibling(&self, name: &str, port: u16) -> Host {
        Host { name: if name.is_empty() { &self.host.name } else { name }.into(), port }
    }

    fn redirection(&self, target: &str) -> Option<Host> {
        let (name, port) = target.rsplit_once(':')?;
        Some(self.sibling(name, port.parse().ok()?))
    }
}
