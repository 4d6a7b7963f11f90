//! The two transactions that every turn is made of, each as one statement for its usual case.
//!
//! A statement sees the tables as they were when it began, even after it has waited for a lock.
//! Whoever adds to an inbox also updates its session's row. So if the row that a statement has
//! locked is the version that it sees, which `xmin` tells, then it also sees the whole inbox.
//! Otherwise it writes nothing, and the transaction in [`inbox`] decides.

use sqlx::{AssertSqlSafe, postgres::PgArguments, query::Query};

use super::{AUDIT_LOCK, DIALECT, connections::Connections, decode, explain, owner_lock};
use crate::store::{
    counters,
    sql::{
        database::{Row, millis},
        inbox::{self, ANY_TURN, AUDIT, FLAGS, OR_ADD, REMOVE_DRAFTS, actor, name, tenant},
        log,
    },
    *,
};

type Statement = Query<'static, sqlx::Postgres, PgArguments>;

/// A condition that always holds, and bounds the statement's waits for locks as [`super::BEGIN`] does.
const BOUNDED: &str = "(SELECT set_config('lock_timeout', '20s', true)) IS NOT NULL";

fn statement(text: &str) -> Statement {
    sqlx::query(AssertSqlSafe(DIALECT.spell(text)))
}

/// Gives no row if it has written nothing, which includes losing a race.
async fn run(connections: &Connections, statement: Statement) -> Stored<Option<Row>> {
    /// The second comes only on a pool whose transactions are stricter than `READ COMMITTED`.
    const RACES: [&str; 2] = ["23505", "40001"];

    let rows = connections.with(|connection| {
        Box::pin(async move {
            match statement.fetch_all(connection).await {
                Err(sqlx::Error::Database(error))
                    if error.code().is_some_and(|code| RACES.contains(&&*code)) =>
                {
                    Ok(Vec::new())
                }
                rows => rows.map_err(explain),
            }
        })
    });
    rows.await?.first().map(decode).transpose().map_err(explain)
}

/// Claims a new invocation in a session that is idle, or new.
pub(super) async fn submit(
    connections: &Connections,
    host: &Host,
    turn: &NewTurn,
) -> Stored<Option<Submitted>> {
    if turn.ticket.is_some() {
        return Ok(None);
    }
    let text = format!(
        "WITH claimed AS ( \
            INSERT INTO harness_sessions AS s (tenant, actor, id, title, created_at, updated_at, \
                lease_number, lease_holder, lease_expires_at) \
            SELECT $1, $2, $3, $4, @now, @now, 1, $5, @now + $6 \
            WHERE {BOUNDED} AND pg_try_advisory_xact_lock(hashtextextended('harness ' || $7, 0)) \
                AND NOT EXISTS (SELECT FROM harness_turns \
                    WHERE tenant = $1 AND actor = $2 AND invocation_id = $8) \
            ON CONFLICT (tenant, actor, id) DO UPDATE SET updated_at = excluded.updated_at, \
                lease_number = s.lease_number + 1, lease_holder = $5, \
                lease_expires_at = excluded.lease_expires_at \
            WHERE s.lease_holder IS NULL \
                AND s.xmin = (SELECT xmin FROM harness_sessions WHERE no = s.no) \
                AND NOT EXISTS (SELECT FROM harness_turns WHERE session = s.no AND outcome IS NULL) \
            RETURNING no, lease_number, last_seq, checkpoint_seq), \
        queued AS ( \
            INSERT INTO harness_turns (session, tenant, actor, invocation_id, turn_id, fingerprint, \
                after_seq, origin, request, taken, joins) \
            SELECT no, $1, $2, $8, $9, $10, last_seq, $11, $12, 1, $13 FROM claimed) \
        SELECT * FROM claimed"
    );
    let claim = statement(&text)
        .bind(tenant(&turn.owner))
        .bind(actor(&turn.owner))
        .bind(&turn.session_id)
        .bind(&turn.title)
        .bind(&*host.id)
        .bind(millis(host.lease).cast_signed())
        .bind(inbox::lock_name(&turn.owner, &turn.invocation_id))
        .bind(&turn.invocation_id)
        .bind(&turn.turn_id)
        .bind(&turn.fingerprint)
        .bind(turn.attached.then_some(&*host.id))
        .bind(&turn.request)
        .bind((turn.kind == TurnKind::Note).then_some(ANY_TURN));
    let Some(mut row) = run(connections, claim).await? else { return Ok(None) };

    let lease = SessionLease { session: row.integer()?, number: row.integer()? };
    let claimed = TurnRow {
        session: lease.session,
        session_id: turn.session_id.clone(),
        turn_id: turn.turn_id.clone(),
        fingerprint: turn.fingerprint.clone(),
        after_seq: row.unsigned()?,
        outcome: None,
    };
    Ok(Some(Submitted::Claimed { row: claimed, lease, summary_seq: row.unsigned()? }))
}

