//! The Chat Completions routes, for OpenAI's clients.

pub(super) mod models;
mod request;
mod response;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use harness_agent::{Error, EventKind, Turn, TurnError, model::RouteId};
use http::{HeaderMap, HeaderValue};

use self::{request::ChatRequest, response::Completion};
use super::{
    body::{sse_data, sse_response},
    error::ApiError,
    extract::{Chatter, text_header},
    json_body::JsonBody,
};

const SESSION_HEADER: &str = "x-harness-session";

/// Whether errors on this path take OpenAI's shape.
pub(super) fn owns(path: &str) -> bool {
    path.starts_with("/v1/") || path == "/chat/completions"
}

pub(super) async fn complete(
    Chatter(agent, actor): Chatter,
    headers: HeaderMap,
    JsonBody(chat): JsonBody<ChatRequest>,
) -> Result<Response, ApiError> {
    let routes = agent.routes();
    let route = chat.model.as_deref().map(|name| models::find(name, &routes)).transpose()?;
    let (streams, wants_usage) = (chat.streams(), chat.wants_usage());
    let model = chat.model.as_deref().or(routes.first().map(RouteId::model));
    let model = model.unwrap_or_default().to_owned();
    let mut request = chat.into_turn(actor, text_header(&headers, SESSION_HEADER)?)?;
    if let Some(route) = route {
        request = request.route(route.clone());
    }

    let turn = agent.start(request).await?;
    let session = HeaderValue::from_bytes(turn.session_id().as_bytes()).ok();
    let completion = Completion::new(turn.turn_id(), model);
    let mut deltas = Deltas { turn, wrote: false, after_text: false, new_step: false };
    let response = match streams {
        // The head waits for the first delta, so that an early failure has its own status.
        true => match deltas.next().await {
            Ok(first) => Ok(stream(completion, first, deltas, wants_usage)),
            Err(error) => Err((error, deltas.wrote)),
        },
        false => whole(&completion, deltas).await,
    };
    let response = response.unwrap_or_else(|(error, wrote)| {
        // A retry would add the same input to the session once more.
        failure(error, wrote || headers.contains_key(SESSION_HEADER))
    });
    Ok((session.map(|id| [(SESSION_HEADER, id)]), response).into_response())
}

/// A turn's text and reasoning.
struct Deltas {
    turn: Turn,
    /// Whether a call with side effects has started.
    wrote: bool,
    after_text: bool,
    new_step: bool,
}

impl Deltas {
    /// The next field of a `delta` and its text, or `None` once the turn has its answer.
    async fn next(&mut self) -> Result<Option<(&'static str, String)>, Error> {
        while let Some(event) = self.turn.next_event().await? {
            match event.kind {
                EventKind::Text { mut delta, .. } => {
                    // The client sees one message, so the texts of two steps become paragraphs.
                    if std::mem::take(&mut self.new_step) && self.after_text {
                        delta.insert_str(0, "\n\n");
                    }
                    self.after_text = true;
                    return Ok(Some(("content", delta)));
                }
                EventKind::Reasoning { delta, .. } => {
                    return Ok(Some(("reasoning_content", delta)));
                }
                EventKind::CallStarted { side_effect, .. } => {
                    self.wrote |= side_effect.is_some_and(|effect| !effect.is_read_only());
                    self.new_step = true;
                }
                EventKind::TurnFinished { error: Some(error), .. } => return Err(error.into()),
                _ => {}
            }
        }
        Ok(None)
    }
}

async fn whole(completion: &Completion, mut deltas: Deltas) -> Result<Response, (Error, bool)> {
    while deltas.next().await.map_err(|error| (error, deltas.wrote))?.is_some() {}
    let reply = deltas.turn.finish().await.map_err(|error| (error, deltas.wrote))?;
    Ok(Json(completion.whole(&reply)).into_response())
}

fn stream(
    completion: Completion,
    first: Option<(&'static str, String)>,
    mut deltas: Deltas,
    wants_usage: bool,
) -> Response {
    sse_response(async_stream::stream! {
        yield completion.opening();
        let mut delta = Ok(first);
        let reply = loop {
            match delta {
                Ok(Some((field, text))) => yield completion.delta(field, &text),
                Ok(None) => break deltas.turn.finish().await,
                Err(error) => break Err(error),
            }
            delta = deltas.next().await;
        };
        yield match reply {
            Ok(reply) => completion.closing(&reply, wants_usage),
            Err(error) => sse_data(&ApiError::for_openai(error).openai_body()),
        };
    })
}

/// OpenAI's clients retry most failures by themselves unless they are told not to.
fn failure(error: Error, left_a_mark: bool) -> Response {
    let is_final = match &error {
        Error::Turn(TurnError::Model(provider)) => !provider.is_retryable(),
        Error::Turn(TurnError::Cancelled) => true,
        Error::Turn(_) => false,
        // The turn's events broke off, so a write may have started unseen.
        _ => true,
    };
    let no_retry = (left_a_mark || is_final).then_some([("x-should-retry", "false")]);
    (no_retry, ApiError::for_openai(error)).into_response()
}
