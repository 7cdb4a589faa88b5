//! The SQLite plumbing that tasks and events share: opening, transactions and errors.

use super::aliases;
use super::migration_lock::MigrationLock;
use crate::{Durability, Error, Result, StoreError, StoreFault, time};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Transaction};
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long a statement waits for another writer before the caller is told that the store is busy.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const CHECKPOINT_BYTES: u32 = 4 << 20;
/// A sync costs more while the WAL file is growing than once it is being overwritten, so with a sync
/// for every commit it is kept short.
const SYNCED_CHECKPOINT_BYTES: u32 = 512 << 10;
const IDLE_READERS: usize = 4;

/// One set of our tables. Each has its own format version, so that either can be in a file alone.
pub(super) struct Schema {
    pub name: &'static str,
    /// Small pages suit small commits, and large ones suit batches. Only a new file takes this size.
    pub page_size: u32,
    /// Format 0 is no tables at all.
    pub format: usize,
    /// The statements that create them.
    pub tables: &'static str,
    pub migration: Option<Migration>,
}

/// How the tables of the format before become this one's. The two have no name in common.
pub(super) struct Migration {
    /// They are dropped, so that a process which still uses them fails.
    pub old_tables: &'static [&'static str],
    pub copy: fn(&Database, &Connection) -> Result<()>,
}

/// An open file: one connection that writes, and a few that read beside it.
pub(super) struct Database {
    path: PathBuf,
    writer: Mutex<Connection>,
    readers: Mutex<Vec<Connection>>,
}

impl Database {
    /// Opens or creates the file. One that we cannot read is refused before anything is written.
    pub fn open(path: &Path, durability: Durability, schema: &Schema) -> Result<Self> {
        check_library()?;
        let path = absolute(path)?;
        aliases::check(&path)?;
        let writer = connect(&path, OpenFlags::SQLITE_OPEN_CREATE).map_err(|error| refusal(&path, error))?;
        // Every name of the file must lead to the same side files. On Windows, `Path::canonicalize` would
        // give `\\?\C:\…`, which SQLite takes for a network path.
        let path = dunce::canonicalize(&path).unwrap_or(path);
        let database = Self { path, writer: Mutex::new(writer), readers: Mutex::default() };
        database.prepare(durability, schema)?;
        Ok(database)
    }

    fn prepare(&self, durability: Durability, schema: &Schema) -> Result<()> {
        let format = {
            let writer = self.writer.lock();
            let format = self.examine(&writer, schema)?;
            let mode = configure(&writer, durability, schema.page_size).map_err(|error| self.error(error))?;
            if mode != "wal" {
                return Err(self.unusable("its file system does not support SQLite's WAL mode"));
            }
            format
        };
        if format == schema.format {
            return Ok(());
        }
        let _lock = (format > 0).then(|| MigrationLock::wait_for(&self.path)).transpose()?;
        // Another process may have got here first, and be busy with the file by now.
        if self.format(&self.writer.lock(), schema)? == schema.format {
            return Ok(());
        }
        self.write(|connection| self.bring_up_to_date(connection, schema))
    }

    fn bring_up_to_date(&self, connection: &Connection, schema: &Schema) -> Result<()> {
        let format = self.format(connection, schema)?;
        if format == schema.format {
            return Ok(());
        }
        create_tables(connection, schema).map_err(|error| self.error(error))?;
        let Some(migration) = schema.migration.as_ref().filter(|_| format > 0) else { return Ok(()) };
        (migration.copy)(self, connection)?;
        let drop_table = |table| connection.execute_batch(&format!("DROP TABLE {table}"));
        migration.old_tables.iter().try_for_each(drop_table).map_err(|error| self.error(error))
    }

    /// Returns the format of a file that is whole. The snapshot keeps others from changing its length meanwhile.
    fn examine(&self, connection: &Connection, schema: &Schema) -> Result<usize> {
        let _snapshot = Open::begin(connection, "BEGIN").map_err(|error| self.error(error))?;
        let format = self.format(connection, schema)?;
        if ends_inside_a_page(connection, &self.path).map_err(|error| self.error(error))? {
            return Err(self.unusable("the file is cut short, or is not a database"));
        }
        if format < schema.format && has_namesakes(connection, schema, format).map_err(|error| self.error(error))? {
            return Err(self.unusable("it has tables with taskloom's names, but of no known format"));
        }
        Ok(format)
    }

