//! Thousands of turns at once through HTTP, on SQLite, each streaming its answer over 2 s.
//!
//! The host is a child process, new for each size, so that its CPU time and its peak memory are
//! its own. It needs Linux, to read those.

use std::time::Instant;

use axum::Router;
use harness_host::prelude::*;
use reqwest::Client;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{
    agent,
    child::{self, Server},
    provider,
    task::{SLOWLY, check_answer},
    usage::Usage,
};

pub(crate) const HOST: &str = "crowd-host";
const SIZES: [u32; 2] = [400, 4000];

pub(crate) async fn run() -> Result<(), BoxError> {
    let provider = provider::spawn().await?;
    println!(
        "| Turns at once | All answered in | CPU per turn | Peak memory |\n|---:|---:|---:|---:|"
    );
    for size in SIZES {
        let host = Server::spawn(&[HOST, &provider.url]).await?;
        let (client, start) = (child::client()?, Instant::now());
        let turns =
            (0..size).map(|_| turn(client.clone(), format!("{}/v1/chat/completions", host.url)));
        JoinSet::from_iter(turns).join_all().await.into_iter().collect::<Result<(), _>>()?;
        let (wall, usage) = (start.elapsed(), Usage::of(&host.process)?);
        println!("| {size} | {wall:.1?} | {:.2?} | {} MiB |", usage.cpu / size, usage.peak_mib);
    }
    Ok(())
}

pub(crate) async fn host(args: Vec<String>) -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let store = Store::sqlite(folder.path().join("bench.db")).await?;
    let harness = agent::start(store, args.first().ok_or("no provider")?).await?;
    let anyone = |_: &_| Ok(Actor::user("bench").with_roles([roles::CHAT]));
    let api = HttpApi::builder(harness, anyone).routes([Routes::ChatCompletions]).build();
    child::serve(Router::new().fallback_service(api)).await
}

async fn turn(client: Client, url: String) -> Result<(), BoxError> {
    let messages = json!([{ "role": "user", "content": SLOWLY }]);
    let body = json!({ "model": "bench", "stream": true, "messages": messages });
    let events = client.post(url).json(&body).send().await?.error_for_status()?.text().await?;
    let mut text = String::new();
    let all = events.lines().filter_map(|line| line.strip_prefix("data: "));
    for data in all.filter(|data| *data != "[DONE]") {
        let chunk: Value = serde_json::from_str(data)?;
        text.extend(chunk["choices"][0]["delta"]["content"].as_str());
    }
    check_answer(&text)
}
