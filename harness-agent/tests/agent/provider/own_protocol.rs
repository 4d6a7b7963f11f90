//! An adapter for another protocol, written on the public `provider` module.

use std::ops::ControlFlow;

use harness_agent::{
    model::{FinishReason, ModelErrorKind},
    provider::{
        Adapter, DecodeError, Decoder, Exchange, Outgoing, PartialAnswer, Protocol, parse_json,
    },
};
use serde_json::json;

use super::{
    client::{Outcome, question, send},
    server::{Response, Server},
};

const KEY: &str = "key-of-acme";

#[derive(Default)]
struct Acme;

impl Acme {
    fn at(server: &Server) -> Adapter<Self> {
        Adapter::builder(format!("{}/v1/?region=north", server.url)).api_key(KEY).build().unwrap()
    }
}

impl Protocol for Acme {
    const NAME: &str = "acme";
    const KEY_HEADER: Option<&str> = Some("x-api-key");

    fn exchange(&self, outgoing: &Outgoing<'_>) -> Exchange {
        Exchange::new("generate?alt=sse", &json!({ "model": outgoing.request.model }), Events)
    }
}

struct Events;

impl Decoder for Events {
    fn event(
        &mut self,
        name: &str,
        data: &str,
        answer: &mut PartialAnswer,
    ) -> Result<ControlFlow<()>, DecodeError> {
        match name {
            "text" => answer.add_text(parse_json(data)?),
            "call" => {
                let position = answer.open_call("", "echo");
                answer.add_arguments(position, data.to_owned());
            }
            _ => return Ok(ControlFlow::Break(())),
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn events(events: &[(&str, &str)]) -> Response {
    Response::stream(events.iter().map(|(name, data)| format!("event: {name}\ndata: {data}\n\n")))
}

async fn attempt(response: Response) -> Outcome {
    let server = Server::start([response]).await;
    send(&Acme::at(&server), &question()).await
}

#[tokio::test]
async fn named_events_become_an_answer() {
    let response = events(&[("text", r#""Hi""#), ("call", r#"{"a":1}"#), ("end", "1")]);
    let server = Server::start([response]).await;
    let answer = send(&Acme::at(&server), &question()).await.unwrap();
    assert_eq!((&*answer.message.content, answer.finish_reason), ("Hi", FinishReason::ToolCalls));
    let [call] = &*answer.message.calls else { panic!("{answer:?}") };
    assert_eq!((&*call.name, &*call.arguments, call.id.is_empty()), ("echo", r#"{"a":1}"#, false));

    let head = server.requests().remove(0).head;
    assert!(head.starts_with("POST /v1/generate?region=north&alt=sse HTTP/1.1\r\n"), "{head}");
    assert!(head.contains(&format!("x-api-key: {KEY}\r\n")) && !head.contains("authorization"));
}

#[tokio::test]
async fn failures_are_classed_and_masked_with_no_help_from_the_decoder() {
    let limited = json!({ "error": { "type": "rate_limit_error", "message": KEY } }).to_string();
    for (response, kind) in [
        (Response::json(401, &limited), ModelErrorKind::Auth),
        (events(&[("error", &limited)]), ModelErrorKind::RateLimit),
        (events(&[("text", &limited)]), ModelErrorKind::RateLimit),
        (events(&[("text", "1")]), ModelErrorKind::Malformed),
        (Response::json(200, "{}"), ModelErrorKind::Malformed),
        (events(&[("text", r#""Hi""#)]), ModelErrorKind::Truncated),
    ] {
        let error = attempt(response).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(!error.to_string().contains(KEY), "{error}");
    }
}
