//! What is deleted from a database, by hand or by age, is in none of its tables.

use std::{future::ready, time::Duration};

use harness_agent::{
    ApprovalDecision, ApprovalQuery, CallRequest, Capability, Demand, Paging, Preview, Retention,
    Store,
    testing::ScratchSchema,
    testing::{Script, TestAgent},
};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;

use crate::{
    compaction::{Small, fetch, pay},
    support::*,
};

const MARKER: &str = "MARKER";

enum Database {
    Sqlite(TempDir),
    Postgres(ScratchSchema),
}

impl Database {
    async fn both() -> [Self; 2] {
        [Self::Sqlite(tempfile::tempdir().unwrap()), Self::Postgres(ScratchSchema::create().await)]
    }

    async fn store(&self) -> Store {
        match self {
            Self::Sqlite(folder) => Store::sqlite(folder.path().join("db")).await.unwrap(),
            Self::Postgres(schema) => Store::postgres(schema.url()).await.unwrap(),
        }
    }

    async fn column(&self, sql: String) -> Vec<String> {
        match self {
            Self::Sqlite(folder) => {
                let url = format!("sqlite:{}", folder.path().join("db").display());
                let mut db = SqliteConnection::connect(&url).await.unwrap();
                sqlx::query_scalar(AssertSqlSafe(sql)).fetch_all(&mut db).await.unwrap()
            }
            Self::Postgres(schema) => {
                let mut db = PgConnection::connect(schema.url()).await.unwrap();
                sqlx::query_scalar(AssertSqlSafe(sql)).fetch_all(&mut db).await.unwrap()
            }
        }
    }

    /// Asks the database for its columns, so that one which is added later is searched too.
    async fn tables_with(&self, text: &str) -> Vec<String> {
        let columns = match self {
            Self::Sqlite(_) => {
                "SELECT t.name || ' ' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c \
                 WHERE t.type = 'table'"
            }
            Self::Postgres(_) => {
                "SELECT table_name || ' ' || column_name FROM information_schema.columns \
                 WHERE table_schema = current_schema()"
            }
        };
        let search = |name: &String| {
            let (table, column) = name.split_once(' ').unwrap();
            format!(
                "SELECT '{table}' FROM {table} WHERE CAST(\"{column}\" AS TEXT) LIKE '%{text}%'"
            )
        };
        let searches = Vec::from_iter(self.column(columns.to_owned()).await.iter().map(search));
        self.column(searches.join(" UNION ") + " ORDER BY 1").await
    }
}

/// Puts the marker wherever a session can: its title, inputs, arguments, results, answers and
/// summary, and its approvals' inputs, previews, comments and outcomes.
async fn marked(database: &Database) -> (TestAgent, Small) {
    let model = Small::new(1500, false);
    let previewed = Capability::write("previewed", "Shown.", |_: Value, _| ready(Ok(MARKER)));
    let previewed = exposed(previewed)
        .input_schema(json!({ "type": "object" }))
        .approval(Demand::new("Always."))
        .preview(|_: Value, _| ready(Ok(Preview::binding(MARKER))));
    let host = model.host().plugin(previewed).plugin(constant("plain", 1));
    let agent = host.store(database.store().await).start().await.unwrap();
    model.will_summarise(vec![Script::text(MARKER); 50]);
    for decide in [ApprovalDecision::approve, ApprovalDecision::reject] {
        let call = Script::call("previewed", json!({ "text": MARKER }));
        model.will_answer([call, fetch([5000]), Script::text(MARKER)]);
        agent.say(MARKER).await.unwrap();
        let id = agent.pending(&TestAgent::approver()).await.unwrap().remove(0).id;
        agent.decide(&id, decide(TestAgent::approver()).comment(MARKER)).await.unwrap();
        agent.idle().await;
    }
    assert!(export(&agent).await.iter().any(|line| line["type"] == "summary"));
    let tables = ["events", "executions", "sessions"].map(|it| format!("harness_{it}"));
    assert_eq!(database.tables_with(MARKER).await, tables);
    (agent, model)
}

#[tokio::test]
async fn a_delete_leaves_no_marker() {
    for database in Database::both().await {
        let (agent, model) = marked(&database).await;
        model.will_answer([pay(MARKER)]);
        agent.say("leave one pending").await.unwrap();
        session(&agent).await.delete().await.unwrap();
        agent.shutdown().await;
        assert_eq!(database.tables_with(MARKER).await, [""; 0]);
    }
}

#[tokio::test]
async fn retention_leaves_no_marker_and_disturbs_no_live_turn() {
    const AGE: Duration = Duration::from_millis(50);
    for database in Database::both().await {
        let (agent, model) = marked(&database).await;
        let settled = agent
            .approvals(&TestAgent::actor(), &ApprovalQuery::default(), Paging::first(1))
            .await
            .unwrap();
        let settled = settled.items[0].id.clone();
        // A pending approval keeps this session, however slow its turns are.
        let live = || TestAgent::request("hi").session("live");
        model.will_answer([pay("KEPT")]);
        agent.ask(live()).await.unwrap();

        let rule = Retention::default().sessions(AGE);
        let mut turns = 1;
        let mut talk_until_gone = async |text: &str| {
            while !database.tables_with(text).await.is_empty() {
                model.will_answer([fetch([10])]);
                agent.ask(live()).await.unwrap();
                turns += 1;
                tokio::time::sleep(AGE).await;
            }
        };
        let patience = Duration::from_secs(60);
        mount(&agent, rule).await;
        tokio::time::timeout(patience, talk_until_gone(MARKER)).await.unwrap();

        let call = CallRequest::new(TestAgent::actor(), "plain", json!({}));
        assert_eq!(agent.call(call.idempotency_key("ONCE")).await.unwrap().code(), None);
        assert_eq!(database.tables_with("ONCE").await, ["harness_executions"]);
        assert_eq!(database.tables_with(&settled).await, ["harness_audit", "harness_executions"]);
        mount(&agent, rule.approvals(AGE).audit(AGE).idempotency_keys(AGE)).await;
        // The one is in approvals and audit records, the other only in its keyed call.
        for text in [&*settled, "ONCE"] {
            tokio::time::timeout(patience, talk_until_gone(text)).await.unwrap();
        }

        let session = agent.session(&TestAgent::actor(), "live").await.unwrap();
        let transcript = json!(session.transcript().await.unwrap()).to_string();
        assert_eq!(transcript.matches(r#""role":"user""#).count(), turns);
        assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap().len(), 1);
        agent.shutdown().await;
    }
}
