use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use crate::model::{Answer, Message, ModelError, ModelErrorKind};

/// A [`Plan`](super::Plan)'s way to the model. Its requests are the turn's: they are logged, count
/// in its usage, and end when it is cancelled.
#[derive(Debug)]
pub struct Summariser {
    messages: Vec<Arc<Message>>,
    window_bytes: usize,
    is_on_trial: bool,
    turn: mpsc::Sender<Errand>,
}

/// What a [`Summariser`] needs its turn to do. The turn does it outside the strategy's future, so
/// that dropping that future never cuts a commit short.
#[derive(Debug)]
pub(crate) enum Errand {
    Ask(String, oneshot::Sender<Result<Answer, ModelError>>),
    Retry(ModelError, u32, oneshot::Sender<Result<(), ModelError>>),
}

impl Summariser {
    pub(crate) fn new(
        messages: Vec<Arc<Message>>,
        window_bytes: usize,
        is_on_trial: bool,
    ) -> (Self, mpsc::Receiver<Errand>) {
        let (turn, errands) = mpsc::channel(1);
        (Self { messages, window_bytes, is_on_trial, turn }, errands)
    }

    /// The messages that are to go, as the [`PRE_STEP`](crate::hooks::PRE_STEP) hooks left them.
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    /// About how much the model that summarises can read.
    pub fn window_bytes(&self) -> usize {
        self.window_bytes
    }

    /// Whether the provider has refused the step without saying that it is too long. The summary is
    /// then kept only if it gets the step answered, and a question may be refused as vaguely.
    pub fn is_on_trial(&self) -> bool {
        self.is_on_trial
    }

    /// Sends `question` as a conversation of its own, with no tools, in one attempt.
    pub async fn ask(&self, question: impl Into<String>) -> Result<Answer, ModelError> {
        self.send(|answer| Errand::Ask(question.into(), answer)).await
    }

    /// Waits until another attempt is due, or gives `error` back if no
    /// [`STEP_FAILED`](crate::hooks::STEP_FAILED) hook wants one after this many `failures` in a row.
    pub async fn wait_to_retry(&self, error: ModelError, failures: u32) -> Result<(), ModelError> {
        self.send(|answer| Errand::Retry(error, failures, answer)).await
    }

    async fn send<T>(
        &self,
        errand: impl FnOnce(oneshot::Sender<Result<T, ModelError>>) -> Errand,
    ) -> Result<T, ModelError> {
        let (answer, answered) = oneshot::channel();
        // If the turn is gone, the errand is dropped, and the wait below ends.
        self.turn.send(errand(answer)).await.ok();
        let over = || ModelError::new(ModelErrorKind::Malformed, "the summary is no longer wanted");
        answered.await.map_err(|_| over())?
    }
}
