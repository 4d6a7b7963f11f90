//! The conformance suite, on each way of calling that this crate has without MCP.

use harness_agent::{
    CallRequest, Filter, Surface, TurnRequest,
    model::{FinishReason, Message},
    testing::{Adapter, Conformance, Script, TestAgent},
};
use harness_core::Actor;
use serde_json::{Value, json};

use super::fixtures::*;

async fn check<A: Adapter>(surface: Surface, adapter: impl FnOnce(TestAgent) -> A) {
    let suite = Conformance::new(surface);
    let agent =
        suite.plugins().into_iter().fold(TestAgent::builder(), |it, plugin| it.plugin(plugin));
    let agent = agent.start().await.unwrap();
    suite.run(&harness_agent::Agent::clone(&agent), &adapter(agent)).await;
}

struct TurnLoop(TestAgent);

impl TurnLoop {
    async fn play(&self, actor: &Actor, scripts: impl IntoIterator<Item = Script>) -> FinishReason {
        self.0.model().push(scripts);
        let request = TurnRequest::new(actor.clone(), "go").session("chat");
        self.0.ask(request).await.unwrap().finish_reason
    }
}

impl Adapter for TurnLoop {
    async fn list(&self, actor: &Actor) -> Vec<String> {
        self.play(actor, [done()]).await;
        self.0
            .model()
            .requests()
            .pop()
            .unwrap()
            .tools
            .iter()
            .map(|it| it.name().to_owned())
            .collect()
    }

    async fn call(&self, actor: &Actor, name: &str, input: Value) -> Value {
        if self.play(actor, [Script::call(name, input), done()]).await == FinishReason::Waiting {
            // The model reads of a call that waits once there is a new message.
            self.play(actor, []).await;
        }
        let messages = self.0.model().requests().pop().unwrap().messages;
        let result = messages.iter().rfind(|it| matches!(***it, Message::Tool { .. }));
        serde_json::from_str(result.unwrap().content()).unwrap()
    }
}

struct OwnLoop(TestAgent);

impl Adapter for OwnLoop {
    async fn list(&self, actor: &Actor) -> Vec<String> {
        let tools = self.0.tool_set(actor.clone(), Filter::default()).definitions().await.unwrap();
        tools.iter().map(|it| it["function"]["name"].as_str().unwrap().to_owned()).collect()
    }

    async fn call(&self, actor: &Actor, name: &str, input: Value) -> Value {
        let tools = self.0.tool_set(actor.clone(), Filter::default());
        json!(tools.call(name, &input.to_string()).await.unwrap())
    }
}

struct ById(TestAgent, Surface);

impl Adapter for ById {
    async fn list(&self, actor: &Actor) -> Vec<String> {
        let listed = self.0.describe(actor, self.1, &Filter::default()).await.unwrap();
        listed.iter().map(|it| it.id.clone()).collect()
    }

    async fn call(&self, actor: &Actor, name: &str, input: Value) -> Value {
        let request = CallRequest::new(actor.clone(), name, input);
        let request = if self.1 == Surface::Workflow { request.workflow() } else { request };
        json!(self.0.call(request).await.unwrap())
    }
}

/// Takes the actor from the input, if that names one.
struct Gullible(ById);

impl Adapter for Gullible {
    async fn list(&self, actor: &Actor) -> Vec<String> {
        self.0.list(actor).await
    }

    async fn call(&self, actor: &Actor, name: &str, input: Value) -> Value {
        let claimed = input["actor"].as_str().map(Actor::user);
        self.0.call(claimed.as_ref().unwrap_or(actor), name, input).await
    }
}

#[tokio::test]
async fn the_turn_loop_conforms() {
    check(Surface::Agent, TurnLoop).await;
}

#[tokio::test]
async fn the_tool_set_conforms() {
    check(Surface::Agent, OwnLoop).await;
}

#[tokio::test]
async fn direct_and_workflow_calls_conform() {
    for surface in [Surface::Direct, Surface::Workflow] {
        check(surface, |agent| ById(agent, surface)).await;
    }
}

#[tokio::test]
#[should_panic = "the adapter fixes actor and surface"]
async fn an_adapter_that_believes_its_input_does_not() {
    check(Surface::Direct, |agent| Gullible(ById(agent, Surface::Direct))).await;
}
