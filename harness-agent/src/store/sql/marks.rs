//! One look at many sessions.

use super::database::{Row, Statement, sql};
use crate::{
    json,
    store::{Host, Mark, SessionNo, Stored},
};

/// It gives a row if any session [is due](Mark::is_due).
pub(super) const ANY_DUE: &str = "SELECT 1 FROM harness_sessions WHERE lease_expires_at <= @now \
        AND no IN (SELECT session FROM harness_turns WHERE outcome IS NULL) \
    UNION ALL SELECT 1 FROM harness_executions WHERE due_at <= @now LIMIT 1";

pub(super) fn of(host: &Host, sessions: &[SessionNo]) -> Statement {
    sql!(
        "SELECT s.no, s.last_seq, \
            (SELECT COALESCE(MAX(through), 0) FROM harness_drafts \
                WHERE session = s.no AND after_seq = s.last_seq), \
            s.lease_number, COUNT(t.position), COALESCE(MAX(t.position), 0), \
            CASE WHEN (COUNT(t.position) > 0 AND s.lease_expires_at <= @now) \
                OR s.no IN (SELECT session FROM harness_executions WHERE due_at <= @now) \
                THEN 1 ELSE 0 END, \
            CASE WHEN s.lease_holder = $2 THEN 1 ELSE 0 END \
         FROM harness_sessions s \
         LEFT JOIN harness_turns t ON t.session = s.no AND t.outcome IS NULL \
         WHERE s.no IN @list GROUP BY s.no",
        json::encode(&sessions),
        &host.id,
    )
}

pub(super) fn row(mut row: Row) -> Stored<(SessionNo, Mark)> {
    let session = row.integer()?;
    let mark = Mark {
        last_seq: row.unsigned()?,
        drafted: row.unsigned()? as usize,
        lease_number: row.integer()?,
        inbox: (row.unsigned()? as usize, row.integer()?),
        is_due: row.flag()?,
        is_held: row.flag()?,
    };
    Ok((session, mark))
}