    fn format(&self, connection: &Connection, schema: &Schema) -> Result<usize> {
        let found = stored_format(connection, schema).map_err(|error| refusal(&self.path, error))?;
        let known = schema.format;
        usize::try_from(found).ok().filter(|&found| found <= known).ok_or_else(|| {
            let name = schema.name;
            self.unusable(format_args!(
                "its {name} are in format {found}, and this release reads up to {known}; upgrade taskloom"
            ))
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs `work` under the file's write lock, and commits if it succeeds.
    pub fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let writer = self.writer.lock();
        let open = Open::begin(&writer, "BEGIN IMMEDIATE").map_err(|error| self.error(error))?;
        let value = work(&writer)?;
        open.commit().map_err(|error| match error.sqlite_error_code() {
            // Frames that were written before a failed sync may still be recovered after a crash.
            Some(ErrorCode::SystemIoFailure) => store_error(StoreFault::InDoubt, &self.path, error),
            _ => self.error(error),
        })?;
        Ok(value)
    }

    /// Runs `work` under the file's write lock inside the user's transaction, whole or not at all.
    pub fn write_in<T>(&self, transaction: &Transaction<'_>, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        if transaction.path().and_then(|path| dunce::canonicalize(path).ok()).as_ref() != Some(&self.path) {
            return Err(Error::invalid(format!("the transaction is not on the store's file, {}", self.path.display())));
        }
        if transaction.is_autocommit() {
            return Err(Error::invalid("the transaction has already ended; SQLite rolls one back after some errors"));
        }
        let run = |sql| {
            transaction.prepare_cached(sql).and_then(|mut sql| sql.execute([])).map_err(|error| self.error(error))
        };
        run("SAVEPOINT taskloom")?;
        // A write comes first, since only a transaction that has not read yet can wait for the lock.
        // One that has read gets it only if its snapshot is still the latest, so `work` never sees a stale one.
        let value = run("DELETE FROM taskloom_formats WHERE 0").and_then(|_| work(transaction));
        let undone = if value.is_err() { run("ROLLBACK TO taskloom") } else { Ok(0) };
        let released = undone.and_then(|_| run("RELEASE taskloom"));
        value.and_then(|value| released.map(|_| value))
    }

    /// Runs `work` on a snapshot, beside any writer. It must run no user code: a long read keeps
    /// the WAL from being reset.
    pub fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let reader = idle.map_or_else(|| self.connect(), Ok)?;
        let value = {
            let _open = Open::begin(&reader, "BEGIN").map_err(|error| self.error(error))?;
            work(&reader)
        };
        let mut readers = self.readers.lock();
        if readers.len() < IDLE_READERS {
            readers.push(reader);
        }
        value
    }

    /// Asks the writing connection something, outside any transaction.
    pub fn on_writer<T>(&self, ask: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        ask(&self.writer.lock()).map_err(|error| self.error(error))
    }

    fn connect(&self) -> Result<Connection> {
        connect(&self.path, OpenFlags::empty()).map_err(|error| self.error(error))
    }

    pub fn error(&self, error: rusqlite::Error) -> Error {
        failure(&self.path, error)
    }

    pub fn unusable(&self, why: impl std::fmt::Display) -> Error {
        Error::store(StoreFault::Unusable, format_args!("{}: {why}", self.path.display()))
    }
}

/// Fails unless the file exists and has some of our tables. It writes nothing.
pub(crate) fn require_store(path: &Path) -> Result<()> {
    let path = absolute(path)?;
    aliases::check(&path)?;
    let complaint = match connect(&path, OpenFlags::empty()).and_then(|connection| has_our_tables(&connection)) {
        Ok(true) => return Ok(()),
        Ok(false) => "the database has no taskloom tables",
        Err(_) if matches!(path.try_exists(), Ok(false)) => "there is no such file",
        Err(error) => return Err(refusal(&path, error)),
    };
    Err(Error::store(StoreFault::Missing, format_args!("{}: {complaint}", path.display())))
}

/// An absolute path is never taken for `:memory:` or a `file:` URI, and outlives a `chdir`.
fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| Error::invalid(format!("{path:?} is not a path for a store: {error}")))
}

/// A number that changes whenever another connection commits.
pub(super) fn data_version(connection: &Connection) -> rusqlite::Result<i64> {
    connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))
}

