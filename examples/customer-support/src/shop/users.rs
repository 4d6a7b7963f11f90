//! Who works here.

use super::{Database, Desk, database::with_pool};

#[derive(Clone, Debug)]
pub(crate) struct User {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) job: Job,
    pub(crate) organisation_id: String,
    pub(crate) organisation: String,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Job {
    /// A contractor, and so not staff.
    Courier,
    Trainee,
    Agent,
    Manager,
    Operator,
}

impl Job {
    fn parse(name: &str) -> sqlx::Result<Self> {
        match name {
            "courier" => Ok(Self::Courier),
            "trainee" => Ok(Self::Trainee),
            "agent" => Ok(Self::Agent),
            "manager" => Ok(Self::Manager),
            "operator" => Ok(Self::Operator),
            _ => Err(sqlx::Error::Decode(format!("`{name}` is not a job").into())),
        }
    }
}

impl Database {
    /// The desk of the user with this id.
    pub async fn desk(&self, user_id: &str) -> sqlx::Result<Option<Desk>> {
        let user = self.find_users(Some(user_id), None).await?.pop();
        Ok(user.map(|user| Desk { database: self.clone(), user }))
    }

    pub(crate) async fn desk_by_token(&self, token: &str) -> sqlx::Result<Option<Desk>> {
        let user = self.find_users(None, Some(token)).await?.pop();
        Ok(user.map(|user| Desk { database: self.clone(), user }))
    }

    pub(crate) async fn users(&self) -> sqlx::Result<Vec<User>> {
        self.find_users(None, None).await
    }

    async fn find_users(&self, id: Option<&str>, token: Option<&str>) -> sqlx::Result<Vec<User>> {
        let sql = "SELECT u.id, u.name, u.job, o.id, o.name
            FROM users u JOIN organisations o ON o.id = u.organisation_id
            WHERE ($1 IS NULL OR u.id = $1) AND ($2 IS NULL OR u.token = $2)
            ORDER BY o.id, u.job, u.id";
        let rows: Vec<(_, _, String, _, _)> = with_pool!(self, |pool| sqlx::query_as(sql)
            .bind(id)
            .bind(token)
            .fetch_all(pool)
            .await)?;
        rows.into_iter()
            .map(|(id, name, job, organisation_id, organisation)| {
                Ok(User { id, name, job: Job::parse(&job)?, organisation_id, organisation })
            })
            .collect()
    }
}
