//! What only a server can show.

use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool, Row, postgres::PgPoolOptions};
use tokio::{
    sync::broadcast::Receiver,
    time::{sleep, timeout},
};
use url::Url;

use super::*;
use crate::{
    Store,
    store::{LeaseGuard, Leased},
    testing::ScratchSchema,
};

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);
const NOW: &str = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)";

/// Runs SQL as another program would, and gives the first column.
async fn query(schema: &ScratchSchema, sql: &str) -> Vec<String> {
    let mut connection = PgConnection::connect(schema.url()).await.unwrap();
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap();
    connection.close().await.unwrap();
    rows.iter().map(|row| row.get(0)).collect()
}

/// It is unique on the server, so it can name other things too.
async fn name_of(schema: &ScratchSchema) -> String {
    query(schema, "SELECT current_schema()::text").await.remove(0)
}

#[tokio::test]
async fn simultaneous_first_opens_migrate_once_beside_an_applications_tables() {
    let schema = ScratchSchema::create().await;
    query(&schema, "CREATE TABLE _sqlx_migrations AS SELECT 'mine' AS name").await;
    let opens = (0..8).map(|_| Store::postgres(schema.url()));
    let stores = futures::future::try_join_all(opens).await.unwrap();

    for (version, store) in (0..).zip(&stores) {
        assert!(store.backend.set("n", "k", version, "0".to_owned()).await.unwrap());
        store.close().await;
    }
    assert_eq!(query(&schema, "SELECT version::text FROM harness_migrations").await, ["1", "2"]);
    let unprefixed = "SELECT relname::text FROM pg_class \
        WHERE relnamespace = current_schema()::regnamespace AND relname NOT LIKE 'harness\\_%'";
    assert_eq!(query(&schema, unprefixed).await, ["_sqlx_migrations"]);
    assert_eq!(query(&schema, "SELECT name FROM _sqlx_migrations").await, ["mine"]);
}

#[tokio::test]
async fn large_text_is_compressed_with_lz4_where_the_server_has_it() {
    let schema = ScratchSchema::create().await;
    Store::postgres(schema.url()).await.unwrap().close().await;
    let offered = query(&schema, "SELECT name FROM pg_settings WHERE 'lz4' = ANY (enumvals)").await;
    let columns = "SELECT attname::text FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid \
        WHERE relnamespace = current_schema()::regnamespace AND attcompression = 'l' ORDER BY 1";
    let expected =
        &["body", "payload", "request", "value"][..if offered.is_empty() { 0 } else { 4 }];
    assert_eq!(query(&schema, columns).await, expected);
}

#[tokio::test]
async fn a_newer_format_is_refused_by_name() {
    let schema = ScratchSchema::create().await;
    Store::postgres(schema.url()).await.unwrap().close().await;
    query(&schema, "INSERT INTO harness_migrations VALUES (99, 0)").await;

    let newer = StoreError::Newer { found: 99, supported: 2 };
    assert_eq!(Store::postgres(schema.url()).await.unwrap_err(), newer);
    let pool = PgPool::connect(schema.url()).await.unwrap();
    assert_eq!(Store::postgres_pool(pool).await.unwrap_err(), newer);
}

#[tokio::test]
async fn an_applications_pool_keeps_its_defaults_and_is_left_open() {
    let schema = ScratchSchema::create().await;
    let url = format!("{}&options[default_transaction_isolation]=serializable", schema.url());
    let pool = PgPoolOptions::new().max_connections(4).connect(&url).await.unwrap();
    let store = Store::postgres_pool(pool.clone()).await.unwrap();
    races::no_turn_is_lost_or_run_twice(&*store.backend).await;
    store.close().await;
    assert!(matches!(store.backend.orphans(1).await, Err(StoreError::Unavailable(_))));

    let settings = "SELECT concat_ws(' ', current_setting('transaction_isolation'), \
        current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout'))";
    let found: String = sqlx::query_scalar(settings).fetch_one(&pool).await.unwrap();
    assert_eq!(found, "serializable 0 0");
}

#[tokio::test]
async fn one_connection_is_enough() {
    let schema = ScratchSchema::create().await;
    let store = Store::postgres(&format!("{}&pool_max_conns=1", schema.url())).await.unwrap();
    races::one_invocation_is_queued_once(&*store.backend).await;
    store.close().await;
}