/// A transaction that rolls back unless it is committed. Unlike rusqlite's, its statements are
/// parsed once.
struct Open<'a>(&'a Connection);

impl<'a> Open<'a> {
    fn begin(connection: &'a Connection, statement: &str) -> rusqlite::Result<Self> {
        let open = Self(connection);
        open.run(statement).map(|()| open)
    }

    fn commit(self) -> rusqlite::Result<()> {
        self.run("COMMIT")
    }

    fn run(&self, statement: &str) -> rusqlite::Result<()> {
        self.0.prepare_cached(statement)?.execute([]).map(drop)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        // After some errors SQLite has already rolled back. If this fails, the next `begin` fails and tries again.
        if !self.0.is_autocommit() {
            let _ = self.run("ROLLBACK");
        }
    }
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    #[allow(unused_mut, reason = "only the newer releases of rusqlite need it")]
    let mut connection = Connection::open_with_flags(path, flags)?;
    // SQLite falls back to reading only. Even a read would then leave side files that are read-only too,
    // and those would keep the store shut after its own permissions are put right.
    if connection.is_readonly(rusqlite::MAIN_DB)? {
        let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_READONLY);
        return Err(rusqlite::Error::SqliteFailure(code, Some("the file is read-only".into())));
    }
    connection.busy_handler(Some(wait_while_busy))?;
    // On macOS a plain sync stops at the drive's cache. Whichever connection closes last checkpoints, even a reader.
    connection.execute_batch("PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON")?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// SQLite's own handler sleeps up to 100 ms a time, and so starves beside a writer that is rarely idle.
fn wait_while_busy(tries: i32) -> bool {
    thread_local!(static SINCE: Cell<Instant> = Cell::new(Instant::now()));
    if tries == 0 {
        SINCE.set(Instant::now());
    }
    let waited = SINCE.get().elapsed();
    let longest = if waited < Duration::from_millis(500) { 300 } else { 1500 };
    std::thread::sleep(Duration::from_micros(fastrand::u64(20..longest)));
    waited < BUSY_TIMEOUT
}

/// Returns the journal mode that is in force.
fn configure(connection: &Connection, durability: Durability, page_size: u32) -> rusqlite::Result<String> {
    connection.pragma_update(None, "page_size", page_size)?;
    // The busy handler is not called for the switch to WAL.
    let deadline = time::deadline(BUSY_TIMEOUT);
    let mode = loop {
        match connection.pragma_update_and_check(None, "journal_mode", "wal", |row| row.get(0)) {
            Err(error) if fault_of(&error) == StoreFault::Busy && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_micros(fastrand::u64(100..2000)));
            }
            mode => break mode?,
        }
    };
    let page_size: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
    let (synchronous, checkpoint) = if durability == Durability::PowerLoss {
        ("FULL", SYNCED_CHECKPOINT_BYTES)
    } else {
        ("NORMAL", CHECKPOINT_BYTES)
    };
    connection.execute_batch(&format!(
        "PRAGMA synchronous = {synchronous}; PRAGMA cache_size = -8192;
         PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {};",
        checkpoint / page_size,
        CHECKPOINT_BYTES * 4,
    ))?;
    if durability == Durability::PowerLoss {
        sync_recovered(connection)?;
    }
    Ok(mode)
}

/// Opening recovers a commit whose process was killed before its sync, and a caller could be told of that
/// with no further write. A checkpoint syncs the WAL first, so it has done its job even if it then finds no room.
fn sync_recovered(connection: &Connection) -> rusqlite::Result<()> {
    match connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())) {
        Err(error) if fault_of(&error) == StoreFault::Full => Ok(()),
        result => result,
    }
}

fn has_our_tables(connection: &Connection) -> rusqlite::Result<bool> {
    connection.query_row("SELECT count(*) FROM sqlite_schema WHERE name = 'taskloom_formats'", [], |row| row.get(0))
}

/// SQLite notices whole pages that are missing. But it reads the missing part of one as zeros, and takes a
/// file of one byte for an empty one. A WAL may hold the page that a checkpoint had no room to finish.
fn ends_inside_a_page(connection: &Connection, path: &Path) -> rusqlite::Result<bool> {
    let page_size: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
    let length = |path: &Path| path.metadata().map_or(0, |metadata| metadata.len());
    let (wal, file) = (length(&wal_of(path)), length(path));
    // On Apple's FAT file systems, SQLite itself puts one byte in a new file.
    let is_new = cfg!(target_vendor = "apple") && file == 1;
    Ok(wal == 0 && !file.is_multiple_of(page_size.into()) && !is_new)
}

