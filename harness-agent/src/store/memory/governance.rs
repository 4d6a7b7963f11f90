use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;

use super::{Memory, Tables};
use crate::{record::ApprovalStatus, store::*};

/// Older audit records are dropped, since nothing else bounds a long-lived process.
const MAX_AUDIT_ROWS: usize = 100_000;

#[derive(Default)]
pub(super) struct Ledger {
    approvals: BTreeMap<i64, Held>,
    approval_numbers: HashMap<String, i64>,
    last_approval: i64,
    audit: VecDeque<(i64, Timestamp, AuditRow)>,
    last_audit: i64,
}

struct Held {
    row: ApprovalRow,
    owner: Owner,
    session: Option<SessionNo>,
    call_key: Option<String>,
    due_at: Option<Timestamp>,
    settled_at: Option<Timestamp>,
}

impl Held {
    fn row(&self, now: Timestamp) -> ApprovalRow {
        ApprovalRow { lapsed: self.row.expires_at <= now, ..self.row.clone() }
    }
}

impl Ledger {
    pub(super) fn forget_session(&mut self, session: SessionNo, now: Timestamp) {
        for held in self.approvals.values_mut().filter(|held| held.session == Some(session)) {
            if matches!(held.row.status, ApprovalStatus::Pending | ApprovalStatus::Approved) {
                held.row.status = ApprovalStatus::Expired;
            }
            held.row.version += 1;
            (held.row.payload, held.due_at) = (None, None);
            held.settled_at.get_or_insert(now);
        }
    }

    pub(super) fn has_unsettled(&self, session: SessionNo) -> bool {
        self.approvals.values().any(|held| held.session == Some(session) && held.due_at.is_some())
    }

    pub(super) fn prune_approvals(&mut self, until: Timestamp, limit: usize) -> usize {
        let is_old = |_: &i64, held: &mut Held| held.settled_at.is_some_and(|at| at <= until);
        let pruned = self.approvals.extract_if(.., is_old).take(limit);
        pruned.filter_map(|(_, held)| self.approval_numbers.remove(&held.row.id)).count()
    }

    pub(super) fn prune_audit(&mut self, until: Timestamp, limit: usize) -> usize {
        let old = self.audit.partition_point(|(_, stored_at, _)| *stored_at <= until);
        self.audit.drain(..old.min(limit)).len()
    }

    fn at_version(&mut self, no: i64, version: i64) -> Option<&mut Held> {
        self.approvals.get_mut(&no).filter(|held| held.row.version == version)
    }
}

fn later(now: Timestamp, by: Duration) -> Timestamp {
    now.checked_add(by).unwrap_or(Timestamp::MAX)
}

#[async_trait]
impl Governance for Memory {
    async fn request_approval(&self, new: NewApproval) -> Stored<Option<ApprovalRow>> {
        let mut tables = self.0.lock();
        if new.session.is_some_and(|lease| tables.leased(lease).is_none()) {
            return Ok(None);
        }
        let (now, ledger) = (tables.clock.now(), &mut tables.ledger);
        let serves = |held: &&Held| {
            let is_open = || {
                held.due_at.is_some() && held.row(now).effective_status() != ApprovalStatus::Expired
            };
            let is_this_call = new.call_key.is_some() && held.call_key == new.call_key;
            held.row.fingerprint == new.fingerprint && (is_this_call || is_open())
        };
        if let Some(known) = ledger.approvals.values().rfind(serves) {
            return Ok(Some(known.row(now)));
        }
        let NewApproval { id, owner, session, fingerprint, call_key, expires_in, terms, payload } =
            new;
        ledger.last_approval += 1;
        let (no, expires_at) = (ledger.last_approval, later(now, expires_in));
        ledger.approval_numbers.insert(id.clone(), no);
        let row = ApprovalRow {
            no,
            id,
            status: ApprovalStatus::Pending,
            version: 1,
            lapsed: false,
            fingerprint,
            created_at: now,
            expires_at,
            terms,
            payload: Some(payload),
        };
        let session = session.map(|lease| lease.session);
        let held =
            Held { row, owner, session, call_key, due_at: Some(expires_at), settled_at: None };
        Ok(Some(ledger.approvals.entry(no).or_insert(held).row(now)))
    }