#[tokio::test]
async fn a_connection_that_can_no_longer_write_is_replaced() {
    let schema = ScratchSchema::create().await;
    let pool = PgPoolOptions::new().max_connections(1).connect(schema.url()).await.unwrap();
    let store = Store::postgres_pool(pool.clone()).await.unwrap();
    sqlx::raw_sql("SET default_transaction_read_only = on").execute(&pool).await.unwrap();

    let set = async || store.backend.set("n", "k", 0, "0".to_owned()).await;
    assert!(set().await.unwrap_err().to_string().contains("read-only"));
    assert_eq!(set().await, Ok(true));
    store.close().await;
}

#[tokio::test]
async fn a_role_that_cannot_create_can_use_tables_that_are_current() {
    let schema = ScratchSchema::create().await;
    let name = name_of(&schema).await;
    query(&schema, &format!("CREATE ROLE {name}; GRANT USAGE ON SCHEMA {name} TO {name}")).await;
    let url = format!("{}&options[role]={name}", schema.url());
    let refusal = Store::postgres(&url).await.unwrap_err().to_string();
    assert!(refusal.contains("permission denied"), "{refusal}");

    Store::postgres(schema.url()).await.unwrap().close().await;
    let rights = "SELECT, INSERT, UPDATE, DELETE";
    query(&schema, &format!("GRANT {rights} ON ALL TABLES IN SCHEMA {name} TO {name}")).await;
    let store = Store::postgres(&url).await.unwrap();
    races::nothing_outlives_a_delete(&*store.backend).await;
    store.close().await;
    query(&schema, &format!("DROP OWNED BY {name}; DROP ROLE {name}")).await;
}

#[tokio::test]
async fn no_error_holds_the_password() {
    let schema = ScratchSchema::create().await;
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let nowhere = format!("postgres://ada:s3cret@{}/db", closed.local_addr().unwrap());
    let mut stranger = Url::parse(schema.url()).unwrap();
    stranger.set_username("no_such_user").and(stranger.set_password(Some("s3cret"))).unwrap();

    let cases = [
        (stranger.into(), "no_such_user"),
        (nowhere.clone(), "refused"),
        (nowhere.replace("postgres:", "postgress:"), "must start with"),
        (nowhere.replace("s3cret", "s3cret/"), "not valid"),
        (format!("{nowhere}?sslmode=maybe"), "maybe"),
        (format!("{nowhere}?pool_max_conns=0"), "pool_max_conns"),
    ];
    for (url, why) in cases {
        let error = Store::postgres(&url).await.unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(why) && !shown.contains("s3cret"), "{shown}");
    }
}

#[tokio::test]
async fn a_url_may_name_its_host_as_a_parameter() {
    let schema = ScratchSchema::create().await;
    let host = Url::parse(schema.url()).unwrap().host_str().unwrap().to_owned();
    let url = format!("{}&host={host}", schema.url().replacen(&format!("@{host}"), "@", 1));
    Store::postgres(&url).await.unwrap().close().await;
}

#[tokio::test]
async fn a_cursor_never_passes_an_audit_record_that_has_yet_to_commit() {
    let schema = ScratchSchema::create().await;
    let name = name_of(&schema).await;
    let store =
        Store::postgres(&format!("{}&application_name={name}", schema.url())).await.unwrap();
    let append = |body: &str| {
        let owner = Owner { tenant: None, actor: "ada".into() };
        let (execution_id, body) = ("e".into(), body.into());
        let line = AuditLine { capability_id: None, execution_id, body };
        store.backend.append_audit(vec![AuditRow { owner, line }])
    };
    let waiting = async |count: usize| {
        let waiters = format!(
            "SELECT '' FROM pg_stat_activity \
             WHERE application_name = '{name}' AND wait_event_type = 'Lock'"
        );
        while query(&schema, &waiters).await.len() < count {
            sleep(Duration::from_millis(20)).await;
        }
    };
    // Another transaction holds this body, so the first record waits with its number taken.
    query(&schema, "CREATE UNIQUE INDEX ON harness_audit (body)").await;
    let mut other = PgConnection::connect(schema.url()).await.unwrap();
    let hold = "BEGIN; INSERT INTO harness_audit (tenant, actor, execution_id, body) \
        VALUES ('', '', '', 'slow')";
    sqlx::raw_sql(hold).execute(&mut other).await.unwrap();

    let mut slow = std::pin::pin!(append("slow"));
    tokio::select! { _ = &mut slow => panic!("it did not wait"), () = waiting(1) => {} }
    // A reader in another test could keep a real writer waiting behind the slow one.
    query(&schema, &hold.replace("BEGIN; ", "").replace("slow", "quick")).await;
    let filter = AuditFilter::default();
    let mut page = std::pin::pin!(store.backend.audit(None, &filter, 0, 10));
    tokio::select! { page = &mut page => panic!("it passed: {page:?}"), () = waiting(2) => {} }
    other.close().await.unwrap();

    let (stored, page) = tokio::join!(slow, page);
    assert_eq!((stored, &*page.unwrap()[0].1.body), (Ok(()), "slow"));
    store.close().await;
}

