//! What a host of format 1 could leave half done, made by editing its recorded databases.
//!
//! In them the session `waiting` has the number 7. Its approval has the number 2, and is pending.
//! `tally.add` has run twice, once with the key `once`.

use serde_json::{Value, json};

use super::{database::Database, life, restore};
use crate::binary::support::{Follower, Host, Mock, assert_has};

const OPERATOR: &str =
    r#"{"id":"operator","kind":"user","roles":["admin","approve","chat","workspace"]}"#;
const START: &str = r#"{"id":"e","capabilityId":"tally.add","sideEffect":"write","repeatable":false,"inputHash":"44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"}"#;

/// Edits each store's recording with `sql`, and has today's host open it.
async fn after(sql: &str, check: impl AsyncFn(&Host, &Mock)) {
    for database in [Database::sqlite(), Database::postgres().await] {
        let (record, mock) = (restore(&database, 1).await, Mock::start().await);
        // The turn that was cut would ask the model too.
        database.run(&format!("DELETE FROM harness_turns WHERE session = 8; {sql}")).await;
        let (_home, host) = life::serve(&database, &mock, record["key"].as_str().unwrap()).await;
        check(&host, &mock).await;
        host.stop().await;
    }
}

/// The approval as a host left it that died after the decision.
fn granted(status: &str, start: &str) -> String {
    format!(
        r#"UPDATE harness_approvals SET status = '{status}', due_at = 1, payload = replace(
            replace(payload, '"approver":null', '"approver":{OPERATOR}'),
            '"execution":null', '"execution":{start}') WHERE no = 2;"#
    )
}

/// The start of an inbox's request, up to its input.
fn request() -> String {
    let route = r#"{"provider":"mock","model":"mock"}"#;
    format!(
        r#"{{"acceptedBy":"old","actor":{OPERATOR},"sessionId":"waiting","route":{route},"input":"#
    )
}

/// The turn as a host left it that died just after it had logged the model's call.
fn unfinished() -> String {
    format!(
        r#"DELETE FROM harness_events WHERE session = 7 AND seq > 7;
        UPDATE harness_sessions SET last_seq = 7 WHERE no = 7;
        UPDATE harness_turns SET outcome = NULL,
            request = '{}{{"messages":[{{"role":"user","content":"call tally_add"}}]}}}}'
            WHERE session = 7;"#,
        request()
    )
}

/// The key `once`, in this state.
fn claim(state: &str) -> String {
    format!(
        r#"UPDATE harness_values
            SET value = replace(value, '"answered":{{"status":"ok","data":2}}', '{state}')"#
    )
}

