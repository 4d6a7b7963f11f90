use async_trait::async_trait;
use serde::{Deserialize, de::IntoDeserializer};

use super::{
    Sql,
    database::{Cell, Connection, Database, Lock, Row, Statement, insert, millis, sql},
    inbox::{self, actor, name, tenant},
};
use crate::{json, record::ApprovalStatus, store::*};

const COLUMNS: &str = "no, id, status, version, CASE WHEN expires_at <= @now THEN 1 ELSE 0 END, \
    fingerprint, created_at, expires_at, terms, payload";

fn approval_row(mut row: Row) -> Stored<ApprovalRow> {
    let status = |name: String| -> serde_json::Result<ApprovalStatus> {
        ApprovalStatus::deserialize(name.into_deserializer())
    };
    Ok(ApprovalRow {
        no: row.integer()?,
        id: row.text()?,
        status: status(row.text()?).map_err(crate::json::Damaged)?,
        version: row.integer()?,
        lapsed: row.flag()?,
        fingerprint: row.text()?,
        created_at: row.time()?,
        expires_at: row.time()?,
        terms: row.text()?,
        payload: row.optional_text()?,
    })
}

impl Statement {
    /// Adds `AND column = value` if there is a value.
    fn and(mut self, column: &str, value: Option<String>) -> Self {
        if let Some(value) = value {
            self.values.push(value.into());
            *self.text.to_mut() += &format!(" AND {column} = ${}", self.values.len());
        }
        self
    }

    fn then(mut self, text: &str) -> Self {
        self.text.to_mut().push_str(text);
        self
    }
}

#[async_trait]
impl<D: Database> Governance for Sql<D> {
    async fn request_approval(&self, approval: NewApproval) -> Stored<Option<ApprovalRow>> {
        self.0.write(|db| Box::pin(request(db, approval))).await
    }

    async fn approval(&self, tenant: Option<&str>, id: &str) -> Stored<Option<ApprovalRow>> {
        let find = format!("SELECT {COLUMNS} FROM harness_approvals WHERE id = $1 AND tenant = $2");
        self.row(sql!(find, id, name(&tenant)), approval_row).await
    }

    async fn pending_approvals(&self, owner: &Owner) -> Stored<usize> {
        let count = sql!(
            "SELECT COUNT(*) FROM harness_approvals \
             WHERE tenant = $1 AND actor = $2 AND status = 'pending' AND expires_at > @now",
            tenant(owner),
            actor(owner),
        );
        Ok(self.row(count, |mut row| row.unsigned()).await?.unwrap_or(0) as usize)
    }

    async fn approvals(&self, query: ApprovalFilter) -> Stored<Vec<ApprovalRow>> {
        let status = match query.status {
            None => String::new(),
            Some(ApprovalStatus::Pending) => " AND status = 'pending' AND expires_at > @now".into(),
            Some(ApprovalStatus::Expired) => {
                " AND (status = 'expired' OR (status = 'pending' AND expires_at <= @now))".into()
            }
            Some(status) => format!(" AND status = '{status}'"),
        };
        let page = format!("SELECT {COLUMNS} FROM harness_approvals WHERE tenant = $1 AND no < $2");
        let page = sql!(page + &status, name(&query.tenant), query.before, query.limit)
            .and("actor", query.requester.as_ref().map(name));
        self.rows(page.then(" ORDER BY no DESC LIMIT $3"), approval_row).await
    }

    async fn move_approval(&self, host: &Host, transition: Transition) -> Stored<Moved> {
        let host = host.clone();
        self.0.write(|db| Box::pin(advance(db, host, transition))).await
    }

    async fn keep_approval(&self, host: &Host, no: i64, version: i64) -> Stored<bool> {
        self.changes(sql!(
            "UPDATE harness_approvals SET due_at = @now + $3 \
             WHERE no = $1 AND version = $2 AND due_at IS NOT NULL RETURNING no",
            no,
            version,
            millis(host.lease),
        ))
        .await
    }

    async fn due_approvals(&self, limit: usize) -> Stored<Vec<ApprovalRow>> {
        let due = format!("SELECT {COLUMNS} FROM harness_approvals WHERE due_at <= @now LIMIT $1");
        self.rows(sql!(due, limit), approval_row).await
    }

    async fn append_audit(&self, rows: Vec<AuditRow>) -> Stored<()> {
        let cells = |row: AuditRow| -> [Cell; 5] {
            let capability_id = row.capability_id.as_ref().map(json::encode);
            let (tenant, actor) = (tenant(&row.owner), actor(&row.owner));
            let execution_id = json::encode(&row.execution_id);
            [
                tenant.into(),
                actor.into(),
                capability_id.into(),
                execution_id.into(),
                row.body.into(),
            ]
        };
        let table = "harness_audit (tenant, actor, capability_id, execution_id, body)";
        let rows = rows.into_iter().map(cells).collect();
        self.0
            .write(move |db| {
                Box::pin(async move {
                    db.lock(Lock::AuditWriter).await?;
                    insert(db, table, rows).await
                })
            })
            .await
    }

