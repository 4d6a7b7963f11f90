//! One attempt through the public adapter.

use std::sync::Arc;

use futures::StreamExt;
use harness_agent::{
    model::{Answer, Chunk, Message, Model, ModelError, ModelEvent, ModelRequest, ToolDefinition},
    openai::ChatCompletionsBuilder,
};
use serde_json::json;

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
    let mut request = question();
    request.messages.push(Arc::new(Message::Assistant(answer.message.clone())));
    let results = answer.message.calls.iter().map(|call| Message::tool(&call.id, "ok"));
    request.messages.extend(results.map(Arc::new));
    request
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
