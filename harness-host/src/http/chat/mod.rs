//! The Chat Completions routes, for OpenAI's clients. They use nothing but the public API, and a
//! test compiles them outside this crate to keep it so.

mod content;
mod error;
mod models;
mod repeats;
mod request;
mod response;

use std::sync::Arc;

use harness_agent::{
    Agent, Envelope, Error, EventKind, Reply, Turn, TurnError, TurnRequest, WaitKind,
    model::RouteId,
};
use harness_core::{Actor, json::offload};
use http::{HeaderValue, Method, StatusCode};

use self::{
    repeats::{Attempt, Repeats},
    request::ChatRequest,
    response::Completion,
};
use crate::{HttpError, HttpRequest, HttpResponse, HttpRoute};

const SESSION_HEADER: &str = "x-harness-session";

pub(super) fn routes() -> Vec<HttpRoute> {
    let repeats = Arc::new(Repeats::default());
    let complete = move |request| complete(request, Arc::clone(&repeats));
    let served = [
        HttpRoute::post("/v1/chat/completions", complete.clone()),
        HttpRoute::post("/chat/completions", complete),
        HttpRoute::get("/v1/models", models::list),
        // A name may hold a slash, which not every client escapes.
        HttpRoute::get("/v1/models/{*id}", models::show),
    ];
    // A client that tries the rest of OpenAI's API must be able to read the refusal.
    let unserved = [Method::GET, Method::POST, Method::DELETE].map(|method| {
        let refuse = async |_| {
            Err(HttpError::new(StatusCode::NOT_FOUND, "ROUTE_NOT_FOUND", "there is no such route"))
        };
        HttpRoute::new(method, "/v1/{*rest}", refuse).any_role()
    });
    served.into_iter().chain(unserved).map(|route| route.error_body(error::body)).collect()
}

/// A request that has been read and found valid.
struct Prepared {
    request: TurnRequest,
    attempt: Attempt,
    model: String,
    streams: bool,
    wants_usage: bool,
    continues_session: bool,
}

fn prepare(http: &HttpRequest, repeats: &Arc<Repeats>) -> Result<Prepared, HttpError> {
    let (actor, chat) = (http.actor(), http.json::<ChatRequest>()?);
    let session = http.header(SESSION_HEADER)?;
    let attempt = repeats.admit((actor.tenant(), actor.id(), session, &chat))?;
    let routes = http.agent().routes();
    let route = chat.model.as_deref().map(|name| models::find(name, &routes)).transpose()?;
    let (streams, wants_usage) = (chat.streams(), chat.wants_usage());
    let model = chat.model.as_deref().or(routes.first().map(RouteId::model));
    let model = model.unwrap_or_default().to_owned();
    let mut request = chat.into_turn(actor.clone(), session)?;
    if let Some(route) = route {
        request = request.route(route.clone());
    }
    Ok(Prepared {
        request,
        attempt,
        model,
        streams,
        wants_usage,
        continues_session: session.is_some(),
    })
}

async fn complete(http: HttpRequest, repeats: Arc<Repeats>) -> Result<HttpResponse, HttpError> {
    let (agent, actor) = (http.agent().clone(), http.actor().clone());
    // Boxed, or the room for the request would be held all through the answer.
    let preparing = Box::pin(offload(http.body().len(), move || (prepare(&http, &repeats), http)));
    // The body is dropped here, since the turn takes memory of its own.
    let Prepared { request, attempt, model, streams, wants_usage, continues_session } =
        preparing.await.0?;

    let turn = Box::new(agent.start(request).await?);
    let session_id = HeaderValue::from_bytes(turn.session_id().as_bytes()).ok();
    let completion = Completion::new(turn.turn_id(), model);
    let deltas = Deltas { agent, actor, turn, paragraph: String::new(), new_step: false };
    let exchange = Exchange { completion, attempt, continues_session };
    let response = match streams {
        true => exchange.stream(deltas, wants_usage).await,
        false => Box::pin(exchange.whole(deltas)).await,
    };
    Ok(session_id.into_iter().fold(response, |response, id| response.header(SESSION_HEADER, id)))
}

/// A turn's text and reasoning.
struct Deltas {
    agent: Agent,
    actor: Actor,
    /// Boxed, since each future that this passes through keeps room for it.
    turn: Box<Turn>,
    /// The text of the last step that had any.
    paragraph: String,
    new_step: bool,
}

