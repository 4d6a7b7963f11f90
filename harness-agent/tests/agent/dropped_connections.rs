//! PostgreSQL ends a connection in the middle of a turn's write.

use std::time::Duration;

use harness_agent::{
    Capability, Demand, NoInput, Store,
    testing::ScratchSchema,
    testing::{Script, TestAgent},
};
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::support::*;

/// A host whose first insert into `table` loses its connection.
async fn host_that_is_cut_off(schema: &ScratchSchema, table: &str, lease: Duration) -> TestAgent {
    let store = Store::postgres(schema.url()).await.unwrap();
    // A sequence, because no rollback takes its count back.
    let trap = format!(
        "CREATE SEQUENCE inserts; \
         CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
            IF nextval('inserts') = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF; \
            RETURN NULL; END $$; \
         CREATE TRIGGER cut BEFORE INSERT ON {table} EXECUTE FUNCTION cut()"
    );
    let mut connection = PgConnection::connect(schema.url()).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(trap)).execute(&mut connection).await.unwrap();

    let pay = Capability::write("pay", "Pays.", |_: NoInput, _| async { Ok("paid") });
    let host = TestAgent::builder()
        .store(store)
        .plugin(exposed(pay).approval(Demand::new("Always.")))
        .script([Script::call("pay", json!({})), done()])
        .configure(|settings| settings.lease = lease);
    host.start().await.unwrap()
}

async fn count(agent: &TestAgent, kind: &str) -> usize {
    export(agent).await.iter().filter(|line| line["type"] == kind).count()
}

#[tokio::test]
async fn a_commit_is_tried_again_and_costs_no_takeover() {
    let schema = ScratchSchema::create().await;
    let agent = host_that_is_cut_off(&schema, "harness_events", Duration::from_secs(30)).await;
    agent.say("Pay.").await.unwrap();
    assert_eq!(count(&agent, "turn.resumed").await, 0);
}

#[tokio::test]
async fn an_approval_that_was_not_stored_is_asked_for_again() {
    let schema = ScratchSchema::create().await;
    let agent = host_that_is_cut_off(&schema, "harness_executions", Duration::from_secs(10)).await;
    let ask = || agent.ask(TestAgent::request("Pay.").invocation("once"));
    assert_eq!(ask().await.unwrap_err().code(), "STORE_UNAVAILABLE");

    ask().await.unwrap();
    assert_eq!(count(&agent, "approval.requested").await, 1);
    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap().len(), 1);
}
