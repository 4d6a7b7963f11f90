//! The application's own data and rules. Start with [`Desk`].

mod cases;
mod customers;
mod database;
mod messages;
mod money;
mod orders;
mod payments;
mod sign_ins;
mod users;

pub use self::{database::Database, money::Cents, payments::Refund};
pub(crate) use self::{
    orders::Order,
    sign_ins::SIGN_IN_SECONDS,
    users::{Job, User},
};

/// The shop as one user sees it. Every query goes through here, and reaches only the rows of that
/// user's organisation.
#[derive(Clone, Debug)]
pub struct Desk {
    database: Database,
    pub(crate) user: User,
}

/// Why the shop did not do something.
#[derive(Debug)]
pub enum Error {
    /// Nothing was changed, for a reason that the user may read.
    Refused(String),
    /// The database failed.
    Database(sqlx::Error),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}
