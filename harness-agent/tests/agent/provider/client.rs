//! One attempt through the public adapter.

use std::sync::Arc;

use futures::StreamExt;
use harness_agent::{
    model::{
        Answer, AssistantMessage, Attachment, Chunk, Message, Model, ModelError, ModelErrorKind,
        ModelEvent, ModelRequest, ToolCall, ToolDefinition,
    },
    openai::ChatCompletionsBuilder,
    provider::{Adapter, Protocol},
};
use serde_json::{Value, json};

use super::server::{Response, Server};

pub(super) type Outcome = Result<Answer, ModelError>;

/// A question, with the tools `echo` and `now` on offer.
pub(super) fn question() -> ModelRequest {
    let echo = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let mut request = ModelRequest::default();
    request.model = "m".to_owned();
    request.messages = vec![Arc::new(Message::user("Hello?"))];
    request.tools = vec![
        Arc::new(ToolDefinition::new("echo", "Repeat.", echo)),
        Arc::new(ToolDefinition::new("now", "The time.", json!({"type": "object"}))),
    ];
    request
}

/// The request that follows `answer`, whose message is the second.
pub(super) fn follow_up(answer: &Answer) -> ModelRequest {
    continued(question(), answer)
}

/// `request` with its answer, and a result for each call.
pub(super) fn continued(mut request: ModelRequest, answer: &Answer) -> ModelRequest {
    request.messages.push(Arc::new(Message::Assistant(answer.message.clone())));
    let results = answer.message.calls.iter().map(|call| Message::tool(&call.id, "ok"));
    request.messages.extend(results.map(Arc::new));
    request
}

/// A request with these messages, and the tools of [`question`].
pub(super) fn history(messages: impl IntoIterator<Item = Message>) -> ModelRequest {
    let mut request = question();
    request.messages = messages.into_iter().map(Arc::new).collect();
    request
}

/// A question to `model`, with these sampling settings.
pub(super) fn sampled(model: &str, sampling: Value) -> ModelRequest {
    let mut request = question();
    (request.model, request.sampling) = (model.into(), serde_json::from_value(sampling).unwrap());
    request
}

/// A message with calls of `(id, name, arguments)`, such as any other model might have made.
pub(super) fn calling(text: &str, calls: &[(&str, &str, &str)]) -> Message {
    let mut said = AssistantMessage::default();
    said.content = text.to_owned();
    said.calls.extend(calls.iter().map(|(id, name, input)| ToolCall::new(*id, *name, *input)));
    Message::Assistant(said)
}

pub(super) const PNG: &str = "iVBORw0KGgoAAAANSUhEUg==";
pub(super) const PDF: &str = "JVBERi0xLjc=";

/// A user's message with an image, and then a result with a PDF.
pub(super) fn with_files() -> ModelRequest {
    let image = Attachment::new(*b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR").unwrap();
    let document = Attachment::new(*b"%PDF-1.7").unwrap().with_name("bill.pdf");
    history([
        Message::user("Look.").with_attachments([image]),
        calling("", &[("a", "now", "{}")]),
        Message::tool("a", "ok").with_attachments([document]),
    ])
}

/// Input, output, cache read, cache write and reasoning.
pub(super) fn counts(Answer { usage, .. }: &Answer) -> [u64; 5] {
    [usage.input, usage.output, usage.cache_read, usage.cache_write, usage.reasoning]
}

/// The adapter of any protocol, and the server that it talks to.
pub(super) struct Line<P> {
    pub(super) server: Server,
    pub(super) adapter: Adapter<P>,
}

impl<P: Protocol> Line<P> {
    pub(super) async fn playing(responses: impl IntoIterator<Item = Response>) -> Self {
        let server = Server::start(responses).await;
        Self { adapter: Adapter::builder(&server.url).build().unwrap(), server }
    }

    pub(super) async fn attempt(response: Response) -> Outcome {
        Self::playing([response]).await.send(&question()).await
    }

    /// The kind of the error, and whether it is retryable.
    pub(super) async fn failure(response: Response) -> (ModelErrorKind, bool) {
        let error = Self::attempt(response).await.unwrap_err();
        (error.kind(), error.is_retryable())
    }

    pub(super) async fn send(&self, request: &ModelRequest) -> Outcome {
        send(&self.adapter, request).await
    }

    pub(super) async fn body_of(&self, request: &ModelRequest) -> Value {
        self.send(request).await.unwrap();
        self.server.last_body()
    }
}

/// Also holds the stream to its contract: chunks that add up to the answer, then one last item.
pub(super) async fn send(model: &impl Model, request: &ModelRequest) -> Outcome {
    let mut items: Vec<_> = model.stream(request).collect().await;
    let last = items.pop().unwrap();
    let (mut text, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
    for item in items {
        match item {
            Ok(ModelEvent::Chunk(Chunk::Text(more))) => text += &more,
            Ok(ModelEvent::Chunk(Chunk::Reasoning(more))) => reasoning += &more,
            Ok(ModelEvent::Chunk(Chunk::Call { index, arguments, .. })) => {
                calls.resize(calls.len().max(index + 1), String::new());
                calls[index] += &arguments;
            }
            other => panic!("the stream went on after {other:?}"),
        }
    }
    let ModelEvent::Answer(answer) = last? else { panic!("the stream ended with a chunk") };
    assert_eq!((&text, &reasoning), (&answer.message.content, &answer.message.reasoning));
    for (index, streamed) in calls.iter().enumerate().filter(|(_, text)| !text.trim().is_empty()) {
        assert_eq!(streamed, &answer.message.calls[index].arguments);
    }
    Ok(answer)
}

pub(super) async fn attempt(response: Response) -> Outcome {
    attempt_with(response, |adapter| adapter).await
}

pub(super) async fn attempt_with(
    response: Response,
    configure: impl FnOnce(ChatCompletionsBuilder) -> ChatCompletionsBuilder,
) -> Outcome {
    let server = Server::start([response]).await;
    send(&configure(server.adapter()).build().unwrap(), &question()).await
}

pub(super) fn has_nine_characters(id: &str) -> bool {
    id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
