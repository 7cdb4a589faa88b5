//! The Lua scripts, the keys that they are called with, and how they are run.

use super::Address;
use super::link::{Link, Tried};
use redis::{Cmd, FromRedisValue, ToRedisArgs};

/// One set of our keys. Each has its own format version, so that either can be on a server alone.
pub(super) struct Schema {
    pub name: &'static str,
    pub format: &'static str,
    /// The formats that are migrated to it. A new connection accepts them, though no other script does.
    pub earlier: &'static [&'static str],
    /// Those beyond the two that `prelude.lua` names.
    pub keys: &'static [&'static str],
}

pub(super) struct Script {
    pub source: &'static str,
    hash: String,
}

/// A script made of the prelude and these files. Its flag says when the server refuses it, which is before it begins:
///
/// - `""`: while the server is full or takes no writes.
/// - `"allow-oom"`: while it takes no writes.
/// - `"no-writes"`: in neither case.
macro_rules! script {
    ($flags:literal, $($file:literal),+) => {
        std::sync::LazyLock::new(|| $crate::backend::redis::script::Script::new(concat!(
            "#!lua flags=", $flags, "\n",
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/backend/redis/lua/prelude.lua")),
            $(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/backend/redis/lua/", $file, ".lua"))),+
        )))
    };
}
pub(super) use script;

impl Script {
    pub fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().into() }
    }
}

/// The names of one schema's keys under one prefix. They share a hash tag, and so a Cluster slot.
pub(super) struct Keys {
    pub schema: &'static Schema,
    pub names: Vec<String>,
    /// Where commits are announced. Redis has one set of channels for all its databases.
    pub channel: String,
}

impl Keys {
    pub fn new(schema: &'static Schema, address: &Address) -> Self {
        let (prefix, database) = (&address.prefix, address.login.db());
        let name = |key: &str| format!("{{{prefix}}}:{}:{key}", schema.name);
        let names = ["meta", "receipts"].iter().chain(schema.keys).map(|key| name(key)).collect();
        Self { schema, names, channel: name(&format!("commits:{database}")) }
    }

    pub fn call(&self, link: &Link, script: &'static Script) -> Call {
        let mut command = redis::cmd("EVALSHA");
        command.arg(&script.hash).arg(self.names.len()).arg(&self.names).arg(self.schema.format);
        match &link.unrecorded {
            Some(history) => command.arg(history.floor),
            None => command.arg(""),
        };
        Call { script, command }
    }
}

/// A script with its arguments.
pub(super) struct Call {
    pub script: &'static Script,
    pub command: Cmd,
}

impl Call {
    pub fn arg(&mut self, arg: impl ToRedisArgs) -> &mut Self {
        self.command.arg(arg);
        self
    }

    /// Adds the number of items, and then each.
    pub fn list(&mut self, items: impl Iterator<Item = impl ToRedisArgs> + Clone) -> &mut Self {
        self.arg(items.clone().count());
        items.fold(self, Self::arg)
    }
}

impl Link {
    /// Runs a script, loading it first if the server does not have it.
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
