//! The transactions on a session's inbox, lease and log.

use std::collections::BTreeMap;

use super::{
    database::{Cell, Connection, Lock, Row, Statement, insert, millis, sql},
    holds,
    log::add_entries,
};
use crate::{
    json,
    store::{counters, *},
};

/// What a note joins.
pub(super) const ANY_TURN: &str = "*";

/// A name, such as an actor's, as its column has it. A long one would not fit PostgreSQL's index, and so
/// is there as its hash, which has no quotes and can be taken for no other.
pub(super) fn name(name: &impl serde::Serialize) -> String {
    let text = json::encode(name);
    if text.len() > 512 { json::sha256(text) } else { text }
}

pub(super) fn tenant(owner: &Owner) -> String {
    name(&owner.tenant)
}

pub(super) fn actor(owner: &Owner) -> String {
    name(&owner.actor)
}

pub(super) fn find_turn(owner: &Owner, invocation_id: &str) -> Statement {
    sql!(
        "SELECT t.session, s.id, t.turn_id, t.fingerprint, t.after_seq, t.outcome \
         FROM harness_turns t JOIN harness_sessions s ON s.no = t.session \
         WHERE t.tenant = $1 AND t.actor = $2 AND t.invocation_id = $3",
        tenant(owner),
        actor(owner),
        invocation_id,
    )
}

pub(super) fn turn_row(mut row: Row) -> Stored<TurnRow> {
    Ok(TurnRow {
        session: row.integer()?,
        session_id: row.text()?,
        turn_id: row.text()?,
        fingerprint: row.text()?,
        after_seq: row.unsigned()?,
        outcome: row.optional_text()?,
    })
}

/// Whoever submits the invocation locks this name, since it has no row yet.
pub(super) fn lock_name(owner: &Owner, invocation_id: &str) -> String {
    json::encode(&(owner, invocation_id))
}

pub(super) async fn submit(
    db: &mut dyn Connection,
    host: Host,
    turn: NewTurn,
    max_queued: usize,
) -> Stored<Submitted> {
    let NewTurn {
        owner,
        session_id,
        title,
        invocation_id,
        turn_id,
        fingerprint,
        request,
        attached,
        kind,
        ticket,
    } = turn;
    db.lock(Lock::Name(lock_name(&owner, &invocation_id))).await?;
    if let Some(known) = db.first(find_turn(&owner, &invocation_id)).await? {
        return turn_row(known).map(Submitted::Known);
    }
    // A turn of a deleted session may have the id, until that session's erasure reaches it.
    let forget =
        "DELETE FROM harness_turns WHERE tenant = $1 AND actor = $2 AND invocation_id = $3";
    db.all(sql!(forget, tenant(&owner), actor(&owner), &invocation_id)).await?;
    let open = sql!(
        "INSERT INTO harness_sessions (tenant, actor, id, title, created_at, updated_at) \
         VALUES ($1, $2, $3, $4, @now, @now) \
         ON CONFLICT (tenant, actor, id) DO UPDATE SET updated_at = @now \
         RETURNING no, last_seq, checkpoint_seq, lease_number, lease_holder",
        tenant(&owner),
        actor(&owner),
        &session_id,
        title,
    );
    let mut row = db.one(open).await?;
    let (session, after_seq, summary_seq) = (row.integer()?, row.unsigned()?, row.unsigned()?);
    let (lease_number, holder) = (row.integer()?, row.optional_text()?);

    let inbox = "SELECT joins, turn_id FROM harness_turns WHERE session = $1 AND outcome IS NULL \
        ORDER BY position";
    let (mut inbox, mut alike) = (db.all(sql!(inbox, session)).await?, 0);
    for queued in &mut inbox {
        let is_note = queued.optional_text()?.as_deref() == Some(ANY_TURN);
        alike += usize::from(is_note == (kind == TurnKind::Note));
    }
    if alike > max_queued {
        return Ok(Submitted::QueueFull);
    }
    let is_idle = inbox.is_empty() && holder.is_none();
    let joins = match kind {
        TurnKind::Steer => inbox.first_mut().map(Row::text).transpose()?,
        TurnKind::Note => Some(ANY_TURN.to_owned()),
        TurnKind::Prompt | TurnKind::Notice => None,
    };
    db.all(sql!(
        "INSERT INTO harness_turns (session, tenant, actor, invocation_id, turn_id, fingerprint, \
         after_seq, origin, request, taken, joins) \
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        session,
        tenant(&owner),
        actor(&owner),
        invocation_id,
        &turn_id,
        &fingerprint,
        after_seq,
        attached.then(|| host.id.to_string()),
        request,
        i64::from(is_idle || kind == TurnKind::Notice),
        joins,
    ))
    .await?;
    if let Some(ticket) = ticket {
        db.all(holds::take(ticket, session)).await?;
    }
    let row = TurnRow { session, session_id, turn_id, fingerprint, after_seq, outcome: None };
    if !is_idle {
        return Ok(Submitted::Accepted(row, acquire(db, host, session).await?));
    }
    let lease = SessionLease { session, number: lease_number + 1 };
    db.all(grant(lease, &host.id, millis(host.lease))).await?;
    Ok(Submitted::Claimed { row, lease, summary_seq })
}