    async fn audit(
        &self,
        tenant: Option<&str>,
        filter: &AuditFilter,
        after: i64,
        limit: usize,
    ) -> Stored<Vec<(i64, String)>> {
        let (beyond, order) = if filter.is_newest_first { ("<", "DESC") } else { (">", "ASC") };
        let after = if filter.is_newest_first && after == 0 { i64::MAX } else { after };
        // A record is numbered before it commits, so a lower one can still be on its way. A cursor
        // that passed it would never come back for it.
        let last =
            sql!("SELECT (SELECT COALESCE(MAX(no), 0) FROM harness_audit) @after_audit_writers");
        let last = self.row(last, |mut row| row.integer()).await?.unwrap_or(0);
        let page = format!(
            "SELECT no, body FROM harness_audit WHERE tenant = $1 AND no {beyond} $2 AND no <= $4"
        );
        let page = sql!(page, name(&tenant), after, limit, last)
            .and("actor", filter.actor.as_ref().map(name))
            .and("capability_id", filter.capability_id.as_ref().map(json::encode))
            .and("execution_id", filter.execution_id.as_ref().map(json::encode));
        self.rows(page.then(&format!(" ORDER BY no {order} LIMIT $3")), |mut row| {
            Ok((row.integer()?, row.text()?))
        })
        .await
    }
}

async fn request(db: &mut dyn Connection, new: NewApproval) -> Stored<Option<ApprovalRow>> {
    if let Some(SessionLease { session, number }) = new.session {
        let held = "SELECT 1 FROM harness_sessions \
            WHERE no = $1 AND lease_number = $2 AND lease_holder IS NOT NULL @locked";
        if db.first(sql!(held, session, number)).await?.is_none() {
            return Ok(None);
        }
    }
    db.lock(Lock::Name(new.fingerprint.clone())).await?;
    let call_key = new.call_key.as_ref().map(json::encode);
    let standing = format!(
        "SELECT {COLUMNS} FROM harness_approvals WHERE fingerprint = $1 AND (call_key = $2 \
         OR (due_at IS NOT NULL AND (status <> 'pending' OR expires_at > @now))) \
         ORDER BY no DESC LIMIT 1"
    );
    if let Some(known) = db.first(sql!(standing, &new.fingerprint, call_key.clone())).await? {
        return approval_row(known).map(Some);
    }
    let create = format!(
        "INSERT INTO harness_approvals (id, tenant, actor, session, fingerprint, call_key, \
            created_at, expires_at, due_at, terms, payload) \
         VALUES ($1, $2, $3, NULLIF($4, 0), $5, $6, @now, @now + $7, @now + $7, $8, $9) \
         RETURNING {COLUMNS}"
    );
    let create = sql!(
        create,
        new.id,
        tenant(&new.owner),
        actor(&new.owner),
        new.session.map_or(0, |lease| lease.session),
        new.fingerprint,
        call_key,
        millis(new.expires_in),
        new.terms,
        new.payload,
    );
    db.first(create).await?.map(approval_row).transpose()
}

async fn advance(db: &mut dyn Connection, host: Host, to: Transition) -> Stored<Moved> {
    if to.follow_up.is_some() {
        db.lock(Lock::SessionOfApproval(to.no)).await?;
    }
    let advance = sql!(
        "UPDATE harness_approvals SET version = version + 1, status = $4, payload = $5, \
            due_at = CASE WHEN $6 = 0 THEN @now + $7 END, \
            settled_at = CASE WHEN $6 = 1 THEN @now END \
         WHERE no = $1 AND version = $2 AND ($3 = 0 OR expires_at > @now) RETURNING no",
        to.no,
        to.version,
        i64::from(to.unless_lapsed),
        to.status.to_string(),
        to.payload,
        i64::from(to.settles),
        millis(host.lease),
    );
    Ok(match (db.first(advance).await?, to.follow_up) {
        (None, _) => Moved::Lost,
        (Some(_), None) => Moved::Done(None),
        (Some(_), Some(turn)) => {
            Moved::Done(inbox::submit(db, host, turn, usize::MAX).await?.into_lease())
        }
    })
}

pub(super) fn forget_session(session: SessionNo) -> Statement {
    sql!(
        "UPDATE harness_approvals SET version = version + 1, payload = NULL, due_at = NULL, \
            settled_at = COALESCE(settled_at, @now), \
            status = CASE WHEN status IN ('pending', 'approved') THEN 'expired' ELSE status END \
         WHERE session = $1",
        session,
    )
}
