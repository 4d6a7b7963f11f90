//! The store in SQL, apart from what is particular to one database.

mod database;
mod erasure;
mod governance;
mod holds;
mod inbox;
mod lists;
mod log;
mod marks;
#[cfg(feature = "postgres")]
mod postgres;
mod pruning;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(test)]
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod tests;
mod upgrade;
mod values;

use async_trait::async_trait;
use tokio::sync::broadcast;

#[cfg(feature = "postgres")]
pub(super) use self::postgres::Postgres;
#[cfg(feature = "sqlite")]
pub(super) use self::sqlite::Sqlite;
use self::{
    database::{Database, Row, Statement, sql},
    inbox::{actor, name, tenant},
};
use super::backend::*;
use crate::json;

pub(super) struct Sql<D>(pub(super) D);

impl<D: Database> Sql<D> {
    /// Finishes the deletes that a crash has cut short.
    pub(super) async fn open(database: D) -> Self {
        let store = Self(database);
        store.resume_erasures(std::time::Duration::ZERO).await;
        store
    }

    async fn rows<T>(&self, query: Statement, decode: fn(Row) -> Stored<T>) -> Stored<Vec<T>> {
        self.0.read(query).await?.into_iter().map(decode).collect()
    }

    async fn row<T>(&self, query: Statement, decode: fn(Row) -> Stored<T>) -> Stored<Option<T>> {
        Ok(self.rows(query, decode).await?.pop())
    }

    /// Whether a write with a `RETURNING` clause touched a row.
    async fn changes(&self, write: Statement) -> Stored<bool> {
        Ok(self.0.write(|db| db.first(write)).await?.is_some())
    }
}

#[async_trait]
impl<D: Database> Backend for Sql<D> {
    async fn submit(&self, host: &Host, turn: NewTurn, max_queued: usize) -> Stored<Submitted> {
        if let Some(claimed) = self.0.submit_at_once(host, &turn).await? {
            return Ok(claimed);
        }
        let (host, joins) = (host.clone(), matches!(turn.kind, TurnKind::Steer | TurnKind::Note));
        let submitted =
            self.0.write(move |db| Box::pin(inbox::submit(db, host, turn, max_queued))).await?;
        if joins {
            self.hint(Hint::Flagged);
        }
        Ok(submitted)
    }

    async fn turn(&self, owner: &Owner, invocation_id: &str) -> Stored<Option<TurnRow>> {
        self.row(inbox::find_turn(owner, invocation_id), inbox::turn_row).await
    }

    async fn cancel(
        &self,
        owner: &Owner,
        invocation_id: &str,
        outcome: String,
    ) -> Stored<Option<TurnRow>> {
        let (owner, id) = (owner.clone(), invocation_id.to_owned());
        let turn = self.0.write(|db| Box::pin(inbox::cancel(db, owner, id, outcome))).await?;
        match &turn {
            Some(TurnRow { outcome: None, .. }) => self.hint(Hint::Flagged),
            Some(ended) => self.hint(Hint::Settled(ended.session)),
            None => {}
        }
        Ok(turn)
    }

    async fn flagged_turns(&self) -> Stored<Vec<(SessionNo, String, Flags)>> {
        let flagged = sql!(
            "SELECT session, turn_id, 1, 0, 0 FROM harness_turns \
                WHERE cancelled = 1 AND outcome IS NULL AND taken = 1 \
             UNION SELECT session, joins, 0, 1, 0 FROM harness_turns \
                WHERE joins IS NOT NULL AND joins <> '*' AND outcome IS NULL AND taken = 0 \
             UNION SELECT session, (SELECT turn_id FROM harness_turns \
                    WHERE session = note.session AND outcome IS NULL ORDER BY position LIMIT 1), \
                0, 0, 1 FROM harness_turns note WHERE joins = '*' AND outcome IS NULL AND taken = 0"
        );
        self.rows(flagged, |mut row| Ok((row.integer()?, row.text()?, inbox::flags(row)?))).await
    }