pub(super) async fn cancel(
    db: &mut dyn Connection,
    owner: Owner,
    invocation_id: String,
    outcome: String,
) -> Stored<Option<TurnRow>> {
    db.all(sql!(
        "UPDATE harness_turns SET cancelled = 1, \
            outcome = CASE WHEN taken = 0 THEN $4 END, \
            request = CASE WHEN taken = 1 THEN request END \
         WHERE tenant = $1 AND actor = $2 AND invocation_id = $3 AND outcome IS NULL",
        tenant(&owner),
        actor(&owner),
        &invocation_id,
        outcome,
    ))
    .await?;
    db.all(sql!(
        "UPDATE harness_turns SET cancelled = 1 WHERE outcome IS NULL AND (session, turn_id) IN \
            (SELECT session, joins FROM harness_turns \
             WHERE tenant = $1 AND actor = $2 AND invocation_id = $3 AND outcome IS NULL)",
        tenant(&owner),
        actor(&owner),
        &invocation_id,
    ))
    .await?;
    db.first(find_turn(&owner, &invocation_id)).await?.map(turn_row).transpose()
}

pub(super) async fn acquire(
    db: &mut dyn Connection,
    host: Host,
    session: SessionNo,
) -> Stored<Option<SessionLease>> {
    // Whoever has the row is at work on the session, or paused: no reason to hold up a sweep.
    let available = sql!(
        "SELECT lease_number, lease_holder FROM harness_sessions \
         WHERE no = $1 AND (lease_holder = $2 OR lease_expires_at <= @now) @unless_locked",
        session,
        &host.id,
    );
    let Some(mut row) = db.first(available).await? else { return Ok(None) };
    let (mut number, holder) = (row.integer()?, row.optional_text()?);
    if holder.as_deref() != Some(&host.id) {
        if holder.is_some() {
            release(db, SessionLease { session, number }).await?;
        }
        number += 1;
    }
    let lease = SessionLease { session, number };
    db.all(grant(lease, &host.id, millis(host.lease))).await?;
    Ok(Some(lease))
}

fn grant(lease: SessionLease, holder: &str, length: u64) -> Statement {
    sql!(
        "UPDATE harness_sessions SET lease_number = $2, lease_holder = $3, lease_expires_at = @now + $4 \
         WHERE no = $1",
        lease.session,
        lease.number,
        holder,
        length,
    )
}

pub(super) fn free(lease: SessionLease) -> Statement {
    sql!(
        "UPDATE harness_sessions SET lease_holder = NULL, lease_expires_at = 0 \
         WHERE no = $1 AND lease_number = $2",
        lease.session,
        lease.number,
    )
}

pub(super) async fn renew(
    db: &mut dyn Connection,
    host: Host,
    sessions: Vec<SessionNo>,
) -> Stored<Vec<SessionNo>> {
    const HELD: &str = "SELECT no FROM harness_sessions WHERE no IN @list AND lease_holder = $2";
    let list = json::encode(&sessions);
    // One session that someone has locked must not cost the others their leases.
    let renew = format!(
        "UPDATE harness_sessions SET lease_expires_at = @now + $3 \
         WHERE no IN ({HELD} @unless_locked) RETURNING no"
    );
    let mut held = db.all(sql!(renew, &list, &host.id, millis(host.lease))).await?;
    if held.len() < sessions.len() {
        held = db.all(sql!(HELD, list, &host.id)).await?;
    }
    held.iter_mut().map(Row::integer).collect()
}

