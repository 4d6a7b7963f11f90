//! The lists that are read in pages. A page costs the same however large its table is.
//!
//! Each query reads one run of one index. PostgreSQL would rather walk the primary key whenever its
//! statistics suggest that a match comes soon, and then reads the whole table for one that does
//! not. So the index's first column is compared by `IN ($1, $1)`, which it does not take for a
//! constant, and is named in `ORDER BY`. No other index has that order.

use std::collections::BTreeSet;

use super::{
    Sql,
    database::{Database, Row, Statement, sql},
    governance::{execution_row, list},
    inbox::{actor, name, tenant},
};
use crate::{
    json,
    record::ApprovalStatus::{self, Approved, Consumed, Expired, Pending, Rejected},
    store::*,
};

/// As much of an audit record's execution id as its index has.
const CALL: &str = "substr(execution_id, 2, 13)";

pub(super) fn sessions(owner: &Owner, before: SessionNo, limit: usize) -> Statement {
    sql!(
        "SELECT no, id, created_at, updated_at, last_seq, title FROM harness_sessions \
         WHERE tenant IN ($1, $1) AND actor = $2 AND no < $3 \
         ORDER BY tenant DESC, no DESC LIMIT $4",
        tenant(owner),
        actor(owner),
        before,
        limit,
    )
}

/// Merges the reader's own approvals with those of each set of types that it may decide.
pub(super) async fn approvals(
    store: &Sql<impl Database>,
    query: ApprovalFilter<'_>,
) -> Stored<Vec<ExecutionRow>> {
    let ApprovalFilter { reader, may_decide, status, mut before, limit } = query;
    let mut runs = vec![("actor", actor(reader))];
    if let Some(may_decide) = may_decide {
        for types in store.rows(sets_of_types(reader), |mut row| row.text()).await? {
            // A long set is there as its hash.
            if json::decode(&types).ok().is_none_or(|types| may_decide(&types)) {
                runs.push(("types", types));
            }
        }
    }
    let mut found = Vec::new();
    // It goes round again only if an approval has changed its status between the two reads.
    loop {
        let (wanted, mut numbers) = (limit - found.len(), BTreeSet::new());
        for (column, value) in &runs {
            let newest = sql!(newest_of_run(column, status), tenant(reader), value, before, wanted);
            numbers.extend(store.rows(newest, |mut row| row.integer()).await?);
        }
        let numbers = Vec::from_iter(numbers.into_iter().rev().take(wanted));
        let Some(&last) = numbers.last() else { return Ok(found) };
        let page = sql!(list("no IN @list ORDER BY no DESC"), json::encode(&numbers));
        let fits = |row: &ExecutionRow| {
            row.status.is_some() && (status.is_none() || row.effective_status() == status)
        };
        found.extend(store.rows(page, execution_row).await?.into_iter().filter(fits));
        if found.len() == limit || numbers.len() < wanted {
            return Ok(found);
        }
        before = last;
    }
}

/// Each set that the tenant's approvals have. It jumps from one to the next in the index.
fn sets_of_types(reader: &Owner) -> Statement {
    let next = |after| {
        format!(
            "SELECT (SELECT types FROM harness_executions \
                WHERE tenant = $1 AND status <> 'none' AND types > {after} ORDER BY types LIMIT 1)"
        )
    };
    let sets = format!(
        "WITH RECURSIVE sets (known) AS ({} UNION ALL {} FROM sets WHERE known IS NOT NULL) \
         SELECT known FROM sets WHERE known IS NOT NULL",
        next("''"),
        next("known"),
    );
    sql!(sets, tenant(reader))
}

/// The numbers of the newest `$4` approvals of each wanted status, in the tenant `$1`, that have `$2`
/// in `column` and come before `$3`.
fn newest_of_run(column: &str, wanted: Option<ApprovalStatus>) -> String {
    let newest = |status: ApprovalStatus, condition: &str| {
        format!(
            "SELECT no FROM (SELECT no FROM harness_executions \
                WHERE tenant IN ($1, $1) AND {column} = $2 AND no < $3 \
                    AND status <> 'none' AND status = '{status}' {condition} \
                ORDER BY tenant DESC, no DESC LIMIT $4) AS newest"
        )
    };
    match wanted {
        None => [Pending, Approved, Rejected, Expired, Consumed]
            .map(|status| newest(status, ""))
            .join(" UNION ALL "),
        Some(Pending) => newest(Pending, "AND expires_at > @now"),
        // Few are due, since hosts see to those at once, whereas any number may be pending.
        Some(Expired) => format!(
            "WITH due AS MATERIALIZED \
                (SELECT no, tenant, {column}, status FROM harness_executions WHERE due_at <= @now) \
             SELECT no FROM due \
                WHERE tenant = $1 AND {column} = $2 AND no < $3 AND status = 'pending' \
             UNION ALL {}",
            newest(Expired, "")
        ),
        Some(status) => newest(status, ""),
    }
}

pub(super) async fn audit(
    store: &Sql<impl Database>,
    tenant: Option<&str>,
    filter: &AuditFilter,
    after: i64,
    limit: usize,
) -> Stored<Vec<(i64, AuditLine)>> {
    // A record is numbered before it commits, so a lower one can still be on its way. A cursor
    // that passed it would never come back for it.
    let last = sql!("SELECT (SELECT COALESCE(MAX(no), 0) FROM harness_audit) @after_audit_writers");
    let last = store.row(last, |mut row| row.integer()).await?.unwrap_or(0);
    // With a bound on each side, PostgreSQL would take the range for a narrow one, and sort it.
    let (beyond, order, place) = match filter.is_newest_first {
        true if after == 0 || after > last => ("<=", "DESC", last),
        true => ("<", "DESC", after),
        false => (">", "ASC", after),
    };

    let tenant = name(&tenant);
    let capability = filter.capability_id.as_ref().map(json::encode);
    let (key, value) = match (filter.actor.as_ref().map(name), capability) {
        (Some(actor), Some(capability)) => ("(actor || capability)", actor + &capability),
        (Some(actor), None) => ("actor", actor),
        (None, Some(capability)) => ("capability", capability),
        (None, None) => ("tenant", tenant.clone()),
    };
    let (run, first_column) = match (&filter.execution_id, key) {
        // A call has few records. The rest is compared in a form that no other index has.
        (Some(_), _) => {
            let rest = format!("execution_id = $5 AND tenant || '' = $1 AND {key} || '' = $4");
            (format!("{CALL} IN (substr($5, 2, 13), substr($5, 2, 13)) AND {rest}"), CALL)
        }
        (None, "tenant") => ("tenant IN ($1, $1)".to_owned(), key),
        (None, _) => (format!("{key} IN ($4, $4) AND tenant = $1"), key),
    };
    let page = format!(
        "SELECT no, capability, execution_id, body FROM harness_audit \
         WHERE no {beyond} $2 AND {run} ORDER BY {first_column} {order}, no {order} LIMIT $3"
    );
    let execution = filter.execution_id.as_ref().map(json::encode);
    let mut page =
        store.rows(sql!(page, tenant, place, limit, value, execution), audit_row).await?;
    page.retain(|(no, _)| *no <= last);
    Ok(page)
}

fn audit_row(mut row: Row) -> Stored<(i64, AuditLine)> {
    let (no, capability) = (row.integer()?, row.optional_text()?);
    let capability_id = capability.as_deref().map(json::decode).transpose()?;
    let execution_id = json::decode(&row.text()?)?;
    Ok((no, AuditLine { capability_id, execution_id, body: row.text()? }))
}

#[cfg(test)]
#[cfg(feature = "sqlite")]
mod tests;