    async fn take_joiners(&self, session: SessionNo, turn_id: &str) -> Stored<Vec<Joiner>> {
        let turn_id = turn_id.to_owned();
        self.0.write(move |db| Box::pin(inbox::take_joiners(db, session, turn_id))).await
    }

    async fn acquire(&self, host: &Host, session: SessionNo) -> Stored<Option<SessionLease>> {
        let host = host.clone();
        self.0.write(move |db| Box::pin(inbox::acquire(db, host, session))).await
    }

    async fn renew(&self, host: &Host, sessions: Vec<SessionNo>) -> Stored<Vec<SessionNo>> {
        let host = host.clone();
        self.0.write(|db| Box::pin(inbox::renew(db, host, sessions))).await
    }

    async fn extend(&self, host: &Host, lease: SessionLease) -> Stored<bool> {
        self.changes(inbox::extend(host, lease)).await
    }

    async fn release(&self, lease: SessionLease) -> Stored<()> {
        self.0.write(move |db| Box::pin(inbox::release(db, lease))).await?;
        self.hint(Hint::Settled(lease.session));
        Ok(())
    }

    async fn leave(&self, lease: SessionLease) -> Stored<()> {
        self.changes(inbox::free(lease)).await?;
        self.hint(Hint::Settled(lease.session));
        Ok(())
    }

    async fn orphans(&self, limit: usize) -> Stored<Vec<SessionNo>> {
        let orphans = sql!(
            "SELECT no FROM harness_sessions WHERE lease_expires_at <= @now \
             AND no IN (SELECT session FROM harness_turns WHERE outcome IS NULL) LIMIT $1",
            limit,
        );
        self.rows(orphans, |mut row| row.integer()).await
    }

    async fn next(&self, host: &Host, lease: SessionLease) -> Stored<Option<Work>> {
        let host = host.clone();
        let work = self.0.write(move |db| Box::pin(inbox::next(db, host, lease))).await?;
        if work.is_none() {
            self.hint(Hint::Settled(lease.session));
        }
        Ok(work)
    }

    async fn append(&self, host: &Host, append: Append) -> Stored<Appended> {
        let (host, session) = (host.clone(), append.lease.session);
        let hint = if append.outcomes.is_empty() { Hint::Logged } else { Hint::Settled };
        let appended = match self.0.append_at_once(&host, &append).await? {
            Some(appended) => appended,
            None => self.0.write(|db| Box::pin(inbox::append(db, host, append))).await?,
        };
        self.hint(hint(session));
        Ok(appended)
    }

    async fn read(
        &self,
        session: SessionNo,
        after_seq: u64,
        limit: usize,
    ) -> Stored<Option<Vec<String>>> {
        self.read_lines(session, after_seq, after_seq.saturating_add(limit as u64)).await
    }

    async fn follow(
        &self,
        session: SessionNo,
        after_seq: u64,
        after_chunks: usize,
        limit: usize,
    ) -> Stored<Option<Ahead>> {
        self.read_ahead(session, (after_seq, after_chunks), after_seq.saturating_add(limit as u64))
            .await
    }

    async fn log_end(&self, session: SessionNo) -> Stored<Option<LogEnd>> {
        let end = sql!(
            "SELECT s.last_seq, s.checkpoint_seq, t.request FROM harness_sessions s \
             LEFT JOIN harness_turns t ON t.session = s.no AND t.joins = '*' AND t.outcome IS NULL \
             WHERE s.no = $1 ORDER BY t.position",
            session,
        );
        let decode = |mut row: Row| Ok((row.unsigned()?, row.unsigned()?, row.optional_text()?));
        let rows = self.rows(end, decode).await?;
        let Some(&(last_seq, summary_seq, _)) = rows.first() else { return Ok(None) };
        let notes = rows.into_iter().filter_map(|(.., note)| note).collect();
        Ok(Some(LogEnd { last_seq, summary_seq, notes }))
    }

    async fn marks(&self, host: &Host, sessions: Vec<SessionNo>) -> Stored<Vec<(SessionNo, Mark)>> {
        self.rows(marks::of(host, &sessions), marks::row).await
    }

