//! What a Redis URL says. No error here quotes the URL, since any part of a mistyped one may be a password.

use crate::backend::remote::host::Host;
use crate::{Error, Result};
use redis::io::tcp::TcpSettings;
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo, RedisResult,
    TlsCertificates,
};
use std::collections::BTreeMap;
use std::fmt;

const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;

/// It holds passwords, and so has no `Debug`.
#[derive(Clone)]
pub(crate) struct Address {
    pub(super) hosts: Vec<Host>,
    pub(super) login: RedisConnectionInfo,
    /// Set if the hosts are Sentinels.
    pub(super) sentinel: Option<Sentinel>,
    pub(super) prefix: String,
    /// How many replicas must have a commit before it is acknowledged.
    pub(super) replicas: u32,
    tls: Option<TlsCertificates>,
}

#[derive(Clone)]
pub(super) struct Sentinel {
    pub master: String,
    pub login: RedisConnectionInfo,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Topology {
    Single,
    Sentinel,
    Cluster,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (transport, topology) = match scheme.split_once('+') {
            None => (scheme, Topology::Single),
            Some((transport, "sentinel")) => (transport, Topology::Sentinel),
            Some((transport, "cluster")) => (transport, Topology::Cluster),
            Some(_) => return Err(bad("its scheme can end only in +sentinel or +cluster")),
        };
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if tail.contains(['@', '#']) {
            return Err(bad("percent-encode any @, /, ? or # in its passwords and parameters"));
        }
        let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let (mut login, mut parameters, mut parsed) = (RedisConnectionInfo::default(), BTreeMap::new(), Vec::new());
        // A URL has one host, so each of a list is read as a URL of its own.
        for host in hosts.split(',') {
            let malformed = || bad("it must read redis://[[user]:password@]host[:port][/database][?parameters]");
            let mut url = redis::parse_redis_url(&format!("redis://{user}{host}{tail}")).ok_or_else(malformed)?;
            parameters = url.query_pairs().into_owned().collect();
            url.set_query(None);
            let port = url.port().unwrap_or(if topology == Topology::Sentinel { SENTINEL_PORT } else { PORT });
            let info = url.into_connection_info().map_err(|_| malformed())?;
            let ConnectionAddr::Tcp(name, _) = info.addr() else { return Err(malformed()) };
            parsed.push(Host { name: name.clone(), port });
            login = info.redis_settings().clone();
        }
        if topology == Topology::Single && parsed.len() > 1 {
            return Err(bad("several hosts need redis+sentinel:// or redis+cluster://"));
        }
        let mut parameters = Parameters(parameters);
        let address = Self {
            hosts: parsed,
            login,
            sentinel: (topology == Topology::Sentinel).then(|| parameters.sentinel()).transpose()?,
            prefix: parameters.prefix()?,
            replicas: parameters.replicas()?,
            tls: (transport == "rediss").then(|| parameters.certificates()).transpose()?,
        };
        match parameters.0.keys().next() {
            None => Ok(address),
            Some(name) => Err(bad(format_args!(
                "it takes no parameter {name:?}; there are prefix and replicas, with rediss also ca, cert and key, \
                 and with +sentinel also master, sentinel_username and sentinel_password"
            ))),
        }
    }

    /// Its connections send nothing by themselves, not even a login.
    pub(super) fn client(&self, host: &Host) -> RedisResult<Client> {
        let (name, port) = (host.name.clone(), host.port);
        let info = |address: ConnectionAddr| -> RedisResult<ConnectionInfo> {
            let silent = RedisConnectionInfo::default().set_skip_set_lib_name();
            let info = address.into_connection_info()?.set_redis_settings(silent);
            Ok(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
        };
        let Some(certificates) = &self.tls else { return Client::open(info(ConnectionAddr::Tcp(name, port))?) };
        // rustls panics if it was built with two providers and the program has chosen neither.
        #[allow(deprecated, reason = "it lacks post-quantum key exchange; a program that needs it installs its own")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let address = ConnectionAddr::TcpTls { host: name, port, insecure: false, tls_params: None };
        Client::build_with_tls(info(address)?, certificates.clone())
    }
}

/// The parameters that have not been used yet.
struct Parameters(BTreeMap<String, String>);

impl Parameters {
    fn prefix(&mut self) -> Result<String> {
        let prefix = self.0.remove("prefix").unwrap_or_else(|| "taskloom".into());
        crate::Limit::Name.check(prefix.len())?;
        if prefix.is_empty() || prefix.contains(['{', '}']) {
            return Err(bad("its prefix becomes a hash tag, and so cannot be empty or hold a brace"));
        }
        Ok(prefix)
    }

    fn replicas(&mut self) -> Result<u32> {
        let count = self.0.remove("replicas").map_or(Ok(0), |count| count.parse());
        count.map_err(|_| bad("its replicas must be a whole number"))
    }

    fn sentinel(&mut self) -> Result<Sentinel> {
        let master = self.0.remove("master").ok_or_else(|| bad("add master=NAME, the name that the Sentinels use"))?;
        let mut login = RedisConnectionInfo::default();
        if let Some(username) = self.0.remove("sentinel_username") {
            login = login.set_username(username);
        }
        if let Some(password) = self.0.remove("sentinel_password") {
            login = login.set_password(password);
        }
        Ok(Sentinel { master, login })
    }

    fn certificates(&mut self) -> Result<TlsCertificates> {
        let client_tls = match (self.file("cert")?, self.file("key")?) {
            (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
            (None, None) => None,
            _ => return Err(bad("its cert and key go together")),
        };
        Ok(TlsCertificates { client_tls, root_cert: self.file("ca")? })
    }

    fn file(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        let read = self.0.remove(name).map(std::fs::read).transpose();
        read.map_err(|error| bad(format_args!("its {name} file cannot be read: {error}")))
    }
}

fn bad(why: impl fmt::Display) -> Error {
    Error::invalid(format!("the Redis URL cannot be used: {why}"))
}
