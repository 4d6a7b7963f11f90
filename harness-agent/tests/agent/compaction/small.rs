//! A strict model with a small context, and tools to fill it with.

use std::{
    collections::{HashSet, VecDeque},
    future::ready,
    sync::{Arc, Mutex},
};

use futures::{TryStreamExt, future::BoxFuture};
use harness_agent::{
    Agent, Capability, Compaction, Demand,
    model::{Message, Model, ModelError, ModelErrorKind, ModelRequest, ModelRoute, ModelStream},
    testing::{Script, ScriptedModel, TestAgent, TestAgentBuilder},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

/// It answers `done` unless it is scripted, and its summaries are as long as Harness lets them be.
#[derive(Clone)]
pub(crate) struct Small {
    tokens: u64,
    bytes_per_token: u64,
    is_stated: bool,
    is_told: bool,
    on_overflow: OnOverflow,
    state: Arc<Mutex<State>>,
}

/// What it does with a request that does not fit.
#[derive(Clone, Copy)]
pub(super) enum OnOverflow {
    Fail(ModelErrorKind),
    /// It answers `unaware`, and counts only what fits.
    Shorten,
}

#[derive(Default)]
struct State {
    answers: VecDeque<Script>,
    summaries: VecDeque<Script>,
    sent: Vec<ModelRequest>,
    overflows: usize,
    faults: Vec<String>,
}

impl Small {
    pub(crate) fn new(tokens: u64, is_stated: bool) -> Self {
        let on_overflow = OnOverflow::Fail(ModelErrorKind::ContextOverflow);
        Self {
            tokens,
            bytes_per_token: 3,
            is_stated,
            is_told: false,
            on_overflow,
            state: Arc::default(),
        }
    }

    pub(super) fn on_overflow(self, on_overflow: OnOverflow) -> Self {
        Self { on_overflow, ..self }
    }

    /// It tells its window when it is asked.
    pub(super) fn telling(self) -> Self {
        Self { is_told: true, ..self }
    }

    /// One whose route states its window, and one whose route does not.
    pub(super) fn both(tokens: u64) -> [Self; 2] {
        [true, false].map(|is_stated| Self::new(tokens, is_stated))
    }

    pub(super) fn bytes_per_token(self, bytes_per_token: u64) -> Self {
        Self { bytes_per_token, ..self }
    }

    pub(super) fn is_stated(&self) -> bool {
        self.is_stated
    }

    pub(super) fn bare_host(&self) -> TestAgentBuilder {
        let route = ModelRoute::new("test", "small", self.clone());
        let route = if self.is_stated { route.with_context_window(self.tokens) } else { route };
        let id = route.id().clone();
        TestAgent::builder().plugin(route).configure(|settings| settings.default_route = Some(id))
    }

    pub(crate) fn host(&self) -> TestAgentBuilder {
        let data =
            Capability::read("data", "Text.", |Data { bytes }, _| ready(Ok(words("data", bytes))));
        let pay = Capability::write("pay", "Pays.", |Payment { to }, _| ready(Ok(to)));
        let pay = exposed(pay).approval(Demand::new("Always."));
        self.bare_host().plugin(Compaction::default()).plugin(exposed(data)).plugin(pay)
    }

    /// Replaces the answers to the next requests that fit.
    pub(crate) fn will_answer(&self, scripts: impl IntoIterator<Item = Script>) {
        self.state.lock().unwrap().answers = scripts.into_iter().collect();
    }

    pub(crate) fn will_summarise(&self, scripts: impl IntoIterator<Item = Script>) {
        self.state.lock().unwrap().summaries = scripts.into_iter().collect();
    }

    pub(super) fn sent(&self) -> Vec<ModelRequest> {
        self.state.lock().unwrap().sent.clone()
    }

    pub(super) fn overflows(&self) -> usize {
        self.state.lock().unwrap().overflows
    }

    /// The text of each message in the latest request.
    pub(super) fn seen(&self) -> Vec<String> {
        let state = self.state.lock().unwrap();
        state.sent.last().unwrap().messages.iter().map(|it| it.content().to_owned()).collect()
    }

    /// All that it has been asked to summarise.
    pub(super) fn summarised(&self) -> String {
        let sent = self.sent();
        sent.iter().filter(|it| is_for_summary(it)).map(|it| it.messages[0].content()).collect()
    }

    /// Asserts that each request was valid, and that the log gives back exactly those.
    pub(super) async fn check(&self, agent: &Agent) {
        assert_eq!(self.state.lock().unwrap().faults, [""; 0]);
        let rebuilt: Vec<_> = session(agent).await.requests().try_collect().await.unwrap();
        assert!(rebuilt == self.sent(), "the log gives other requests than were sent");
    }

    /// Counted in another way than Harness counts.
    fn count(&self, request: &ModelRequest) -> u64 {
        let tools = request.tools.iter().map(|tool| json!(**tool).to_string().len());
        let messages = request.messages.iter().map(|message| {
            let calls = message.calls().iter().map(|it| 30 + it.name.len() + it.arguments.len());
            12 + message.content().len() + calls.sum::<usize>()
        });
        (request.prompt.len() + tools.chain(messages).sum::<usize>()) as u64 / self.bytes_per_token
    }
}

impl Model for Small {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        let (mut state, tokens) = (self.state.lock().unwrap(), self.count(request));
        state.sent.push(request.clone());
        let script = if let Err(fault) = check_history(&request.messages) {
            state.faults.push(format!("{fault}: {:#?}", request.messages));
            Script::error(ModelError::new(ModelErrorKind::BadRequest, fault))
        } else if tokens > self.tokens {
            state.overflows += 1;
            match self.on_overflow {
                OnOverflow::Fail(kind) => Script::error(ModelError::new(kind, "too long")),
                OnOverflow::Shorten => Script::text("unaware"),
            }
        } else if is_for_summary(request) {
            state.summaries.pop_front().unwrap_or_else(|| Script::text(words("SUMMARY", 20_000)))
        } else {
            state.answers.pop_front().unwrap_or_else(done)
        };
        ScriptedModel::new([script.usage(tokens.min(self.tokens), 1)]).stream(request)
    }

    fn context_window(&self, _: &str) -> BoxFuture<'static, Option<u64>> {
        Box::pin(ready(self.is_told.then_some(self.tokens)))
    }
}

