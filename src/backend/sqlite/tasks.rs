//! Tasks in a SQLite file.

use super::changes::{self, Changes};
use super::database::{Database, Migration, Schema, data_version};
use super::migration;
use super::presence::Presence;
use super::sql::Sql;
use super::tables::{Cache, Tables};

use crate::backend::ordered;
use crate::store::{Peers, Sharing, Store, Topics, Transaction};
use crate::{Durability, NodeId, Result};
use parking_lot::Mutex;
use rusqlite::Connection;
use std::path::Path;
use std::time::Duration;

/// SQLite reads the whole of a large row to compare its key in a table without row ids, so every table
/// has them. The first leaf of cells is empty, and reaches to the end.
///
/// Other programs insert into `taskloom_incoming` with their own SQLite, which may be old. Only a bad kind fails
/// there, since no node would ever look at that row.
const SCHEMA: Schema = Schema {
    name: "tasks",
    page_size: 4096,
    format: 2,
    tables: "CREATE TABLE taskloom_tasks (bundle INTEGER PRIMARY KEY, records BLOB NOT NULL);
        CREATE TABLE taskloom_task_updates (bundle INTEGER PRIMARY KEY, records BLOB NOT NULL);
        CREATE TABLE taskloom_staging (last_number INTEGER NOT NULL, records BLOB NOT NULL);
        INSERT INTO taskloom_staging VALUES (0, x'');
        CREATE TABLE taskloom_leaves (id INTEGER PRIMARY KEY, first BLOB NOT NULL UNIQUE, cells BLOB NOT NULL);
        INSERT INTO taskloom_leaves VALUES (1, x'', x'02000400ffff00854ecd');
        CREATE TABLE taskloom_blobs (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL);
        CREATE TABLE taskloom_incoming (
            id INTEGER PRIMARY KEY,
            kind TEXT NOT NULL CONSTRAINT kind_is_text_of_1_to_1024_bytes
                CHECK (typeof(kind) = 'text' AND length(CAST(kind AS BLOB)) BETWEEN 1 AND 1024),
            input TEXT DEFAULT 'null', key TEXT, group_name TEXT, priority INTEGER, run_at REAL, delay_seconds REAL,
            max_attempts INTEGER, timeout_seconds REAL, rejection TEXT
        );
        CREATE INDEX taskloom_incoming_waiting ON taskloom_incoming (kind) WHERE rejection IS NULL;",
    migration: Some(Migration { old_tables: migration::OLD_TABLES, copy: migration::copy }),
};

pub(crate) struct SqliteTasks {
    pub(super) database: Database,
    changes: Changes,
    /// With the writing connection's data version, for which it holds.
    cache: Mutex<Option<(i64, Cache)>>,
}

type Work<'a> = &'a mut dyn FnMut(&mut dyn Transaction) -> Result<()>;

impl SqliteTasks {
    pub fn open(path: &Path, durability: Durability) -> Result<Self> {
        let database = Database::open(path, durability, &SCHEMA)?;
        Ok(Self { changes: Changes::default(), cache: Mutex::default(), database })
    }

    /// Like [`Store::write`], inside the user's transaction.
    pub fn write_in(&self, transaction: &rusqlite::Transaction<'_>, work: Work) -> Result<()> {
        self.database.write_in(transaction, |connection| apply(self.tables(connection), work).map(drop))
    }

    fn tables<'a>(&'a self, connection: &'a Connection) -> Tables<'a> {
        Tables::new(Sql { database: &self.database, connection })
    }

    fn presence(&self, node: NodeId) -> Presence {
        Presence::of(self.database.path(), node)
    }
}

fn apply(mut tables: Tables, work: Work) -> Result<Cache> {
    let changes = ordered::run(&mut tables, work)?;
    tables.apply(changes)
}

impl Store for SqliteTasks {
    fn write(&self, work: Work) -> Result<()> {
        let mut kept = self.cache.lock();
        // A failure drops it, since that may or may not have changed what is stored.
        let last = kept.take();
        *kept = Some(self.database.write(|connection| {
            let version = data_version(connection).map_err(|error| self.database.error(error))?;
            let (_, cache) = last.filter(|(then, _)| *then == version).unwrap_or_default();
            Ok((version, apply(self.tables(connection).with_cache(cache), work)?))
        })?);
        Ok(())
    }

    fn read(&self, work: Work) -> Result<()> {
        self.database.read(|connection| ordered::run(&mut self.tables(connection), work).map(drop))
    }

    fn sharing(&self) -> Sharing<'_> {
        Sharing::Shared(self)
    }
}

impl Peers for SqliteTasks {
    /// SQLite does not tell what has changed.
    fn wait_for_change(&self, timeout: Duration) -> Result<Option<Topics>> {
        Ok(self.changes.wait(&self.database, timeout)?.then_some(Topics::ALL))
    }

    fn longest_wait(&self) -> Duration {
        changes::QUIET_POLL
    }

    fn interrupt(&self) {
        self.changes.interrupt();
    }

    fn attend(&self, node: NodeId) -> Result<Box<dyn Send>> {
        Ok(Box::new(self.presence(node).hold()?))
    }

    fn is_gone(&self, node: NodeId) -> bool {
        self.presence(node).is_gone()
    }

    fn forget(&self, node: NodeId) {
        self.presence(node).remove();
    }
}
