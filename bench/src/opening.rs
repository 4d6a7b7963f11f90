//! What it costs a host to take up a long, compacted session that it does not have in memory.
//!
//! To show its end is to read the transcript and the events of its last 20 turns.
//!
//! Two hosts share one SQLite file. One caches histories, and the other has no room to, so each of
//! its turns opens the session afresh. The model is in this process, with a window of 8,000 tokens.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use harness_host::{
    agent::Paging,
    agent::model::{
        Answer, AssistantMessage, FinishReason, Model, ModelEvent, ModelRequest, ModelStream, Usage,
    },
    prelude::*,
};

use crate::{cpu_time, median};

const MARKS: [usize; 3] = [100, 1000, 10_000];
/// Enough to span a few summaries, and so tails of every length.
const SAMPLES: usize = 100;
const SHOWN_TURNS: usize = 20;
const WINDOW_TOKENS: u64 = 8000;
const SENTENCE: &str = "The parcel left the depot this morning, and should arrive tomorrow. ";

struct Talker;

impl Model for Talker {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        let bytes: usize = request.messages.iter().map(|message| message.content().len()).sum();
        let mut message = AssistantMessage::default();
        message.content = SENTENCE.repeat(6);
        let answer = Answer::new(message, FinishReason::Stop, Usage::new(bytes as u64 / 4, 100));
        stream::iter([Ok(ModelEvent::Answer(answer))]).boxed()
    }
}

pub(crate) async fn run() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let store = Store::sqlite(folder.path().join("bench.db")).await?;
    let (warm, cold) = (start(&store, 64 << 20).await?, start(&store, 0).await?);

    println!("| Turns | Log | A turn, from memory | A turn that opens it | Its end | All of it |");
    println!("|---:|---:|---:|---:|---:|---:|");
    let mut done = 0;
    for mark in MARKS {
        let mut times = turns(&warm, mark - done).await?;
        let from_memory = median(times.split_off(times.len() - SAMPLES));
        let session = cold.agent().session(&Actor::user("bench"), "long").await?;
        let bytes = session.export().try_fold(0, async |sum, line| Ok(sum + line.len())).await?;

        let start = cpu_time();
        let said = session.transcript().await?.len();
        let whole = cpu_time() - start;
        if said != 2 * mark {
            return Err(format!("{mark} turns left {said} messages").into());
        }
        let end = median(show_end(&cold).await?);
        let opening = median(turns(&cold, SAMPLES).await?);
        done = mark + SAMPLES;
        let kib = bytes / 1024;
        println!(
            "| {mark} | {kib} KiB | {from_memory:.2?} | {opening:.2?} | {end:.2?} | {whole:.2?} |"
        );
    }
    cold.shutdown().await?;
    Ok(warm.shutdown().await?)
}

async fn start(store: &Store, cache_bytes: usize) -> Result<Harness, BoxError> {
    let harness = Harness::builder()
        .store(store.clone())
        .model(ModelRoute::new("bench", "bench", Talker).with_context_window(WINDOW_TOKENS))
        .configure(|settings| settings.history_cache_bytes = cache_bytes);
    Ok(harness.start().await?)
}

/// The CPU time of each of many tries.
async fn show_end(harness: &Harness) -> Result<Vec<Duration>, BoxError> {
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        let (paging, start) = (Paging::first(SHOWN_TURNS), cpu_time());
        let session = harness.agent().session(&Actor::user("bench"), "long").await?;
        let said = session.recent_transcript(paging.clone()).await?.items;
        let events = session.recent_events(paging).await?.items;
        times.push(cpu_time() - start);
        if said.len() != 2 * SHOWN_TURNS || events[0].turn_id != said[0].turn_id {
            return Err(format!("a wrong end: {said:?}").into());
        }
    }
    Ok(times)
}

/// The CPU time of each.
async fn turns(harness: &Harness, count: usize) -> Result<Vec<Duration>, BoxError> {
    let mut times = Vec::new();
    for _ in 0..count {
        let (request, start) = (TurnRequest::new(Actor::user("bench"), SENTENCE), cpu_time());
        let reply = harness.agent().ask(request.session("long")).await?;
        times.push(cpu_time() - start);
        if reply.message.content != SENTENCE.repeat(6) || reply.usage.input > 2 * WINDOW_TOKENS {
            return Err(format!("a wrong answer: {reply:?}").into());
        }
    }
    Ok(times)
}
