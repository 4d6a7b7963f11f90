//! Reading a model's stream, and passing its chunks on.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use harness_core::Lease;
use tokio::{
    task::{coop::consume_budget, yield_now},
    time::{Instant, sleep, sleep_until},
};

use super::run::{Exit, Run};
use crate::{
    model::{
        Answer, Chunk, ModelError, ModelErrorKind, ModelEvent, ModelRequest, ModelRoute,
        ModelStream,
    },
    record::TurnError,
};

/// Chunks reach this host's readers at once, and the log in batches of this age.
const BATCH_INTERVAL: Duration = Duration::from_millis(250);
/// Of chunks that arrive together, readers are woken for this many at a time.
const CHUNKS_PER_WAKE: usize = 64;
/// How long an adapter has to end its stream once it has given its answer.
const END_TIMEOUT: Duration = Duration::from_secs(5);

/// What an attempt has streamed so far.
#[derive(Default)]
pub(super) struct Streamed {
    pub(super) text: bool,
    pub(super) reasoning: bool,
    /// Its chunks are for neither the log nor clients.
    is_unseen: bool,
}

impl Streamed {
    pub(super) fn unseen() -> Self {
        Self { is_unseen: true, ..Self::default() }
    }
}

impl Run<'_> {
    pub(super) async fn attempt(
        &mut self,
        route: Lease<ModelRoute>,
        request: Arc<ModelRequest>,
        streamed: &mut Streamed,
    ) -> Result<Result<Answer, ModelError>, Exit> {
        let cancel = self.cancel.clone();
        let mut cancelled = std::pin::pin!(cancel.cancelled());
        let mut withdrawn = std::pin::pin!(route.cancelled());
        let mut batch_due = std::pin::pin!(sleep_until(Instant::now()));
        let mut stream = guarded(&route, request);
        let (mut batching, mut unannounced, mut answer) = (false, 0, None);
        loop {
            let item = tokio::select! {
                biased;
                () = &mut cancelled => return Err(TurnError::Cancelled.into()),
                () = &mut withdrawn => {
                    let message = "the model route was unloaded in mid answer";
                    return Ok(Err(ModelError::new(ModelErrorKind::Unavailable, message)));
                }
                () = &mut batch_due, if batching => {
                    batching = false;
                    self.commit().await?;
                    continue;
                }
                item = stream.next(), if unannounced < CHUNKS_PER_WAKE => item,
                // The connection's task hands chunks over one by one. Once it has had its turn
                // and given none, the rest is still on its way. A wake-up for each would cost more
                // than all the other work on a chunk.
                () = yield_now(), if unannounced > 0 => {
                    unannounced = 0;
                    self.journal.announce_chunks();
                    continue;
                }
                () = sleep(END_TIMEOUT), if answer.is_some() => {
                    return Ok(Err(broken_adapter("did not end after its answer")));
                }
            };
            // A stream that is always ready would otherwise keep the thread to itself.
            consume_budget().await;
            match (item, answer.take()) {
                (None, Some(answer)) => return Ok(Ok(answer)),
                (None, None) => return Ok(Err(broken_adapter("ended with no answer"))),
                (Some(_), Some(_)) => return Ok(Err(broken_adapter("went on after its answer"))),
                (Some(Err(error)), None) => return Ok(Err(error)),
                (Some(Ok(ModelEvent::Answer(whole))), None) => answer = Some(whole),
                (Some(Ok(ModelEvent::Chunk(_))), None) if streamed.is_unseen => {}
                (Some(Ok(ModelEvent::Chunk(chunk))), None) => {
                    streamed.text |= matches!(chunk, Chunk::Text(_));
                    streamed.reasoning |= matches!(chunk, Chunk::Reasoning(_));
                    self.journal.record_chunk(chunk);
                    unannounced += 1;
                    if !std::mem::replace(&mut batching, true) {
                        batch_due.as_mut().reset(Instant::now() + BATCH_INTERVAL);
                    }
                }
            }
        }
    }
}

/// The adapter's stream, in which a panic costs one attempt.
fn guarded(route: &ModelRoute, request: Arc<ModelRequest>) -> ModelStream {
    let adapter = Arc::clone(&route.adapter);
    let stream = futures::stream::once(async move { adapter.stream(&request) }).flatten();
    let stream = std::panic::AssertUnwindSafe(stream).catch_unwind();
    stream.map(|item| item.unwrap_or_else(|_| Err(broken_adapter("panicked")))).boxed()
}

fn broken_adapter(how: &str) -> ModelError {
    ModelError::new(ModelErrorKind::Malformed, format!("the model adapter {how}"))
}
