use std::time::Duration;

use async_trait::async_trait;

use super::{
    Sql,
    database::{Connection, Database, Lock, millis, sql},
    delete,
};
use crate::{json, store::*};

/// No index serves it, since one on `updated_at` would tax every append. A pass reads the table once.
const IDLE: &str = "SELECT no FROM harness_sessions s WHERE updated_at <= @now - $1 \
    AND NOT EXISTS (SELECT 1 FROM harness_turns WHERE session = s.no AND outcome IS NULL) \
    AND NOT EXISTS (SELECT 1 FROM harness_approvals WHERE session = s.no AND due_at IS NOT NULL)";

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
        self.0.write(move |db| Box::pin(delete_if_idle(db, session, age))).await
    }

    async fn prune(&self, rows: Prunable, age: Duration, limit: usize) -> Stored<usize> {
        let prune = match rows {
            Prunable::SettledApprovals => sql!(
                "DELETE FROM harness_approvals WHERE no IN (SELECT no FROM harness_approvals \
                    WHERE settled_at <= @now - $1 LIMIT $2 @unless_locked) RETURNING 1",
                millis(age),
                limit,
            ),
            // Numbers rise with time, so only the first rows can be old.
            Prunable::Audit => sql!(
                "DELETE FROM harness_audit WHERE stored_at <= @now - $1 AND no IN \
                    (SELECT no FROM harness_audit ORDER BY no LIMIT $2 @unless_locked) RETURNING 1",
                millis(age),
                limit,
            ),
            Prunable::Values(namespace) => sql!(
                "DELETE FROM harness_values WHERE namespace = $3 AND key IN \
                    (SELECT key FROM harness_values WHERE namespace = $3 \
                     AND updated_at <= @now - $1 LIMIT $2 @unless_locked) RETURNING 1",
                millis(age),
                limit,
                json::encode(&namespace),
            ),
        };
        Ok(self.0.write(|db| db.all(prune)).await?.len())
    }

    async fn scrub(&self) {
        self.0.scrub().await;
    }
}

async fn delete_if_idle(db: &mut dyn Connection, no: SessionNo, age: Duration) -> Stored<bool> {
    db.lock(Lock::Session(no)).await?;
    let is_idle = db.first(sql!(format!("{IDLE} AND no = $2"), millis(age), no)).await?.is_some();
    if is_idle {
        delete(db, no).await?;
    }
    Ok(is_idle)
}