/// Appends with at most one outcome. If it is to free the lease, nothing may be left in the inbox.
pub(super) async fn append(
    connections: &Connections,
    host: &Host,
    append: &Append,
) -> Stored<Option<Appended>> {
    if append.unless_cancelled || append.outcomes.len() > 1 {
        return Ok(None);
    }
    let (ended, outcome) = append.outcomes.first().map(|(id, outcome)| (id, outcome)).unzip();
    let (through, draft) = match &append.drafts {
        Drafts::Add(Draft { through, body }) => Some((*through as i64, body)).unzip(),
        Drafts::Keep | Drafts::Remove => (None, None),
    };
    let counters = counters::merged(&append.counters).into_iter();
    let (namespaces, keys, amounts): (Vec<_>, Vec<_>, Vec<_>) =
        counters.map(|it| (name(&it.namespace), name(&it.key), it.add)).collect();
    let (tenants, actors, capabilities, executions): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        append.audit.iter().map(inbox::audit_keys).collect();

    let tails = append.entries.iter().map(Line::tail);
    let (last_parts, part_bytes): (Vec<_>, Vec<_>) =
        tails.map(|(last, bytes)| (last, bytes as i64)).unzip();
    let parts = log::parts(&append.entries).into_iter();
    let (hashes, parents, texts): (Vec<_>, Vec<_>, Vec<_>) =
        parts.map(|it| (&*it.hash, it.parent.as_deref(), &*it.text)).collect();

    let write = statement(&append_text(append))
        .bind(append.lease.session)
        .bind(&*append.turn_id)
        .bind(append.lease.number)
        .bind(append.after_seq.cast_signed())
        .bind(Vec::from_iter(append.entries.iter().map(|line| &*line.head)))
        .bind(append.summary_seq.map(u64::cast_signed))
        .bind(millis(host.lease).cast_signed())
        .bind(ended)
        .bind(outcome)
        .bind(through)
        .bind(draft)
        .bind(namespaces)
        .bind(keys)
        .bind(amounts)
        .bind(tenants)
        .bind(actors)
        .bind(capabilities)
        .bind(executions)
        .bind(Vec::from_iter(append.audit.iter().map(|row| &*row.line.body)))
        .bind(last_parts)
        .bind(part_bytes)
        .bind(hashes)
        .bind(parents)
        .bind(texts);
    Ok(match run(connections, write).await? {
        None => None,
        Some(_) if append.frees_lease => Some(Appended::Freed),
        Some(row) => Some(Appended::Stored(inbox::flags(row)?)),
    })
}

/// It has only the parts that this append needs, since each costs the server even with no rows.
fn append_text(append: &Append) -> String {
    let (lease, if_idle) = if append.frees_lease {
        let if_idle = "AND NOT EXISTS (SELECT FROM harness_turns \
            WHERE session = $1 AND outcome IS NULL AND turn_id IS DISTINCT FROM $8)";
        ("lease_holder = NULL, lease_expires_at = 0", if_idle)
    } else {
        ("lease_expires_at = @now + $7", "")
    };
    let mut text = format!(
        "WITH held AS ( \
            UPDATE harness_sessions SET last_seq = $4 + cardinality($5), updated_at = @now, \
                checkpoint_seq = COALESCE($6, checkpoint_seq), {lease} \
            WHERE no = $1 AND lease_number = $3 AND lease_holder IS NOT NULL AND last_seq = $4 \
                AND xmin = (SELECT xmin FROM harness_sessions WHERE no = $1) \
                AND {BOUNDED} {if_idle} RETURNING no, tenant || actor AS owner)"
    );
    let mut add = |name: &str, write: &str| text.extend([", ", name, " AS (", write, ")"]);
    if !append.entries.is_empty() {
        let write = "INSERT INTO harness_events SELECT no, $4 + place, body, part, bytes \
            FROM held, unnest($5, $20, $21) WITH ORDINALITY AS entries (body, part, bytes, place)";
        add("logged", write);
    }
    match append.drafts {
        Drafts::Keep => {}
        Drafts::Add(_) => add(
            "drafted",
            "INSERT INTO harness_drafts SELECT no, $4, $10, $11 FROM held ON CONFLICT DO NOTHING",
        ),
        Drafts::Remove => add("replaced", &format!("{REMOVE_DRAFTS} AND EXISTS (TABLE held)")),
    }
    if !append.outcomes.is_empty() {
        let write = "UPDATE harness_turns SET outcome = $9, request = NULL \
            WHERE session = $1 AND turn_id = $8 AND EXISTS (TABLE held)";
        add("ended", write);
    }
    // These run in any order unless one reads another, and their locks must be taken in this one.
    let mut before = "held";
    if append.entries.iter().any(|line| !line.parts.is_empty()) {
        // A conflict is judged by the latest rows, so a part that has just been erased is added anew.
        let write = format!(
            "INSERT INTO harness_parts SELECT parts.* \
             FROM (SELECT pg_advisory_xact_lock_shared({}) FROM held) AS locked, \
                unnest($22, $23, $24) AS parts ON CONFLICT DO NOTHING RETURNING 1",
            owner_lock("owner")
        );
        add("shared", &write);
        before = "held WHERE (SELECT COUNT(*) FROM shared) >= 0";
    }
    if !append.counters.is_empty() {
        let write = format!(
            "INSERT INTO harness_counters AS old SELECT counts.* \
             FROM (SELECT FROM {before}) AS ready, unnest($12, $13, $14) AS counts {OR_ADD} RETURNING 1"
        );
        add("counted", &write);
        before = "counted HAVING COUNT(*) > 0";
    }
    if !append.audit.is_empty() {
        let write = format!(
            "INSERT INTO {AUDIT} SELECT records.* \
             FROM (SELECT {AUDIT_LOCK} FROM {before}) AS locked, \
                unnest($15, $16, $17, $18, $19) AS records"
        );
        add("audited", &write);
    }
    if append.frees_lease {
        text + " TABLE held"
    } else {
        text + " " + FLAGS + " HAVING EXISTS (TABLE held)"
    }
}
