use std::{collections::VecDeque, sync::Arc};

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::model::{
    Answer, AssistantMessage, Chunk, FinishReason, Message, Model, ModelError, ModelErrorKind,
    ModelEvent, ModelRequest, ModelStream, ToolCall, Usage,
};

/// A model that plays one [`Script`] for each request, and keeps the requests. Clones share both.
///
/// Like a strict provider it refuses a history in which a call does not have exactly one result.
/// It also refuses a request for which no script is left.
#[derive(Clone, Debug, Default)]
pub struct ScriptedModel {
    scripts: Arc<Mutex<VecDeque<Script>>>,
    requests: Arc<Mutex<Vec<ModelRequest>>>,
}

impl ScriptedModel {
    /// A model that plays these in order.
    pub fn new(scripts: impl IntoIterator<Item = Script>) -> Self {
        let model = Self::default();
        model.push(scripts);
        model
    }

    /// Adds scripts after those that are left.
    pub fn push(&self, scripts: impl IntoIterator<Item = Script>) {
        self.scripts.lock().extend(scripts);
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.requests.lock().clone()
    }

    /// The text of the last request's last message; empty before any request.
    pub fn last_message(&self) -> String {
        let requests = self.requests.lock();
        let last = requests.last().and_then(|request| request.messages.last());
        last.map_or("", |message| message.content()).to_owned()
    }
}

impl Model for ScriptedModel {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        self.requests.lock().push(request.clone());
        let script = Message::check_history(&request.messages).and_then(|()| {
            self.scripts
                .lock()
                .pop_front()
                .ok_or("the scripted model has no script left".to_owned())
        });
        let refuse = |why| Script::error(ModelError::new(ModelErrorKind::BadRequest, why));
        script.unwrap_or_else(refuse).play()
    }
}

/// One response of a [`ScriptedModel`], built up in the order in which it is streamed.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Script {
    beats: Vec<Beat>,
    usage: Usage,
    finish_reason: Option<FinishReason>,
}

#[derive(Clone, Debug)]
enum Beat {
    Text(String),
    Reasoning(String),
    Call(ToolCall),
    Wait(Gate),
    Fail(ModelError),
}

impl Script {
    /// Starts with a chunk of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().then_text(text)
    }

    /// Starts with a call, by tool name.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::default().then_call(name, arguments)
    }

    /// Fails at once.
    pub fn error(error: ModelError) -> Self {
        Self::default().then_error(error)
    }

    /// Adds a chunk of text.
    pub fn then_text(self, text: impl Into<String>) -> Self {
        self.then(Beat::Text(text.into()))
    }

    /// Adds a chunk of reasoning.
    pub fn then_reasoning(self, text: impl Into<String>) -> Self {
        self.then(Beat::Reasoning(text.into()))
    }

    /// Adds a call, by tool name.
    pub fn then_call(self, name: impl Into<String>, arguments: Value) -> Self {
        self.then_raw_call(ToolCall::new("", name, arguments.to_string()))
    }

    /// Adds a call with a chosen id, or with arguments that are not JSON.
    pub fn then_raw_call(self, call: ToolCall) -> Self {
        self.then(Beat::Call(call))
    }

    /// Holds the stream here until the gate is opened.
    pub fn then_wait(self, gate: &Gate) -> Self {
        self.then(Beat::Wait(gate.clone()))
    }

    /// Fails after what has been streamed so far.
    pub fn then_error(self, error: ModelError) -> Self {
        self.then(Beat::Fail(error))
    }

    /// Reports these token counts.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Usage::new(input, output), ..self }
    }

    /// Ends for this reason, such as that the answer was cut.
    pub fn finish_reason(self, reason: FinishReason) -> Self {
        Self { finish_reason: Some(reason), ..self }
    }

    fn then(mut self, beat: Beat) -> Self {
        self.beats.push(beat);
        self
    }

    fn play(self) -> ModelStream {
        let mut message = AssistantMessage::default();
        let events = async_stream::try_stream! {
            for beat in self.beats {
                match beat {
                    Beat::Text(text) => {
                        message.content.push_str(&text);
                        yield ModelEvent::Chunk(Chunk::Text(text));
                    }
                    Beat::Reasoning(text) => {
                        message.reasoning.push_str(&text);
                        yield ModelEvent::Chunk(Chunk::Reasoning(text));
                    }
                    Beat::Call(call) => message.calls.push(call),
                    Beat::Wait(gate) => gate.pass().await,
                    Beat::Fail(error) => Err(error)?,
                }
            }
            let reason = self.finish_reason.unwrap_or(FinishReason::Stop);
            yield ModelEvent::Answer(Answer::new(message, reason, self.usage));
        };
        events.boxed()
    }
}

/// A point at which a script or a handler waits for the test, so that no test needs to sleep.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    reached: CancellationToken,
    opened: CancellationToken,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Arrives at the gate, and waits until it is open.
    pub async fn pass(&self) {
        self.reached.cancel();
        self.opened.cancelled().await;
    }

    /// Waits until something has arrived at the gate.
    pub async fn reached(&self) {
        self.reached.cancelled().await;
    }

    /// Opens the gate for good.
    pub fn open(&self) {
        self.opened.cancel();
    }
}
