//! What a database holds of a call, and when.

use std::time::Duration;

use harness_agent::{
    AskUser, CallRequest, SideEffect, Store,
    testing::ScratchSchema,
    testing::{Script, TestAgent},
};
use serde_json::json;
use sqlx::{Connection, PgConnection};

use super::fixtures::*;
use crate::stored_file::File;

fn keyed() -> CallRequest {
    CallRequest::new(TestAgent::actor(), "save", json!({})).idempotency_key("key")
}

#[tokio::test]
async fn a_job_goes_through_every_kind_of_wait_on_each_database() {
    let (file, schema) = (File::new().await, ScratchSchema::create().await);
    for store in [file.store.clone(), Store::postgres(schema.url()).await.unwrap()] {
        let (exporter, slow) =
            (Exporter::open(SideEffect::Write), Probe::held(SideEffect::Read, "slow"));
        let question = Script::call("user_ask", json!({"question": "More?"}));
        let scripts =
            [refund_call(5), calls(&["export"]), calls(&["slow"]), question, refund_call(6)];
        let agent = host(&store, scripts).plugin(Till::open().guarded()).plugin(exporter.tool());
        let agent = agent.plugin(slow.tool()).plugin(AskUser::default()).start().await.unwrap();

        approve(&agent, &wait(&agent).await).await.unwrap();
        agent.idle().await;
        agent.complete(&exporter.ids()[0], rows(3)).await.unwrap();
        slow.gate.reached().await;
        let steer = agent.start(TestAgent::request("Ask me.").steer()).await.unwrap();
        slow.gate.open();
        assert_eq!(steer.finish().await.unwrap().message.content, "More?");
        assert_eq!(agent.say("Yes.").await.unwrap().steps, 5);
        agent.cancel(&TestAgent::actor(), "go").await.unwrap();

        assert_eq!((job(&agent).await, &*told_codes(&agent)), (Err(CANCELLED), "ok ok ok ok"));
        assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
        check_requests(&agent).await;
        agent.shutdown().await;
    }
}

/// The audit records of calls that are in the file itself, and not only on their way there.
async fn stored_trail(file: &File) -> String {
    let kinds = file.column("SELECT body ->> 'type' FROM harness_audit ORDER BY no").await;
    Vec::from_iter(kinds.iter().filter_map(|kind| kind.strip_prefix("capability."))).join(" ")
}

#[tokio::test]
async fn audit_records_are_stored_before_the_handler_and_before_the_caller_hears() {
    for way in ["turn", "direct", "keyed", "approved"] {
        let (file, save) = (File::new().await, Probe::held(SideEffect::Write, "save"));
        let tool = if way == "approved" { save.tool().approval(demand()) } else { save.tool() };
        let agent = host(&file.store, [calls(&["save"]), done()]).plugin(tool);
        let agent = agent.start().await.unwrap();
        let call = async {
            match way {
                "turn" => drop(agent.say("go").await.unwrap()),
                "direct" => drop(invoke(&agent, "save").await),
                "keyed" => drop(agent.call(keyed()).await.unwrap()),
                _ => drop(approve(&agent, &wait(&agent).await).await.unwrap()),
            }
            stored_trail(&file).await
        };
        let look = async {
            save.gate.reached().await;
            let trail = stored_trail(&file).await;
            save.gate.open();
            trail
        };

        let (after, during) = tokio::join!(call, look);

        let waited = if way == "approved" { "approval_requested approved " } else { "" };
        assert_eq!(during, format!("requested {waited}started"), "{way}");
        assert_eq!(after, format!("{during} completed"), "{way}");
    }
}

