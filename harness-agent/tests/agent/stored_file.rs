//! The agent on a SQLite file that the test also reads and changes behind its back.

use std::{path::PathBuf, time::Duration};

use harness_agent::{
    Error, SideEffect, Store, StoreError,
    testing::{Gate, Script, TestAgent},
};
use serde_json::json;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, sqlite::SqliteConnectOptions};
use tempfile::TempDir;

use crate::support::*;

pub(crate) struct File {
    pub(crate) store: Store,
    path: PathBuf,
    _folder: TempDir,
}

impl File {
    pub(crate) async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        Self { store: Store::sqlite(&path).await.unwrap(), path, _folder: folder }
    }

    pub(crate) async fn execute(&self, sql: impl Into<String>) {
        let mut db = SqliteConnectOptions::new().filename(&self.path).connect().await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(sql.into())).execute(&mut db).await.unwrap();
        db.close().await.unwrap();
    }

    pub(crate) async fn column(&self, sql: &'static str) -> Vec<String> {
        let mut db = SqliteConnectOptions::new().filename(&self.path).connect().await.unwrap();
        sqlx::query_scalar(sql).fetch_all(&mut db).await.unwrap()
    }

    pub(crate) async fn bytes(&self) -> u64 {
        let size =
            "SELECT CAST(page_count * page_size AS TEXT) FROM pragma_page_count, pragma_page_size";
        self.column(size).await[0].parse().unwrap()
    }

    /// Logs an event as a later version might.
    async fn add_unknown_event(&self, ignorable: bool) {
        self.execute(format!(
            "UPDATE harness_sessions SET last_seq = last_seq + 1; \
             INSERT INTO harness_events (session, seq, body) \
             SELECT no, last_seq, json_object('v', 1, 'seq', last_seq, \
                'at', '2026-01-01T00:00:00Z', 'turnId', 't', 'type', 'dream', \
                'ignorable', json('{ignorable}')) FROM harness_sessions"
        ))
        .await;
    }

    /// Looks at the bytes, which covers every table and the free pages too.
    pub(crate) fn holds(&self, text: &str) -> bool {
        let files = [self.path.clone(), self.path.with_extension("db-wal")];
        let bytes = files.map(|file| std::fs::read(file).unwrap_or_default()).concat();
        String::from_utf8_lossy(&bytes).contains(text)
    }
}

#[tokio::test]
async fn a_deleted_session_leaves_nothing_in_the_file() {
    const MARKER: &str = "MARKER";
    let (file, gate) = (File::new().await, Gate::new());
    let call = Script::call("echo", json!({"text": MARKER}));
    let agent = host(&file.store, [call, Script::text(MARKER), halfway(&gate)]);
    let agent = agent.plugin(constant("echo", MARKER)).start().await.unwrap();
    // The session's id is no marker, since the audit log keeps ids.
    let request = || TestAgent::request(MARKER).instructions(MARKER);
    agent.ask(request().invocation(MARKER)).await.unwrap();
    let _running_and_queued = [agent.start(request()).await, agent.start(request()).await];
    gate.reached().await;
    assert!(file.holds(MARKER));

    session(&agent).await.delete().await.unwrap();
    agent.shutdown().await;
    file.store.close().await;
    assert!(!file.holds(MARKER));
}

#[tokio::test]
async fn an_unknown_event_stops_the_session_by_name_but_can_be_exported() {
    let file = File::new().await;
    let agent = host(&file.store, [done(), done()]).start().await.unwrap();
    agent.say("first").await.unwrap();
    file.add_unknown_event(false).await;

    let transcript = session(&agent).await.transcript().await;
    for error in [agent.say("second").await.unwrap_err(), transcript.unwrap_err()] {
        assert_eq!(error.code(), "STORE_UNREADABLE");
        assert!(error.to_string().contains("`dream`"), "{error}");
    }
    assert_eq!(export(&agent).await.pop().unwrap()["type"], "dream");
    agent.ask(TestAgent::request("hi").session("other")).await.unwrap();
}

#[tokio::test]
async fn an_ignorable_event_is_passed_over() {
    let file = File::new().await;
    let agent = host(&file.store, [done(), done()]).start().await.unwrap();
    agent.say("first").await.unwrap();
    file.add_unknown_event(true).await;

    let events = read_to_end(&mut begin(&agent, "second").await).await;
    assert_eq!(outline(&events), ">second | done | Completed");
    assert_eq!(history(&agent), ["first", "done", "second"]);
}

#[tokio::test]
async fn a_store_failure_stops_the_turn_and_a_repeat_never_starts_a_write_twice() {
    let cases = [("call.started", 0, "ok"), ("call.result", 1, "OUTCOME_UNKNOWN")];
    for (unwritable, starts, code) in cases {
        let (file, save) = (File::new().await, Probe::open(SideEffect::Write, "save"));
        // An answer is stored with its first call's start, so it is asked for again if that fails.
        let scripts = vec![calls(&["save"]); 2 - starts].into_iter().chain([done()]);
        // A host tries for a few leases to store a write's result.
        let agent =
            host(&file.store, scripts).configure(|it| it.lease = Duration::from_millis(500));
        let agent = agent.plugin(save.tool()).start().await.unwrap();
        file.execute(format!(
            "CREATE TRIGGER fault BEFORE INSERT ON harness_events \
             WHEN NEW.body ->> 'type' = '{unwritable}' BEGIN SELECT RAISE(ABORT, 'no room'); END"
        ))
        .await;

        let failure = Error::Store(StoreError::Unavailable("no room".to_owned()));
        assert_eq!(begin(&agent, "go").await.finish().await, Err(failure));
        assert_eq!(save.starts(), starts);

        file.execute("DROP TRIGGER fault").await;
        begin(&agent, "go").await.finish().await.unwrap();
        assert_eq!((save.starts(), codes(&agent).await), (1, vec![code.to_owned()]));
    }
}

#[tokio::test]
async fn an_answer_that_was_followed_from_another_host_is_stored_once() {
    let (file, gate) = (File::new().await, Gate::new());
    let script = Script::text("EARLY").then_reasoning("hm").then_wait(&gate).then_text("LATE");
    let agent = host(&file.store, [script]).start().await.unwrap();
    let other = host(&file.store, []).start().await.unwrap();
    let turn = begin(&agent, "go").await;
    let mut follower = other.turn(&TestAgent::actor(), "go").await.unwrap();
    let mut events = Vec::new();
    while outline(&events) != ">go | EARLY | (hm)" {
        events.extend(follower.next_event().await.unwrap());
    }
    gate.open();
    events.extend(read_to_end(&mut follower).await);

    assert_eq!(outline(&events), ">go | EARLY | (hm) | LATE | Completed");
    let reply = turn.finish().await.unwrap();
    assert_eq!((&*reply.message.content, &reply), ("EARLYLATE", &follower.finish().await.unwrap()));
    let rows = "SELECT body FROM harness_events UNION ALL SELECT body FROM harness_drafts \
        UNION ALL SELECT outcome FROM harness_turns";
    assert_eq!(file.column(rows).await.concat().matches("EARLY").count(), 1);
}
