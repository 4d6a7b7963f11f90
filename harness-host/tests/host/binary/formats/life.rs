//! A host's life that leaves some of everything in its store, and a later host's use of it all.

use serde_json::{Value, json};

use super::database::Database;
use crate::binary::support::{Answer, Home, Host, Mock, Point};

const AWKWARD: &str = "Grüße, 'quoted' \\ \0 😀";
const MANIFEST: &str = "[plugin]\nid = 'test.tally'\nversion = '1.0.0'\nruntime_api = '1'
    [backend]\nscript = 'main.mjs'";
const SCRIPT: &str = "export const apply = (ctx) => { ctx.tool({
    name: 'add', description: 'Count.', inputSchema: { type: 'object' },
    expose: ['agent', 'direct'], sideEffect: 'write', risk: 'high',
}, async () => {
    const count = (await ctx.storage.get('count') ?? 0) + 1
    await ctx.storage.set('count', count)
    return count
}) }";
const READS: [&str; 9] = [
    "/api/v1/sessions/chat",
    "/api/v1/sessions/chat/log",
    "/api/v1/sessions/summarised",
    "/api/v1/sessions/summarised/log",
    "/api/v1/sessions/waiting",
    "/api/v1/sessions/waiting/log",
    "/api/v1/approvals",
    "/api/v1/audit?capabilityId=tally.add",
    "/api/control/v1/plugins/test.tally",
];

pub(super) async fn serve(database: &Database, mock: &Mock, key: &str) -> (Home, Host) {
    let settings = format!("agent.lease_seconds = 2\nplugins.trusted_keys = ['{key}']");
    let home = Home::using(mock, &settings);
    let host = home.serve(&["--database", &database.url()]).await;
    (home, host)
}

async fn add_once(host: &Host) -> Value {
    host.api.call_once("tally.add", "once").await.ok()
}

pub(super) async fn pending(host: &Host) -> String {
    let pending = host.api.get("/api/v1/approvals?status=pending").await.ok();
    pending["approvals"][0]["id"].as_str().unwrap().to_owned()
}

/// Each JSON value in the body: a log has one to a line.
async fn read(host: &Host, path: &str) -> Value {
    let response = host.api.get(path).await;
    assert_eq!(response.status, 200, "{response:?}");
    response.text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

/// Gives the key that its package is signed with, and its answers.
pub(super) async fn live(database: &Database) -> Value {
    let (mock, author) = (Mock::start().await, Home::new());
    let key = author.run(&["plugin", "keygen", "--out", "key"]).await.ok().trim().to_owned();
    author.write("current/tally/plugin.toml", MANIFEST);
    author.write("current/tally/main.mjs", SCRIPT);
    author.run(&["plugin", "pack", "tally", "--key", "key", "--out", "tally.hpkg"]).await.ok();
    let (_home, host) = serve(database, &mock, &key).await;
    let package = author.path("current/tally.hpkg");
    host.client(&["plugin", "install", package.to_str().unwrap()]).await.ok();

    let first = host.api.invoke("chat", "first", AWKWARD).await.ok();
    mock.script([Answer::Error(400, "No.".into())]);
    assert_eq!(host.api.invoke("chat", "failed", "Well?").await.status, 502);
    host.api.invoke("chat", "granted", "call tally_add").await.ok();
    host.api.approve(&pending(&host).await).await.ok();
    host.api.logged("chat", "turn.ended", 4).await;
    assert_eq!(add_once(&host).await["data"], 2);

    host.api.invoke("summarised", "long", &format!("{}\none", "word ".repeat(300))).await.ok();
    mock.script([Answer::Error(400, "context window".into())]);
    host.api.invoke("summarised", "over", "two").await.ok();

    host.api.invoke("waiting", "asked", "call tally_add").await.ok();
    mock.script([Answer::call("user_ask", json!({ "question": "Which?" }))]);
    let question = host.api.invoke("asking", "question", "Choose.").await.waits_for();
    let in_the_year_2500 = "UPDATE harness_executions \
        SET expires_at = 16725225600000, due_at = 16725225600000 WHERE due_at IS NOT NULL";
    database.run(in_the_year_2500).await;

    let mut record = json!({ "key": key, "first": first, "question": question });
    for path in READS {
        record[path] = read(&host, path).await;
    }
    let hold = mock.hold_next(Point::AfterFirstWord);
    host.api.begin("cut", "cut", "Go on");
    hold.reached().await;
    host.kill().await;
    record
}

pub(super) async fn go_on(database: &Database, record: &Value) {
    let mock = Mock::start().await;
    let (_home, host) = serve(database, &mock, record["key"].as_str().unwrap()).await;
    for path in READS {
        assert_keeps(&read(&host, path).await, &record[path], path);
    }
    assert_keeps(&host.api.invoke("chat", "first", AWKWARD).await.ok(), &record["first"], "first");
    assert_eq!(host.api.invoke("cut", "cut", "Go on").await.answer(), "You said Go on");

    host.api.invoke("chat", "later", "Still there?").await.ok();
    assert_eq!(mock.last_request().said_by("user")[0], AWKWARD);
    host.api.invoke("summarised", "latest", "three").await.ok();
    assert_eq!(mock.last_request().said_by("user").last_chunk(), Some(&["two", "three"]));
    assert!(!mock.last_request().body.to_string().contains("word word"));

    assert_eq!(add_once(&host).await["data"], 2);
    assert_eq!(host.api.approve(&pending(&host).await).await.ok()["outcome"]["data"], 3);
    // Format 1 had no jobs, and no deferred calls.
    if let Some(id) = record["question"].as_str() {
        assert_eq!(host.api.job("asked").await.answer(), r#"Got {"status":"ok","data":3}"#);
        let answer = json!({ "data": { "answer": "This." } });
        host.api.post(&format!("/api/v1/executions/{id}/result"), answer).await.ok();
        assert!(host.api.job("question").await.answer().contains("This."));
    }
    host.stop().await;
}

/// A later release may add fields, and nothing else.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, at: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields
                .iter()
                .for_each(|(name, it)| assert_keeps(&now[name], it, &format!("{at} {name}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_keeps(now, then, at));
        }
        _ => assert_eq!(now, then, "at {at}"),
    }
}
