use async_trait::async_trait;
use serde::{Deserialize, de::IntoDeserializer};

use super::{
    Sql,
    database::{Connection, Database, Lock, Row, Statement, millis, sql},
    inbox::{self, actor, add_audit, name, tenant},
    lists,
};
use crate::{json, record::ApprovalStatus, store::*};

const COLUMNS: &str = "no, id, COALESCE(session, 0), status, version, lease_number, \
    CASE WHEN expires_at <= @now THEN 1 ELSE 0 END, CASE WHEN due_at <= @now THEN 1 ELSE 0 END, \
    fingerprint, created_at, expires_at, terms";
/// The status of an execution that has no approval.
const NONE: &str = "none";

pub(super) fn execution_row(mut row: Row) -> Stored<ExecutionRow> {
    let status = |name: String| -> serde_json::Result<Option<ApprovalStatus>> {
        (name != NONE).then(|| ApprovalStatus::deserialize(name.into_deserializer())).transpose()
    };
    Ok(ExecutionRow {
        no: row.integer()?,
        id: row.text()?,
        session: Some(row.integer()?).filter(|no| *no != 0),
        status: status(row.text()?).map_err(json::Damaged)?,
        version: row.integer()?,
        lease_number: row.integer()?,
        lapsed: row.flag()?,
        is_due: row.flag()?,
        fingerprint: row.text()?,
        created_at: row.time()?,
        expires_at: row.time()?,
        terms: row.text()?,
        payload: row.optional_text()?,
    })
}

fn select(condition: &str) -> String {
    format!("SELECT {COLUMNS}, payload FROM harness_executions WHERE {condition}")
}

/// Leaves out large payloads, so that the size of a list depends only on its length.
pub(super) fn list(condition: &str) -> String {
    let payload = "CASE WHEN octet_length(payload) <= 8192 THEN payload END";
    format!("SELECT {COLUMNS}, {payload} FROM harness_executions WHERE {condition}")
}

fn find(by: Lookup<'_>) -> Statement {
    match by {
        Lookup::Id(id) => sql!(select("id = $1"), id),
        Lookup::ExecutionId(id) => sql!(select("execution_id = $1"), id),
        Lookup::Key(key) => sql!(select("key = $1"), key),
        Lookup::Call(session, key) => {
            sql!(select("session = $1 AND call_key = $2 ORDER BY no"), session, json::encode(&key))
        }
    }
}

#[async_trait]
impl<D: Database> Governance for Sql<D> {
    async fn create_execution(&self, execution: NewExecution) -> Stored<Created> {
        self.0.write(|db| Box::pin(create(db, execution))).await
    }

    async fn execution(&self, by: Lookup<'_>) -> Stored<Option<ExecutionRow>> {
        self.row(find(by), execution_row).await
    }

    async fn open_executions(&self, session: SessionNo) -> Stored<Vec<ExecutionRow>> {
        self.rows(sql!(list("session = $1 AND due_at IS NOT NULL"), session), execution_row).await
    }

    async fn due_executions(&self, limit: usize) -> Stored<Vec<ExecutionRow>> {
        self.rows(sql!(list("due_at <= @now LIMIT $1"), limit), execution_row).await
    }

    async fn move_execution(&self, host: &Host, transition: Transition) -> Stored<Moved> {
        let (host, follow_up) = (host.clone(), transition.follow_up.as_ref().map(|it| it.kind));
        let moved = self.0.write(|db| Box::pin(advance(db, host, transition))).await?;
        if follow_up == Some(TurnKind::Note) {
            self.hint(Hint::Flagged);
        }
        Ok(moved)
    }

    async fn extend_execution(&self, host: &Host, no: i64, lease_number: i64) -> Stored<bool> {
        self.changes(sql!(
            "UPDATE harness_executions SET due_at = @now + $3 \
             WHERE no = $1 AND lease_number = $2 AND due_at IS NOT NULL RETURNING no",
            no,
            lease_number,
            millis(host.lease),
        ))
        .await
    }

    async fn pending_approvals(&self, owner: &Owner) -> Stored<usize> {
        let count = sql!(
            "SELECT COUNT(*) FROM harness_executions \
             WHERE tenant = $1 AND actor = $2 AND status <> 'none' AND status = 'pending' \
                AND expires_at > @now",
            tenant(owner),
            actor(owner),
        );
        Ok(self.row(count, |mut row| row.unsigned()).await?.unwrap_or(0) as usize)
    }

    async fn approvals(&self, query: ApprovalFilter<'_>) -> Stored<Vec<ExecutionRow>> {
        lists::approvals(self, query).await
    }

