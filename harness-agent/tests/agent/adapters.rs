use futures::{StreamExt, stream};
use harness_agent::{
    Error, SideEffect, Turn, TurnError,
    model::{
        Answer, AssistantMessage, Chunk, FinishReason, ModelError, ModelErrorKind, ModelEvent,
        ModelRoute, ModelStream, Usage,
    },
    testing::{ScriptedModel, TestAgent},
};

use crate::support::*;

type Item = Result<ModelEvent, ModelError>;

fn chunk() -> Item {
    Ok(ModelEvent::Chunk(Chunk::Text("more".to_owned())))
}

fn answer() -> Item {
    let mut message = AssistantMessage::default();
    (message.reasoning, message.content) = ("hm".to_owned(), "whole".to_owned());
    Ok(ModelEvent::Answer(Answer::new(message, FinishReason::Stop, Usage::default())))
}

async fn turn_on(stream: fn() -> ModelStream) -> (TestAgent, Turn) {
    let route = adapter(stream);
    let request = TestAgent::request("hi").route(route.id().clone());
    let agent = scripted([done()]).plugin(route).start().await.unwrap();
    let turn = agent.start(request).await.unwrap();
    (agent, turn)
}

#[tokio::test(start_paused = true)]
async fn a_broken_adapter_fails_only_its_turn() {
    let broken: [(fn() -> ModelStream, _); 6] = [
        (|| stream::iter([chunk()]).boxed(), "ended with no answer"),
        (|| stream::iter([answer(), chunk()]).boxed(), "went on"),
        (|| stream::iter([answer(), answer()]).boxed(), "went on"),
        (|| stream::iter([answer()]).chain(stream::pending()).boxed(), "did not end"),
        (|| panic!("at once"), "panicked"),
        (|| stream::repeat_with(|| panic!("in the stream")).boxed(), "panicked"),
    ];
    for (stream, fault) in broken {
        let (agent, turn) = turn_on(stream).await;
        let Err(Error::Turn(TurnError::Model(error))) = turn.finish().await else {
            panic!("no error for `{fault}`");
        };
        assert_eq!(error.kind(), ModelErrorKind::Malformed);
        assert!(error.to_string().contains(fault), "{error}");
        agent.say("again").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn what_an_adapter_did_not_stream_still_reaches_readers() {
    let (_agent, mut turn) = turn_on(|| stream::iter([answer()]).boxed()).await;
    assert_eq!(outline(&read_to_end(&mut turn).await), ">hi | (hm) | whole | Completed");
}

#[tokio::test(start_paused = true)]
async fn an_adapter_that_is_always_ready_can_be_cancelled() {
    let (_agent, mut turn) = turn_on(|| stream::repeat_with(chunk).take(100_000).boxed()).await;
    turn.next_event().await.unwrap();
    turn.cancel().await.unwrap();
    assert_eq!(turn.finish().await, Err(CANCELLED));
}

#[tokio::test(start_paused = true)]
async fn a_route_withdrawn_between_steps_fails_the_turn_with_no_fallback() {
    let look = Probe::held(SideEffect::Read, "look");
    let agent = scripted([done()]).plugin(look.tool()).start().await.unwrap();
    let route = ModelRoute::new("other", "model", ScriptedModel::new([calls(&["look"]), done()]));
    let id = route.id().clone();
    let fiber = mount(&agent, route).await;

    let turn = agent.start(TestAgent::request("hi").route(id.clone())).await.unwrap();
    look.gate.reached().await;
    fiber.dispose().await.unwrap();
    look.gate.open();
    assert_eq!(turn.finish().await, Err(TurnError::RouteGone { route: id }.into()));
    assert_eq!(agent.model().requests(), []);
}
