-- Times are milliseconds since 1970. A tenant, an actor, a namespace and a key are JSON text, so
-- that no tenant differs from every tenant and any character can be stored.

CREATE TABLE harness_sessions (
    no           INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant       TEXT NOT NULL,
    actor        TEXT NOT NULL,
    id           TEXT NOT NULL,
    title        TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    updated_at   INTEGER NOT NULL,
    last_seq     INTEGER NOT NULL DEFAULT 0,
    summary_seq  INTEGER NOT NULL DEFAULT 0,
    lease_number INTEGER NOT NULL DEFAULT 0,
    lease_holder TEXT,
    lease_until  INTEGER NOT NULL DEFAULT 0,
    UNIQUE (tenant, actor, id)
) STRICT;
CREATE INDEX harness_sessions_by_owner ON harness_sessions (tenant, actor, no);

CREATE TABLE harness_events (
    session INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (session, seq)
) STRICT;

-- A turn is in its session's inbox until it has an outcome.
CREATE TABLE harness_turns (
    position      INTEGER PRIMARY KEY AUTOINCREMENT,
    session       INTEGER NOT NULL,
    tenant        TEXT NOT NULL,
    actor         TEXT NOT NULL,
    invocation_id TEXT NOT NULL,
    turn_id       TEXT NOT NULL,
    fingerprint   TEXT NOT NULL,
    after_seq     INTEGER NOT NULL,
    origin        TEXT,
    running       INTEGER NOT NULL DEFAULT 0,
    cancelled     INTEGER NOT NULL DEFAULT 0,
    request       TEXT,
    outcome       TEXT,
    UNIQUE (tenant, actor, invocation_id)
) STRICT;
CREATE UNIQUE INDEX harness_turns_by_session ON harness_turns (session, turn_id);
CREATE INDEX harness_turns_inbox ON harness_turns (session, position) WHERE outcome IS NULL;
CREATE INDEX harness_turns_flagged ON harness_turns (session)
    WHERE cancelled = 1 AND outcome IS NULL;

CREATE TABLE harness_values (
    namespace  TEXT NOT NULL,
    key        TEXT NOT NULL,
    version    INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    value      TEXT NOT NULL,
    PRIMARY KEY (namespace, key)
) STRICT;
CREATE INDEX harness_values_by_age ON harness_values (namespace, updated_at);

-- `due_at` is when a host must next look at it: its expiry while it is pending, then the end of
-- its runner's lease, and never once it is settled.
CREATE TABLE harness_approvals (
    no          INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL UNIQUE,
    tenant      TEXT NOT NULL,
    actor       TEXT NOT NULL,
    session     INTEGER,
    fingerprint TEXT NOT NULL,
    call_key    TEXT,
    status      TEXT NOT NULL DEFAULT 'pending',
    version     INTEGER NOT NULL DEFAULT 1,
    created_at  INTEGER NOT NULL,
    expires_at  INTEGER NOT NULL,
    due_at      INTEGER,
    settled_at  INTEGER,
    terms       TEXT NOT NULL,
    payload     TEXT
) STRICT;
CREATE INDEX harness_approvals_by_tenant ON harness_approvals (tenant, no);
CREATE INDEX harness_approvals_pending ON harness_approvals (tenant, no) WHERE status = 'pending';
CREATE INDEX harness_approvals_waiting ON harness_approvals (tenant, actor, expires_at)
    WHERE status = 'pending';
CREATE INDEX harness_approvals_by_fingerprint ON harness_approvals (fingerprint);
CREATE INDEX harness_approvals_by_session ON harness_approvals (session) WHERE session IS NOT NULL;
CREATE INDEX harness_approvals_due ON harness_approvals (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX harness_approvals_settled ON harness_approvals (settled_at)
    WHERE settled_at IS NOT NULL;

CREATE TABLE harness_audit (
    no            INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant        TEXT NOT NULL,
    actor         TEXT NOT NULL,
    capability_id TEXT,
    execution_id  TEXT NOT NULL,
    stored_at     INTEGER NOT NULL DEFAULT (@now),
    body          TEXT NOT NULL
) STRICT;
CREATE INDEX harness_audit_by_tenant ON harness_audit (tenant, no);
CREATE INDEX harness_audit_by_execution ON harness_audit (tenant, execution_id, no);
