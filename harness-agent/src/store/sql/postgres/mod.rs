//! PostgreSQL: each change is one transaction, on a connection that it borrows from a pool.

mod connections;
mod relay;
mod shortcuts;
mod url;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::BoxFuture;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, PgConnection, PgPool, Row as _, TypeInfo,
    ValueRef,
    postgres::{PgPoolOptions, PgRow},
};
use tokio::{sync::broadcast, time::timeout};
use tokio_util::task::TaskTracker;

use self::{connections::Connections, relay::Relay};
use super::database::{
    self, Cell, Connection, Database, Dialect, Lock, Row, Statement, closed, sql,
};
use crate::store::{Append, Appended, Hint, Host, NewTurn, StoreError, Stored, Submitted};

const MIGRATIONS: &[&str] =
    &[include_str!("../0001_postgres.sql"), include_str!("../0002_postgres.sql")];
const DIALECT: Dialect = Dialect {
    now: "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)",
    list: "(SELECT CAST(value AS BIGINT) FROM json_array_elements_text(CAST($1 AS JSON)))",
    locked: "FOR NO KEY UPDATE",
    unless_locked: "FOR NO KEY UPDATE SKIP LOCKED",
    after_audit_writers: "FROM pg_advisory_xact_lock(hashtextextended('harness.audit', 0))",
};
/// Whatever the pool's defaults are. The server ends the transaction of a host that is paused or
/// cut off, whose locks would otherwise keep its sessions from every other host: whether it sends
/// nothing more, or stops reading a long result.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '5s'; \
    SET LOCAL tcp_user_timeout = '5s'; SET LOCAL lock_timeout = '20s'";
const AUDIT_LOCK: &str = "pg_advisory_xact_lock_shared(hashtextextended('harness.audit', 0))";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that has been idle for longer is tested before it is used.
const TRUSTED_IDLE: Duration = Duration::from_millis(100);

pub(in crate::store) struct Postgres {
    connections: Arc<Connections>,
    owns_pool: bool,
    relay: Relay,
    writes: TaskTracker,
}

impl Postgres {
    pub(in crate::store) async fn connect(url: &str) -> Stored<Self> {
        let (options, size) =
            url::parse(url, |name| std::env::var(name).ok()).map_err(StoreError::Unavailable)?;
        // Not through the pool, which would keep trying and then report only a timeout.
        let first = timeout(CONNECT_TIMEOUT, options.connect()).await;
        let mut first = first.map_err(|_| silent(CONNECT_TIMEOUT))?.map_err(explain)?;
        prepare(&mut first).await?;
        first.close().await.map_err(explain)?;

        let pool = PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(CONNECT_TIMEOUT)
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                Box::pin(async move {
                    Ok(about.idle_for < TRUSTED_IDLE || connection.ping().await.is_ok())
                })
            });
        Ok(Self::start(pool.connect_lazy_with(options), true))
    }

    pub(in crate::store) async fn borrow(pool: PgPool) -> Stored<Self> {
        prepare(&mut *pool.acquire().await.map_err(explain)?).await?;
        Ok(Self::start(pool, false))
    }

    fn start(pool: PgPool, owns_pool: bool) -> Self {
        let (relay, writes) = (Relay::start(pool.clone()), TaskTracker::new());
        let connections = Arc::new(Connections::new(pool, writes.clone()));
        Self { connections, owns_pool, relay, writes }
    }

    fn connections(&self) -> Stored<&Arc<Connections>> {
        if self.writes.is_closed() { Err(closed()) } else { Ok(&self.connections) }
    }
}

/// Hosts that start together take turns. Once the tables are current, it needs no right to create.
async fn prepare(connection: &mut PgConnection) -> Stored<()> {
    let encoding = connection.one(sql!("SHOW server_encoding")).await?.text()?;
    if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
        return Err(StoreError::Unreadable(format!(
            "the database's encoding is {encoding}, which cannot hold every text; use UTF8"
        )));
    }
    let mut transaction = connection.begin_with(BEGIN).await.map_err(explain)?;
    let db = &mut *transaction;
    // Another host's migration may take long.
    db.all(sql!("SET LOCAL lock_timeout = 0")).await?;
    db.lock(Lock::Name("migrations".to_owned())).await?;
    let known = sql!(
        "SELECT 1 FROM pg_tables \
         WHERE schemaname = current_schema() AND tablename = 'harness_migrations'"
    );
    if db.first(known).await?.is_none() {
        let create = "CREATE TABLE harness_migrations \
            (version BIGINT PRIMARY KEY, applied_at BIGINT NOT NULL)";
        db.all(sql!(create)).await?;
    }
    database::migrate(db, MIGRATIONS).await?;
    transaction.commit().await.map_err(explain)
}

#[async_trait]
impl Database for Postgres {
    async fn read(&self, statement: Statement) -> Stored<Vec<Row>> {
        self.connections()?.with(|connection| connection.all(statement)).await
    }

