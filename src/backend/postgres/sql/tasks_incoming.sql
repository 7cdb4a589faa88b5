-- Tasks that users submit in their own transactions. `store/incoming.rs` says what becomes of a row.

-- Ids commit out of order, so it is drained by deleting. Its columns are those of the table on SQLite.
CREATE TABLE {schema}.taskloom_incoming (
    id int8 PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    kind text COLLATE "C" NOT NULL CONSTRAINT kind_has_1_to_1024_bytes CHECK (octet_length(kind) BETWEEN 1 AND 1024),
    input json NOT NULL,
    key text,
    group_name text,
    priority int8,
    run_at float8,
    delay_seconds float8,
    max_attempts int8,
    timeout_seconds float8,
    rejection text
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);

CREATE INDEX taskloom_incoming_waiting ON {schema}.taskloom_incoming (kind, id) WHERE rejection IS NULL;

-- Submits a task if and only if the caller's transaction commits. It takes no lock that anyone waits for.
CREATE FUNCTION {schema}.submit(
    kind text, input json DEFAULT 'null', key text DEFAULT NULL, group_name text DEFAULT NULL,
    priority int8 DEFAULT NULL, run_at timestamptz DEFAULT NULL, delay interval DEFAULT NULL,
    max_attempts int8 DEFAULT NULL, timeout interval DEFAULT NULL
) RETURNS void LANGUAGE sql AS $$
    INSERT INTO {schema}.taskloom_incoming
        (kind, input, key, group_name, priority, run_at, delay_seconds, max_attempts, timeout_seconds)
    VALUES (
        kind, input, key, group_name, priority,
        date_part('epoch', run_at), date_part('epoch', delay), max_attempts, date_part('epoch', timeout)
    )
$$;

-- It changes with each update. The texts count too, since a failover may give out ids and transaction ids again.
CREATE FUNCTION {schema}.incoming_version(its_row {schema}.taskloom_incoming, writer xid) RETURNS int8
LANGUAGE sql STABLE AS $$
    SELECT hashtextextended(concat(its_row.kind, its_row.input, its_row.key, its_row.group_name), writer::text::int8)
$$;

-- The first waiting row of each kind, with the transaction that wrote it. It reads no other live row.
CREATE FUNCTION {schema}.first_incoming() RETURNS TABLE (its_kind text, its_id int8, writer int8)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET plan_cache_mode = force_generic_plan
SET jit = off AS $$
BEGIN
    its_kind := '';
    LOOP
        SELECT kind, id, xmin::text::int8 INTO its_kind, its_id, writer FROM {schema}.taskloom_incoming
        WHERE rejection IS NULL AND kind > its_kind COLLATE "C" ORDER BY kind, id LIMIT 1;
        EXIT WHEN NOT FOUND;
        RETURN NEXT;
    END LOOP;
END $$;

-- The ids of the first waiting rows of these kinds. Only the partial index has the order of the inner query.
CREATE FUNCTION {schema}.incoming_ids(kinds text[], most int8) RETURNS int8[]
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN ARRAY(
        SELECT id FROM unnest(kinds) AS its_kind, LATERAL (
            SELECT id FROM {schema}.taskloom_incoming
            WHERE rejection IS NULL AND kind >= its_kind COLLATE "C" AND kind <= its_kind COLLATE "C"
            ORDER BY kind, id LIMIT most
        ) AS first
        ORDER BY id LIMIT most
    );
END $$;

-- Stops after the row that takes their text to `most_bytes`. A row over `largest` comes with no input or names.
CREATE FUNCTION {schema}.read_incoming(kinds text[], most int8, most_bytes int8, largest int8)
RETURNS TABLE (its_id int8, version int8, its_kind text, texts text[], integers int8[], seconds float8[])
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    size int8;
BEGIN
    FOREACH its_id IN ARRAY {schema}.incoming_ids(kinds, most) LOOP
        SELECT {schema}.incoming_version(waiting, xmin), kind, ARRAY[input::text, key, group_name],
            ARRAY[priority, max_attempts], ARRAY[run_at, delay_seconds, timeout_seconds]
        INTO version, its_kind, texts, integers, seconds
        FROM {schema}.taskloom_incoming AS waiting WHERE id = its_id;
        size := octet_length(array_to_string(texts, ''));
        IF size > largest THEN
            texts := NULL;
        END IF;
        RETURN NEXT;
        most_bytes := most_bytes - size;
        EXIT WHEN most_bytes <= 0;
    END LOOP;
END $$;

-- Deletes each of these rows that has no reason, rejects the others, and returns their ids. It waits for nothing.
--
-- To keep the order of a kind, one unit at a time resolves its rows, and stops at the first row that has changed.
-- A row that is locked all the same is one that a user is changing, which is passed over.
CREATE FUNCTION {schema}.resolve_incoming(space int4, ids int8[], versions int8[], reasons text[]) RETURNS SETOF int8
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    its_kind text;
    version int8;
BEGIN
    FOR i IN 1..cardinality(ids) LOOP
        SELECT kind INTO its_kind FROM {schema}.taskloom_incoming WHERE id = ids[i];
        CONTINUE WHEN NOT FOUND;
        EXIT WHEN NOT pg_try_advisory_xact_lock(space, -3 - (hashtext(its_kind) & 31));
        SELECT {schema}.incoming_version(waiting, xmin) INTO version FROM {schema}.taskloom_incoming AS waiting
        WHERE id = ids[i] FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        EXIT WHEN version <> versions[i];
        IF reasons[i] IS NULL THEN
            DELETE FROM {schema}.taskloom_incoming WHERE id = ids[i];
        ELSE
            UPDATE {schema}.taskloom_incoming SET rejection = reasons[i] WHERE id = ids[i];
        END IF;
        RETURN NEXT ids[i];
    END LOOP;
END $$;
