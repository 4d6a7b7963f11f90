use std::time::Duration;

use async_trait::async_trait;

use super::{
    Sql,
    database::{Connection, Database, Lock, millis, sql},
    erasure::{self, Erasure},
};
use crate::store::*;

/// No index serves it, since one on `updated_at` would tax every append. A pass reads the table once.
const IDLE: &str = "SELECT no FROM harness_sessions s WHERE updated_at <= @now - $1 \
    AND NOT EXISTS (SELECT 1 FROM harness_turns WHERE session = s.no AND outcome IS NULL) \
    AND NOT EXISTS (SELECT 1 FROM harness_executions WHERE session = s.no AND due_at IS NOT NULL)";

#[async_trait]
impl<D: Database> Pruning for Sql<D> {
    async fn idle_sessions(
        &self,
        age: Duration,
        after: SessionNo,
        limit: usize,
    ) -> Stored<Vec<SessionNo>> {
        let page = format!("{IDLE} AND no > $2 ORDER BY no LIMIT $3");
        self.rows(sql!(page, millis(age), after, limit), |mut row| row.integer()).await
    }

    async fn delete_if_idle(&self, session: SessionNo, age: Duration) -> Stored<bool> {
        let begun = self.0.erase(move |db| Box::pin(erase_if_idle(db, session, age))).await?;
        let Some(erasure) = begun else { return Ok(false) };
        self.finish(erasure).await;
        Ok(true)
    }

    async fn prune(&self, rows: Prunable, age: Duration, limit: usize) -> Stored<usize> {
        const OLD: &str = "SELECT no FROM harness_executions WHERE settled_at <= @now - $1";
        let delete = |which| {
            format!(
                "DELETE FROM harness_executions WHERE no IN ({OLD} AND {which} LIMIT $2 @unless_locked)"
            )
        };
        // A keyed approval is two things to keep, and goes only with the later of them.
        let strip = |what| {
            format!(
                "UPDATE harness_executions SET {what} WHERE no IN \
                ({OLD} AND key IS NOT NULL AND status <> 'none' LIMIT $2 @unless_locked)"
            )
        };
        let statements = match rows {
            Prunable::Approvals => {
                vec![delete("key IS NULL"), strip("status = 'none', payload = NULL")]
            }
            Prunable::Keys => {
                vec![delete("key IS NOT NULL AND status = 'none'"), strip("key = NULL")]
            }
            // Numbers rise with time, so only the first rows can be old.
            Prunable::Audit => vec![
                "DELETE FROM harness_audit WHERE stored_at <= @now - $1 AND no IN \
                    (SELECT no FROM harness_audit ORDER BY no LIMIT $2 @unless_locked)"
                    .to_owned(),
            ],
        };
        let mut pruned = 0;
        for statement in statements {
            let prune = sql!(statement + " RETURNING 1", millis(age), limit - pruned);
            pruned += self.0.erase(|db| db.all(prune)).await?.len();
        }
        Ok(pruned)
    }

    async fn scrub(&self) {
        self.tidy().await;
    }
}

/// `None` if the session has come to life, and otherwise what is left to do.
async fn erase_if_idle(
    db: &mut dyn Connection,
    no: SessionNo,
    age: Duration,
) -> Stored<Option<Option<Erasure>>> {
    db.lock(Lock::Session(no)).await?;
    match db.first(sql!(format!("{IDLE} AND no = $2"), millis(age), no)).await? {
        Some(_) => erasure::begin(db, no).await.map(Some),
        None => Ok(None),
    }
}
