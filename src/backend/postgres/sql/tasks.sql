-- The tables of a queue. Their rows come and go all the time, so they are vacuumed by number and not by share.

-- A row for each task. The frame is the record, and the other columns repeat parts of it for the view below.
CREATE TABLE {schema}.task_records (
  id int8 PRIMARY KEY,
  submitted_micros int8 NOT NULL,
  parent_id int8,
  priority int4 NOT NULL,
  status text NOT NULL,
  kind text NOT NULL,
  key text,
  group_name text,
  -- Where each of these texts is in the frame: its start times 65,536, plus its length. A long one is among the cells.
  input_span int4,
  output_span int4,
  failures_span int4,
  frame bytea NOT NULL
) WITH (fillfactor = 45, autovacuum_vacuum_scale_factor = 0.05);

-- The indexes, as ranges of tasks. A key ends with the range's last seq. Each ready task has a row of its own.
CREATE TABLE {schema}.task_places (
  key bytea PRIMARY KEY,
  first_id int8 NOT NULL,
  length int8 NOT NULL,
  details bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.002, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);

CREATE TABLE {schema}.task_cells (
  key bytea PRIMARY KEY,
  value bytea NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);

-- A lane is the sum of its rows. Each commit merges those that no other has locked, so none waits for another.
CREATE TABLE {schema}.task_lanes (
  group_key bytea NOT NULL,
  priority int4 NOT NULL,
  depth int8 NOT NULL,
  is_woken bool NOT NULL,
  tasks int8 NOT NULL,
  last_turn int8 NOT NULL
) WITH (vacuum_truncate = false);
CREATE INDEX ON {schema}.task_lanes (group_key);

-- A counter is the sum of its rows. Commits only insert, so none waits for another, and now and then one adds them up.
CREATE TABLE {schema}.task_counters (
  kind bytea NOT NULL,
  counter int4 NOT NULL,
  tasks int8 NOT NULL
) WITH (vacuum_truncate = false);

-- Commits add to the first of these. Whoever reads the feed moves their entries to the second, and so numbers them.
CREATE TABLE {schema}.task_feed_arrivals (
  id int8 PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
  transitions int8 NOT NULL,
  entry bytea NOT NULL
) WITH (vacuum_truncate = false);

CREATE TABLE {schema}.task_feed (
  commits int8 PRIMARY KEY,
  transitions int8 NOT NULL,
  entry bytea NOT NULL
) WITH (vacuum_truncate = false);

-- If a crash undid the making of this sequence, its numbers would be given out again.
SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off';
CREATE SEQUENCE {schema}.task_numbers;

-- Has a row until the server crashes or a standby takes its place, either of which may forget numbers that are in use.
CREATE UNLOGGED TABLE {schema}.task_uptime ();
INSERT INTO {schema}.task_uptime DEFAULT VALUES;

-- These sequences each hold one number that all see at once, and that leaves no dead row when it changes.
CREATE SEQUENCE {schema}.task_next_sum MINVALUE 0;
CREATE SEQUENCE {schema}.task_quiet_until MINVALUE 0;
CREATE SEQUENCE {schema}.task_announced AS int8 MINVALUE -9223372036854775808 START 0;
CREATE SEQUENCE {schema}.task_moves;
CREATE SEQUENCE {schema}.task_timers;

CREATE FUNCTION {schema}.now_micros() RETURNS int8
LANGUAGE sql AS $$ SELECT (date_part('epoch', clock_timestamp()) * 1e6)::int8 $$;

-- A long text ends with a checksum and a stamp.
CREATE FUNCTION {schema}.text_of(frame bytea, span int4, long bytea) RETURNS json
LANGUAGE sql STABLE AS $$
  SELECT convert_from(coalesce(substr(frame, span >> 16, span & 65535), substr(long, 1, length(long) - 12)), 'UTF8')::json
$$;

CREATE FUNCTION {schema}.key_of_text(task int8, field int4) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$ SELECT decode('42', 'hex') || int8send(task) || set_byte(decode('00', 'hex'), 0, field) $$;

-- For people to query.
CREATE VIEW {schema}.tasks AS
SELECT
  id, kind, status, priority, task.key, group_name, parent_id,
  timestamptz 'epoch' + submitted_micros * interval '1 microsecond' AS submitted_at,
  {schema}.text_of(frame, input_span, long_input.value) AS input,
  {schema}.text_of(frame, output_span, long_output.value) AS output,
  {schema}.text_of(frame, failures_span, long_failures.value) AS failures
FROM {schema}.task_records AS task
LEFT JOIN {schema}.task_cells AS long_input ON long_input.key = {schema}.key_of_text(id, 0)
LEFT JOIN {schema}.task_cells AS long_output ON long_output.key = {schema}.key_of_text(id, 1)
LEFT JOIN {schema}.task_cells AS long_failures ON long_failures.key = {schema}.key_of_text(id, 4);