pub(crate) fn check_history(messages: &[Arc<Message>]) -> Result<(), &'static str> {
    let (mut ids, mut open, mut is_models_turn) = (HashSet::new(), HashSet::new(), false);
    for message in messages {
        match &**message {
            Message::Tool { call_id, .. } if open.remove(call_id) => is_models_turn = true,
            Message::Tool { .. } => return Err("a result answers no call"),
            _ if !open.is_empty() => return Err("a call has no result"),
            Message::User { .. } if !is_models_turn => is_models_turn = true,
            Message::Assistant(_) if is_models_turn => is_models_turn = false,
            _ => return Err("roles do not alternate"),
        }
        let has_only_text = message.calls().is_empty() && message.attachments().is_empty();
        if has_only_text && message.content().is_empty() {
            return Err("a message is empty");
        } else if !message.calls().iter().all(|call| ids.insert(&call.id) && open.insert(&call.id))
        {
            return Err("a call's id is repeated");
        }
    }
    (is_models_turn && open.is_empty()).then_some(()).ok_or("it is not the model's turn")
}

#[derive(Deserialize, JsonSchema)]
struct Data {
    bytes: usize,
}

#[derive(Deserialize, JsonSchema)]
struct Payment {
    to: String,
}

pub(super) fn is_for_summary(request: &ModelRequest) -> bool {
    request.prompt.starts_with("Summarise")
}

/// About `bytes` of text that starts with `label`, and cannot be cut just anywhere.
pub(super) fn words(label: &str, bytes: usize) -> String {
    format!("{label} {}", "né🦀 ".repeat(bytes / 8))
}

/// One answer whose calls give results of these sizes.
pub(crate) fn fetch(sizes: impl IntoIterator<Item = usize>) -> Script {
    let call = |script: Script, bytes| script.then_call("data", json!({ "bytes": bytes }));
    sizes.into_iter().fold(Script::default(), call)
}

pub(crate) fn pay(to: &str) -> Script {
    Script::call("pay", json!({ "to": to }))
}

pub(super) async fn logged(agent: &Agent, kind: &str) -> Vec<Value> {
    export(agent).await.into_iter().filter(|line| line["type"] == kind).collect()
}

/// Talks until there is one more summary.
pub(super) async fn outgrow(agent: &TestAgent) {
    agent.say("Go on.").await.unwrap();
    let before = logged(agent, "summary").await.len();
    for _ in 0..50 {
        agent.say(&words("filler", 500)).await.unwrap();
        if logged(agent, "summary").await.len() > before {
            return;
        }
    }
    panic!("nothing was summarised");
}

#[test]
fn the_model_refuses_each_kind_of_broken_history() {
    let mut calling = harness_agent::model::AssistantMessage::default();
    calling.calls.push(harness_agent::model::ToolCall::new("1", "data", "{}"));
    let check = |roles: &str| {
        let message = |role| match role {
            'u' => Message::user("hi"),
            'a' => Message::assistant("ho"),
            'c' => Message::Assistant(calling.clone()),
            _ => Message::tool("1", "ok"),
        };
        check_history(&Vec::from_iter(roles.chars().map(message).map(Arc::new)))
    };
    assert_eq!(check("uauctau"), Ok(()));
    for broken in ["uu", "uaau", "uctu", "ucu", "uat", "uctct", "ua", "au"] {
        assert!(check(broken).is_err(), "{broken}");
    }
}
