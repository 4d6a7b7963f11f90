//! Rows that send a host too much.

use std::time::Duration;

use axum::body::Bytes;
use futures::future::try_join_all;
use harness_host::prelude::BoxError;
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};

use super::stage::{MB, Stage, many, most_taken, status, text};
use crate::provider::NEVER;

const OBJECT: &str = r#"{"a":1}"#;

/// Four calls at once of 8 MB of small objects, and four of the most that is taken.
pub(super) async fn small_objects(stage: &Stage) -> Result<String, BoxError> {
    let bodies =
        [many(OBJECT, 8 * MB), most_taken(&stage.loud, "p0.lookup", OBJECT, 8 * MB).await?];
    let calls = || {
        let capabilities = ["p0.lookup", "p0.lookup", "missing", "missing"].into_iter();
        capabilities.flat_map(|id| bodies.clone().map(|body| stage.loud.call(id, body))).collect()
    };
    Ok(format!("{}; {} KB is taken", stage.press(calls).await, bodies[1].len() / 1000))
}

/// 100 turns at once of 8 MB of text.
pub(super) async fn large_turns(stage: &Stage) -> Result<String, BoxError> {
    let body = Bytes::from(json!({ "input": text(0, 8 * MB) }).to_string());
    let turns = || (0..100).map(|_| stage.loud.invoke(body.clone())).collect();
    Ok(stage.press(turns).await.to_string())
}

/// 200 uploads of 8 MB that lack their last byte.
pub(super) async fn uploads(stage: &Stage) -> Result<String, BoxError> {
    let body = vec![b' '; 8 * MB];
    let uploads = (0..200).map(|_| upload(stage, &body));
    Ok(stage.hold(try_join_all(uploads).await?).await.to_string())
}

async fn upload(stage: &Stage, body: &[u8]) -> Result<TcpStream, BoxError> {
    let mut socket = stage.loud.open("POST /api/v1/capabilities/p0.lookup", body.len() + 1).await?;
    // A host that has refused it need not read it.
    timeout(Duration::from_secs(3), socket.write_all(body)).await.ok();
    Ok(socket)
}

/// Four readers of a list of 10 pending approvals, each of 0.8 MB of small objects if that is taken.
pub(super) async fn large_approvals(stage: &Stage) -> Result<String, BoxError> {
    let bytes = most_taken(&stage.loud, "p0.refund", OBJECT, 8 * MB / 10).await?.len();
    for number in 1..10 {
        // An equal call would be given the same approval.
        let body = many(&format!(r#"{{"b":{number}}}"#), bytes - 100);
        if status(stage.loud.call("p0.refund", body)).await != "202" {
            return Err("an approval was refused".into());
        }
    }
    let lists = || (0..4).map(|_| stage.loud.get("/api/v1/approvals")).collect();
    Ok(format!("{}; each has {} KB", stage.press(lists).await, bytes / 1000))
}

/// More turns than `running_turns`, which the provider never answers.
pub(super) async fn all_turns(stage: &Stage) -> Result<String, BoxError> {
    let (body, mut sockets) = (json!({ "input": NEVER }).to_string(), Vec::new());
    for number in 0..4200 {
        let line = format!("POST /api/v1/agent/invocations/never-{number}");
        let mut socket = stage.loud.open(&line, body.len()).await?;
        socket.write_all(body.as_bytes()).await?;
        sockets.push(socket);
    }
    Ok(stage.hold(sockets).await.to_string())
}
