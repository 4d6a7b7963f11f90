//! The adapter under a whole turn.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use harness_agent::{
    Capability, Error, Retry, Risk, Surface, TurnError,
    model::{FinishReason, ModelRoute, RouteId},
    testing::{TestAgent, TestAgentBuilder},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    cases::{self, Case, Expect},
    client::has_nine_characters,
    server::{DONE, Response, Server, Then, finish, fragment, text},
};

/// The name and input of each call that reached a handler.
type Handled = Arc<Mutex<Vec<(String, Value)>>>;

fn agent_on(server: &Server) -> (TestAgentBuilder, Handled) {
    let handled = Handled::default();
    let tool = |name: &'static str| {
        let handled = Arc::clone(&handled);
        let handler = move |input: Value, _| {
            handled.lock().push((name.to_owned(), input));
            async { Ok("ok") }
        };
        Capability::pure(format!("test.{name}"), "A tool.", handler)
            .tool_name(name)
            .input_schema(json!({"type": "object"}))
            .risk(Risk::Low)
            .expose([Surface::Agent])
    };
    let agent = TestAgent::builder()
        .plugin(ModelRoute::new("socket", "m", server.adapter().build().unwrap()))
        .configure(|settings| settings.default_route = Some(RouteId::new("socket", "m")))
        .plugin(tool("echo"))
        .plugin(tool("now"));
    (agent, handled)
}

fn call(name: &str, arguments: &str) -> String {
    fragment(json!({"index": 0, "id": "a", "function": {"name": name, "arguments": arguments}}))
}

async fn run_case(Case { name, response, expect }: Case) {
    let server = Server::start([response, Response::saying("Done.")]).await;
    let (agent, handled) = agent_on(&server);
    let result = agent.start().await.unwrap().say("Hello?").await;

    let mut whole_calls = Vec::new();
    match (expect, result) {
        (Expect::Error { error: expected }, Err(Error::Turn(TurnError::Model(error)))) => {
            expected.check(&error, &name);
        }
        (Expect::Answer(expected), Ok(reply)) if expected.tool_calls.is_empty() => {
            assert_eq!(reply.message.content, expected.text, "{name}");
        }
        (Expect::Answer(expected), Ok(reply)) => {
            assert_eq!(reply.message.content, "Done.", "{name}");
            let body = server.last_body();
            let messages = body["messages"].as_array().unwrap();
            let at = messages.iter().position(|message| message["role"] == "assistant").unwrap();
            expected.check_replay(&messages[at], &name);
            let calls = messages[at]["tool_calls"].as_array().unwrap();
            let asked: Vec<_> = calls.iter().map(|call| &call["id"]).collect();
            let answered: Vec<_> = messages[at + 1..].iter().map(|m| &m["tool_call_id"]).collect();
            assert_eq!(asked, answered, "{name}");
            let calls = expected.tool_calls.into_iter();
            whole_calls.extend(calls.filter_map(|call| Some((call.name, call.arguments?))));
        }
        (_, result) => panic!("{name}: did not expect {result:?}"),
    }
    // Pure calls run side by side, so they may start in any order.
    let mut handled = handled.lock().clone();
    for calls in [&mut handled, &mut whole_calls] {
        calls.sort_by_key(|(name, input)| format!("{name}{input}"));
    }
    assert_eq!(handled, whole_calls, "{name}");
}

#[tokio::test]
async fn in_every_case_only_whole_calls_reach_a_handler() {
    join_all(cases::all().into_iter().map(run_case)).await;
}

#[tokio::test]
async fn a_whole_call_in_a_truncated_answer_is_not_run() {
    for then in [Then::Close, Then::Reset, Then::Hang] {
        let server = Server::start([Response::stream([call("now", "{}")]).then(then)]).await;
        let (agent, handled) = agent_on(&server);
        let error = agent.start().await.unwrap().say("Hello?").await.unwrap_err();
        assert!(matches!(error, Error::Turn(TurnError::Model(_))), "{then:?}: {error:?}");
        assert_eq!(*handled.lock(), [], "{then:?}");
    }
}

#[tokio::test]
async fn cut_arguments_are_not_run_whatever_the_finish_reason() {
    let half = r#"{"text":"ha"#;
    let cuts = [(half, "stop"), (half, "tool_calls"), ("", "length"), ("", "content_filter")];
    for (arguments, reason) in cuts {
        let cut = Response::stream([call("echo", arguments), finish(reason)]);
        let server = Server::start([cut, Response::saying("Done.")]).await;
        let (agent, handled) = agent_on(&server);
        agent.start().await.unwrap().say("Hello?").await.unwrap();
        assert_eq!(*handled.lock(), [], "{reason}");
    }
}

#[tokio::test]
async fn an_unknown_ending_or_a_refusal_keeps_the_text_and_runs_no_call() {
    use FinishReason::{Refusal, Unknown};
    for (arguments, word, reason) in
        [("", "tired", Unknown), ("{}", "tired", Unknown), ("{}", "refusal", Refusal)]
    {
        let odd = Response::stream([text("Well"), call("now", arguments), finish(word)]);
        let server = Server::start([odd]).await;
        let (agent, handled) = agent_on(&server);
        let reply = agent.start().await.unwrap().say("Hello?").await.unwrap();
        assert_eq!((&*reply.message.content, reply.finish_reason), ("Well", reason));
        assert_eq!((handled.lock().len(), reply.message.calls.len()), (0, 0));
    }
}

#[tokio::test]
async fn an_id_reused_in_a_later_turn_is_replaced() {
    let calling = Response::stream([call("now", "{}"), DONE.to_owned()]);
    let done = Response::saying("Done.");
    let server = Server::start([calling.clone(), done.clone(), calling, done]).await;
    let agent = agent_on(&server).0.start().await.unwrap();
    agent.say("Once.").await.unwrap();
    agent.say("Twice.").await.unwrap();

    let body = server.last_body();
    let messages = body["messages"].as_array().unwrap();
    let ids: Vec<_> = messages.iter().filter_map(|m| m["tool_call_id"].as_str()).collect();
    assert!(matches!(ids[..], ["a", invented] if has_nine_characters(invented)), "{ids:?}");
}

#[tokio::test]
async fn a_retry_keeps_nothing_of_the_failed_attempt() {
    let failed = Response::stream([text("Wrong"), call("now", "{}")]);
    let server = Server::start([failed, Response::saying("Right.")]).await;
    let (agent, handled) = agent_on(&server);
    let agent = agent.plugin(Retry::new(1).first_delay(Duration::ZERO)).start().await.unwrap();

    assert_eq!(agent.say("Hello?").await.unwrap().message.content, "Right.");
    assert_eq!(*handled.lock(), []);
    assert_eq!(server.requests()[0].body, server.requests()[1].body);
}
