//! Tasks in a SQLite file.

use super::changes::{self, Changes};
use super::claimed::Claimed;
use super::database::{Database, Schema};
use super::presence::Presence;
use super::tables::Tables;
use crate::store::{Shared, Source, Store, Writes};
use crate::{Durability, NodeId, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, Transaction};
use std::path::Path;
use std::time::Duration;

/// SQLite reads the whole of a large row to compare its key in a table without row ids, so every table
/// has them. The first leaf of cells is empty, and reaches to the end.
const SCHEMA: Schema = Schema {
    name: "tasks",
    page_size: 4096,
    steps: &["CREATE TABLE taskloom_records (bundle INTEGER PRIMARY KEY, records BLOB NOT NULL);
              CREATE TABLE taskloom_updates (bundle INTEGER PRIMARY KEY, records BLOB NOT NULL);
              CREATE TABLE taskloom_inbox (sequence INTEGER NOT NULL, records BLOB NOT NULL);
              INSERT INTO taskloom_inbox VALUES (0, x'');
              CREATE TABLE taskloom_cells (id INTEGER PRIMARY KEY, first BLOB NOT NULL UNIQUE, cells BLOB NOT NULL);
              INSERT INTO taskloom_cells VALUES (1, x'', x'02000000ffff');
              CREATE TABLE taskloom_bulk (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL);"],
};

pub(crate) struct SqliteTasks {
    pub(super) database: Database,
    changes: Changes,
    claimed: Mutex<Claimed>,
}

impl SqliteTasks {
    pub fn open(path: &Path, durability: Durability) -> Result<Self> {
        let database = Database::open(path, durability, &SCHEMA)?;
        Ok(Self { changes: Changes::default(), claimed: Mutex::default(), database })
    }

    /// Like [`Store::write`], inside the user's transaction.
    pub fn write_in(
        &self,
        transaction: &Transaction<'_>,
        work: &mut dyn FnMut(&mut dyn Source) -> Result<Writes>,
    ) -> Result<()> {
        self.database.write_in(transaction, |connection| self.apply(connection, None, work))
    }

    fn apply(
        &self,
        connection: &Connection,
        claimed: Option<&mut Claimed>,
        work: &mut dyn FnMut(&mut dyn Source) -> Result<Writes>,
    ) -> Result<()> {
        let mut tables = Tables::new(&self.database, connection, claimed);
        let writes = work(&mut tables)?;
        tables.apply(writes)
    }

    fn presence(&self, node: NodeId) -> Presence {
        Presence::of(self.database.path(), node)
    }
}

impl Store for SqliteTasks {
    fn write(&self, work: &mut dyn FnMut(&mut dyn Source) -> Result<Writes>) -> Result<()> {
        let mut kept = self.claimed.lock();
        // A failure drops them, since it may or may not have changed what is stored.
        let mut claimed = std::mem::take(&mut *kept);
        self.database.write(|connection| self.apply(connection, Some(&mut claimed), work)).map(|()| *kept = claimed)
    }

    fn read(&self, work: &mut dyn FnMut(&mut dyn Source) -> Result<()>) -> Result<()> {
        self.database.read(|connection| work(&mut Tables::new(&self.database, connection, None)))
    }

    fn shared(&self) -> Option<&dyn Shared> {
        Some(self)
    }
}

impl Shared for SqliteTasks {
    fn wait_for_change(&self, timeout: Duration) -> Result<bool> {
        self.changes.wait(&self.database, timeout)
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
