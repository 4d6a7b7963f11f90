//! Which browsers are signed in, and as whom.

use std::time::{SystemTime, UNIX_EPOCH};

use super::{Database, Desk, database::with_pool};

pub(crate) const SIGN_IN_SECONDS: i64 = 24 * 60 * 60;

impl Database {
    /// Gives the id of a new sign-in, and clears away those that have expired.
    pub(crate) async fn sign_in(&self, user_id: &str) -> sqlx::Result<String> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).expect("the operating system has a source of randomness");
        let id = hex::encode(random);
        with_pool!(self, |pool| {
            let sweep = sqlx::query("DELETE FROM sign_ins WHERE expires_at <= $1");
            sweep.bind(now()).execute(pool).await?;
            let insert = sqlx::query("INSERT INTO sign_ins VALUES ($1, $2, $3)");
            insert.bind(&id).bind(user_id).bind(now() + SIGN_IN_SECONDS).execute(pool).await?;
        });
        Ok(id)
    }

    pub(crate) async fn desk_by_sign_in(&self, id: &str) -> sqlx::Result<Option<Desk>> {
        let sql = "SELECT user_id FROM sign_ins WHERE id = $1 AND expires_at > $2";
        let user_id: Option<String> = with_pool!(self, |pool| {
            sqlx::query_scalar(sql).bind(id).bind(now()).fetch_optional(pool).await?
        });
        match user_id {
            Some(user_id) => self.desk(&user_id).await,
            None => Ok(None),
        }
    }

    pub(crate) async fn sign_out(&self, id: &str) -> sqlx::Result<()> {
        let sql = "DELETE FROM sign_ins WHERE id = $1";
        with_pool!(self, |pool| sqlx::query(sql).bind(id).execute(pool).await.map(drop))
    }
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed()
}
