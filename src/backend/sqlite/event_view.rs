//! `taskloom_publish`, a view into which other programs insert events.
//!
//! Channels have no advisors, so its trigger appends at once, inside the user's transaction. The user's own SQLite
//! runs it, so it must do in SQL what `append` in `events.rs` does for one event.

use super::database::Database;
use crate::{Limit, Result};

/// The newest segment of the channel, with how many of its keys are used.
const NEWEST_SEGMENT: &str = "(
    SELECT id, base, coalesce(
        (SELECT max(key) FROM taskloom_events WHERE key BETWEEN id << 32 AND (id << 32) + 4294967295) - (id << 32),
        max(pruned - base, 0)
    ) AS used FROM taskloom_segments WHERE channel = NEW.channel ORDER BY base DESC LIMIT 1
)";

/// The view is no part of the format: a release that does not know it reads and writes the same tables.
pub(super) fn create_if_missing(database: &Database) -> Result<()> {
    let select = "SELECT count(*) FROM sqlite_schema WHERE name = 'taskloom_publish_event'";
    if database.on_writer(|connection| connection.query_row(select, [], |row| row.get(0)))? {
        return Ok(());
    }
    database.write(|connection| connection.execute_batch(&statements()).map_err(|error| database.error(error)))
}

fn statements() -> String {
    let (longest_name, longest_event) = (Limit::Name.max(), Limit::Event.max());
    format!(
        "CREATE VIEW IF NOT EXISTS taskloom_publish AS SELECT '' AS channel, '' AS event WHERE 0;
        CREATE TRIGGER IF NOT EXISTS taskloom_publish_event INSTEAD OF INSERT ON taskloom_publish BEGIN
            SELECT CASE
                WHEN typeof(NEW.channel) != 'text' OR length(CAST(NEW.channel AS BLOB)) > {longest_name}
                    THEN raise(ABORT, 'channel must be text of at most 1 KiB')
                WHEN length(CAST(NEW.event AS BLOB)) > {longest_event}
                    THEN raise(ABORT, 'the event is over the limit of 16 MiB')
                WHEN typeof(NEW.event) IN ('null', 'blob') OR NOT json_valid(CAST(NEW.event AS TEXT))
                    THEN raise(ABORT, 'event must be JSON text')
            END;
            -- A new channel begins after the last seq of any removed one.
            INSERT INTO taskloom_segments (channel, base, pruned)
                SELECT NEW.channel, seq, seq
                FROM (SELECT coalesce(max(version), 0) AS seq FROM taskloom_formats WHERE name = 'events_removed_seq')
                WHERE NOT EXISTS (SELECT 1 FROM taskloom_segments WHERE channel = NEW.channel);
            INSERT INTO taskloom_segments (channel, base)
                SELECT NEW.channel, base + used FROM {NEWEST_SEGMENT} WHERE used = 4294967295;
            INSERT INTO taskloom_events (key, at, json)
                SELECT (id << 32) + used + 1, CAST((julianday('now') - 2440587.5) * 86400e6 AS INTEGER), NEW.event
                FROM {NEWEST_SEGMENT};
        END;"
    )
}