#[tokio::test]
async fn a_start_whose_audit_record_cannot_be_stored_is_not_stored_either() {
    let (file, save) = (File::new().await, Probe::open(SideEffect::Write, "save"));
    let agent = host(&file.store, [calls(&["save"])]).plugin(save.tool()).start().await.unwrap();
    file.execute(
        "CREATE TRIGGER fault BEFORE INSERT ON harness_audit \
         WHEN NEW.body ->> 'type' = 'capability.started' BEGIN SELECT RAISE(ABORT, 'no room'); END",
    )
    .await;

    assert_eq!(agent.say("go").await.unwrap_err().code(), "STORE_UNAVAILABLE");
    assert_eq!(agent.call(keyed()).await.unwrap_err().code(), "STORE_UNAVAILABLE");

    assert!(export(&agent).await.iter().all(|line| line["type"] != "call.started"));
    assert_eq!(file.column("SELECT id FROM harness_executions").await, [""; 0]);
    assert_eq!(save.starts(), 0);
}

#[tokio::test]
async fn a_result_that_cannot_be_stored_is_not_told() {
    let (file, save) = (File::new().await, Probe::open(SideEffect::Write, "save"));
    let agent = host(&file.store, []).configure(|it| it.lease = Duration::from_millis(300));
    let agent = agent.plugin(save.tool()).start().await.unwrap();
    file.execute(
        "CREATE TRIGGER fault BEFORE UPDATE OF payload ON harness_executions \
         BEGIN SELECT RAISE(ABORT, 'no room'); END",
    )
    .await;

    assert_eq!(agent.call(keyed()).await.unwrap_err().code(), "STORE_UNAVAILABLE");

    file.execute("DROP TRIGGER fault").await;
    assert_eq!((code(&agent.call(keyed()).await.unwrap()), save.starts()), ("OUTCOME_UNKNOWN", 1));
}

#[tokio::test]
async fn a_result_is_stored_and_told_once_the_database_takes_it() {
    let (schema, save) = (ScratchSchema::create().await, Probe::open(SideEffect::Write, "save"));
    let store = Store::postgres(schema.url()).await.unwrap();
    let agent = host(&store, []).plugin(save.tool()).start().await.unwrap();
    // A sequence, because no rollback takes its count back.
    let trap = "CREATE SEQUENCE tries; \
        CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
            IF nextval('tries') <= 2 THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF; \
            RETURN NULL; END $$; \
        CREATE TRIGGER cut BEFORE UPDATE OF payload ON harness_executions EXECUTE FUNCTION cut()";
    let mut connection = PgConnection::connect(schema.url()).await.unwrap();
    sqlx::raw_sql(trap).execute(&mut connection).await.unwrap();

    for _ in 0..2 {
        assert_eq!(agent.call(keyed()).await.unwrap().into_result(), Ok(json!("save")));
    }

    let tries = sqlx::query_scalar("SELECT last_value FROM tries").fetch_one(&mut connection);
    assert_eq!((tries.await.ok(), save.starts()), (Some(3_i64), 1));
}

#[tokio::test]
async fn a_plain_call_in_a_turn_has_no_row_and_no_commit_of_its_own_for_audit() {
    // The start commits with the answer that asked for it, and a read's result with the next request.
    for (side_effect, commits) in [(SideEffect::Read, 4), (SideEffect::Write, 5)] {
        let schema = ScratchSchema::create().await;
        let store = Store::postgres(schema.url()).await.unwrap();
        let agent = host(&store, [calls(&["save"]), Script::default()]);
        let agent = agent.plugin(Probe::open(side_effect, "save").tool()).start().await.unwrap();

        agent.say("go").await.unwrap();

        // Each row's `xmin` names the transaction that wrote it.
        let count = "SELECT count(DISTINCT xmin::text), (SELECT count(*) FROM harness_executions) FROM \
            (SELECT xmin FROM harness_events UNION ALL \
             SELECT xmin FROM harness_audit WHERE body NOT LIKE '%discovered%') AS written";
        let mut connection = PgConnection::connect(schema.url()).await.unwrap();
        let counted: (i64, i64) = sqlx::query_as(count).fetch_one(&mut connection).await.unwrap();
        assert_eq!(counted, (commits, 0), "{side_effect}");
        assert_eq!(trail(&agent), "requested started completed");
    }
}
