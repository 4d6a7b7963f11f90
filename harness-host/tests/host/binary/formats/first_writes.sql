-- Of each transaction with which format 1 writes, a statement that it cannot do without. Values
-- stand for its parameters.

-- Accepting a turn, and taking a session.
SELECT lease_number, lease_holder FROM harness_sessions
    WHERE no = 7 AND (lease_holder = 'old' OR lease_until <= 1);
UPDATE harness_sessions SET lease_number = 2, lease_holder = 'old', lease_until = 1 WHERE no = 7;
-- Renewing a lease, and giving it up.
UPDATE harness_sessions SET lease_until = 1
    WHERE no = 7 AND lease_number = 2 AND lease_holder IS NOT NULL RETURNING no;
UPDATE harness_sessions SET lease_holder = NULL, lease_until = 0 WHERE no = 7 AND lease_number = 2;
-- Starting a turn, logging it, and cancelling it.
UPDATE harness_turns SET running = 1 WHERE session = 7 AND turn_id = 't';
UPDATE harness_sessions SET last_seq = 15, updated_at = 1, lease_until = 1,
    summary_seq = CASE WHEN 0 = 0 THEN summary_seq ELSE 0 END
    WHERE no = 7 AND lease_number = 2 AND lease_holder IS NOT NULL AND last_seq = 14;
UPDATE harness_turns SET cancelled = 1, outcome = CASE WHEN running = 0 THEN '{}' END,
    request = CASE WHEN running = 1 THEN request END
    WHERE tenant = 'null' AND actor = '"operator"' AND invocation_id = 'cut' AND outcome IS NULL;
-- Forking a session, and deleting one.
INSERT INTO harness_sessions (tenant, actor, id, title, created_at, updated_at, last_seq, summary_seq)
    SELECT tenant, actor, 'copy', title, 1, 1, 14, 0 FROM harness_sessions WHERE no = 7 RETURNING no;
UPDATE harness_approvals SET version = version + 1, payload = NULL, due_at = NULL WHERE session = 7;
-- Asking for an approval, deciding it, and running it.
INSERT INTO harness_approvals
    (id, tenant, actor, session, fingerprint, call_key, created_at, expires_at, due_at, terms, payload)
    VALUES ('a', 'null', '"operator"', NULL, 'f', NULL, 1, 2, 2, '{}', '{}');
UPDATE harness_approvals SET version = version + 1, status = 'approved', payload = '{}'
    WHERE no = 2 AND version = 1 RETURNING no;
UPDATE harness_approvals SET due_at = 1 WHERE no = 2 AND version = 1 AND due_at IS NOT NULL RETURNING no;
-- Claiming an idempotency key, and any other value.
INSERT INTO harness_values VALUES ('"harness/calls"', '"k"', 1, 1, '{}')
    ON CONFLICT DO NOTHING RETURNING version;
UPDATE harness_values SET version = 2, updated_at = 1, value = '{}'
    WHERE namespace = '"harness/calls"' AND key = '"k"' AND version = 1 RETURNING version;
DELETE FROM harness_values WHERE namespace = '"harness/calls"' AND key = '"k"';

-- Adding audit records.
INSERT INTO harness_audit (tenant, actor, capability_id, execution_id, body)
    VALUES ('"none"', '"a"', NULL, '"e"', '{}');
