-- Completing a task inside the user's own transaction. `rules/life/completion.rs` has the nodes' side.
--
-- A token is the key of a claim's completion cell, in hex. The cell is written only as the transaction commits, by a
-- deferred trigger. Until then the transaction holds no lock that a node could want, however long it stays open.

-- A row is here only from `finish` to the commit, so no other transaction ever sees one.
CREATE TABLE {schema}.task_finishing (
  cell_key bytea NOT NULL,
  output bytea NOT NULL
) WITH (vacuum_truncate = false);

-- Fails unless the cell is still empty, and its node, whose id ends the key, has a lease.
CREATE FUNCTION {schema}.check_completion(cell_key bytea) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM {schema}.task_cells WHERE key = cell_key AND get_byte(value, 0) = 0)
    OR NOT EXISTS (SELECT FROM {schema}.task_cells WHERE key = decode('40', 'hex') || substr(cell_key, 18))
  THEN
    RAISE 'the claim on the task no longer holds' USING ERRCODE = 'TL100',
      DETAIL = 'The task was cancelled or is already finished, its round has ended, or its node has lost its lease.';
  END IF;
END $$;

CREATE FUNCTION {schema}.finish(token text, output json DEFAULT 'null') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  bytes CONSTANT bytea := convert_to(output::text, 'UTF8');
BEGIN
  IF token IS NULL OR token !~ '^50[0-9a-f]{48}$' THEN
    RAISE 'the token is not one from finish_token' USING ERRCODE = 'invalid_parameter_value';
  ELSIF bytes IS NULL THEN
    RAISE 'the output is NULL; JSON''s null is the text ''null''' USING ERRCODE = 'null_value_not_allowed';
  ELSIF length(bytes) > 16777216 THEN
    RAISE 'the output is over the limit of 16 MiB' USING ERRCODE = 'program_limit_exceeded';
  END IF;
  PERFORM {schema}.check_completion(decode(token, 'hex'));
  -- The user may have made all constraints immediate.
  SET CONSTRAINTS {schema}.task_finishing_commits DEFERRED;
  INSERT INTO {schema}.task_finishing VALUES (decode(token, 'hex'), bytes);
END $$;

CREATE FUNCTION {schema}.commit_completion() RETURNS trigger
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  rest int4 := length(NEW.output);
  -- The cell is a 1, the length in groups of seven bits, the text, and a new stamp of eight bytes.
  head bytea := decode('01', 'hex');
BEGIN
  WHILE rest > 127 LOOP
    head := head || substr(int4send(rest & 127 | 128), 4);
    rest := rest >> 7;
  END LOOP;
  head := head || substr(int4send(rest), 4);
  -- A unit that is ending the claim has either deleted the row by now, or will find it locked or changed.
  PERFORM FROM {schema}.task_cells WHERE key = NEW.cell_key FOR UPDATE;
  PERFORM {schema}.check_completion(NEW.cell_key);
  UPDATE {schema}.task_cells SET value = head || NEW.output || int8send(txid_current()) WHERE key = NEW.cell_key;
  DELETE FROM {schema}.task_finishing WHERE ctid = NEW.ctid;
  RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER task_finishing_commits AFTER INSERT ON {schema}.task_finishing
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {schema}.commit_completion();

-- Otherwise a session whose role is `replica` would commit its writes and finish nothing.
ALTER TABLE {schema}.task_finishing ENABLE ALWAYS TRIGGER task_finishing_commits;
