-- Changing channels. Locks are taken in this order: the intake, channels by name, the history.

-- Notes, durably, that appends are acknowledged before they are on the disk, if they are.
CREATE FUNCTION {schema}.note_unsynced() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') <> 'off' AND current_setting('fsync')::bool THEN
        RETURN;
    END IF;
    UPDATE {schema}.channel_history SET is_unsynced = true WHERE NOT is_unsynced;
    IF FOUND THEN
        INSERT INTO {schema}.channel_uptime DEFAULT VALUES;
        IF current_setting('synchronous_commit') = 'off' THEN
            PERFORM set_config('synchronous_commit', 'local', true);
        END IF;
    END IF;
END $$;

-- Locks channels until the transaction ends, and makes those that are not there.
CREATE FUNCTION {schema}.lock_channels(names bytea[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    its_name bytea;
BEGIN
    FOR its_name IN SELECT DISTINCT unnest(names) ORDER BY 1 LOOP
        LOOP
            PERFORM FROM {schema}.channels WHERE name = its_name FOR UPDATE;
            EXIT WHEN FOUND;
            INSERT INTO {schema}.channels (name) VALUES (its_name) ON CONFLICT DO NOTHING;
        END LOOP;
    END LOOP;
END $$;

-- Adds events to a channel that is locked, and returns the seq of the last.
CREATE FUNCTION {schema}.append_batch(its_name bytea, events bytea[]) RETURNS int8
LANGUAGE plpgsql AS $$
DECLARE
    known record;
    floor int8;
    at CONSTANT timestamptz := clock_timestamp();
BEGIN
    SELECT id, last_seq, last_place INTO STRICT known
    FROM {schema}.channels, {schema}.end_of(id, pruned_seq) WHERE name = its_name;
    floor := {schema}.floor_after(known.last_seq);
    IF floor > known.last_seq THEN
        UPDATE {schema}.channels SET before_leaps = before_leaps || known.last_seq, after_leaps = after_leaps || floor + 1
        WHERE name = its_name;
    END IF;
    INSERT INTO {schema}.channel_events
    SELECT known.id, floor + n, known.last_place + n, at, event FROM unnest(events) WITH ORDINALITY AS batch (event, n);
    RETURN floor + cardinality(events);
END $$;

-- Deletes the oldest events of the intake, up to 10,000 or about 16 MiB, and returns them.
CREATE FUNCTION {schema}.take_intake(OUT names bytea[], OUT events bytea[], OUT is_more bool)
LANGUAGE plpgsql AS $$
DECLARE
    waiting record;
    ids int8[] := '{}';
    bytes int8 := 0;
BEGIN
    names := '{}';
    events := '{}';
    is_more := false;
    -- Takers go one at a time, which keeps events in order. Inserts do not wait for this lock.
    PERFORM pg_advisory_xact_lock(tableoid::int4, 0) FROM {schema}.channel_intake LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    FOR waiting IN SELECT id, channel, event::text FROM {schema}.channel_intake ORDER BY id LOOP
        is_more := cardinality(ids) >= 10000 OR bytes >= 16 << 20;
        EXIT WHEN is_more;
        ids := array_append(ids, waiting.id);
        names := array_append(names, convert_to(waiting.channel, 'UTF8'));
        events := array_append(events, convert_to(waiting.event, 'UTF8'));
        bytes := bytes + octet_length(waiting.event);
    END LOOP;
    DELETE FROM {schema}.channel_intake WHERE id = ANY (ids);
END $$;

-- Appends what is in the intake, and then batches, each of which is a name and a count of the events.
-- Replies with the last seq of each batch, and then whether the intake was empty (0), is now (1), or has more (2).
CREATE FUNCTION {schema}.append_events(ticket int8[], names bytea[], counts int8[], events bytea[]) RETURNS int8[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    taken record;
    batch record;
    reply int8[] := '{}';
BEGIN
    SELECT * INTO taken FROM {schema}.take_intake();
    PERFORM {schema}.lock_channels(taken.names || names);
    FOR batch IN
        SELECT name, array_agg(event ORDER BY n) AS events
        FROM unnest(taken.names, taken.events) WITH ORDINALITY AS waiting (name, event, n) GROUP BY name
    LOOP
        PERFORM {schema}.append_batch(batch.name, batch.events);
    END LOOP;
    FOR batch IN
        SELECT name, count::int4, (sum(count) OVER (ORDER BY n))::int4 AS last
        FROM unnest(names, counts) WITH ORDINALITY AS batches (name, count, n) ORDER BY n
    LOOP
        reply := array_append(reply, {schema}.append_batch(batch.name, events[batch.last - batch.count + 1 : batch.last]));
    END LOOP;
    -- A crash that has not been noticed yet must be, before the uptime table has a row again.
    PERFORM {schema}.floor_after(0), {schema}.note_unsynced();
    reply := reply || CASE WHEN taken.is_more THEN 2 WHEN cardinality(taken.names) > 0 THEN 1 ELSE 0 END::int8;
    RETURN {schema}.committed(ticket, reply);
END $$;

-- Deletes a channel's events up to a seq, and replies with how many.
CREATE FUNCTION {schema}.prune_events(ticket int8[], its_name bytea, up_to int8) RETURNS int8[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    known record;
    gone record;
BEGIN
    SELECT id, pruned_seq INTO known FROM {schema}.channels WHERE name = its_name FOR UPDATE;
    WITH deleted AS (
        DELETE FROM {schema}.channel_events WHERE channel_id = known.id AND seq > known.pruned_seq AND seq <= up_to
        RETURNING seq
    )
    SELECT count(*) AS count, max(seq) AS last_seq INTO gone FROM deleted;
    IF gone.count = 0 THEN
        RETURN '{}';
    END IF;
    UPDATE {schema}.channels SET pruned_seq = gone.last_seq WHERE name = its_name;
    RETURN {schema}.committed(ticket, ARRAY[gone.count]);
END $$;

-- Deletes a channel and its cursors. It is turned down if the channel has events.
CREATE FUNCTION {schema}.remove_channel(ticket int8[], its_name bytea) RETURNS int8[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    known record;
BEGIN
    SELECT id, pruned_seq INTO known FROM {schema}.channels WHERE name = its_name FOR UPDATE;
    IF FOUND THEN
        IF EXISTS (SELECT FROM {schema}.channel_events WHERE channel_id = known.id AND seq > known.pruned_seq) THEN
            RETURN '{}';
        END IF;
        DELETE FROM {schema}.channels WHERE name = its_name;
        UPDATE {schema}.channel_history SET removed_seq = known.pruned_seq WHERE removed_seq < known.pruned_seq;
    END IF;
    DELETE FROM {schema}.channel_cursors WHERE channel = its_name;
    RETURN {schema}.committed(ticket, '{1}');
END $$;

CREATE FUNCTION {schema}.set_cursor(ticket int8[], its_channel bytea, its_consumer bytea, its_seq int8) RETURNS int8[]
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF its_seq = 0 THEN
        DELETE FROM {schema}.channel_cursors WHERE channel = its_channel AND consumer = its_consumer;
    ELSE
        INSERT INTO {schema}.channel_cursors VALUES (its_channel, its_consumer, its_seq)
        ON CONFLICT (channel, consumer) DO UPDATE SET seq = its_seq;
    END IF;
    RETURN {schema}.committed(ticket, '{1}');
END $$;