    async fn append_audit(&self, rows: Vec<AuditRow>) -> Stored<()> {
        self.0.write(|db| Box::pin(add_audit(db, rows))).await
    }

    async fn audit(
        &self,
        tenant: Option<&str>,
        filter: &AuditFilter,
        after: i64,
        limit: usize,
    ) -> Stored<Vec<(i64, AuditLine)>> {
        lists::audit(self, tenant, filter, after, limit).await
    }
}

async fn create(db: &mut dyn Connection, new: NewExecution) -> Stored<Created> {
    if let Some(SessionLease { session, number }) = new.session {
        let held = "SELECT 1 FROM harness_sessions \
            WHERE no = $1 AND lease_number = $2 AND lease_holder IS NOT NULL @locked";
        if db.first(sql!(held, session, number)).await?.is_none() {
            return Ok(Created::Fenced);
        }
    }
    let open = "fingerprint = $1 AND due_at IS NOT NULL \
        AND (status <> 'pending' OR expires_at > @now) ORDER BY no DESC LIMIT 1";
    // A fingerprint covers the idempotency key, so no call needs both searches.
    let standing = match &new.key {
        Some(key) => Some((key, find(Lookup::Key(key)))),
        None if new.needs_approval => {
            Some((&new.fingerprint, sql!(select(open), &new.fingerprint)))
        }
        None => None,
    };
    if let Some((name, search)) = standing {
        db.lock(Lock::Name(name.clone())).await?;
        if let Some(known) = db.first(search).await? {
            return execution_row(known).map(Created::Known);
        }
    }
    let create = format!(
        "INSERT INTO harness_executions (id, execution_id, tenant, actor, session, call_key, key, \
            fingerprint, status, created_at, expires_at, due_at, terms, payload, types) \
         VALUES ($1, $2, $3, $4, NULLIF($5, 0), $6, $7, $8, $9, @now, @now + $10, @now + $10, \
            $11, $12, $13) RETURNING {COLUMNS}, payload"
    );
    let create = sql!(
        create,
        new.id,
        new.execution_id,
        tenant(&new.owner),
        actor(&new.owner),
        new.session.map_or(0, |lease| lease.session),
        new.call_key.as_ref().map(json::encode),
        new.key,
        new.fingerprint,
        if new.needs_approval { "pending" } else { NONE },
        millis(new.due_in),
        new.terms,
        new.payload,
        name(&new.types),
    );
    let row = execution_row(db.one(create).await?)?;
    add_audit(db, new.audit).await?;
    Ok(Created::New(row))
}

async fn advance(db: &mut dyn Connection, host: Host, to: Transition) -> Stored<Moved> {
    if to.follow_up.is_some() {
        db.lock(Lock::SessionOfExecution(to.no)).await?;
    }
    let (due, due_in) = match to.due {
        Due::Unchanged => ("due_at = due_at + $7", 0),
        Due::In(time) => ("due_at = @now + $7, settled_at = NULL", millis(time)),
        Due::Never => ("due_at = NULL, settled_at = @now + $7", 0),
    };
    let advance = match to.payload {
        None => sql!(
            "DELETE FROM harness_executions WHERE no = $1 AND version = $2 RETURNING no",
            to.no,
            to.version
        ),
        Some(payload) => sql!(
            format!(
                "UPDATE harness_executions SET version = version + 1, status = $4, \
                    lease_number = $5, payload = $6, {due} \
                 WHERE no = $1 AND version = $2 AND ($3 = 0 OR expires_at > @now) RETURNING no"
            ),
            to.no,
            to.version,
            i64::from(to.unless_lapsed),
            to.status.map_or(NONE.to_owned(), |status| status.to_string()),
            to.lease_number,
            payload,
            due_in,
        ),
    };
    if db.first(advance).await?.is_none() {
        return Ok(Moved::Lost);
    }
    let lease = match to.follow_up {
        Some(turn) => inbox::submit(db, host, turn, usize::MAX).await?.into_lease(),
        None => None,
    };
    add_audit(db, to.audit).await?;
    Ok(Moved::Done(lease))
}

pub(super) fn forget_session(session: SessionNo) -> Statement {
    sql!(
        "UPDATE harness_executions SET version = version + 1, payload = NULL, due_at = NULL, \
            settled_at = COALESCE(settled_at, @now), \
            status = CASE WHEN status IN ('pending', 'approved') THEN 'expired' ELSE status END \
         WHERE session = $1",
        session,
    )
}
