//! Harness's turn, each in a new session, with every event read.

use harness_host::{agent::EventKind, prelude::*};

use crate::{agent, task::time_turns};

pub(super) async fn run(work: &str, url: &str) -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let store = match work {
        "turn-durable" => Store::sqlite(folder.path().join("bench.db")).await?,
        _ => Store::memory(),
    };
    let harness = agent::start(store, url).await?;
    time_turns(work, |input| turn(harness.clone(), input)).await?;
    Ok(harness.shutdown().await?)
}

async fn turn(harness: Harness, input: &str) -> Result<String, BoxError> {
    let mut turn = harness.agent().start(TurnRequest::new(Actor::user("bench"), input)).await?;
    let mut text = String::new();
    while let Some(event) = turn.next_event().await? {
        match event.kind {
            EventKind::Text { delta, .. } => text += &delta,
            EventKind::CallFinished { result, .. } => drop(result.into_result()?),
            _ => {}
        }
    }
    Ok(text)
}
