use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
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
    executions: BTreeMap<i64, Held>,
    /// Each execution's number under its id, its execution id and its key.
    numbers: HashMap<String, i64>,
    /// Those that are not settled, and when each is due.
    open: BTreeMap<i64, Timestamp>,
    last_execution: i64,
    audit: VecDeque<(i64, Timestamp, AuditRow)>,
    last_audit: i64,
}

struct Held {
    row: ExecutionRow,
    execution_id: String,
    owner: Owner,
    types: BTreeSet<String>,
    call_key: Option<String>,
    key: Option<String>,
    settled_at: Option<Timestamp>,
}

impl Ledger {
    fn row(&self, held: &Held, now: Timestamp) -> ExecutionRow {
        let is_due = self.open.get(&held.row.no).is_some_and(|at| *at <= now);
        ExecutionRow { lapsed: held.row.expires_at <= now, is_due, ..held.row.clone() }
    }

    fn unsettled(&self) -> impl DoubleEndedIterator<Item = &Held> {
        self.open.keys().map(|no| &self.executions[no])
    }

    fn find(&self, by: Lookup<'_>) -> Option<&Held> {
        let named = |name: &str| self.executions.get(self.numbers.get(name)?);
        match by {
            Lookup::Id(id) => named(id).filter(|held| held.row.id == id),
            Lookup::ExecutionId(id) => named(id).filter(|held| held.execution_id == id),
            Lookup::Key(key) => named(key).filter(|held| held.key.as_deref() == Some(key)),
            Lookup::Call(session, key) => self.executions.values().rfind(|held| {
                held.row.session == Some(session) && held.call_key.as_deref() == Some(key)
            }),
        }
    }

    fn remove(&mut self, no: i64) {
        self.open.remove(&no);
        if let Some(Held { row, execution_id, key, .. }) = self.executions.remove(&no) {
            [row.id, execution_id].iter().chain(&key).for_each(|it| _ = self.numbers.remove(it));
        }
    }

    pub(super) fn forget_session(&mut self, session: SessionNo, now: Timestamp) {
        for held in self.executions.values_mut().filter(|held| held.row.session == Some(session)) {
            if let Some(ApprovalStatus::Pending | ApprovalStatus::Approved) = held.row.status {
                held.row.status = Some(ApprovalStatus::Expired);
            }
            (held.row.version, held.row.payload) = (held.row.version + 1, None);
            held.settled_at.get_or_insert(now);
            self.open.remove(&held.row.no);
        }
    }

    pub(super) fn has_unsettled(&self, session: SessionNo) -> bool {
        self.unsettled().any(|held| held.row.session == Some(session))
    }

    /// Takes from old executions their key, or else all but that.
    pub(super) fn prune_executions(&mut self, keys: bool, until: Timestamp, limit: usize) -> usize {
        let has_more = |held: &Held| held.row.status.is_some() || held.key.is_none();
        let old = self.executions.values_mut().filter(|held| {
            held.settled_at.is_some_and(|at| at <= until)
                && if keys { held.key.is_some() } else { has_more(held) }
        });
        let (mut count, mut emptied) = (0, Vec::new());
        for held in old.take(limit) {
            count += 1;
            if held.key.is_none() || held.row.status.is_none() {
                emptied.push(held.row.no);
            } else if let Some(key) = held.key.take_if(|_| keys) {
                self.numbers.remove(&key);
            } else {
                (held.row.status, held.row.payload) = (None, None);
            }
        }
        emptied.into_iter().for_each(|no| self.remove(no));
        count
    }

    pub(super) fn prune_audit(&mut self, until: Timestamp, limit: usize) -> usize {
        let old = self.audit.partition_point(|(_, stored_at, _)| *stored_at <= until);
        self.audit.drain(..old.min(limit)).len()
    }

    pub(super) fn add_audit(&mut self, rows: Vec<AuditRow>, now: Timestamp) {
        for row in rows {
            self.last_audit += 1;
            self.audit.push_back((self.last_audit, now, row));
        }
        self.audit.drain(..self.audit.len().saturating_sub(MAX_AUDIT_ROWS));
    }
}

fn later(now: Timestamp, by: Duration) -> Timestamp {
    now.checked_add(by).unwrap_or(Timestamp::MAX)
}

#[async_trait]
impl Governance for Memory {
    async fn create_execution(&self, new: NewExecution) -> Stored<Created> {
        let mut tables = self.0.lock();
        if new.session.is_some_and(|lease| tables.leased(lease).is_none()) {
            return Ok(Created::Fenced);
        }
        let (now, ledger) = (tables.clock.now(), &mut tables.ledger);
        let serves = |held: &&Held| {
            new.needs_approval
                && held.row.fingerprint == new.fingerprint
                && ledger.row(held, now).effective_status() != Some(ApprovalStatus::Expired)
        };
        let keyed = new.key.as_deref().and_then(|key| ledger.find(Lookup::Key(key)));
        if let Some(known) = keyed.or_else(|| ledger.unsettled().rfind(serves)) {
            return Ok(Created::Known(ledger.row(known, now)));
        }
        ledger.last_execution += 1;
        let (no, expires_at) = (ledger.last_execution, later(now, new.due_in));
        let row = ExecutionRow {
            no,
            id: new.id,
            session: new.session.map(|lease| lease.session),
            status: new.needs_approval.then_some(ApprovalStatus::Pending),
            version: 1,
            fingerprint: new.fingerprint,
            created_at: now,
            expires_at,
            terms: new.terms,
            payload: Some(new.payload),
            ..ExecutionRow::default()
        };
        let NewExecution { execution_id, owner, types, call_key, key, audit, .. } = new;
        let names = [&row.id, &execution_id].into_iter().chain(&key);
        ledger.numbers.extend(names.map(|name| (name.clone(), no)));
        let held = Held { row, execution_id, owner, types, call_key, key, settled_at: None };
        ledger.open.insert(no, expires_at);
        ledger.add_audit(audit, now);
        let row = ledger.row(&held, now);
        ledger.executions.insert(no, held);
        Ok(Created::New(row))
    }

