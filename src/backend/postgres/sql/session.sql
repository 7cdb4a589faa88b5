-- What the stores in a schema share: their formats, the start of a write, and receipts.
--
-- A function that looks rows up by key turns sequential scans off. Its plans are kept, and one that was made while a
-- table was small would go on reading all of it when it is full of dead rows.

CREATE TABLE {schema}.taskloom_formats (
    store text PRIMARY KEY,
    format int4 NOT NULL
);

-- Each commit inserts a row and deletes the one before. None is updated: while a long transaction is open anywhere,
-- every old version of a row stays, and each lookup of its key would wade through them.
CREATE TABLE {schema}.taskloom_receipts (
    session int8 NOT NULL,
    number int8 NOT NULL,
    -- NULL if the commit was made void.
    reply int8[],
    written timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (session, number)
) WITH (vacuum_truncate = false);

-- Begins every transaction that writes. Its settings end with the transaction.
CREATE FUNCTION {schema}.begin_write(store_name text, known_format int4, least_sync text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    weakest_first CONSTANT text[] := ARRAY['off', 'local', 'remote_write', 'on', 'remote_apply'];
    sync CONSTANT text := current_setting('synchronous_commit');
    ignored text;
BEGIN
    IF array_position(weakest_first, sync) < array_position(weakest_first, least_sync) THEN
        ignored := set_config('synchronous_commit', least_sync, true);
    END IF;
    -- Longer than the usual deadlock_timeout, so that a deadlock is reported as one.
    ignored := set_config('lock_timeout', '2s', true);
    -- A node that freezes loses its connection, and so its locks.
    ignored := set_config('idle_in_transaction_session_timeout', '5s', true);
    IF NOT EXISTS (SELECT FROM {schema}.taskloom_formats WHERE store = store_name AND format = known_format) THEN
        RAISE 'the format of the store has changed' USING ERRCODE = 'TL002';
    END IF;
END $$;

-- Aborts the transaction, and gives its commit an empty reply.
CREATE FUNCTION {schema}.turn_down() RETURNS int8[]
LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the commit was turned down' USING ERRCODE = 'TL001';
END $$;

-- A session leaves one receipt, and one more for each void commit. This runs as each of those is made, and so keeps up.
CREATE FUNCTION {schema}.delete_old_receipts() RETURNS void
LANGUAGE sql SET enable_seqscan = on AS $$
    DELETE FROM {schema}.taskloom_receipts WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM {schema}.taskloom_receipts WHERE written < now() - interval '1 hour'
        LIMIT 1000 FOR UPDATE SKIP LOCKED))
$$;

-- Records a commit in its own transaction, and returns its reply, which must not be empty.
-- A ticket is the session, the number of this commit, and that of the session's last, or 0.
CREATE FUNCTION {schema}.committed(ticket int8[], its_reply int8[]) RETURNS int8[]
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO {schema}.taskloom_receipts (session, number, reply) VALUES (ticket[1], ticket[2], its_reply)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN {schema}.turn_down();
    END IF;
    IF ticket[3] = 0 THEN
        PERFORM {schema}.delete_old_receipts();
        RETURN its_reply;
    END IF;
    DELETE FROM {schema}.taskloom_receipts WHERE session = ticket[1] AND number = ticket[3];
    -- A connection to a pooler can outlast a failover, so a new connection is not the only sign of one.
    IF NOT FOUND THEN
        RAISE 'the receipt of the last commit is gone' USING ERRCODE = 'TL002';
    END IF;
    RETURN its_reply;
END $$;

-- Returns the reply of a commit that took effect. Any other is made void, and its reply is empty.
CREATE FUNCTION {schema}.settle(its_session int8, its_number int8) RETURNS int8[]
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    its_reply int8[];
BEGIN
    -- If the commit has inserted its receipt and is still under way, this waits for its end.
    INSERT INTO {schema}.taskloom_receipts (session, number) VALUES (its_session, its_number) ON CONFLICT DO NOTHING;
    -- The lock is a write, so this transaction waits for the synchronous standbys, which the commit may not have.
    SELECT reply INTO its_reply FROM {schema}.taskloom_receipts
    WHERE session = its_session AND number = its_number FOR UPDATE;
    IF its_reply IS NULL THEN
        PERFORM {schema}.delete_old_receipts();
    END IF;
    RETURN coalesce(its_reply, '{}');
END $$;

-- The number of a session's last commit that took effect, or 0.
CREATE FUNCTION {schema}.last_receipt(its_session int8) RETURNS int8
LANGUAGE sql STABLE SET enable_seqscan = off AS $$
    SELECT coalesce(max(number), 0) FROM {schema}.taskloom_receipts WHERE session = its_session AND reply IS NOT NULL
$$;
