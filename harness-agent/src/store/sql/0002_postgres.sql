-- An approval is one kind of execution. `id` is its approval's id if it has one, and otherwise
-- its execution id, with the status 'none'. `key` is the hash of its owner and idempotency key.
ALTER TABLE harness_approvals RENAME TO harness_executions;
ALTER TABLE harness_executions ADD COLUMN execution_id TEXT COLLATE "C";
ALTER TABLE harness_executions ADD COLUMN key TEXT COLLATE "C";
ALTER TABLE harness_executions ADD COLUMN lease_number BIGINT NOT NULL DEFAULT 0;
CREATE INDEX harness_executions_by_id ON harness_executions (execution_id);
CREATE UNIQUE INDEX harness_executions_by_key ON harness_executions (key) WHERE key IS NOT NULL;
DROP INDEX harness_approvals_by_fingerprint;
CREATE INDEX harness_approvals_open ON harness_executions (fingerprint) WHERE due_at IS NOT NULL;

-- The types of approval that it needs, as a JSON array. They say who may read it.
ALTER TABLE harness_executions ADD COLUMN types TEXT COLLATE "C" NOT NULL DEFAULT '';
DROP INDEX harness_approvals_by_tenant;
DROP INDEX harness_approvals_pending;
DROP INDEX harness_approvals_waiting;
CREATE INDEX harness_approvals_by_requester ON harness_executions (tenant, actor, status, no)
    WHERE status <> 'none';
CREATE INDEX harness_approvals_by_types ON harness_executions (tenant, types, status, no)
    WHERE status <> 'none';

-- The turn that a steer is for. A note has '*', since any turn may take it.
ALTER TABLE harness_turns ADD COLUMN joins TEXT COLLATE "C";
CREATE INDEX harness_turns_steers ON harness_turns (session)
    WHERE joins IS NOT NULL AND outcome IS NULL;

CREATE TABLE harness_counters (
    namespace TEXT COLLATE "C" NOT NULL,
    name      TEXT COLLATE "C" NOT NULL,
    total     BIGINT NOT NULL,
    PRIMARY KEY (namespace, name)
);

-- Batches of the answer that is arriving after the entry `after_seq`. The next entry replaces them.
CREATE TABLE harness_drafts (
    session   BIGINT NOT NULL,
    after_seq BIGINT NOT NULL,
    through   BIGINT NOT NULL,
    body      TEXT NOT NULL,
    PRIMARY KEY (session, after_seq, through)
);

-- The log of `session` starts with that of `source`, up to the entry `through`, which is one of
-- the source's own. These rows and those entries stay for as long as any fork needs them.
CREATE TABLE harness_forks (
    session BIGINT PRIMARY KEY,
    source  BIGINT NOT NULL,
    through BIGINT NOT NULL
);
CREATE INDEX harness_forks_by_source ON harness_forks (source, through);

-- Text that an owner's sessions have in common. A part follows its `parent`, and its `hash` covers
-- the owner and all the text so far. An entry is its `body` and then the parts up to its `part`.
CREATE TABLE harness_parts (
    hash   TEXT COLLATE "C" PRIMARY KEY,
    parent TEXT COLLATE "C",
    body   TEXT NOT NULL
);
CREATE INDEX harness_parts_by_parent ON harness_parts (parent) WHERE parent IS NOT NULL;
ALTER TABLE harness_events ADD COLUMN part TEXT COLLATE "C";
ALTER TABLE harness_events ADD COLUMN part_bytes BIGINT NOT NULL DEFAULT 0;
CREATE INDEX harness_events_by_part ON harness_events (part) WHERE part IS NOT NULL;

-- A tenant's attachments. `key` names the bytes, wherever they are kept. `hash` is null while they
-- are being deleted, so that the same bytes then get a new key.
CREATE TABLE harness_attachments (
    key    TEXT COLLATE "C" PRIMARY KEY,
    tenant TEXT COLLATE "C" NOT NULL,
    hash   TEXT COLLATE "C",
    UNIQUE (tenant, hash)
);

-- Who needs an attachment: a session, or until `expires_at` whoever has the ticket.
CREATE TABLE harness_holds (
    key        TEXT COLLATE "C" NOT NULL,
    ticket     TEXT COLLATE "C" NOT NULL,
    hash       TEXT COLLATE "C" NOT NULL,
    session    BIGINT,
    expires_at BIGINT,
    PRIMARY KEY (key, ticket)
);
CREATE INDEX harness_holds_by_session ON harness_holds (session, hash) WHERE session IS NOT NULL;
CREATE INDEX harness_holds_by_expiry ON harness_holds (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE harness_attachment_bytes (
    key  TEXT COLLATE "C" PRIMARY KEY,
    data BYTEA NOT NULL
);

-- Deleted sessions that still have rows to remove. `owner` is a tenant and an actor in one.
CREATE TABLE harness_erasures (
    session    BIGINT PRIMARY KEY,
    owner      TEXT NOT NULL,
    updated_at BIGINT NOT NULL
);

-- The default compression takes most of a core for a large input. A server that lacks LZ4 keeps it.
-- A semicolon at the end of a line would end this statement.
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals))
    THEN EXECUTE 'ALTER TABLE harness_turns ALTER request SET COMPRESSION lz4'
       ; EXECUTE 'ALTER TABLE harness_events ALTER body SET COMPRESSION lz4'
       ; EXECUTE 'ALTER TABLE harness_executions ALTER payload SET COMPRESSION lz4'
       ; EXECUTE 'ALTER TABLE harness_values ALTER value SET COMPRESSION lz4'
       ; END IF
; END $$;

-- Each write of format 1 names one of these columns or the approvals' table, so a host that
-- still runs by those rules fails at its next one.
ALTER TABLE harness_sessions RENAME COLUMN lease_until TO lease_expires_at;
ALTER TABLE harness_sessions RENAME COLUMN summary_seq TO checkpoint_seq;
ALTER TABLE harness_turns RENAME COLUMN running TO taken;
ALTER TABLE harness_values RENAME COLUMN key TO name;
ALTER TABLE harness_values RENAME COLUMN version TO revision;
ALTER TABLE harness_audit RENAME COLUMN capability_id TO capability;
DROP INDEX harness_values_by_age;

-- Each filter of the audit log has an index that gives just its records, in order. An execution's id
-- starts with its millisecond, which few calls share, so its index need hold no more.
ALTER TABLE harness_audit ALTER COLUMN capability TYPE TEXT COLLATE "C";
DROP INDEX harness_audit_by_execution;
CREATE INDEX harness_audit_by_execution ON harness_audit (substr(execution_id, 2, 13), no);
CREATE INDEX harness_audit_by_actor ON harness_audit (actor, tenant, no);
CREATE INDEX harness_audit_by_capability ON harness_audit (capability, tenant, no);
CREATE INDEX harness_audit_by_both ON harness_audit ((actor || capability), tenant, no);
