//! Saving a database to the repository, and bringing it back.

use std::{fs, path::Path};

use harness_agent::testing::ScratchSchema;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection, raw_sql};
use tempfile::TempDir;

pub(super) enum Database {
    Sqlite(TempDir),
    Postgres(ScratchSchema),
}

impl Database {
    pub(super) fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub(super) async fn postgres() -> Self {
        Self::Postgres(ScratchSchema::create().await)
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "sqlite",
            Self::Postgres(_) => "postgres",
        }
    }

    pub(super) fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => format!("sqlite:{}/store.db", folder.path().display()),
            Self::Postgres(schema) => schema.url().to_owned(),
        }
    }

    /// The text in the first column of the first row, if there is one.
    pub(super) async fn run(&self, sql: &str) -> Option<String> {
        let (url, sql) = (self.url(), raw_sql(AssertSqlSafe(sql)));
        match self {
            Self::Sqlite(_) => {
                let mut db = SqliteConnection::connect(&url).await.unwrap();
                let text = sql.fetch_all(&mut db).await.unwrap().first().map(|row| row.get(0));
                db.close().await.unwrap();
                text
            }
            Self::Postgres(_) => {
                let mut db = PgConnection::connect(&url).await.unwrap();
                sql.fetch_all(&mut db).await.unwrap().first().map(|row| row.get(0))
            }
        }
    }

    /// The database's error, if it refuses the statement. Nothing is kept either way.
    pub(super) async fn refusal_of(&self, statement: &str) -> Option<String> {
        let (url, sql) =
            (self.url(), raw_sql(AssertSqlSafe(format!("BEGIN; {statement}; ROLLBACK"))));
        let outcome = match self {
            Self::Sqlite(_) => {
                let mut db = SqliteConnection::connect(&url).await.unwrap();
                let outcome = sql.execute(&mut db).await.map(drop);
                db.close().await.unwrap();
                outcome
            }
            Self::Postgres(_) => {
                sql.execute(&mut PgConnection::connect(&url).await.unwrap()).await.map(drop)
            }
        };
        outcome.err().map(|error| error.to_string())
    }

    pub(super) async fn format(&self) -> u32 {
        let latest = self.run("SELECT CAST(MAX(version) AS TEXT) FROM harness_migrations").await;
        latest.unwrap().parse().unwrap()
    }

    pub(super) async fn save(&self, folder: &Path) {
        match self {
            Self::Sqlite(_) => {
                self.run(&format!("VACUUM INTO '{}/sqlite.db'", folder.display())).await;
            }
            Self::Postgres(_) => fs::write(folder.join("postgres.sql"), self.dump().await).unwrap(),
        }
    }

    /// Without its schema's name, so that it can be restored into any.
    async fn dump(&self) -> String {
        let schema = self.run("SELECT current_schema()::text").await.unwrap();
        let server = std::env::var("HARNESS_TEST_POSTGRES").unwrap();
        let mut dump = std::process::Command::new("pg_dump");
        let dump = dump.args(["--inserts", "--no-owner", "--schema", &schema, &server]).output();
        let dump = String::from_utf8(dump.unwrap().stdout).unwrap();
        let noise = ["--", "\\", "SET ", "CREATE SCHEMA", "SELECT pg_catalog.set_config"];
        let is_kept =
            |line: &&str| !line.is_empty() && !noise.iter().any(|it| line.starts_with(it));
        let lines = dump.lines().filter(is_kept);
        lines.map(|line| line.replace(&format!("{schema}."), "") + "\n").collect()
    }

    pub(super) async fn restore(&self, folder: &Path) {
        match self {
            Self::Sqlite(own) => {
                fs::copy(folder.join("sqlite.db"), own.path().join("store.db")).unwrap();
            }
            Self::Postgres(_) => {
                let dump = fs::read_to_string(folder.join("postgres.sql")).unwrap();
                // Its own queries give numbers.
                self.run(&format!("SELECT ''; {dump}")).await;
            }
        }
    }
}
