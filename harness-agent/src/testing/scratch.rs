use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

const VARIABLE: &str = "HARNESS_TEST_POSTGRES";

/// An empty PostgreSQL schema for one test, on the server whose URL is in the environment variable
/// `HARNESS_TEST_POSTGRES`. It is dropped with this value.
#[derive(Debug)]
pub struct ScratchSchema {
    name: String,
    url: String,
}

impl ScratchSchema {
    /// Panics if there is no such server, so that no test is skipped in silence.
    pub async fn create() -> Self {
        let server = std::env::var(VARIABLE).ok().and_then(|url| Url::parse(&url).ok());
        let mut url =
            server.unwrap_or_else(|| panic!("set {VARIABLE} to the URL of a PostgreSQL server"));
        let name = format!("test_{}", uuid::Uuid::now_v7().simple());
        url.query_pairs_mut().append_pair("options[search_path]", &name);
        let created = execute(url.as_str(), format!("CREATE SCHEMA {name}")).await;
        created.unwrap_or_else(|error| panic!("{VARIABLE}: {error}"));
        Self { name, url: url.into() }
    }

    /// A URL for [`Store::postgres`](crate::Store::postgres), whose connections see only this schema.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for ScratchSchema {
    fn drop(&mut self) {
        // A test that has panicked may leave a transaction open on the thread that waits here.
        let sql = format!("SET lock_timeout = '2s'; DROP SCHEMA {} CASCADE", self.name);
        let url = self.url.clone();
        let dropping = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(execute(&url, sql))
        });
        dropping.join().ok();
    }
}

async fn execute(url: &str, sql: String) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(url).await?;
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
    connection.close().await
}
