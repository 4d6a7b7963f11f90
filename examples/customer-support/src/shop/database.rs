//! The connection pool and the migrations.

use std::time::Duration;

use sqlx::{
    PgPool, SqlStr, SqlitePool,
    migrate::{Migration, MigrationType, Migrator},
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::SqliteConnectOptions,
};

const PATIENCE: Duration = Duration::from_secs(10);
const MIGRATIONS: [(i64, &str, &str); 3] = [
    (1, "tables", include_str!("../../migrations/0001_tables.sql")),
    (2, "demo data", include_str!("../../migrations/0002_demo_data.sql")),
    (3, "sign-ins", include_str!("../../migrations/0003_sign_ins.sql")),
];

/// The application's database. Harness keeps its tables here too.
#[derive(Clone, Debug)]
pub enum Database {
    /// A file, for one machine.
    Sqlite(SqlitePool),
    /// A server, for any number of replicas.
    Postgres(PgPool),
}

/// Compiles `$body` once for each kind of pool. An application with one database needs none of this.
macro_rules! with_pool {
    ($database:expr, |$pool:ident| $body:expr) => {
        match $database {
            $crate::shop::Database::Sqlite($pool) => $body,
            $crate::shop::Database::Postgres($pool) => $body,
        }
    };
}
pub(super) use with_pool;

impl Database {
    /// Opens a `postgres://` URL or else a SQLite file, and migrates it.
    pub async fn open(location: &str) -> sqlx::Result<Self> {
        if location.starts_with("postgres://") || location.starts_with("postgresql://") {
            // A replica that is paused in mid payment must not hold up the others for ever.
            let limits = [("idle_in_transaction_session_timeout", "5s"), ("lock_timeout", "20s")];
            let options = location.parse::<PgConnectOptions>()?.options(limits);
            let pool = PgPoolOptions::new().acquire_timeout(PATIENCE).connect_with(options).await?;
            migrator().run(&pool).await?;
            return Ok(Self::Postgres(pool));
        }
        let options = SqliteConnectOptions::new()
            .filename(location)
            .create_if_missing(true)
            .busy_timeout(PATIENCE);
        let pool = SqlitePool::connect_with(options).await?;
        // sqlx makes replicas take turns at migrating only on PostgreSQL.
        let mut turn = pool.begin_with("BEGIN IMMEDIATE").await?;
        migrator().run(&mut *turn).await?;
        turn.commit().await?;
        Ok(Self::Sqlite(pool))
    }

    /// Waits for the queries in progress, and closes the connections.
    pub async fn close(&self) {
        with_pool!(self, |pool| pool.close().await);
    }
}

fn migrator() -> Migrator {
    let migrations = MIGRATIONS.map(|(version, name, sql)| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    });
    Migrator::with_migrations(migrations.into())
}
