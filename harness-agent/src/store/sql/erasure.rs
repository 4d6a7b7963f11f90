//! Deleting a session, and all that only it held.
//!
//! One transaction makes the session go. Its log and its turns follow in steps of a bounded size,
//! so that a large one neither holds up other writers nor needs much room on the disk. A small one
//! needs only the first transaction.

use std::time::Duration;

use super::{
    Sql,
    database::{Connection, Database, Lock, Row, Statement, millis, sql},
    governance, holds, inbox,
};
use crate::store::*;

const ROWS_PER_STEP: usize = 512;
/// A step takes at least one entry, however large.
const BYTES_PER_STEP: u64 = 2 << 20;
/// An erasure that has taken no step for this long has lost its host.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// A deleted session that may have rows to remove.
#[derive(Clone)]
pub(super) struct Erasure {
    session: SessionNo,
    owner: String,
}

impl<D: Database> Sql<D> {
    /// A failure is only logged, since the session is gone, and a later try goes on from there.
    pub(super) async fn finish(&self, mut erasure: Option<Erasure>) {
        while let Some(next) = erasure {
            erasure = self.0.erase(|db| Box::pin(step(db, next))).await.unwrap_or_else(postpone);
        }
    }

    /// Goes on with the erasures that have taken no step for `age`. Two hosts may work on one.
    pub(super) async fn resume_erasures(&self, age: Duration) {
        let left = "SELECT session, owner FROM harness_erasures WHERE updated_at <= @now - $1";
        let erasure = |mut row: Row| Ok(Erasure { session: row.integer()?, owner: row.text()? });
        for erasure in self.rows(sql!(left, millis(age)), erasure).await.unwrap_or_else(postpone) {
            self.finish(Some(erasure)).await;
        }
    }

    /// Removes what earlier deletes have left, in the tables and in the database's own logs.
    pub(super) async fn tidy(&self) {
        self.resume_erasures(ABANDONED_AFTER).await;
        self.0.scrub().await;
    }
}

fn postpone<Nothing: Default>(error: StoreError) -> Nothing {
    tracing::warn!("rows of deleted sessions stay in the database for now: {error}");
    Nothing::default()
}

/// Makes the session go, and gives what is left to do.
pub(super) async fn begin(db: &mut dyn Connection, session: SessionNo) -> Stored<Option<Erasure>> {
    let remove = "DELETE FROM harness_sessions WHERE no = $1 RETURNING tenant || actor";
    let Some(mut removed) = db.first(sql!(remove, session)).await? else { return Ok(None) };
    db.all(sql!("DELETE FROM harness_turns WHERE session = $1 AND outcome IS NULL", session))
        .await?;
    db.all(sql!(inbox::REMOVE_DRAFTS, session)).await?;
    db.all(governance::forget_session(session)).await?;
    db.all(holds::let_lapse(session)).await?;
    step(db, Erasure { session, owner: removed.text()? }).await
}

async fn step(db: &mut dyn Connection, erasure: Erasure) -> Stored<Option<Erasure>> {
    let Erasure { session, owner } = erasure;
    db.lock(Lock::Erasing(owner.clone())).await?;
    const TURNS: &str = "SELECT position FROM harness_turns WHERE session = $1 LIMIT $2";
    let remove = format!("DELETE FROM harness_turns WHERE position IN ({TURNS})");
    db.all(sql!(remove, session, ROWS_PER_STEP)).await?;
    let has_turns = db.first(sql!(TURNS, session, 1_i64)).await?.is_some();
    let needed = "SELECT COALESCE(MAX(through), 0) FROM harness_forks WHERE source = $1";
    let needed = db.one(sql!(needed, session)).await?.unsigned()?;
    let has_entries = remove_entries(db, session, needed).await?;

    let next = match needed {
        _ if has_turns || has_entries => Some(session),
        0 => unlink(db, session).await?,
        _ => None,
    };
    db.all(sql!("DELETE FROM harness_erasures WHERE session = $1", session)).await?;
    if let Some(next) = next {
        let note = "INSERT INTO harness_erasures VALUES ($1, $2, @now) ON CONFLICT DO NOTHING";
        db.all(sql!(note, next, &owner)).await?;
    }
    Ok(next.map(|session| Erasure { session, owner }))
}

/// Removes the last of the entries after `needed`, and says whether there may be more.
async fn remove_entries(db: &mut dyn Connection, session: SessionNo, needed: u64) -> Stored<bool> {
    // The head of `lists` says how `IN ($1, $1)` keeps PostgreSQL to one run of an index.
    let last = "SELECT seq, octet_length(body) + part_bytes FROM harness_events \
        WHERE session IN ($1, $1) AND seq > $2 ORDER BY session DESC, seq DESC LIMIT $3";
    let mut last = db.all(sql!(last, session, needed, ROWS_PER_STEP)).await?;
    let (mut first, mut count, mut bytes) = (u64::MAX, 0, 0);
    for row in &mut last {
        let (seq, size) = (row.unsigned()?, row.unsigned()?);
        if count > 0 && bytes + size > BYTES_PER_STEP {
            break;
        }
        (first, count, bytes) = (seq, count + 1, bytes + size);
    }
    let remove = "DELETE FROM harness_events WHERE session = $1 AND seq >= $2 RETURNING part";
    for mut entry in db.all(sql!(remove, session, first)).await? {
        if let Some(part) = entry.optional_text()? {
            db.all(release(part)).await?;
        }
    }
    Ok(count < last.len() || count == ROWS_PER_STEP)
}

/// Removes `part` and those before it, back to one that an entry or another part still names.
fn release(part: String) -> Statement {
    // Not `NOT EXISTS`, for which PostgreSQL reads the whole table if a few parts are common in it.
    const UNNAMED: &str = "p.hash IS DISTINCT FROM \
        (SELECT MIN(part) FROM harness_events WHERE part >= p.hash)";
    const FOLLOWERS: &str = "SELECT 1 FROM harness_parts WHERE parent = p.hash";
    let release = format!(
        "WITH RECURSIVE unheld (hash, parent) AS ( \
            SELECT hash, parent FROM harness_parts p \
                WHERE hash = $1 AND {UNNAMED} AND NOT EXISTS ({FOLLOWERS}) \
            UNION SELECT p.hash, p.parent FROM unheld JOIN harness_parts p ON p.hash = unheld.parent \
                WHERE {UNNAMED} AND NOT EXISTS ({FOLLOWERS} AND hash <> unheld.hash)) \
         DELETE FROM harness_parts WHERE hash IN (SELECT hash FROM unheld)"
    );
    sql!(release, part)
}

/// Lets go of a fork's source, and gives that if it has been deleted too.
async fn unlink(db: &mut dyn Connection, fork: SessionNo) -> Stored<Option<SessionNo>> {
    let unlink = "DELETE FROM harness_forks WHERE session = $1 RETURNING source";
    let Some(mut link) = db.first(sql!(unlink, fork)).await? else { return Ok(None) };
    let source = link.integer()?;
    let exists = db.first(sql!("SELECT 1 FROM harness_sessions WHERE no = $1", source)).await?;
    Ok(exists.is_none().then_some(source))
}
