use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::{Memory, Session, Tables};
use crate::store::*;

impl Tables {
    fn ago(&self, age: Duration) -> Timestamp {
        self.clock.now().checked_sub(age).unwrap_or(Timestamp::MIN)
    }

    fn is_idle(&self, session: &Session, age: Duration) -> bool {
        session.row.updated_at <= self.ago(age)
            && session.inbox.is_empty()
            && !self.ledger.has_unsettled(session.row.no)
    }
}

#[async_trait]
impl Pruning for Memory {
    async fn idle_sessions(
        &self,
        age: Duration,
        after: SessionNo,
        limit: usize,
    ) -> Stored<Vec<SessionNo>> {
        let tables = self.0.lock();
        let idle = tables.sessions.range(after + 1..).filter(|(_, it)| tables.is_idle(it, age));
        Ok(idle.map(|(no, _)| *no).take(limit).collect())
    }

    async fn delete_if_idle(&self, session: SessionNo, age: Duration) -> Stored<bool> {
        let mut tables = self.0.lock();
        let is_idle = tables.sessions.get(&session).is_some_and(|it| tables.is_idle(it, age));
        if is_idle {
            tables.delete(session);
        }
        Ok(is_idle)
    }

    async fn prune(&self, rows: Prunable, age: Duration, limit: usize) -> Stored<usize> {
        let mut tables = self.0.lock();
        let until = tables.ago(age);
        Ok(match rows {
            Prunable::Approvals => tables.ledger.prune_executions(false, until, limit),
            Prunable::Keys => tables.ledger.prune_executions(true, until, limit),
            Prunable::Audit => tables.ledger.prune_audit(until, limit),
        })
    }
}
