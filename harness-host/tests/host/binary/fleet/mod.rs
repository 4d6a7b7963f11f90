//! Several hosts on one PostgreSQL database.

mod outage;
mod pauses;
mod plugins;
mod startup;
mod turns;

use std::fs;

use harness_agent::testing::ScratchSchema;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::support::{Home, Host, Mock, eventually};

const SESSION: &str = "s";
const GOT_DONE: &str = r#"Got {"status":"ok","data":"done"}"#;
/// The lease of a host that is going to fail.
const SHORT_LEASE: &str = "1";
/// The lease of one that must keep its turns, however busy the machine is.
const LONG_LEASE: &str = "600";

/// What the hosts share. They are ledger hosts, unless a test starts others on its database.
struct Fleet {
    mock: Mock,
    home: Home,
    schema: ScratchSchema,
}

impl Fleet {
    async fn new() -> Self {
        Self { mock: Mock::start().await, home: Home::new(), schema: ScratchSchema::create().await }
    }

    async fn steady_host(&self) -> Host {
        self.host(&["--lease-seconds", LONG_LEASE]).await
    }

    /// It waits at `stall` until [`end_stalls`](Self::end_stalls).
    async fn failing_host(&self, stall: &str) -> Host {
        self.host(&["--lease-seconds", SHORT_LEASE, "--stall", stall, "--resumes"]).await
    }

    async fn host(&self, more: &[&str]) -> Host {
        let args = ["--state", ".", "--base-url", self.mock.url(), "--database", self.schema.url()];
        self.home.serve_fixture("ledger_host", &[&args, more].concat()).await
    }

    fn end_stalls(&self) {
        self.home.write("current/go", "");
    }

    /// The tool of each run of a handler, on any host.
    fn tools_run(&self) -> Vec<String> {
        let ledger = fs::read_to_string(self.home.path("current/ledger")).unwrap_or_default();
        ledger.lines().map(|line| line.split_once(' ').unwrap().0.to_owned()).collect()
    }

    async fn connect(&self) -> PgConnection {
        PgConnection::connect(self.schema.url()).await.unwrap()
    }

    /// Waits until `SELECT COUNT(*) FROM rows` gives `count` or more.
    async fn until_there_are(&self, count: i64, rows: &str) {
        let mut db = self.connect().await;
        eventually(&format!("{count} of {rows}"), async || {
            let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {rows}")));
            let found: i64 = query.fetch_one(&mut db).await.unwrap();
            (found >= count).then_some(())
        })
        .await;
    }
}

/// Has the model ask for `pay`, and gives the id of the approval that this waits for.
async fn ask_to_pay(host: &Host) -> String {
    host.api.invoke(SESSION, "ask", "call pay").await.waits_for()
}
