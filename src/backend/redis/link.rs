//! One connection, and what its failures mean.

use super::address::{Address, Sentinel};
use crate::backend::remote::host::Host;
pub(super) use crate::backend::remote::trouble::{Tried, Trouble};
use crate::{Error, StoreError, StoreFault};
use redis::{Cmd, Connection, FromRedisValue, RedisConnectionInfo, RedisError};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a server may be silent before its connection is given up.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(3);
/// A Sentinel has no slow commands, and there are others to ask.
const SENTINEL_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection lasts no longer than one run of one server, so all that is read on it is of one history.
pub(super) struct Link {
    pub connection: Connection,
    pub peer: Peer,
    /// Tells it from every other connection.
    pub id: u64,
    /// If this is set, the connection may only read.
    pub unrecorded: Option<UnrecordedHistory>,
}

/// The server has restarted, been promoted or never had our keys, and refused the write that records this.
pub(super) struct UnrecordedHistory {
    pub refusal: Error,
    /// What channels' seqs will leap to, at least.
    pub floor: u64,
}

/// The other end of a connection, as errors name it.
pub(super) struct Peer {
    pub host: Host,
    password: Option<Arc<str>>,
}

impl Link {
    pub fn to_server(address: &Address, host: &Host) -> Tried<Self> {
        Self::open(address, host, &address.login, CONNECT_TIMEOUT, REPLY_TIMEOUT)
    }

    pub fn to_sentinel(address: &Address, host: &Host, sentinel: &Sentinel) -> Tried<Self> {
        Self::open(address, host, &sentinel.login, SENTINEL_TIMEOUT, SENTINEL_TIMEOUT)
    }

    fn open(
        address: &Address,
        host: &Host,
        login: &RedisConnectionInfo,
        connect_timeout: Duration,
        reply_timeout: Duration,
    ) -> Tried<Self> {
        let password = login.password().filter(|password| !password.is_empty()).map(Arc::from);
        let peer = Peer { host: host.clone(), password };
        let client = address.client(host).map_err(|error| peer.error(StoreFault::Unusable, error))?;
        let connection = client.get_connection_with_timeout(connect_timeout).map_err(|error| peer.trouble(&error))?;
        let mut link = Self { connection, peer, id: super::token(), unrecorded: None };
        link.set_timeout(reply_timeout)?;
        link.log_in(login)?;
        Ok(link)
    }

    /// The `redis` crate could do this, but its errors do not tell a wrong password or database from a busy server.
    fn log_in(&mut self, login: &RedisConnectionInfo) -> Tried<()> {
        if let Some(password) = login.password() {
            match self.ask::<()>(redis::cmd("AUTH").arg(login.username()).arg(password)) {
                // A server that does not know AUTH quotes its arguments, so its words are not passed on.
                Err(Trouble::Final(_)) => return Err(self.peer.login_refused()),
                outcome => outcome?,
            }
        }
        if login.db() != 0 {
            self.ask::<()>(redis::cmd("SELECT").arg(login.db()))?;
        }
        Ok(())
    }

    pub fn set_timeout(&self, timeout: Duration) -> Tried<()> {
        let set = self.connection.set_read_timeout(Some(timeout)).and(self.connection.set_write_timeout(Some(timeout)));
        set.map_err(|error| self.peer.trouble(&error))
    }

    pub fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Tried<T> {
        command.query(&mut self.connection).map_err(|error| self.peer.trouble(&error))
    }
}

impl Peer {
    pub fn error(&self, fault: StoreFault, what: impl Display) -> Error {
        self.store_error(fault, what).into()
    }

    fn store_error(&self, fault: StoreFault, what: impl Display) -> StoreError {
        StoreError::new(fault, format_args!("Redis at {}: {what}", self.host))
    }

    /// Keeps `cause` as the source, unless it quotes the password.
    fn error_from(&self, fault: StoreFault, cause: &RedisError) -> Error {
        let text = cause.to_string();
        match self.password.as_deref() {
            Some(password) if text.contains(password) => self.error(fault, text.replace(password, "***")),
            _ => self.store_error(fault, text).with_source(cause.clone()).into(),
        }
    }

    fn login_refused(&self) -> Trouble {
        self.error(StoreFault::Unusable, "authentication failed; check the URL's user and password").into()
    }

    /// Only an error that is known to last is `Unusable`, because callers give up on that.
    pub fn trouble(&self, error: &RedisError) -> Trouble {
        let told = |fault| self.error_from(fault, error);
        let says = |words| error.detail().is_some_and(|detail| detail.contains(words));
        match error.code().unwrap_or_default() {
            "MOVED" => match error.redirect_node().and_then(|(target, _)| self.redirection(target)) {
                Some(host) => Trouble::Moved(host, told(StoreFault::Unavailable)),
                None => Trouble::NotNow(told(StoreFault::Unavailable)),
            },
            "ASK" | "TRYAGAIN" => Trouble::NotNow(self.error(StoreFault::Busy, "the slot of our keys is migrating")),
            "BUSY" => Trouble::NotNow(told(StoreFault::Busy)),
            "LOADING" | "READONLY" | "MASTERDOWN" | "CLUSTERDOWN" | "NOSCRIPT" | "REOPEN" => {
                Trouble::NotNow(told(StoreFault::Unavailable))
            }
            "MISCONF" if says("No space") => Trouble::NoWrites(told(StoreFault::Full)),
            "MISCONF" | "NOREPLICAS" => Trouble::NoWrites(told(StoreFault::Unavailable)),
            "OOM" => told(StoreFault::Full).into(),
            "ERR" if says("max number of clients") => Trouble::NotNow(told(StoreFault::Busy)),
            // Only a script that has written nothing can be killed.
            "ERR" if says("Script killed") => Trouble::NotNow(told(StoreFault::Busy)),
            // The server was made a replica just after a commit.
            "ERR" if says("WAIT cannot be used") => Trouble::NotNow(told(StoreFault::Unavailable)),
            // A script has emptied a key of a slot that is migrating, and then used it.
            "ERR" if says("non local key") => Trouble::Lost(told(StoreFault::Busy)),
            "NOAUTH" | "WRONGPASS" => self.login_refused(),
            "ERR" | "NOPERM" | "DENIED" | "WRONGTYPE" | "CROSSSLOT" => told(StoreFault::Unusable).into(),
            // The connection broke, a wait was broken off, or a proxy or a newer server has a code of its own.
            _ => Trouble::Lost(told(StoreFault::Unavailable)),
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