    async fn write<T, F>(&self, change: F) -> Stored<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut dyn Connection) -> BoxFuture<'c, Stored<T>> + Send + 'static,
    {
        let connections = Arc::clone(self.connections()?);
        // On a task of its own, so that a caller which stops polling holds no lock.
        let write = self.writes.spawn(async move {
            let committed = connections.with(|connection| {
                Box::pin(async move {
                    let mut transaction = connection.begin_with(BEGIN).await.map_err(explain)?;
                    let result = change(&mut *transaction).await?;
                    transaction.commit().await.map(|()| result).map_err(explain)
                })
            });
            committed.await
        });
        write.await.map_err(|_| closed())?
    }

    async fn submit_at_once(&self, host: &Host, turn: &NewTurn) -> Stored<Option<Submitted>> {
        self.writes.track_future(shortcuts::submit(self.connections()?, host, turn)).await
    }

    async fn append_at_once(&self, host: &Host, append: &Append) -> Stored<Option<Appended>> {
        self.writes.track_future(shortcuts::append(self.connections()?, host, append)).await
    }

    fn hint(&self, hint: Hint) {
        self.relay.send(hint);
    }

    fn hints(&self) -> Option<broadcast::Receiver<Hint>> {
        Some(self.relay.subscribe())
    }

    async fn close(&self) {
        self.writes.close();
        self.writes.wait().await;
        self.relay.close().await;
        if self.owns_pool {
            // A connection to a server that has vanished never comes back to the pool.
            timeout(CONNECT_TIMEOUT, self.connections.pool.close()).await.ok();
        }
    }
}

#[async_trait]
impl Connection for PgConnection {
    async fn all(&mut self, statement: Statement) -> Stored<Vec<Row>> {
        let mut query = sqlx::query(AssertSqlSafe(DIALECT.spell(&statement.text)));
        for value in statement.values {
            query = match value {
                Cell::Null => query.bind(None::<String>),
                Cell::Integer(value) => query.bind(value),
                Cell::Text(text) => query.bind(text),
                Cell::Bytes(bytes) => query.bind(bytes),
            };
        }
        let rows = query.fetch_all(self).await.map_err(explain)?;
        rows.iter().map(decode).collect::<Result<_, _>>().map_err(explain)
    }

    async fn lock(&mut self, lock: Lock) -> Stored<()> {
        const SESSION: &str = "SELECT 1 FROM harness_sessions WHERE no =";
        let statement = match lock {
            Lock::Session(no) => sql!(format!("{SESSION} $1 @locked"), no),
            Lock::SessionExists(no) => sql!(format!("{SESSION} $1 FOR KEY SHARE"), no),
            Lock::SessionOfExecution(no) => sql!(
                format!("{SESSION} (SELECT session FROM harness_executions WHERE no = $1) @locked"),
                no
            ),
            Lock::AuditWriter => sql!(format!("SELECT 1 FROM {AUDIT_LOCK}")),
            Lock::Sharing(owner) => {
                sql!(
                    format!("SELECT 1 FROM pg_advisory_xact_lock_shared({})", owner_lock("$1")),
                    owner
                )
            }
            Lock::Erasing(owner) => {
                sql!(format!("SELECT 1 FROM pg_advisory_xact_lock({})", owner_lock("$1")), owner)
            }
            Lock::Name(name) => sql!(
                "SELECT 1 FROM pg_advisory_xact_lock(hashtextextended('harness ' || $1, 0))",
                name
            ),
        };
        self.all(statement).await.map(drop)
    }
}

/// The number of the advisory lock on what the sessions of `owner`, an expression, have in common.
fn owner_lock(owner: &str) -> String {
    format!("hashtextextended('harness.owner ' || {owner}, 0)")
}

fn decode(row: &PgRow) -> sqlx::Result<Row> {
    let cell = |index: usize| match row.try_get_raw(index)? {
        value if value.is_null() => Ok(Cell::Null),
        value => match value.type_info().name() {
            "INT8" => row.try_get(index).map(Cell::Integer),
            "INT4" => row.try_get(index).map(|small: i32| Cell::Integer(small.into())),
            "BYTEA" => row.try_get(index).map(Cell::Bytes),
            _ => row.try_get(index).map(Cell::Text),
        },
    };
    Ok(Row((0..row.len()).map(cell).collect::<Result<Vec<_>, _>>()?.into_iter()))
}

fn silent(limit: Duration) -> StoreError {
    StoreError::Unavailable(format!("it did not answer within {limit:?}"))
}

const DISK_FULL: &str = "53100";

fn explain(error: sqlx::Error) -> StoreError {
    StoreError::Unavailable(match error {
        sqlx::Error::Database(error) if error.code().as_deref() == Some(DISK_FULL) => {
            return StoreError::Full;
        }
        // Without the detail, which may quote a row.
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::PoolTimedOut => {
            "no connection could be had in time; the server is down, or the pool is too small"
                .to_owned()
        }
        error => error.to_string(),
    })
}