/// The approval's outcome, once the model has been told of it with no call that it never made.
async fn outcome_as_told(host: &Host, mock: &Mock) -> Value {
    host.api.logged("waiting", "turn.ended", 2).await;
    let [request] = mock.requests().try_into().unwrap();
    assert_eq!(request.said_by("tool").len(), 1);
    let mut session = host.api.get("/api/v1/sessions/waiting").await.ok();
    let item = session["transcript"][4].take();
    assert_eq!(item["role"], "approval");
    let quoted = item["outcome"]["error"]["code"].as_str().unwrap_or(r#""data":3"#);
    assert_has(request.said_by("assistant").last().unwrap(), quoted);
    item["outcome"].clone()
}

async fn runs(host: &Host) -> u64 {
    host.api.call("tally.add", json!({})).await.ok()["data"].as_u64().unwrap() - 1
}

#[track_caller]
fn assert_in_doubt(envelope: &Value) {
    let error = &envelope["error"];
    assert_eq!((&error["code"], &error["inDoubt"]), (&json!("OUTCOME_UNKNOWN"), &json!(true)));
}

#[tokio::test]
async fn a_pending_approval_is_decided_and_its_model_is_told() {
    after("", async |host, mock| {
        host.api.approve(&life::pending(host).await).await.ok();
        assert_eq!(outcome_as_told(host, mock).await["data"], 3);
    })
    .await;
}

#[tokio::test]
async fn a_call_that_was_approved_and_had_not_started_runs_once() {
    after(&granted("approved", "null"), async |host, mock| {
        assert_eq!(outcome_as_told(host, mock).await["data"], 3);
        assert_eq!(runs(host).await, 3);
    })
    .await;
}

#[tokio::test]
async fn an_approved_write_that_had_started_stays_in_doubt() {
    after(&granted("consumed", START), async |host, mock| {
        assert_in_doubt(&outcome_as_told(host, mock).await);
        assert_eq!(runs(host).await, 2);
    })
    .await;
}

#[tokio::test]
async fn a_notice_in_an_inbox_reaches_the_model_with_its_doubt() {
    let message = "The call timed out. It had started, so it may still have taken effect.";
    let error = json!({ "code": "TIMEOUT", "message": message, "retryable": false, "details": [] });
    let outcome = json!({ "status": "error", "error": error });
    let sql = format!(
        r#"{} UPDATE harness_approvals SET due_at = NULL, settled_at = 1,
            payload = replace(payload, '"outcome":null', '"outcome":{outcome}') WHERE no = 2;
        INSERT INTO harness_turns
            (session, tenant, actor, invocation_id, turn_id, fingerprint, after_seq, request)
        SELECT 7, tenant, actor, 'notice', 'notice', '', 14,
            '{}{{"messages":[],"notice":{{"resolution":{{"approvalId":"' || id ||
            '","capabilityId":"tally.add","status":"consumed","outcome":{outcome}}},' ||
            '"execution":{START},"startsTurn":true}}}}}}'
        FROM harness_approvals WHERE no = 2"#,
        granted("consumed", START),
        request(),
    );
    after(&sql, async |host, mock| {
        assert_eq!(outcome_as_told(host, mock).await["error"]["inDoubt"], true);
        assert_eq!(runs(host).await, 2);
    })
    .await;
}

#[tokio::test]
async fn an_unfinished_turn_waits_for_the_approval_that_it_had_stored() {
    after(&unfinished(), async |host, _| {
        let id = life::pending(host).await;
        assert_eq!(host.api.invoke("waiting", "asked", "call tally_add").await.waits_for(), id);
        host.api.approve(&id).await.ok();
        assert_eq!(host.api.job("asked").await.answer(), r#"Got {"status":"ok","data":3}"#);
    })
    .await;
}

#[tokio::test]
async fn a_write_that_an_unfinished_turn_had_started_stays_in_doubt() {
    let sql = format!(
        r#"UPDATE harness_events SET seq = 0, body = replace(body,
            '"arguments":"{{}}"', '"arguments":"{{}}","execution":{START}')
            WHERE session = 7 AND seq = 8;
        {} UPDATE harness_events SET seq = 8 WHERE session = 7 AND seq = 0;
        UPDATE harness_sessions SET last_seq = 8 WHERE no = 7;
        DELETE FROM harness_approvals WHERE no = 2"#,
        unfinished()
    );
    after(&sql, async |host, _| {
        assert_has(&host.api.job("asked").await.answer(), "OUTCOME_UNKNOWN");
        assert_eq!(runs(host).await, 2);
    })
    .await;
}

#[tokio::test]
async fn a_keyed_write_that_had_started_stays_in_doubt() {
    let running = format!(r#""running":{{"execution":{START},"deadline":"2020-01-01T00:00:00Z"}}"#);
    after(&claim(&running), async |host, _| {
        for _ in 0..2 {
            let repeat = host.api.call_once("tally.add", "once").await;
            assert_in_doubt(&serde_json::from_str(&repeat.text).unwrap());
        }
        assert_eq!(runs(host).await, 2);
    })
    .await;
}

#[tokio::test]
async fn a_key_that_was_only_reserved_runs_its_call_once() {
    after(&claim(r#""reserved":{}"#), async |host, _| {
        for _ in 0..2 {
            assert_eq!(host.api.call_once("tally.add", "once").await.ok()["data"], 3);
        }
    })
    .await;
}

#[tokio::test]
async fn a_key_that_asked_for_approval_keeps_its_envelope_and_its_input() {
    let held = r#""answered":{"status":"approval-required","approvalId":"a","message":"Wait."}"#;
    after(&claim(held), async |host, _| {
        assert_eq!(host.api.call_once("tally.add", "once").await.held(), "a");
        host.api.call_once("now", "once").await.assert_error(409, "another input");
        assert_eq!(runs(host).await, 2);
    })
    .await;
}

#[tokio::test]
async fn an_event_id_from_the_middle_of_an_answer_gives_exactly_the_rest() {
    after("", async |host, _| {
        let mut all = Follower::start(&host.api, "chat").await;
        all.until("turn.finished", 1).await;
        // The first answer's chunks are the entry 6.
        let mut rest = Follower::after(&host.api, "chat", Some("5.2")).await;
        rest.until("turn.finished", 1).await;
        assert_eq!(all.texts(), ["You said Grüße, 'quoted' \\ \0 😀"]);
        assert_eq!(rest.events, all.events[3..]);
    })
    .await;
}

#[tokio::test]
async fn each_write_of_a_host_that_still_runs_fails_after_the_migration() {
    let statements = include_str!("first_writes.sql").split_terminator(";\n");
    for database in [Database::sqlite(), Database::postgres().await] {
        let (record, mock) = (restore(&database, 1).await, Mock::start().await);
        for statement in statements.clone() {
            assert_eq!(database.refusal_of(statement).await, None, "{statement}");
        }
        let (_home, host) = life::serve(&database, &mock, record["key"].as_str().unwrap()).await;
        host.stop().await;
        for statement in statements.clone() {
            let refusal = database.refusal_of(statement).await.unwrap_or_default();
            let is_fenced =
                ["no such", "no column", "not exist"].iter().any(|it| refusal.contains(it));
            assert!(is_fenced, "{statement}: {refusal}");
        }
    }
}