async fn hear(hints: &mut Receiver<Hint>, awaited: Hint) {
    let heard = timeout(PATIENCE, async { while hints.recv().await != Ok(awaited) {} });
    heard.await.unwrap_or_else(|_| panic!("{awaited:?} never came"));
}

#[tokio::test]
async fn hints_cross_hosts_also_after_a_lost_connection() {
    let schema = ScratchSchema::create().await;
    let name = name_of(&schema).await;
    let speaker = Store::postgres(schema.url()).await.unwrap();
    let hearer =
        Store::postgres(&format!("{}&application_name={name}", schema.url())).await.unwrap();
    let mut hints = hearer.backend.hints().unwrap();
    let its_own = format!("FROM pg_stat_activity WHERE application_name = '{name}'");

    // Its relay may have connected while the store opened. So wait until it hears, and cut it off.
    let probe = Hint::Settled(fastrand::i64(i64::MAX / 2..));
    let repeat = async {
        loop {
            speaker.backend.hint(probe);
            sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! { () = hear(&mut hints, probe) => {}, () = repeat => {} }
    query(&schema, &format!("SELECT pg_terminate_backend(pid)::text {its_own}")).await;

    for _ in 0..2 {
        hear(&mut hints, Hint::Anything).await;
        // Other tests use the channel too. These are more than one payload holds, at their longest.
        let first = fastrand::i64(i64::MAX / 2..i64::MAX - 500);
        let mut unheard =
            std::collections::HashSet::<_>::from_iter((first..first + 500).map(Hint::Settled));
        unheard.iter().for_each(|hint| speaker.backend.hint(*hint));
        while !unheard.is_empty() {
            unheard.remove(&timeout(PATIENCE, hints.recv()).await.unwrap().unwrap());
        }
        let ended =
            query(&schema, &format!("SELECT pg_terminate_backend(pid)::text {its_own}")).await;
        assert!(ended.contains(&"true".to_owned()));
    }
    tokio::join!(speaker.close(), hearer.close());
}

#[tokio::test]
async fn an_extension_that_has_lapsed_by_the_time_it_is_granted_is_asked_for_again() {
    let schema = ScratchSchema::create().await;
    let name = name_of(&schema).await;
    let store =
        Store::postgres(&format!("{}&application_name={name}", schema.url())).await.unwrap();
    let a = Host { lease: Duration::from_millis(200), ..host("a") };
    let lease = begin(&*store.backend, &a, turn("s", "t")).await;
    let mut other = PgConnection::connect(schema.url()).await.unwrap();
    let lock = "BEGIN; SELECT 1 FROM harness_sessions FOR UPDATE";
    sqlx::raw_sql(lock).execute(&mut other).await.unwrap();

    let outlast = async {
        let overdue = format!(
            "SELECT {NOW}::text FROM pg_stat_activity WHERE application_name = '{name}' \
             AND wait_event_type = 'Lock' AND query_start < clock_timestamp() - interval '300ms'"
        );
        loop {
            if let Some(now) = query(&schema, &overdue).await.pop() {
                other.close().await.unwrap();
                return now;
            }
            sleep(Duration::from_millis(50)).await;
        }
    };
    let mut guard = LeaseGuard::new(store.clone(), a, Leased::Session(lease));
    let (holds, unlocked_at) = tokio::join!(guard.holds(), timeout(PATIENCE, outlast));

    assert_eq!(holds, Ok(true));
    let lasts =
        format!("SELECT (lease_expires_at > {})::text FROM harness_sessions", unlocked_at.unwrap());
    assert_eq!(query(&schema, &lasts).await, ["true"]);
    store.close().await;
}
