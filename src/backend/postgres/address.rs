//! What a PostgreSQL URL says. No error here quotes the URL, since any part of a mistyped one may be a password.

use super::tls::{Tls, TlsSettings};
use crate::backend::remote::host::Host;
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

const PORT: u16 = 5432;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The server cuts a longer name short, which would give two stores one schema.
const LONGEST_NAME: usize = 63;

/// It holds a password, and so has no `Debug`.
#[derive(Clone)]
pub(crate) struct Address {
    /// A name that begins with a slash is the directory of a Unix socket.
    pub(super) hosts: Vec<Host>,
    pub(super) user: String,
    pub(super) password: Option<Arc<str>>,
    pub(super) database: String,
    pub(super) application_name: String,
    /// Settings for the server, written as on its command line.
    pub(super) options: Option<String>,
    pub(super) connect_timeout: Duration,
    pub(super) tls: Option<Tls>,
    pub(super) schema: SchemaName,
}

#[derive(Clone)]
pub(super) struct SchemaName {
    pub plain: String,
    /// As SQL.
    pub quoted: Arc<str>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let mut parameters = Parameters::of(url)?;
        let hosts = parameters.hosts()?;
        let user = parameters.user()?;
        let password = parameters.take("password").or_else(|| std::env::var("PGPASSWORD").ok());
        let address = Self {
            hosts,
            password: password.filter(|password| !password.is_empty()).map(Arc::from),
            database: parameters.take("dbname").unwrap_or_else(|| user.clone()),
            user,
            application_name: parameters.take("application_name").unwrap_or_else(|| "taskloom".into()),
            options: parameters.take("options"),
            connect_timeout: parameters.connect_timeout()?,
            tls: parameters.tls()?,
            schema: SchemaName::new(parameters.0.remove("schema").unwrap_or_else(|| "taskloom".into()))?,
        };
        parameters.check_the_rest()?;
        Ok(address)
    }
}

impl SchemaName {
    fn new(plain: String) -> Result<Self> {
        if plain.is_empty() || plain.len() > LONGEST_NAME {
            return Err(bad(format_args!("its schema must be from 1 to {LONGEST_NAME} bytes long")));
        }
        // The name also stands in the bodies of functions, which a dollar sign could end. So all that is not plainly
        // harmless is written as a Unicode escape.
        let is_harmless = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let escape = |letter| if is_harmless(letter) { letter.into() } else { format!("\\+{:06X}", u32::from(letter)) };
        let escaped: String = plain.chars().map(escape).collect();
        let prefix = if escaped == plain { "" } else { "U&" };
        Ok(Self { quoted: format!("{prefix}\"{escaped}\"").into(), plain })
    }
}

/// The parts of a URL that have not been used yet, by libpq's names for them.
struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// What follows the `?` takes the place of what stands before it.
    fn of(url: &str) -> Result<Self> {
        let (_, rest) = url.split_once("://").unwrap_or_default();
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if tail.contains('@') {
            return Err(bad("percent-encode any @, / or ? in its password and parameters"));
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
        let (names, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(name_and_port).unzip();

        let mut parameters = Self(BTreeMap::new());
        parameters.set("user", user)?;
        parameters.set("password", password)?;
        parameters.set("host", &names.join(","))?;
        parameters.set("port", &ports.join(","))?;
        parameters.set("dbname", path.strip_prefix('/').unwrap_or(path))?;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(|| bad("each parameter must read name=value"))?;
            parameters.set(name, value)?;
        }
        Ok(parameters)
    }

    fn set(&mut self, name: &str, encoded: &str) -> Result<()> {
        let value = percent_encoding::percent_decode_str(encoded).decode_utf8().ok();
        let value = value.filter(|value| !value.contains('\0')).ok_or_else(|| bad("it must be UTF-8 with no NUL"))?;
        self.0.insert(name.into(), value.into());
        Ok(())
    }

    /// An empty value counts as none.
    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name).filter(|value| !value.is_empty())
    }

    fn user(&mut self) -> Result<String> {
        let from_environment = || ["PGUSER", "USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        self.take("user").or_else(from_environment).ok_or_else(|| bad("it names no user"))
    }

    fn hosts(&mut self) -> Result<Vec<Host>> {
        let names = self.take("host").unwrap_or_default();
        let names: Vec<_> = names.split(',').map(|name| if name.is_empty() { "localhost" } else { name }).collect();
        let ports = self.take("port").unwrap_or_default();
        let ports = ports.split(',').map(|port| if port.is_empty() { Ok(PORT) } else { port.parse() });
        let ports: Vec<u16> = ports.collect::<Result<_, _>>().map_err(|_| {
            bad("it must read postgres://[user[:password]@]host[:port][,host[:port]][/database][?parameters]")
        })?;
        if ports.len() != 1 && ports.len() != names.len() {
            return Err(bad("it needs one port, or one for each host"));
        }
        Ok(names
            .into_iter()
            .zip(ports.into_iter().cycle())
            .map(|(name, port)| Host { name: name.into(), port })
            .collect())
    }

    fn connect_timeout(&mut self) -> Result<Duration> {
        match self.take("connect_timeout").map(|seconds| seconds.parse::<u16>()) {
            None | Some(Ok(0)) => Ok(CONNECT_TIMEOUT),
            Some(Ok(seconds)) => Ok(Duration::from_secs(seconds.into())),
            Some(Err(_)) => Err(bad("its connect_timeout must be a whole number of seconds")),
        }
    }

    fn tls(&mut self) -> Result<Option<Tls>> {
        let settings = TlsSettings {
            mode: self.take("sslmode"),
            roots: self.take("sslrootcert"),
            certificate: self.take("sslcert"),
            key: self.take("sslkey"),
        };
        Tls::new(&settings).map_err(bad)
    }

    /// Lets pass what asks only for what is done anyway.
    fn check_the_rest(mut self) -> Result<()> {
        if !matches!(self.take("target_session_attrs").as_deref(), None | Some("any" | "read-write" | "primary")) {
            return Err(bad("its target_session_attrs must allow the primary, which is always the host chosen"));
        }
        if !matches!(self.take("channel_binding").as_deref(), None | Some("disable" | "prefer")) {
            return Err(bad("channel_binding cannot be required; use sslmode=verify-full to be sure of the server"));
        }
        if !self.0.is_empty() {
            return Err(bad(
                "it has an unknown parameter; there are schema, host, port, dbname, user, password, application_name, \
                 options, connect_timeout, sslmode, sslrootcert, sslcert and sslkey",
            ));
        }
        Ok(())
    }
}

/// An IPv6 address stands in brackets.
fn name_and_port(host: &str) -> (&str, &str) {
    match host.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((name, rest)) => (name, rest.strip_prefix(':').unwrap_or(rest)),
        None => host.split_once(':').unwrap_or((host, "")),
    }
}

fn bad(why: impl Display) -> Error {
    Error::invalid(format!("the PostgreSQL URL cannot be used: {why}"))
}
