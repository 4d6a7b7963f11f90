//! Rows that open responses, and do not read them.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use harness_host::prelude::BoxError;
use tokio::{net::TcpStream, time::sleep};

use super::stage::{MB, Stage};

const IDLE_TIME: Duration = Duration::from_secs(5);

/// One follower of a session with 40 inputs of 8 MB.
pub(super) async fn stalled_follower(stage: &Stage) -> Result<String, BoxError> {
    stage.fill_session(40, 8 * MB).await?;
    let follower = stage.loud.open("GET /api/v1/sessions/large/events", 0).await?;
    Ok(stage.hold(vec![follower]).await.require_all("200")?.to_string())
}

/// 100 readers of a transcript of 10 MB, most of which is one input.
pub(super) async fn stalled_transcripts(stage: &Stage) -> Result<String, BoxError> {
    stage.fill_session(1, 8 * MB).await?;
    stage.fill_session(2, MB).await?;
    let mut readers = Vec::new();
    for _ in 0..100 {
        readers.push(stage.loud.open("GET /api/v1/sessions/large", 0).await?);
    }
    Ok(stage.hold(readers).await.to_string())
}

/// 4,000 streams of 1,000 sessions in which nothing happens.
pub(super) async fn idle_streams(stage: &Stage) -> Result<String, BoxError> {
    let streams = follow(stage, 1000, 4000).await?;
    let paused = stage.quiet.pause().await;
    sleep(IDLE_TIME / 2).await;
    let before = stage.host.usage()?.cpu;
    sleep(IDLE_TIME).await;
    let share = (stage.host.usage()?.cpu - before).div_duration_f64(IDLE_TIME) * 100.0;
    drop(paused);
    Ok(format!("{}; {share:.1}% of a core", stage.hold(streams).await))
}

/// More streams than `event_streams`.
pub(super) async fn all_streams(stage: &Stage) -> Result<String, BoxError> {
    Ok(stage.hold(follow(stage, 1, 4200).await?).await.to_string())
}

async fn follow(
    stage: &Stage,
    sessions: usize,
    streams: usize,
) -> Result<Vec<TcpStream>, BoxError> {
    let sessions = stream::iter(0..sessions).map(|_| stage.loud.short_turn(None));
    let sessions: Vec<String> = sessions.buffer_unordered(16).try_collect().await?;
    let mut sockets = Vec::new();
    for session in sessions.iter().cycle().take(streams) {
        let socket = stage.loud.open(&format!("GET /api/v1/sessions/{session}/events"), 0).await?;
        socket.readable().await?;
        sockets.push(socket);
    }
    Ok(sockets)
}