pub(super) fn extend(host: &Host, lease: SessionLease) -> Statement {
    sql!(
        "UPDATE harness_sessions SET lease_expires_at = @now + $3 \
         WHERE no = $1 AND lease_number = $2 AND lease_holder IS NOT NULL RETURNING no",
        lease.session,
        lease.number,
        millis(host.lease),
    )
}

pub(super) async fn release(db: &mut dyn Connection, lease: SessionLease) -> Stored<()> {
    db.lock(Lock::Session(lease.session)).await?;
    db.all(sql!(
        "UPDATE harness_turns SET cancelled = 1 WHERE session = $1 AND outcome IS NULL AND origin = \
         (SELECT lease_holder FROM harness_sessions WHERE no = $1 AND lease_number = $2)",
        lease.session,
        lease.number,
    ))
    .await?;
    db.all(free(lease)).await.map(drop)
}

pub(super) async fn next(
    db: &mut dyn Connection,
    host: Host,
    lease: SessionLease,
) -> Stored<Option<Work>> {
    // Or it could free the lease behind the back of a turn that is just being submitted.
    db.lock(Lock::Session(lease.session)).await?;
    let head = sql!(
        "SELECT t.turn_id, t.invocation_id, t.request, t.cancelled, s.last_seq, s.checkpoint_seq, \
            t.origin \
         FROM harness_sessions s JOIN harness_turns t ON t.session = s.no AND t.outcome IS NULL \
         WHERE s.no = $1 AND s.lease_number = $2 AND s.lease_holder IS NOT NULL \
         ORDER BY t.position LIMIT 1 @locked",
        lease.session,
        lease.number,
    );
    let Some(mut row) = db.first(head).await? else {
        return db.all(free(lease)).await.map(|_| None);
    };
    let work = Work {
        turn_id: row.text()?,
        invocation_id: row.text()?,
        request: row.text()?,
        cancelled: row.flag()?,
        last_seq: row.unsigned()?,
        summary_seq: row.unsigned()?,
    };
    if let Some(origin) = row.optional_text()?.filter(|o| **o != *host.id && !work.cancelled) {
        let passed = SessionLease { number: lease.number + 1, ..lease };
        return db.all(grant(passed, &origin, millis(host.lease))).await.map(|_| None);
    }
    let run = "UPDATE harness_turns SET taken = 1 WHERE session = $1 AND turn_id = $2";
    db.all(sql!(run, lease.session, &work.turn_id)).await?;
    Ok(Some(work))
}

pub(super) async fn take_joiners(
    db: &mut dyn Connection,
    session: SessionNo,
    turn_id: String,
) -> Stored<Vec<Joiner>> {
    let take = "UPDATE harness_turns SET taken = 1 WHERE session = $1 AND joins IN ($2, '*') \
        AND outcome IS NULL RETURNING position, turn_id, invocation_id, request";
    let joiner = |mut row: Row| {
        let position = row.integer()?;
        Ok((
            position,
            Joiner { turn_id: row.text()?, invocation_id: row.text()?, request: row.text()? },
        ))
    };
    let taken = db.all(sql!(take, session, turn_id)).await?.into_iter().map(joiner);
    Ok(taken.collect::<Stored<BTreeMap<_, _>>>()?.into_values().collect())
}

pub(super) fn flags(mut row: Row) -> Stored<Flags> {
    Ok(Flags { cancelled: row.flag()?, steered: row.flag()?, noted: row.flag()? })
}

