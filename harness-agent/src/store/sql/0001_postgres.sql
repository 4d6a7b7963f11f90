-- Times are milliseconds since 1970. A tenant, an actor, a namespace and a key are JSON text, so
-- that no tenant differs from every tenant and any character can be stored. Indexed text is
-- ordered by its bytes, so that no upgrade of the system's locales can damage an index.

CREATE TABLE harness_sessions (
    no           BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant       TEXT COLLATE "C" NOT NULL,
    actor        TEXT COLLATE "C" NOT NULL,
    id           TEXT COLLATE "C" NOT NULL,
    title        TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    updated_at   BIGINT NOT NULL,
    last_seq     BIGINT NOT NULL DEFAULT 0,
    summary_seq  BIGINT NOT NULL DEFAULT 0,
    lease_number BIGINT NOT NULL DEFAULT 0,
    lease_holder TEXT,
    lease_until  BIGINT NOT NULL DEFAULT 0,
    UNIQUE (tenant, actor, id)
-- Every append updates its session's row. With room on the page, that touches no index.
) WITH (fillfactor = 70);
CREATE INDEX harness_sessions_by_owner ON harness_sessions (tenant, actor, no);

CREATE TABLE harness_events (
    session BIGINT NOT NULL,
    seq     BIGINT NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (session, seq)
);

-- A turn is in its session's inbox until it has an outcome.
CREATE TABLE harness_turns (
    position      BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    session       BIGINT NOT NULL,
    tenant        TEXT COLLATE "C" NOT NULL,
    actor         TEXT COLLATE "C" NOT NULL,
    invocation_id TEXT COLLATE "C" NOT NULL,
    turn_id       TEXT COLLATE "C" NOT NULL,
    fingerprint   TEXT NOT NULL,
    after_seq     BIGINT NOT NULL,
    origin        TEXT,
    running       BIGINT NOT NULL DEFAULT 0,
    cancelled     BIGINT NOT NULL DEFAULT 0,
    request       TEXT,
    outcome       TEXT,
    UNIQUE (tenant, actor, invocation_id)
);
CREATE UNIQUE INDEX harness_turns_by_session ON harness_turns (session, turn_id);
CREATE INDEX harness_turns_inbox ON harness_turns (session, position) WHERE outcome IS NULL;
CREATE INDEX harness_turns_flagged ON harness_turns (session)
    WHERE cancelled = 1 AND outcome IS NULL;

CREATE TABLE harness_values (
    namespace  TEXT COLLATE "C" NOT NULL,
    key        TEXT COLLATE "C" NOT NULL,
    version    BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    value      TEXT NOT NULL,
    PRIMARY KEY (namespace, key)
);
CREATE INDEX harness_values_by_age ON harness_values (namespace, updated_at);

-- `due_at` is when a host must next look at it: its expiry while it is pending, then the end of
-- its runner's lease, and never once it is settled.
CREATE TABLE harness_approvals (
    no          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id          TEXT COLLATE "C" NOT NULL UNIQUE,
    tenant      TEXT COLLATE "C" NOT NULL,
    actor       TEXT COLLATE "C" NOT NULL,
    session     BIGINT,
    fingerprint TEXT COLLATE "C" NOT NULL,
    call_key    TEXT,
    status      TEXT NOT NULL DEFAULT 'pending',
    version     BIGINT NOT NULL DEFAULT 1,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT NOT NULL,
    due_at      BIGINT,
    settled_at  BIGINT,
    terms       TEXT NOT NULL,
    payload     TEXT
);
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
    no            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant        TEXT COLLATE "C" NOT NULL,
    actor         TEXT COLLATE "C" NOT NULL,
    capability_id TEXT,
    execution_id  TEXT COLLATE "C" NOT NULL,
    stored_at     BIGINT NOT NULL DEFAULT (@now),
    body          TEXT NOT NULL
);
CREATE INDEX harness_audit_by_tenant ON harness_audit (tenant, no);
CREATE INDEX harness_audit_by_execution ON harness_audit (tenant, execution_id, no);
