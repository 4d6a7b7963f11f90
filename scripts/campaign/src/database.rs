use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use clap::ValueEnum;
use serde_json::Value;
use sqlx::{Connection, PgConnection, SqliteConnection, query_as};

use crate::{Result, records::Tables};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Kind {
    Sqlite,
    Postgres,
}

pub(crate) struct Database {
    pub(crate) url: String,
    /// PostgreSQL's folder.
    server: Option<PathBuf>,
}

impl Database {
    pub(crate) fn create(kind: Kind, folder: &Path) -> Result<Self> {
        Ok(match kind {
            Kind::Sqlite => {
                Self { url: format!("sqlite:{}/harness.db", folder.display()), server: None }
            }
            Kind::Postgres => {
                // Not in `folder`, which the server's user may be unable to enter.
                let server = tempfile::tempdir()?.keep();
                Self { url: postgres("start", &server)?, server: Some(server) }
            }
        })
    }

    /// False if there is no server to restart.
    pub(crate) fn crash_and_restart(&self) -> Result<bool> {
        let Some(server) = &self.server else { return Ok(false) };
        tokio::task::block_in_place(|| postgres("crash", server).and(postgres("start", server)))?;
        Ok(true)
    }

    pub(crate) async fn has_unfinished_work(&self) -> Result<bool> {
        let unfinished = "SELECT turn_id, '', '' FROM harness_turns WHERE outcome IS NULL UNION ALL \
            SELECT id, '', '' FROM harness_executions WHERE due_at IS NOT NULL AND status <> 'pending'";
        Ok(!self.query(unfinished).await?.is_empty())
    }

    pub(crate) async fn read(&self) -> Result<Tables> {
        let (mut logs, mut executions) = (BTreeMap::<_, Vec<Value>>::new(), BTreeMap::new());
        // An entry is its body and then a chain of parts, of which it names the last.
        let events = "WITH RECURSIVE chain (session, seq, head, tail, part) AS ( \
                SELECT session, seq, body, '', part FROM harness_events UNION ALL \
                SELECT session, seq, head, p.body || tail, p.parent \
                FROM chain JOIN harness_parts p ON p.hash = chain.part) \
            SELECT s.id, '', head || tail FROM chain \
            JOIN harness_sessions s ON s.no = chain.session WHERE part IS NULL ORDER BY session, seq";
        for (session, _, body) in self.query(events).await? {
            logs.entry(session).or_default().push(serde_json::from_str(&body)?);
        }
        for (id, status, payload) in self
            .query("SELECT id, status, payload FROM harness_executions WHERE payload IS NOT NULL")
            .await?
        {
            executions.insert(id, (status, serde_json::from_str(&payload)?));
        }
        Ok(Tables { logs, executions })
    }

    async fn query(&self, sql: &'static str) -> Result<Vec<(String, String, String)>> {
        Ok(match self.server {
            Some(_) => {
                query_as(sql).fetch_all(&mut PgConnection::connect(&self.url).await?).await?
            }
            None => {
                query_as(sql).fetch_all(&mut SqliteConnection::connect(&self.url).await?).await?
            }
        })
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.server.as_ref().map(|server| postgres("remove", server)) {
            eprintln!("{error}");
        }
    }
}

fn postgres(action: &str, server: &Path) -> Result<String> {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../postgres"));
    let output = script.arg(action).arg(server).stderr(Stdio::inherit()).output()?;
    output.status.success().then_some(()).ok_or(format!("scripts/postgres {action} failed"))?;
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
