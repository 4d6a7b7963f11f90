//! Rows that fill the store.

use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use harness_host::prelude::BoxError;
use serde_json::{Value, json};

use super::stage::{MB, Stage, text};
use crate::{
    binary::{Token, User},
    task::median,
};

const APPROVALS: usize = 110_000;

/// 30 forks of a session of 50 MB.
pub(super) async fn forks(stage: &Stage) -> Result<String, BoxError> {
    stage.fill_session(50, MB).await?;
    let before = stage.host.stored_mib().await?;
    stage.quiet.restart_timing().await;
    for _ in 0..30 {
        User::success(stage.loud.post("/api/v1/sessions/large/fork", "{}")).await?;
    }
    Ok(format!("the store grew from {before:.0} to {:.0} MiB", stage.host.stored_mib().await?))
}

/// 400 exchanges of 2 KB, each of which sends all those before it.
pub(super) async fn stateless(stage: &Stage) -> Result<String, BoxError> {
    converse(stage, 0).await?;
    // A second conversation is measured alone, since the other tenant's turns are stored too.
    let _paused = stage.quiet.pause().await;
    let before = stage.host.stored_mib().await?;
    converse(stage, 1).await?;
    Ok(format!("400 exchanges store {:.1} MiB", stage.host.stored_mib().await? - before))
}

async fn converse(stage: &Stage, conversation: usize) -> Result<(), BoxError> {
    let mut messages: Vec<Value> = Vec::new();
    for exchange in 0..400 {
        messages
            .push(json!({ "role": "user", "content": text(conversation * 400 + exchange, 1000) }));
        let body = json!({ "model": "loud/m", "messages": messages }).to_string();
        let mut reply = User::success(stage.loud.post("/v1/chat/completions", body)).await?;
        messages.push(reply["choices"][0]["message"].take());
    }
    Ok(())
}

/// Lists that find almost nothing among 110,000 approvals and their audit records.
pub(super) async fn lists(stage: &Stage) -> Result<String, BoxError> {
    let (approver, bystander) =
        (stage.host.user(Token::Approver)?, stage.host.user(Token::Bystander)?);
    User::success(bystander.call("p0.refund", "{}")).await?;
    let approvals = stream::iter(0..APPROVALS).map(Ok);
    approvals.try_for_each_concurrent(32, |number| reject(&stage.loud, &approver, number)).await?;
    let lists = || {
        vec![
            approver.get("/api/v1/audit?actor=bystander&order=newest"),
            approver.get("/api/v1/audit?capabilityId=p0.spin"),
            approver.get("/api/v1/approvals?status=consumed"),
            bystander.get("/api/v1/approvals"),
        ]
    };
    let mut slowest = std::time::Duration::ZERO;
    for index in 0..lists().len() {
        let mut times = Vec::new();
        for _ in 0..9 {
            let (list, start) = (lists().swap_remove(index), Instant::now());
            User::success(list).await?;
            times.push(start.elapsed());
        }
        slowest = slowest.max(median(times));
    }
    let statuses = stage.press(lists).await.require_all("200")?;
    Ok(format!("{statuses}; the slowest list takes {slowest:.1?}"))
}

async fn reject(requester: &User, approver: &User, number: usize) -> Result<(), BoxError> {
    let input = json!({ "input": { "number": number } }).to_string();
    let envelope = User::success(requester.call("p0.refund", input)).await?;
    let id = envelope["approvalId"].as_str().ok_or("no approval")?;
    let path = format!("/api/v1/approvals/{id}/decision");
    User::success(approver.post(&path, r#"{"decision":"reject"}"#)).await.map(drop)
}