    async fn execution(&self, by: Lookup<'_>) -> Stored<Option<ExecutionRow>> {
        let Tables { ledger, clock, .. } = &*self.0.lock();
        Ok(ledger.find(by).map(|held| ledger.row(held, clock.now())))
    }

    async fn open_executions(&self, session: SessionNo) -> Stored<Vec<ExecutionRow>> {
        let Tables { ledger, clock, .. } = &*self.0.lock();
        let open = ledger.unsettled().filter(|held| held.row.session == Some(session));
        Ok(open.map(|held| ledger.row(held, clock.now())).collect())
    }

    async fn due_executions(&self, limit: usize) -> Stored<Vec<ExecutionRow>> {
        let Tables { ledger, clock, .. } = &*self.0.lock();
        let now = clock.now();
        let due = ledger.open.iter().filter(|(_, at)| **at <= now);
        Ok(due.map(|(no, _)| ledger.row(&ledger.executions[no], now)).take(limit).collect())
    }

    async fn move_execution(&self, host: &Host, to: Transition) -> Stored<Moved> {
        let mut tables = self.0.lock();
        let (now, ledger) = (tables.clock.now(), &mut tables.ledger);
        let held = ledger.executions.get_mut(&to.no).filter(|held| {
            held.row.version == to.version && (!to.unless_lapsed || held.row.expires_at > now)
        });
        let Some(Held { row, settled_at, .. }) = held else { return Ok(Moved::Lost) };
        (row.version, row.status, row.lease_number) = (to.version + 1, to.status, to.lease_number);
        match to.due {
            Due::Unchanged => {}
            Due::In(time) => (*settled_at, _) = (None, ledger.open.insert(to.no, later(now, time))),
            Due::Never => (*settled_at, _) = (Some(now), ledger.open.remove(&to.no)),
        }
        match to.payload {
            None => ledger.remove(to.no),
            payload => row.payload = payload,
        }
        ledger.add_audit(to.audit, now);
        let queued = to.follow_up.map(|turn| tables.submit(host, turn, usize::MAX));
        Ok(Moved::Done(queued.and_then(Submitted::into_lease)))
    }

    async fn extend_execution(&self, host: &Host, no: i64, lease_number: i64) -> Stored<bool> {
        let Tables { ledger, clock, .. } = &mut *self.0.lock();
        let is_held = |_: &_| ledger.executions[&no].row.lease_number == lease_number;
        let due_at = ledger.open.get_mut(&no).filter(is_held);
        Ok(due_at.map(|due_at| *due_at = later(clock.now(), host.lease)).is_some())
    }

    async fn pending_approvals(&self, owner: &Owner) -> Stored<usize> {
        let Tables { ledger, clock, .. } = &*self.0.lock();
        let is_pending = |row: &ExecutionRow| {
            row.status == Some(ApprovalStatus::Pending) && row.expires_at > clock.now()
        };
        Ok(ledger.unsettled().filter(|held| held.owner == *owner && is_pending(&held.row)).count())
    }

    async fn approvals(&self, query: ApprovalFilter<'_>) -> Stored<Vec<ExecutionRow>> {
        let Tables { ledger, clock, .. } = &*self.0.lock();
        let ApprovalFilter { reader, may_decide, .. } = query;
        let rows = (ledger.executions.range(..query.before).rev())
            .filter(|(_, held)| held.row.status.is_some() && held.owner.tenant == reader.tenant)
            .filter(|(_, held)| {
                held.owner == *reader || may_decide.is_some_and(|it| it(&held.types))
            })
            .map(|(_, held)| ledger.row(held, clock.now()))
            .filter(|row| query.status.is_none() || row.effective_status() == query.status);
        Ok(rows.take(query.limit).collect())
    }

    async fn append_audit(&self, rows: Vec<AuditRow>) -> Stored<()> {
        let Tables { ledger, clock, .. } = &mut *self.0.lock();
        ledger.add_audit(rows, clock.now());
        Ok(())
    }

    async fn audit(
        &self,
        tenant: Option<&str>,
        filter: &AuditFilter,
        after: i64,
        limit: usize,
    ) -> Stored<Vec<(i64, AuditLine)>> {
        let fits = |wanted: &Option<String>, is: Option<&String>| {
            wanted.is_none() || wanted.as_ref() == is
        };
        let tables = self.0.lock();
        let rows = tables.ledger.audit.iter().filter(|(no, _, row)| {
            (after == 0 || if filter.is_newest_first { *no < after } else { *no > after })
                && row.owner.tenant.as_deref() == tenant
                && fits(&filter.actor, Some(&row.owner.actor))
                && fits(&filter.capability_id, row.line.capability_id.as_ref())
                && fits(&filter.execution_id, Some(&row.line.execution_id))
        });
        let rows = rows.map(|(no, _, row)| (*no, row.line.clone()));
        Ok(match filter.is_newest_first {
            true => rows.rev().take(limit).collect(),
            false => rows.take(limit).collect(),
        })
    }
}