pub(super) fn wal_of(database: &Path) -> PathBuf {
    let mut wal = database.as_os_str().to_owned();
    wal.push("-wal");
    wal.into()
}

/// Whether a table with one of the schema's names is there, though a file of this earlier format has none such.
fn has_namesakes(connection: &Connection, schema: &Schema, format: usize) -> rusqlite::Result<bool> {
    let sql = "SELECT count(*) FROM sqlite_schema WHERE instr(?1, 'CREATE TABLE ' || name || ' (')";
    let mut found = connection.query_row(sql, [schema.tables], |row| row.get(0))?;
    for &table in schema.migration.iter().filter(|_| format == 0).flat_map(|migration| migration.old_tables) {
        found |= connection.table_exists(None, table)?;
    }
    Ok(found)
}

/// The version is in a table of ours because `user_version` belongs to the file's owner.
fn stored_format(connection: &Connection, schema: &Schema) -> rusqlite::Result<i64> {
    if !has_our_tables(connection)? {
        return Ok(0);
    }
    let version = "SELECT version FROM taskloom_formats WHERE name = ?1";
    Ok(connection.query_row(version, [schema.name], |row| row.get(0)).optional()?.unwrap_or(0))
}

fn create_tables(connection: &Connection, schema: &Schema) -> rusqlite::Result<()> {
    connection.execute_batch(
        "CREATE TABLE IF NOT EXISTS taskloom_formats (name TEXT PRIMARY KEY, version INTEGER NOT NULL) WITHOUT ROWID",
    )?;
    connection.execute_batch(schema.tables)?;
    let version = (schema.name, schema.format as i64);
    connection.execute("INSERT OR REPLACE INTO taskloom_formats VALUES (?1, ?2)", version).map(drop)
}

/// Refuses the SQLite versions that can corrupt a WAL file when two connections write or checkpoint at once.
fn check_library() -> Result<()> {
    if matches!(rusqlite::version_number(), 3_044_006..3_045_000 | 3_050_007..3_051_000 | 3_051_003..) {
        return Ok(());
    }
    let version = rusqlite::version();
    Err(Error::store(
        StoreFault::Unusable,
        format_args!("SQLite {version} can corrupt WAL files; link 3.51.3 or later, or turn on the `bundled` feature"),
    ))
}

fn failure(path: &Path, error: rusqlite::Error) -> Error {
    store_error(fault_of(&error), path, error)
}

fn store_error(fault: StoreFault, path: &Path, error: rusqlite::Error) -> Error {
    StoreError::new(fault, format_args!("{}: {error}", path.display())).with_source(error).into()
}

/// A failure to open. A statement that does not compile then has met tables that are not ours.
fn refusal(path: &Path, error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::ReadOnly | ErrorCode::Unknown) => store_error(StoreFault::Unusable, path, error),
        _ => failure(path, error),
    }
}

fn fault_of(error: &rusqlite::Error) -> StoreFault {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::FileLockingProtocolFailed) => {
            StoreFault::Busy
        }
        Some(ErrorCode::DiskFull) => StoreFault::Full,
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) | None => StoreFault::Unusable,
        Some(_) => StoreFault::Unavailable,
    }
}

#[cfg(test)]
mod tests {
    use super::{Database, Durability, Schema};

    #[test]
    fn readers_sync_as_fully_as_the_writer() {
        let directory = tempfile::tempdir().unwrap();
        let schema = Schema { name: "none", page_size: 4096, format: 0, tables: "", migration: None };
        let database = Database::open(&directory.path().join("test.db"), Durability::PowerLoss, &schema).unwrap();
        for pragma in ["fullfsync", "checkpoint_fullfsync"] {
            let is_on = |connection: &super::Connection| connection.pragma_query_value(None, pragma, |row| row.get(0));
            let on_reader: bool = database.read(|reader| Ok(is_on(reader).unwrap())).unwrap();
            assert!(on_reader && database.on_writer(is_on).unwrap(), "{pragma}");
        }
    }
}
