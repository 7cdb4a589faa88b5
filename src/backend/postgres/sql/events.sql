-- The tables of persistent channels. Names and events are bytes, since text cannot hold a NUL and sorts by locale.

-- An append locks its channel's row, so that seqs become visible in order, but does not update it.
CREATE TABLE {schema}.channels (
    name bytea PRIMARY KEY,
    id int8 NOT NULL GENERATED ALWAYS AS IDENTITY,
    -- The seq of the last event that was deleted.
    pruned_seq int8 NOT NULL DEFAULT 0,
    -- The seqs on either side of each leap.
    before_leaps int8[] NOT NULL DEFAULT '{}',
    after_leaps int8[] NOT NULL DEFAULT '{}'
);

CREATE TABLE {schema}.channel_events (
    channel_id int8 NOT NULL,
    seq int8 NOT NULL,
    -- Counts the channel's events with no gap, whatever its seqs do.
    place int8 NOT NULL,
    written timestamptz NOT NULL,
    event bytea NOT NULL,
    PRIMARY KEY (channel_id, seq)
);

CREATE TABLE {schema}.channel_cursors (
    channel bytea NOT NULL,
    consumer bytea NOT NULL,
    seq int8 NOT NULL,
    PRIMARY KEY (channel, consumer)
);

-- What users have published in their own transactions. Ids commit out of order, so it is drained by deleting.
CREATE TABLE {schema}.channel_intake (
    id int8 PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    channel text NOT NULL CONSTRAINT channel_name_is_at_most_1_kib CHECK (octet_length(channel) <= 1024),
    event json NOT NULL CONSTRAINT event_is_at_most_16_mib CHECK (octet_length(event::text) <= 16 << 20)
);

-- One row, which says where seqs must leap to.
CREATE TABLE {schema}.channel_history (
    -- A promotion, or a recovery to a point in time, begins a new one.
    timeline text NOT NULL,
    -- Whether an append may have been acknowledged before it was on the disk.
    is_unsynced bool NOT NULL DEFAULT false,
    -- Every channel's next seq is above this.
    floor int8 NOT NULL DEFAULT 0,
    -- The highest seq of any channel that was removed. A new channel's first seq is above it.
    removed_seq int8 NOT NULL DEFAULT 0
);

-- Has a row until the server crashes, which empties every unlogged table.
CREATE UNLOGGED TABLE {schema}.channel_uptime ();

CREATE FUNCTION {schema}.current_timeline() RETURNS text
LANGUAGE sql AS $$ SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8) $$;

INSERT INTO {schema}.channel_history (timeline) VALUES ({schema}.current_timeline());

-- Publishes an event if and only if the caller's transaction commits. It takes no lock that anyone waits for.
CREATE FUNCTION {schema}.publish(channel text, event json) RETURNS void
LANGUAGE sql AS $$ INSERT INTO {schema}.channel_intake (channel, event) VALUES ($1, $2) $$;