impl Deltas {
    /// The next field of a `delta` and its text, or `None` once the turn has its answer.
    async fn next(
        &mut self,
        attempt: &mut Attempt,
    ) -> Result<Option<(&'static str, String)>, Error> {
        while let Some(event) = self.turn.next_event().await? {
            match event.kind {
                EventKind::Text { mut delta, .. } => {
                    // The client sees one message, so the texts of two steps become paragraphs.
                    let is_next = std::mem::take(&mut self.new_step) && !self.paragraph.is_empty();
                    if is_next {
                        self.paragraph.clear();
                    }
                    self.paragraph += &delta;
                    if is_next {
                        delta.insert_str(0, "\n\n");
                    }
                    return Ok(Some(("content", delta)));
                }
                EventKind::Reasoning { delta, .. } => {
                    return Ok(Some(("reasoning_content", delta)));
                }
                EventKind::CallStarted { side_effect, .. } => {
                    attempt.wrote |= side_effect.is_some_and(|effect| !effect.is_read_only());
                    self.new_step = true;
                }
                // A retry would ask a second time, and both could be approved.
                EventKind::ApprovalRequested { .. } => attempt.wrote = true,
                EventKind::TurnFinished { error: Some(error), .. } => return Err(error.into()),
                _ => {}
            }
        }
        Ok(None)
    }

    /// The reply, and the part of its content that no delta has had: the sentence that says what it
    /// waits for, if the model wrote nothing in that step or it is a deferred call's own.
    async fn finish(self) -> Result<(Reply, Option<String>), Error> {
        let mut reply = self.turn.finish().await?;
        let content = &reply.message.content;
        let is_unsent = !reply.waiting_for.is_empty() && *content != self.paragraph;
        let gap = if self.paragraph.is_empty() { "" } else { "\n\n" };
        let mut rest = is_unsent.then(|| format!("{gap}{content}"));
        // This client sees no calls, so its user would otherwise answer a question unseen.
        if let Some(wait) = reply.waiting_for.first().filter(|it| it.kind == WaitKind::Result)
            && let Ok(Envelope::Deferred { message, .. }) =
                self.agent.result(&self.actor, &wait.id).await
            && !content.contains(&message)
        {
            let paragraph = format!("\n\n{message}");
            reply.message.content += &paragraph;
            rest.get_or_insert_default().push_str(&paragraph);
        }
        Ok((reply, rest))
    }
}

/// Answers one request whose turn has started.
struct Exchange {
    completion: Completion,
    attempt: Attempt,
    continues_session: bool,
}

impl Exchange {
    async fn whole(mut self, mut deltas: Deltas) -> HttpResponse {
        let reply = async {
            while deltas.next(&mut self.attempt).await?.is_some() {}
            deltas.finish().await
        };
        let reply = reply.await;
        self.attempt.may_be_retried = false;
        match reply {
            Ok((reply, _)) => HttpResponse::json(&self.completion.of(&reply).whole(&reply)),
            Err(error) => self.refuse(error),
        }
    }

    async fn stream(mut self, mut deltas: Deltas, wants_usage: bool) -> HttpResponse {
        // The head waits for the first delta, so that an early failure has its own status.
        let mut delta = deltas.next(&mut self.attempt).await;
        self.attempt.may_be_retried = false;
        if let Err(error) = delta {
            return self.refuse(error);
        }
        HttpResponse::events(async_stream::stream! {
            yield self.completion.opening();
            let reply = loop {
                match delta {
                    Ok(Some((field, text))) => yield self.completion.delta(field, &text),
                    // Boxed, or each stream would hold the room for it from the start.
                    Ok(None) => break Box::pin(deltas.finish()).await,
                    Err(error) => break Err(error),
                }
                delta = deltas.next(&mut self.attempt).await;
            };
            self.attempt.may_be_retried = reply.is_err();
            let last = match reply {
                Ok((reply, rest)) => {
                    let rest = rest.map(|text| self.completion.delta("content", &text));
                    rest.into_iter().chain(self.completion.of(&reply).closing(&reply, wants_usage)).collect()
                }
                Err(error) => vec![error::body(&self.failure(error)).to_string()],
            };
            // A retry may follow the last event at once, so the attempt must be over by then.
            drop(self);
            for data in last {
                yield data;
            }
        })
    }

    fn refuse(&self, error: Error) -> HttpResponse {
        let is_useless =
            matches!(&error, Error::Turn(TurnError::Model(provider)) if !provider.is_retryable());
        let no_retry = is_useless || !self.is_safe_to_retry(&error);
        let response = HttpResponse::from(self.failure(error));
        match no_retry {
            true => response.header("x-should-retry", HeaderValue::from_static("false")),
            false => response,
        }
    }

    fn failure(&self, error: Error) -> HttpError {
        match self.is_safe_to_retry(&error) {
            true => error::translate(error),
            false => HttpError::from(error).unsafe_to_retry(),
        }
    }

    fn is_safe_to_retry(&self, error: &Error) -> bool {
        match error {
            // A retry would undo the decision to stop it.
            Error::Turn(TurnError::Cancelled | TurnError::Stopped { .. }) => false,
            // In a session, it would also add the same input once more.
            Error::Turn(_) => !self.attempt.wrote && !self.continues_session,
            // The turn's events broke off, so a write may have started unseen.
            _ => false,
        }
    }
}
