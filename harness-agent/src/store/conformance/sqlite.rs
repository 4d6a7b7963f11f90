//! What only a file can show.

use std::path::{Path, PathBuf};

use sqlx::{ConnectOptions, Connection, sqlite::SqliteConnectOptions};
use tempfile::TempDir;

use super::*;
use crate::Store;

fn new_file() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    (folder, path)
}

/// Runs SQL as another program would, and gives the first column.
async fn query(path: &Path, sql: &'static str) -> Vec<String> {
    let options = SqliteConnectOptions::new().filename(path).create_if_missing(true);
    let mut connection = options.connect().await.unwrap();
    let column = sqlx::query_scalar(sql).fetch_all(&mut connection).await.unwrap();
    connection.close().await.unwrap();
    column
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_simultaneous_first_opens_migrate_once() {
    let (_folder, path) = new_file();
    let opens = (0..20).map(|_| Store::sqlite(&path));
    let stores = futures::future::try_join_all(opens).await.unwrap();

    for (version, store) in (0..).zip(&stores) {
        assert!(store.backend.set("n", "k", version, String::new()).await.unwrap());
        store.close().await;
    }
    assert_eq!(
        query(&path, "SELECT CAST(version AS TEXT) FROM harness_migrations").await,
        ["1", "2"]
    );
}

#[tokio::test]
async fn a_newer_format_is_refused_by_name_and_left_as_it_was() {
    let (_folder, path) = new_file();
    Store::sqlite(&path).await.unwrap().close().await;
    query(&path, "INSERT INTO harness_migrations VALUES (99, 0)").await;
    let before = std::fs::read(&path).unwrap();

    let error = Store::sqlite(&path).await.unwrap_err();
    assert_eq!(error, StoreError::Newer { found: 99, supported: 2 });
    assert!(error.to_string().contains("format 99"), "{error}");
    query(&path, "SELECT name FROM sqlite_schema").await;
    assert!(std::fs::read(&path).unwrap() == before);
}

#[tokio::test]
async fn a_corrupt_file_is_refused_and_left_as_it_was() {
    let (_folder, path) = new_file();
    Store::sqlite(&path).await.unwrap().close().await;
    let mut valid_header_only = std::fs::read(&path).unwrap();
    valid_header_only[100..].fill(0xff);

    for bytes in [b"not a database ".repeat(500), valid_header_only] {
        let (_folder, path) = new_file();
        std::fs::write(&path, &bytes).unwrap();
        let error = Store::sqlite(&path).await.unwrap_err();
        assert_eq!(error.code(), "STORE_UNREADABLE", "{error}");
        assert!(std::fs::read(&path).unwrap() == bytes);
    }
}

#[tokio::test]
async fn it_lives_beside_an_applications_tables() {
    let (_folder, path) = new_file();
    query(&path, "CREATE TABLE sessions AS SELECT 'mine' AS name; PRAGMA user_version = 7").await;

    let store = Store::sqlite(&path).await.unwrap();
    let lease = begin(&*store.backend, &host("a"), turn("s", "t")).await;
    store.backend.delete(lease.session).await.unwrap();
    store.close().await;

    let unprefixed = "SELECT name FROM sqlite_schema \
        WHERE name NOT GLOB 'harness_*' AND name NOT GLOB 'sqlite_*'";
    assert_eq!(query(&path, unprefixed).await, ["sessions"]);
    assert_eq!(query(&path, "SELECT name FROM sessions").await, ["mine"]);
    let version = "SELECT CAST(user_version AS TEXT) FROM pragma_user_version";
    assert_eq!(query(&path, version).await, ["7"]);
}

#[tokio::test]
async fn a_failed_write_changes_nothing_and_the_store_goes_on() {
    // The first leaves the transaction open. The second ends it, as a full disk does.
    let faults = [
        "CREATE TRIGGER fault BEFORE UPDATE OF outcome ON harness_turns \
         BEGIN SELECT RAISE(ABORT, 'no room'); END",
        "CREATE TRIGGER fault BEFORE UPDATE OF outcome ON harness_turns \
         BEGIN SELECT RAISE(ROLLBACK, 'no room'); END",
    ];
    for fault in faults {
        let (_folder, path) = new_file();
        let store = Store::sqlite(&path).await.unwrap();
        let (db, a) = (&*store.backend, host("a"));
        let lease = begin(db, &a, turn("s", "t")).await;
        write(db, &a, entries(lease, "t", 0, &["kept"])).await;

        query(&path, fault).await;
        let (before, failed, after) = tokio::join!(
            db.set("n", "before", 0, String::new()),
            db.append(&a, ending(entries(lease, "t", 1, &["lost"]))),
            db.set("n", "after", 0, String::new()),
        );
        assert_eq!(failed, Err(StoreError::Unavailable("no room".to_owned())));
        assert_eq!(log(db, lease.session).await, ["kept"]);
        // Whichever commit its neighbours were in, what they were told is true.
        assert_eq!(db.get("n", "before").await.unwrap().is_some(), before.is_ok());
        assert_eq!(db.get("n", "after").await.unwrap().is_some(), after.is_ok());

        query(&path, "DROP TRIGGER fault").await;
        write(db, &a, ending(entries(lease, "t", 1, &["again"]))).await;
        assert_eq!(log(db, lease.session).await, ["kept", "again"]);
        store.close().await;
    }
}

#[tokio::test]
async fn a_delete_that_is_cut_short_frees_its_ids_at_once_and_is_finished_at_the_next_start() {
    const LEFT: &str = "SELECT 'entry' FROM harness_events UNION SELECT 'erasure' FROM harness_erasures \
        UNION SELECT 'turn' FROM harness_turns WHERE session = 1";
    let (_folder, path) = new_file();
    let store = Store::sqlite(&path).await.unwrap();
    let (db, a) = (&*store.backend, host("a"));
    let lease = begin(db, &a, turn("s", "t")).await;
    write(db, &a, ending(entries(lease, "t", 0, &["e"; 1000]))).await;
    let more = "INSERT INTO harness_turns \
            (session, tenant, actor, invocation_id, turn_id, fingerprint, after_seq, outcome) \
        SELECT t.session, tenant, actor, seq, seq, '', 0, 'done' FROM harness_turns t, harness_events; \
        CREATE TRIGGER fault BEFORE DELETE ON harness_events WHEN OLD.seq = 1 \
        BEGIN SELECT RAISE(ABORT, 'crash'); END";
    query(&path, more).await;

    db.delete(lease.session).await.unwrap();
    assert_eq!(query(&path, LEFT).await, ["entry", "erasure", "turn"]);
    assert_eq!(db.read(lease.session, 0, 9).await, Ok(None));
    assert_eq!(db.turn(&ada(), "999").await, Ok(None));
    begin(db, &a, turn("s", "999")).await;
    store.close().await;

    query(&path, "DROP TRIGGER fault").await;
    let store = Store::sqlite(&path).await.unwrap();
    assert_eq!(query(&path, LEFT).await, [""; 0]);
    assert_eq!(outcome(&*store.backend, "999").await, None);
    store.close().await;
}

#[tokio::test]
async fn a_log_that_lacks_what_it_shares_is_reported_as_damaged() {
    for damage in ["DELETE FROM harness_events", "DELETE FROM harness_parts WHERE parent IS NULL"] {
        let (_folder, path) = new_file();
        let store = Store::sqlite(&path).await.unwrap();
        let (db, a) = (&*store.backend, host("a"));
        let lease = begin(db, &a, turn("s", "t")).await;
        let line = crate::store::Line::shared("x".repeat(9000), 0, &ada());
        write(db, &a, Append { entries: vec![line], ..entries(lease, "t", 0, &[]) }).await;
        db.fork(lease.session, Prefix { last_seq: 1, ..Prefix::default() }, "f".into())
            .await
            .unwrap();

        query(&path, damage).await;
        assert_eq!(db.read(lease.session + 1, 0, 9).await.unwrap_err().code(), "STORE_UNREADABLE");
        store.close().await;
    }
}

#[tokio::test]
async fn a_closed_store_refuses_work_and_its_file_keeps_everything() {
    let (_folder, path) = new_file();
    let store = Store::sqlite(&path).await.unwrap();
    let lease = begin(&*store.backend, &host("a"), turn("s", "t")).await;
    write(&*store.backend, &host("a"), entries(lease, "t", 0, &["kept"])).await;
    store.close().await;
    assert!(matches!(store.backend.release(lease).await, Err(StoreError::Unavailable(_))));
    assert!(matches!(store.backend.orphans(1).await, Err(StoreError::Unavailable(_))));

    let store = Store::sqlite(&path).await.unwrap();
    assert_eq!(log(&*store.backend, lease.session).await, ["kept"]);
    assert_eq!(store.backend.acquire(&host("b"), lease.session).await.unwrap(), None);
    store.close().await;
}

#[tokio::test]
async fn a_delete_does_not_wait_out_another_programs_long_read() {
    let (_folder, path) = new_file();
    let store = Store::sqlite(&path).await.unwrap();
    let lease = begin(&*store.backend, &host("a"), turn("s", "t")).await;
    let mut backup = SqliteConnectOptions::new().filename(&path).connect().await.unwrap();
    sqlx::raw_sql("BEGIN; SELECT * FROM harness_sessions").execute(&mut backup).await.unwrap();

    // Writers are kept out for as long as it waits, and must get in well within a lease.
    let half_a_lease = crate::Settings::default().lease / 2;
    tokio::time::timeout(half_a_lease, store.backend.delete(lease.session)).await.unwrap().unwrap();
    assert!(store.backend.set("n", "k", 0, String::new()).await.unwrap());
}
