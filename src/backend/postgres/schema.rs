//! Makes a store's tables and functions, and refuses those of another format.

use super::address::SchemaName;
use super::link::Link;
use super::statement::Statement;
use crate::StoreFault;
use crate::backend::remote::trouble::Tried;

/// The tables and functions of one store. Those of tasks and of events share a PostgreSQL schema.
pub(super) struct Schema {
    pub name: &'static str,
    pub format: i32,
    /// The statements that make them. They run in one transaction.
    pub scripts: &'static [&'static str],
}

/// What the first store in a schema makes for all.
const SHARED: &str = include_str!("sql/session.sql");
/// The first half of the key of the advisory lock that creators take. The second is a hash of the schema's name.
const CREATION_LOCK: i32 = i32::from_be_bytes(*b"loom");

/// The catalog is read as tables, because a lookup by name may answer from a cache that predates the lock.
const PRESENCE: &str = "SELECT EXISTS (SELECT FROM pg_catalog.pg_class \
        WHERE relnamespace = space.oid AND relname = 'taskloom_formats') \
    FROM pg_catalog.pg_namespace AS space WHERE nspname = $1::name";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    NoSchema,
    /// It may have tables of the user's.
    NoStore,
    SomeStore,
}

pub(super) fn presence(link: &mut Link, name: &SchemaName) -> Tried<Presence> {
    Ok(match link.query(&Statement::new(PRESENCE).bind(&name.plain))?.first()? {
        None => Presence::NoSchema,
        Some(false) => Presence::NoStore,
        Some(true) => Presence::SomeStore,
    })
}

impl Schema {
    /// Writes only if the store is not there yet. Any number of nodes may do this at once.
    pub fn ensure(&self, link: &mut Link, name: &SchemaName) -> Tried<()> {
        if presence(link, name)? == Presence::SomeStore && self.exists(link, name)? {
            return Ok(());
        }
        let lock = Statement::new("SELECT pg_advisory_xact_lock($1, $2)");
        let lock = lock.bind(CREATION_LOCK).bind(crc32fast::hash(name.plain.as_bytes()).cast_signed());
        // A creator that freezes must not keep the lock.
        let limit = Statement::new("SET LOCAL idle_in_transaction_session_timeout = '5s'");
        link.run(&[Statement::new("BEGIN ISOLATION LEVEL READ COMMITTED"), limit, lock])?;

        let presence = presence(link, name)?;
        // `IF NOT EXISTS` would need the right to create schemas even when an administrator has made this one.
        if presence == Presence::NoSchema {
            link.run_script("CREATE SCHEMA {schema}")?;
        }
        if presence != Presence::SomeStore {
            link.run_script(SHARED)?;
        }
        if !self.exists(link, name)? {
            self.scripts.iter().try_for_each(|script| link.run_script(script))?;
            let record = Statement::new("INSERT INTO {schema}.taskloom_formats VALUES ($1, $2)");
            link.query(&record.bind(self.name).bind(self.format))?;
        }
        link.run_script("COMMIT")
    }

    /// Fails if it exists in another format.
    fn exists(&self, link: &mut Link, name: &SchemaName) -> Tried<bool> {
        let format = Statement::new("SELECT format FROM {schema}.taskloom_formats WHERE store = $1").bind(self.name);
        match link.query(&format)?.first::<i32>()? {
            Some(format) if format != self.format => {
                let why = format_args!(
                    "the {} in the schema {:?} are in format {format}, and this release reads {}; upgrade taskloom",
                    self.name, name.plain, self.format
                );
                Err(link.peer.error(StoreFault::Unusable, why).into())
            }
            format => Ok(format.is_some()),
        }
    }
}