    async fn version(&self) -> Stored<Option<i64>> {
        let Some(version) = self.0.data_version().await? else { return Ok(None) };
        // Time changes a mark without any write.
        Ok(self.0.read(sql!(marks::ANY_DUE)).await?.is_empty().then_some(version))
    }

    async fn session(&self, owner: &Owner, id: &str) -> Stored<Option<SessionRow>> {
        let find = sql!(
            "SELECT no, id, created_at, updated_at, last_seq, title FROM harness_sessions \
             WHERE tenant = $1 AND actor = $2 AND id = $3",
            tenant(owner),
            actor(owner),
            id,
        );
        self.row(find, session_row).await
    }

    async fn sessions(
        &self,
        owner: &Owner,
        before: SessionNo,
        limit: usize,
    ) -> Stored<Vec<SessionRow>> {
        self.rows(lists::sessions(owner, before, limit), session_row).await
    }

    async fn fork(&self, session: SessionNo, prefix: Prefix, new_id: String) -> Stored<bool> {
        self.0.write(move |db| Box::pin(log::fork(db, session, prefix, new_id))).await
    }

    async fn delete(&self, session: SessionNo) -> Stored<()> {
        let erasure = self.0.erase(move |db| Box::pin(erasure::begin(db, session))).await?;
        self.hint(Hint::Settled(session));
        self.finish(erasure).await;
        self.tidy().await;
        Ok(())
    }

    async fn get(&self, namespace: &str, key: &str) -> Stored<Option<Versioned>> {
        let find = sql!(
            "SELECT revision, value FROM harness_values WHERE namespace = $1 AND name = $2",
            json::encode(&namespace),
            json::encode(&key),
        );
        self.row(find, |mut row| Ok(Versioned { version: row.integer()?, value: row.text()? }))
            .await
    }

    async fn change(&self, change: ValueChange) -> Stored<bool> {
        match change.edit.value() {
            Some(_) => self.0.write(|db| Box::pin(values::change(db, change))).await?,
            None => self.0.erase(|db| Box::pin(values::change(db, change))).await?,
        }
    }

    async fn versions(&self, namespace: &str) -> Stored<Vec<(String, i64)>> {
        let all = "SELECT name, revision FROM harness_values WHERE namespace = $1";
        let decode = |mut row: Row| Ok((json::decode(&row.text()?)?, row.integer()?));
        self.rows(sql!(all, json::encode(&namespace)), decode).await
    }

    async fn counter(&self, namespace: &str, key: &str) -> Stored<i64> {
        let find = "SELECT total FROM harness_counters WHERE namespace = $1 AND name = $2";
        let total = self.row(sql!(find, name(&namespace), name(&key)), |mut row| row.integer());
        Ok(total.await?.unwrap_or(0))
    }

    async fn remove_counter(&self, namespace: &str, key: &str) -> Stored<()> {
        let remove = "DELETE FROM harness_counters WHERE namespace = $1 AND name = $2";
        self.changes(sql!(remove, name(&namespace), name(&key))).await.map(drop)
    }

    fn hint(&self, hint: Hint) {
        self.0.hint(hint);
    }

    fn hints(&self) -> Option<broadcast::Receiver<Hint>> {
        self.0.hints()
    }

    #[cfg(test)]
    async fn log_bytes(&self) -> Stored<usize> {
        let sum = sql!(
            "SELECT COALESCE(SUM(octet_length(body)), 0) FROM \
             (SELECT body FROM harness_events UNION ALL SELECT body FROM harness_parts) AS texts"
        );
        Ok(self.row(sum, |mut row| row.unsigned()).await?.unwrap_or(0) as usize)
    }

    async fn close(&self) {
        self.0.close().await;
    }
}

fn session_row(mut row: Row) -> Stored<SessionRow> {
    Ok(SessionRow {
        no: row.integer()?,
        id: row.text()?,
        created_at: row.time()?,
        updated_at: row.time()?,
        last_seq: row.unsigned()?,
        title: row.text()?,
    })
}
