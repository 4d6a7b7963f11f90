//! Reading a model's stream, and passing its chunks on.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use harness_core::Lease;
use tokio::{
    task::coop::consume_budget,
    time::{Instant, sleep_until},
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
/// Readers are woken at most this often. A wake-up for each chunk of a burst would cost more than
/// all the other work on it.
const WAKE_INTERVAL: Duration = Duration::from_millis(1);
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
        let mut cancelled = pin!(cancel.cancelled());
        let mut withdrawn = pin!(route.cancelled());
        let mut stream = guarded(&route, request);
        let (mut due, mut answer) = (Deadlines::default(), None);
        let mut timer = pin!(sleep_until(Instant::now()));
        loop {
            let next = due.next();
            if let Some(next) = next.filter(|next| *next != timer.deadline()) {
                timer.as_mut().reset(next);
            }
            let item = tokio::select! {
                biased;
                () = &mut cancelled => return Err(TurnError::Cancelled.into()),
                () = &mut withdrawn => {
                    let message = "the model route was unloaded in mid answer";
                    return Ok(Err(ModelError::new(ModelErrorKind::Unavailable, message)));
                }
                () = &mut timer, if next.is_some() => {
                    if next == due.end {
                        return Ok(Err(broken_adapter("did not end after its answer")));
                    } else if due.wake.take().is_some() {
                        self.journal.announce_chunks();
                    } else {
                        due.batch = None;
                        self.commit().await?;
                    }
                    continue;
                }
                item = stream.next() => item,
            };
            // A stream that is always ready would otherwise keep the thread to itself.
            consume_budget().await;
            match (item, answer.take()) {
                (None, Some(answer)) => return Ok(Ok(answer)),
                (None, None) => return Ok(Err(broken_adapter("ended with no answer"))),
                (Some(_), Some(_)) => return Ok(Err(broken_adapter("went on after its answer"))),
                (Some(Err(error)), None) => return Ok(Err(error)),
                (Some(Ok(ModelEvent::Answer(whole))), None) => {
                    (answer, due.end) = (Some(whole), Some(Instant::now() + END_TIMEOUT));
                }
                (Some(Ok(ModelEvent::Chunk(_))), None) if streamed.is_unseen => {}
                (Some(Ok(ModelEvent::Chunk(chunk))), None) => {
                    streamed.text |= matches!(chunk, Chunk::Text(_));
                    streamed.reasoning |= matches!(chunk, Chunk::Reasoning(_));
                    self.journal.record_chunk(&chunk);
                    if due.note_chunk() {
                        self.journal.announce_chunks();
                    }
                }
            }
        }
    }
}

/// What an attempt has put off, and until when. One timer serves them all.
#[derive(Default)]
struct Deadlines {
    /// For waking the readers.
    wake: Option<Instant>,
    /// For storing the chunks.
    batch: Option<Instant>,
    /// For the stream's end.
    end: Option<Instant>,
    /// A chunk that comes before this is part of a burst.
    quiet_until: Option<Instant>,
}

impl Deadlines {
    fn next(&self) -> Option<Instant> {
        [self.wake, self.batch, self.end].into_iter().flatten().min()
    }

    /// Whether readers are to be woken for the chunk at once.
    fn note_chunk(&mut self) -> bool {
        if self.wake.is_some() {
            return false;
        }
        let now = Instant::now();
        self.batch.get_or_insert(now + BATCH_INTERVAL);
        self.wake = self.quiet_until.filter(|quiet_until| now < *quiet_until);
        self.quiet_until = Some(self.wake.unwrap_or(now) + WAKE_INTERVAL);
        self.wake.is_none()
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
