//! Persistent channels' events in SQLite.
//!
//! A publish touches one b-tree: a channel's last seq is that of its newest event, and its own row
//! changes only when it is pruned.

use super::database::{Changes, Database, Schema};
use crate::channel::{Append, ChannelStore, Retention, Span, Step, StoredEvent};
use crate::time::Time;
use crate::{Durability, Error, Result};
use parking_lot::Mutex;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Row, Transaction};
use std::path::Path;
use std::time::Duration;

const SCHEMA: Schema = Schema {
    name: "events",
    steps: &["
        CREATE TABLE taskloom_channels (
            id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, pruned INTEGER NOT NULL DEFAULT 0
        );
        CREATE TABLE taskloom_events (
            channel INTEGER NOT NULL, seq INTEGER NOT NULL, at INTEGER NOT NULL, body INTEGER, json TEXT,
            PRIMARY KEY (channel, seq)
        ) WITHOUT ROWID;
        CREATE TABLE taskloom_event_bodies (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
        CREATE TABLE taskloom_cursors (
            channel TEXT NOT NULL, consumer TEXT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (channel, consumer)
        ) WITHOUT ROWID;
    "],
};

/// Longer events go to `taskloom_event_bodies`. A row of a table without rowids spills to pages of
/// its own past a quarter of a page, and every search that passes such a row reads all of it.
const LONGEST_INLINE: usize = 440;
/// The longest that one wait for other writers lasts, since closing the store waits it out.
const LONGEST_WAIT: Duration = Duration::from_millis(10);

/// The columns that [`Channel::of`] reads, from `taskloom_channels`.
macro_rules! select_channels {
    ($rest:literal) => {
        concat!(
            "SELECT id, pruned, coalesce((SELECT max(seq) FROM taskloom_events WHERE channel = id), pruned), name
             FROM taskloom_channels ",
            $rest
        )
    };
}

pub(crate) struct SqliteEvents {
    database: Database,
    changes: Mutex<Changes>,
}

impl SqliteEvents {
    pub fn open(path: &Path, durability: Durability) -> Result<Self> {
        let database = Database::open(path, durability, &SCHEMA)?;
        Ok(Self { changes: Mutex::new(database.changes()), database })
    }

    /// Appends inside the user's transaction, whole or not at all, and returns the last seq.
    pub fn append_in(&self, transaction: &Transaction<'_>, batch: &Append) -> Result<u64> {
        let ours = self.database.path();
        if transaction.path().and_then(|path| Path::new(path).canonicalize().ok()).as_deref() != Some(ours) {
            return Err(Error::invalid(format!("the transaction is not on the channels' file, {}", ours.display())));
        }
        if transaction.is_autocommit() {
            return Err(Error::invalid("the transaction has already ended; SQLite rolls one back after some errors"));
        }
        let run = |sql| transaction.execute_batch(sql);
        let attempt = || {
            run("SAVEPOINT taskloom_publish")?;
            // Writing first waits for the write lock. A deferred transaction that has read cannot.
            let seq = create(transaction, &batch.channel).and_then(|()| append(transaction, batch, Time::now()));
            let undone = if seq.is_err() { run("ROLLBACK TO taskloom_publish") } else { Ok(()) };
            let released = undone.and_then(|()| run("RELEASE taskloom_publish"));
            seq.and_then(|seq| released.map(|()| seq))
        };
        attempt().map_err(|error| self.database.error(error))
    }

    fn reading<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.database.read(|connection| work(connection).map_err(|error| self.database.error(error)))
    }

    fn writing<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.database.write(|connection| work(connection).map_err(|error| self.database.error(error)))
    }
}

impl ChannelStore for SqliteEvents {
    fn append(&self, batches: &[Append]) -> Result<Vec<u64>> {
        self.writing(|connection| {
            let now = Time::now();
            batches.iter().map(|batch| append(connection, batch, now)).collect()
        })
    }