    async fn approval(&self, tenant: Option<&str>, id: &str) -> Stored<Option<ApprovalRow>> {
        let tables = self.0.lock();
        let held = tables.ledger.approval_numbers.get(id).map(|no| &tables.ledger.approvals[no]);
        let held = held.filter(|held| held.owner.tenant.as_deref() == tenant);
        Ok(held.map(|held| held.row(tables.clock.now())))
    }

    async fn pending_approvals(&self, owner: &Owner) -> Stored<usize> {
        let tables = self.0.lock();
        let now = tables.clock.now();
        let is_pending =
            |row: &ApprovalRow| row.status == ApprovalStatus::Pending && row.expires_at > now;
        Ok(tables
            .ledger
            .approvals
            .values()
            .filter(|it| it.owner == *owner && is_pending(&it.row))
            .count())
    }

    async fn approvals(&self, query: ApprovalFilter) -> Stored<Vec<ApprovalRow>> {
        let tables = self.0.lock();
        let rows = (tables.ledger.approvals.range(..query.before).rev())
            .filter(|(_, held)| held.owner.tenant == query.tenant)
            .filter(|(_, held)| query.requester.as_ref().is_none_or(|id| held.owner.actor == *id))
            .map(|(_, held)| held.row(tables.clock.now()))
            .filter(|row| query.status.is_none_or(|status| row.effective_status() == status));
        Ok(rows.take(query.limit).collect())
    }

    async fn move_approval(&self, host: &Host, to: Transition) -> Stored<Moved> {
        let mut tables = self.0.lock();
        let now = tables.clock.now();
        let held = tables.ledger.at_version(to.no, to.version);
        let Some(held) = held.filter(|held| !to.unless_lapsed || held.row.expires_at > now) else {
            return Ok(Moved::Lost);
        };
        held.row.version += 1;
        (held.row.status, held.row.payload) = (to.status, Some(to.payload));
        held.due_at = (!to.settles).then(|| later(now, host.lease));
        held.settled_at = to.settles.then_some(now);
        let queued = to.follow_up.map(|turn| tables.submit(host, turn, usize::MAX));
        Ok(Moved::Done(queued.and_then(Submitted::into_lease)))
    }

    async fn keep_approval(&self, host: &Host, no: i64, version: i64) -> Stored<bool> {
        let mut tables = self.0.lock();
        let until = later(tables.clock.now(), host.lease);
        let due_at = tables.ledger.at_version(no, version).and_then(|held| held.due_at.as_mut());
        Ok(due_at.map(|due_at| *due_at = until).is_some())
    }

    async fn due_approvals(&self, limit: usize) -> Stored<Vec<ApprovalRow>> {
        let tables = self.0.lock();
        let now = tables.clock.now();
        let due = tables.ledger.approvals.values().filter(|h| h.due_at.is_some_and(|at| at <= now));
        Ok(due.map(|held| held.row(now)).take(limit).collect())
    }

    async fn append_audit(&self, rows: Vec<AuditRow>) -> Stored<()> {
        let Tables { ledger: Ledger { audit, last_audit, .. }, clock, .. } = &mut *self.0.lock();
        let now = clock.now();
        for row in rows {
            *last_audit += 1;
            audit.push_back((*last_audit, now, row));
        }
        audit.drain(..audit.len().saturating_sub(MAX_AUDIT_ROWS));
        Ok(())
    }

    async fn audit(
        &self,
        tenant: Option<&str>,
        filter: &AuditFilter,
        after: i64,
        limit: usize,
    ) -> Stored<Vec<(i64, String)>> {
        let fits = |wanted: &Option<String>, is: Option<&String>| {
            wanted.is_none() || wanted.as_ref() == is
        };
        let tables = self.0.lock();
        let rows = tables.ledger.audit.iter().filter(|(no, _, row)| {
            (after == 0 || if filter.is_newest_first { *no < after } else { *no > after })
                && row.owner.tenant.as_deref() == tenant
                && fits(&filter.actor, Some(&row.owner.actor))
                && fits(&filter.capability_id, row.capability_id.as_ref())
                && fits(&filter.execution_id, Some(&row.execution_id))
        });
        let rows = rows.map(|(no, _, row)| (*no, row.body.clone()));
        Ok(match filter.is_newest_first {
            true => rows.rev().take(limit).collect(),
            false => rows.take(limit).collect(),
        })
    }
}