pub(super) async fn append(db: &mut dyn Connection, host: Host, new: Append) -> Stored<Appended> {
    let Append { lease, turn_id, after_seq, entries, summary_seq, .. } = new;
    if new.unless_cancelled {
        // The lock keeps a cancellation out until it can see what the turn waits for.
        let cancelled =
            "SELECT cancelled FROM harness_turns WHERE session = $1 AND turn_id = $2 @locked";
        db.lock(Lock::Session(lease.session)).await?;
        let row = db.first(sql!(cancelled, lease.session, &turn_id)).await?;
        if row.map_or(Ok(true), |mut row| row.flag())? {
            return Ok(Appended::Fenced);
        }
    }
    let last_seq = after_seq + entries.len() as u64;
    let advance = sql!(
        "UPDATE harness_sessions SET last_seq = $4, updated_at = @now, \
            lease_expires_at = @now + $5, \
            checkpoint_seq = CASE WHEN $6 = 0 THEN checkpoint_seq ELSE $6 END \
         WHERE no = $1 AND lease_number = $2 AND lease_holder IS NOT NULL AND last_seq = $3 \
         RETURNING tenant || actor",
        lease.session,
        lease.number,
        after_seq,
        last_seq,
        millis(host.lease),
        summary_seq.unwrap_or(0),
    );
    let Some(mut owner) = db.first(advance).await? else { return Ok(Appended::Fenced) };
    if entries.iter().any(|line| !line.parts.is_empty()) {
        db.lock(Lock::Sharing(owner.text()?)).await?;
    }
    let mut appended =
        Appended::Stored(flags(db.one(sql!(FLAGS, lease.session, &turn_id)).await?)?);

    add_entries(db, lease.session, after_seq, entries).await?;
    match new.drafts {
        Drafts::Keep => {}
        Drafts::Add(Draft { through, body }) => {
            let add = "INSERT INTO harness_drafts VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
            db.all(sql!(add, lease.session, after_seq, through, body)).await?;
        }
        Drafts::Remove => drop(db.all(sql!(REMOVE_DRAFTS, lease.session)).await?),
    }
    for (turn_id, outcome) in new.outcomes {
        let end = "UPDATE harness_turns SET outcome = $3, request = NULL \
            WHERE session = $1 AND turn_id = $2";
        db.all(sql!(end, lease.session, turn_id, outcome)).await?;
    }
    for CounterUpdate { namespace, key, add } in counters::merged(&new.counters) {
        let count = format!("INSERT INTO harness_counters AS old VALUES ($1, $2, $3) {OR_ADD}");
        db.all(sql!(count, name(&namespace), name(&key), add)).await?;
    }
    let unfinished = "SELECT 1 FROM harness_turns WHERE session = $1 AND outcome IS NULL LIMIT 1";
    if new.frees_lease && db.first(sql!(unfinished, lease.session)).await?.is_none() {
        db.all(free(lease)).await?;
        appended = Appended::Freed;
    }
    add_audit(db, new.audit).await?;
    Ok(appended)
}

/// The [`Flags`] of the turn `$2` in the session `$1`.
pub(super) const FLAGS: &str = "SELECT COUNT(*) FILTER (WHERE turn_id = $2 AND cancelled = 1), \
        COUNT(*) FILTER (WHERE joins = $2 AND taken = 0), \
        COUNT(*) FILTER (WHERE joins = '*' AND taken = 0) \
    FROM harness_turns WHERE session = $1 AND outcome IS NULL";

pub(super) const REMOVE_DRAFTS: &str = "DELETE FROM harness_drafts WHERE session = $1";

/// Adds to a counter that exists. An overflow would fail on PostgreSQL and give SQLite a float.
pub(super) const OR_ADD: &str = "ON CONFLICT (namespace, name) DO UPDATE SET total = CASE \
    WHEN excluded.total > 0 THEN CASE WHEN old.total > 9223372036854775807 - excluded.total \
        THEN 9223372036854775807 ELSE old.total + excluded.total END \
    WHEN old.total < -9223372036854775807 - 1 - excluded.total THEN -9223372036854775807 - 1 \
    ELSE old.total + excluded.total END";

/// It comes last in a transaction, so that a reader of the audit log holds up no other lock.
pub(super) async fn add_audit(db: &mut dyn Connection, rows: Vec<AuditRow>) -> Stored<()> {
    let cells = |row: AuditRow| -> [Cell; 5] {
        let (tenant, actor, capability, execution_id) = audit_keys(&row);
        [tenant.into(), actor.into(), capability.into(), execution_id.into(), row.line.body.into()]
    };
    if rows.is_empty() {
        return Ok(());
    }
    db.lock(Lock::AuditWriter).await?;
    insert(db, AUDIT, rows.into_iter().map(cells).collect(), "").await
}

pub(super) const AUDIT: &str = "harness_audit (tenant, actor, capability, execution_id, body)";

/// The columns of [`AUDIT`] before the body.
pub(super) fn audit_keys(row: &AuditRow) -> (String, String, Option<String>, String) {
    let capability = row.line.capability_id.as_ref().map(json::encode);
    (tenant(&row.owner), actor(&row.owner), capability, json::encode(&row.line.execution_id))
}