    fn read(&self, channel: &str, after_seq: u64, mut step: Step) -> Result<Vec<StoredEvent>> {
        self.reading(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT seq, coalesce(json, (SELECT json FROM taskloom_event_bodies WHERE id = body))
                 FROM taskloom_events
                 WHERE channel = (SELECT id FROM taskloom_channels WHERE name = ?1) AND seq > ?2 ORDER BY seq",
            )?;
            let mut rows = select.query((channel, after_seq.cast_signed()))?;
            let mut events = Vec::new();
            while let Some(row) = rows.next()? {
                // Whatever else a damaged row holds, it is one event that does not decode.
                let json = match row.get_ref(1)? {
                    ValueRef::Text(json) | ValueRef::Blob(json) => json,
                    _ => &[],
                };
                events.push(StoredEvent { seq: unsigned(row, 0)?, json: json.into() });
                if !step.spend(json.len()) {
                    break;
                }
            }
            Ok(events)
        })
    }

    fn spans(&self, channels: &[&str]) -> Result<Vec<Span>> {
        let span = |channel: Option<Channel>| channel.map(|channel| channel.span).unwrap_or_default();
        self.reading(|connection| channels.iter().map(|name| Channel::find(connection, name).map(span)).collect())
    }

    fn channels(&self, after: Option<&str>, limit: usize) -> Result<Vec<(String, Span)>> {
        self.reading(|connection| {
            let sql = select_channels!("WHERE name >= coalesce(?1, '') AND name IS NOT ?1 ORDER BY name");
            let mut select = connection.prepare_cached(sql)?;
            select.query_map([after], |row| Ok((row.get(3)?, Channel::of(row)?.span)))?.take(limit).collect()
        })
    }

    fn prune(&self, channel: &str, retention: Retention, step: Step) -> Result<u64> {
        // What has expired stays expired, so it is found without the write lock.
        let Some(expired) = self.reading(|connection| expired(connection, channel, retention, step))? else {
            return Ok(0);
        };
        self.writing(|connection| {
            let run = |sql| connection.prepare_cached(sql)?.execute(expired);
            run("UPDATE taskloom_channels SET pruned = max(pruned, ?2) WHERE id = ?1")?;
            run("DELETE FROM taskloom_event_bodies
                 WHERE id IN (SELECT body FROM taskloom_events WHERE channel = ?1 AND seq <= ?2 AND body NOT NULL)")?;
            run("DELETE FROM taskloom_events WHERE channel = ?1 AND seq <= ?2").map(|count| count as u64)
        })
    }

    fn cursor(&self, channel: &str, consumer: &str) -> Result<u64> {
        self.reading(|connection| {
            let mut select =
                connection.prepare_cached("SELECT seq FROM taskloom_cursors WHERE channel = ?1 AND consumer = ?2")?;
            Ok(select.query_row((channel, consumer), |row| unsigned(row, 0)).optional()?.unwrap_or(0))
        })
    }

    fn set_cursor(&self, channel: &str, consumer: &str, seq: u64) -> Result<()> {
        let sql = match seq {
            0 => "DELETE FROM taskloom_cursors WHERE channel = ?1 AND consumer = ?2 AND seq > ?3",
            _ => "INSERT OR REPLACE INTO taskloom_cursors VALUES (?1, ?2, ?3)",
        };
        self.writing(|connection| connection.prepare_cached(sql)?.execute((channel, consumer, seq.cast_signed())))
            .map(drop)
    }

    fn wait_for_others(&self, timeout: Duration) -> Result<bool> {
        self.changes.lock().wait(&self.database, timeout.min(LONGEST_WAIT))
    }
}

/// A channel that has been appended to.
struct Channel {
    id: i64,
    span: Span,
}

impl Channel {
    fn of(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self { id: row.get(0)?, span: Span { pruned: unsigned(row, 1)?, last_seq: unsigned(row, 2)? } })
    }

    fn find(connection: &Connection, name: &str) -> rusqlite::Result<Option<Self>> {
        connection.prepare_cached(select_channels!("WHERE name = ?1"))?.query_row([name], Self::of).optional()
    }
}

fn unsigned(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    let value: i64 = row.get(column)?;
    value.try_into().map_err(|_| rusqlite::Error::IntegralValueOutOfRange(column, value))
}

fn create(connection: &Connection, name: &str) -> rusqlite::Result<()> {
    connection.prepare_cached("INSERT OR IGNORE INTO taskloom_channels (name) VALUES (?1)")?.execute([name]).map(drop)
}

/// Returns the last seq. The connection holds the write lock.
fn append(connection: &Connection, batch: &Append, now: Time) -> rusqlite::Result<u64> {
    let Channel { id, span } = match Channel::find(connection, &batch.channel)? {
        Some(channel) => channel,
        None => {
            create(connection, &batch.channel)?;
            Channel { id: connection.last_insert_rowid(), span: Span::default() }
        }
    };
    let mut insert = connection.prepare_cached("INSERT INTO taskloom_events VALUES (?1, ?2, ?3, ?4, ?5)")?;
    let mut seq = span.last_seq;
    for json in &batch.events {
        let (body, inline) = if json.len() > LONGEST_INLINE {
            let mut insert = connection.prepare_cached("INSERT INTO taskloom_event_bodies (json) VALUES (?1)")?;
            (Some(insert.insert([json.as_str()])?), None)
        } else {
            (None, Some(json.as_str()))
        };
        seq += 1;
        insert.execute((id, seq.cast_signed(), now.0.cast_signed(), body, inline))?;
    }
    Ok(seq)
}

/// The channel's id and the last seq of one step of its expired events, if it has any.
fn expired(
    connection: &Connection,
    name: &str,
    retention: Retention,
    mut step: Step,
) -> rusqlite::Result<Option<(i64, i64)>> {
    let Some(Channel { id, span }) = Channel::find(connection, name)? else { return Ok(None) };
    let mut select = connection.prepare_cached(
        "SELECT seq, at, coalesce((SELECT octet_length(json) FROM taskloom_event_bodies WHERE id = body), 0)
         FROM taskloom_events WHERE channel = ?1 ORDER BY seq",
    )?;
    let (mut rows, now, mut last) = (select.query([id])?, Time::now(), None);
    while let Some(row) = rows.next()? {
        let seq = unsigned(row, 0)?;
        if !retention.expires(now.since(Time(unsigned(row, 1)?)), span.last_seq - seq) {
            break;
        }
        last = Some((id, seq.cast_signed()));
        if !step.spend(unsigned(row, 2)? as usize) {
            break;
        }
    }
    Ok(last)
}
