//! Who holds which attachment. Whoever adds a reservation or retires a key locks the key's row.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::{
    Sql,
    database::{Cell, Connection, Database, Lock, Statement, insert, millis, sql},
    inbox::name,
};
use crate::store::*;

const LAPSE: &str = "UPDATE harness_holds SET session = NULL, expires_at = 0";
const RESERVED: &str = "ticket = $1 AND expires_at > @now";

#[async_trait]
impl<D: Database> Holds for Sql<D> {
    async fn reserve(&self, reservation: Reservation) -> Stored<Vec<(String, String)>> {
        self.0.write(|db| Box::pin(reserve(db, reservation))).await
    }

    async fn redeem(&self, ticket: String, session: Option<SessionNo>) -> Stored<bool> {
        self.0.erase(move |db| Box::pin(redeem(db, ticket, session))).await
    }

    async fn held(&self, session: SessionNo, hash: &str) -> Stored<Option<String>> {
        let find = "SELECT key FROM harness_holds WHERE session = $1 AND hash = $2 LIMIT 1";
        self.row(sql!(find, session, hash), |mut row| row.text()).await
    }

    async fn lapsed(&self, limit: usize) -> Stored<Vec<String>> {
        let lapsed = "SELECT key FROM harness_holds WHERE expires_at <= @now LIMIT $1";
        self.rows(sql!(lapsed, limit), |mut row| row.text()).await
    }

    async fn retire(&self, key: String) -> Stored<bool> {
        self.0.erase(|db| Box::pin(retire(db, key))).await
    }

    async fn forget(&self, key: String) -> Stored<()> {
        self.0.erase(|db| Box::pin(forget(db, key))).await
    }

    async fn put_bytes(&self, key: &str, data: &[u8]) -> Stored<()> {
        let put = "INSERT INTO harness_attachment_bytes VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.changes(sql!(put, key, data)).await.map(drop)
    }

    async fn bytes(&self, key: &str) -> Stored<Option<Vec<u8>>> {
        let find = "SELECT data FROM harness_attachment_bytes WHERE key = $1";
        self.row(sql!(find, key), |mut row| row.bytes()).await
    }

    async fn delete_bytes(&self, key: &str) -> Stored<()> {
        let delete = sql!("DELETE FROM harness_attachment_bytes WHERE key = $1", key);
        self.0.erase(|db| db.all(delete)).await.map(drop)
    }
}

async fn reserve(db: &mut dyn Connection, new: Reservation) -> Stored<Vec<(String, String)>> {
    let mut unwritten = Vec::new();
    for (hash, fresh) in new.keys {
        let find = "INSERT INTO harness_attachments VALUES ($1, $2, $3) \
            ON CONFLICT (tenant, hash) DO UPDATE SET tenant = excluded.tenant RETURNING key";
        let key = db.one(sql!(find, fresh, name(&new.tenant), &hash)).await?.text()?;
        let hold = "INSERT INTO harness_holds VALUES ($1, $2, $3, NULL, @now + $4)";
        db.all(sql!(hold, &key, &new.ticket, &hash, millis(new.lapses_in))).await?;
        let held = "SELECT 1 FROM harness_holds WHERE key = $1 AND expires_at IS NULL LIMIT 1";
        if db.first(sql!(held, &key)).await?.is_none() {
            unwritten.push((hash, key));
        }
    }
    Ok(unwritten)
}

async fn redeem(db: &mut dyn Connection, ticket: String, to: Option<SessionNo>) -> Stored<bool> {
    if let Some(session) = to {
        db.lock(Lock::SessionExists(session)).await?;
        if db.first(sql!("SELECT 1 FROM harness_sessions WHERE no = $1", session)).await?.is_some()
        {
            return db.all(take(ticket, session)).await.map(|_| true);
        }
    }
    db.all(sql!(format!("{LAPSE} WHERE {RESERVED}"), ticket)).await.map(|_| false)
}

/// The caller keeps the session from being deleted meanwhile.
pub(super) fn take(ticket: String, session: SessionNo) -> Statement {
    let take = format!("UPDATE harness_holds SET session = $2, expires_at = NULL WHERE {RESERVED}");
    sql!(take, ticket, session)
}

pub(super) fn let_lapse(session: SessionNo) -> Statement {
    sql!(format!("{LAPSE} WHERE session = $1"), session)
}

/// Gives a fork those of its source's holds that have these hashes.
pub(super) async fn copy(
    db: &mut dyn Connection,
    (from, to): (SessionNo, SessionNo),
    mut hashes: BTreeSet<String>,
) -> Stored<()> {
    if hashes.is_empty() {
        return Ok(());
    }
    let mut copies = Vec::<[Cell; 4]>::new();
    for mut row in
        db.all(sql!("SELECT key, hash FROM harness_holds WHERE session = $1", from)).await?
    {
        let (key, hash) = (row.text()?, row.text()?);
        if hashes.remove(&hash) {
            copies.push([key.into(), format!("fork {to}").into(), hash.into(), to.into()]);
        }
    }
    insert(db, "harness_holds (key, ticket, hash, session)", copies, "").await
}

async fn retire(db: &mut dyn Connection, key: String) -> Stored<bool> {
    db.all(sql!("SELECT 1 FROM harness_attachments WHERE key = $1 @locked", &key)).await?;
    let live = "SELECT 1 FROM harness_holds \
        WHERE key = $1 AND (expires_at IS NULL OR expires_at > @now) LIMIT 1";
    let is_unheld = db.first(sql!(live, &key)).await?.is_none();
    let change = match is_unheld {
        true => "UPDATE harness_attachments SET hash = NULL WHERE key = $1",
        // It looks again, since the last live hold may have lapsed just now, and must then stay.
        false => {
            "DELETE FROM harness_holds WHERE key = $1 AND expires_at <= @now AND EXISTS \
                (SELECT 1 FROM harness_holds \
                 WHERE key = $1 AND (expires_at IS NULL OR expires_at > @now))"
        }
    };
    db.all(sql!(change, key)).await.map(|_| is_unheld)
}

async fn forget(db: &mut dyn Connection, key: String) -> Stored<()> {
    db.all(sql!("DELETE FROM harness_attachments WHERE key = $1", &key)).await?;
    db.all(sql!("DELETE FROM harness_holds WHERE key = $1", key)).await.map(drop)
}
