-- Reading channels. Each function sees one snapshot.

-- A channel's newest seq, and the place of that event, or 0 if none is kept.
CREATE FUNCTION {schema}.end_of(its_id int8, pruned_seq int8) RETURNS TABLE (last_seq int8, last_place int8)
LANGUAGE sql STABLE AS $$
    SELECT coalesce(max(seq), pruned_seq), coalesce(max(place), 0) FROM (
        SELECT seq, place FROM {schema}.channel_events
        WHERE channel_id = its_id AND seq > pruned_seq ORDER BY seq DESC LIMIT 1
    ) AS newest
$$;

CREATE FUNCTION {schema}.spans_of(names bytea[]) RETURNS TABLE (channel bytea, pruned int8, last_seq int8)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT asked.name, coalesce(oldest.seq - 1, ending.last_seq, 0), coalesce(ending.last_seq, 0)
    FROM unnest(names) WITH ORDINALITY AS asked (name, n)
    LEFT JOIN LATERAL (SELECT * FROM {schema}.channels WHERE name = asked.name LIMIT 1) AS known ON true
    LEFT JOIN LATERAL {schema}.end_of(known.id, known.pruned_seq) AS ending ON true
    LEFT JOIN LATERAL (
        SELECT seq FROM {schema}.channel_events WHERE channel_id = known.id AND seq > known.pruned_seq ORDER BY seq LIMIT 1
    ) AS oldest ON true
    ORDER BY asked.n;
END $$;

-- One step of the events after a seq, each with its age in microseconds and how many are newer. A leap ends the step.
CREATE FUNCTION {schema}.read_events(its_name bytea, after_seq int8, most_events int8, most_bytes int8)
RETURNS TABLE (seq int8, event bytea, age int8, newer int8)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    known record;
    kept record;
BEGIN
    SELECT id, pruned_seq, last_place INTO known
    FROM {schema}.channels, {schema}.end_of(id, pruned_seq) WHERE name = its_name;
    FOR kept IN
        SELECT events.* FROM {schema}.channel_events AS events
        WHERE channel_id = known.id AND events.seq > greatest(after_seq, known.pruned_seq) ORDER BY events.seq
    LOOP
        EXIT WHEN kept.seq <> seq + 1;
        seq := kept.seq;
        event := kept.event;
        age := greatest(date_part('epoch', clock_timestamp() - kept.written) * 1e6, 0);
        newer := known.last_place - kept.place;
        RETURN NEXT;
        most_events := most_events - 1;
        most_bytes := most_bytes - octet_length(kept.event);
        EXIT WHEN most_events <= 0 OR most_bytes <= 0;
    END LOOP;
END $$;

-- Whether events that readers have seen may be gone: after a promotion, or after a crash that met unsynced appends.
CREATE FUNCTION {schema}.may_have_lost_events() RETURNS bool
LANGUAGE plpgsql SET enable_seqscan = on AS $$
BEGIN
    RETURN (
        SELECT timeline <> {schema}.current_timeline() OR is_unsynced AND NOT EXISTS (SELECT FROM {schema}.channel_uptime)
        FROM {schema}.channel_history);
END $$;

-- The seq that the next event of a channel must be above, given its last. It records a new history if there is one.
CREATE FUNCTION {schema}.floor_after(last_seq int8) RETURNS int8
LANGUAGE plpgsql SET enable_seqscan = on AS $$
BEGIN
    IF {schema}.may_have_lost_events() THEN
        PERFORM FROM {schema}.channel_history FOR UPDATE;
        -- No channel outruns the time in microseconds, so this is also above a floor that was lost with the events.
        UPDATE {schema}.channel_history SET
            timeline = {schema}.current_timeline(),
            is_unsynced = false,
            floor = greatest((date_part('epoch', clock_timestamp()) * 1e6)::int8, floor + 1000000000)
        WHERE {schema}.may_have_lost_events();
    END IF;
    RETURN (SELECT greatest(last_seq, floor, CASE WHEN last_seq = 0 THEN removed_seq END) FROM {schema}.channel_history);
END $$;

-- The seqs on either side of each leap that a channel has taken, or will with its next event.
CREATE FUNCTION {schema}.leaps_of(its_name bytea) RETURNS TABLE (before_leap int8, after_leap int8)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    known record;
BEGIN
    SELECT before_leaps, after_leaps, last_seq INTO known
    FROM {schema}.channels, {schema}.end_of(id, pruned_seq) WHERE name = its_name;
    RETURN QUERY SELECT * FROM unnest(known.before_leaps, known.after_leaps);
    before_leap := coalesce(known.last_seq, 0);
    after_leap := {schema}.floor_after(before_leap) + 1;
    IF after_leap > before_leap + 1 THEN
        RETURN NEXT;
    END IF;
END $$;
