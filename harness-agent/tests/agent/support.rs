//! What the modules share, built on the public test kit.

use std::sync::{Arc, Mutex};

use futures::{Stream, StreamExt, TryStreamExt};
use harness_agent::{
    Agent, Call, Capability, Envelope, Error, Event, EventKind, NoInput, Risk, Session, SideEffect,
    Store, Surface, Turn, TurnError,
    model::{Message, Model, ModelError, ModelErrorKind, ModelRequest, ModelRoute, ModelStream},
    testing::{Gate, Script, TestAgent, TestAgentBuilder},
};
use harness_core::Mount;
use serde_json::{Value, json};

pub(crate) const CANCELLED: Error = Error::Turn(TurnError::Cancelled);

/// A list that handlers and hooks add to, and the test reads.
pub(crate) struct Notes<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Notes<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn add(&self, note: T) {
        self.0.lock().unwrap().push(note);
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl<T> Clone for Notes<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// A tool that notes each start, waits at its gate, and returns its own id.
#[derive(Clone)]
pub(crate) struct Probe {
    id: &'static str,
    side_effect: SideEffect,
    pub(crate) gate: Gate,
    pub(crate) calls: Notes<Call>,
}

impl Probe {
    pub(crate) fn held(side_effect: SideEffect, id: &'static str) -> Self {
        Self { id, side_effect, gate: Gate::new(), calls: Notes::new() }
    }

    pub(crate) fn open(side_effect: SideEffect, id: &'static str) -> Self {
        let probe = Self::held(side_effect, id);
        probe.gate.open();
        probe
    }

    pub(crate) fn tool(&self) -> Capability {
        let probe = self.clone();
        exposed(Capability::new(self.side_effect, self.id, "A probe.", move |_: NoInput, call| {
            let probe = probe.clone();
            async move {
                probe.calls.add(call);
                probe.gate.pass().await;
                Ok(probe.id)
            }
        }))
    }

    pub(crate) fn starts(&self) -> usize {
        self.calls.all().len()
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        self.calls.all().iter().map(|call| call.idempotency_key().to_owned()).collect()
    }
}

pub(crate) fn exposed(capability: Capability) -> Capability {
    capability.risk(Risk::Low).expose([Surface::Agent, Surface::Direct])
}

/// A read that always gives `output`.
pub(crate) fn constant(id: &str, output: impl Into<Value>) -> Capability {
    let output = output.into();
    let handler = move |_: NoInput, _| std::future::ready(Ok(output.clone()));
    exposed(Capability::read(id, "A constant.", handler))
}

/// The route `custom/custom`, served by a function.
pub(crate) fn adapter(stream: impl Fn() -> ModelStream + Send + Sync + 'static) -> ModelRoute {
    struct Adapter<F>(F);
    impl<F: Fn() -> ModelStream + Send + Sync + 'static> Model for Adapter<F> {
        fn stream(&self, _: &ModelRequest) -> ModelStream {
            self.0()
        }
    }
    ModelRoute::new("custom", "custom", Adapter(stream))
}

/// One answer that calls each of these tools with no arguments.
pub(crate) fn calls(names: &[&str]) -> Script {
    names.iter().fold(Script::default(), |script, name| script.then_call(*name, json!({})))
}

pub(crate) fn done() -> Script {
    Script::text("done")
}

/// An answer that stops at `gate` after its first chunk.
pub(crate) fn halfway(gate: &Gate) -> Script {
    Script::text("half").then_wait(gate).then_text("way")
}

pub(crate) fn outage() -> ModelError {
    ModelError::new(ModelErrorKind::Unavailable, "the provider is down")
}

pub(crate) fn scripted(scripts: impl IntoIterator<Item = Script>) -> TestAgentBuilder {
    TestAgent::builder().script(scripts)
}

pub(crate) fn host(store: &Store, scripts: impl IntoIterator<Item = Script>) -> TestAgentBuilder {
    scripted(scripts).store(store.clone())
}

pub(crate) async fn mount(agent: &TestAgent, plugin: impl Into<Mount>) -> harness_core::Fiber {
    let fiber = agent.kernel().mount(plugin).unwrap();
    fiber.ready().await.unwrap();
    fiber
}

/// Starts a turn in the test session, with `input` as its invocation id too.
pub(crate) async fn begin(agent: &Agent, input: &str) -> Turn {
    agent.start(TestAgent::request(input).invocation(input)).await.unwrap()
}

pub(crate) async fn session(agent: &Agent) -> Session {
    agent.session(&TestAgent::actor(), TestAgent::SESSION).await.unwrap()
}

pub(crate) async fn export(agent: &Agent) -> Vec<Value> {
    let lines = session(agent).await.export();
    lines.map_ok(|line| serde_json::from_str(&line).unwrap()).try_collect().await.unwrap()
}

/// What each call in the test session was answered with: its result, or that it waits.
pub(crate) async fn results(agent: &Agent) -> Vec<Value> {
    let answer = |line: &Value| line.get("result").or(line.get("meanwhile")).cloned();
    export(agent).await.iter().filter_map(answer).collect()
}

/// For each call in the test session, `ok` or its error's code.
pub(crate) async fn codes(agent: &Agent) -> Vec<String> {
    let code = |result: &Value| result["error"]["code"].as_str().unwrap_or("ok").to_owned();
    results(agent).await.iter().map(code).collect()
}

/// The text of each message in the model's latest request.
pub(crate) fn history(agent: &TestAgent) -> Vec<String> {
    let request = agent.model().requests().pop().unwrap();
    request.messages.iter().map(|message| message.content().to_owned()).collect()
}

pub(crate) async fn read_to_end(turn: &mut Turn) -> Vec<Event> {
    let mut events = Vec::new();
    while let Some(event) = turn.next_event().await.unwrap() {
        events.push(event);
    }
    events
}

/// Follows a session up to the end of a turn.
pub(crate) async fn follow_turn(events: impl Stream<Item = Result<Event, Error>>) -> Vec<Event> {
    let (mut events, mut seen) = (std::pin::pin!(events), Vec::new());
    while !matches!(seen.last(), Some(Event { kind: EventKind::TurnFinished { .. }, .. })) {
        seen.push(events.next().await.unwrap().unwrap());
    }
    seen
}

/// `ok`, `approval-required`, `deferred`, or the error's code.
pub(crate) fn code(envelope: &Envelope) -> &'static str {
    match envelope {
        Envelope::ApprovalRequired { .. } => "approval-required",
        Envelope::Deferred { .. } => "deferred",
        _ => envelope.code().map_or("ok", |code| code.as_str()),
    }
}

/// The roles in the model's latest request, with the names of the calls, as in `user call(a) tool`.
pub(crate) fn shape(agent: &TestAgent) -> String {
    let role = |message: &Message| match message {
        Message::User { .. } => "user".to_owned(),
        Message::Tool { .. } => "tool".to_owned(),
        Message::Assistant(said) if !said.calls.is_empty() => {
            format!("call({})", Vec::from_iter(said.calls.iter().map(|it| &*it.name)).join(","))
        }
        _ => "assistant".to_owned(),
    };
    let request = agent.model().requests().pop().unwrap();
    request.messages.iter().map(|message| role(message)).collect::<Vec<_>>().join(" ")
}

/// The last message of the model's latest request, which must be a call's result.
pub(crate) fn last_result(agent: &TestAgent) -> Value {
    serde_json::from_str(&agent.model().last_message()).unwrap()
}

/// Events in short, as in `>hi | call save | ok | some text | Completed`.
pub(crate) fn outline(events: &[Event]) -> String {
    let describe = |event: &Event| match &event.kind {
        EventKind::TurnStarted { input, .. } => format!(">{input}"),
        EventKind::Text { delta, .. } => delta.clone(),
        EventKind::Reasoning { delta, .. } => format!("({delta})"),
        EventKind::CallStarted { name, .. } => format!("call {name}"),
        EventKind::CallFinished { result, .. } => code(result).to_owned(),
        EventKind::Discard { .. } => "Discard".to_owned(),
        EventKind::TurnSteered { input, .. } => format!("+{input}"),
        EventKind::CallProgress { message, .. } => format!("...{message}"),
        EventKind::ApprovalRequested { .. } => "requested".to_owned(),
        EventKind::ApprovalDecided(review) => review.status.to_string(),
        EventKind::ApprovalResolved(it) => format!("resolved {}", code(&it.outcome)),
        EventKind::CallResolved(it) => format!("resolved {}", code(&it.outcome)),
        EventKind::Plugin { name, data, .. } => format!("{name} {data}"),
        EventKind::WaitForked { .. } => "forked".to_owned(),
        EventKind::TurnFinished { waiting_for, .. } if !waiting_for.is_empty() => "Waiting".into(),
        EventKind::TurnFinished { status, .. } => format!("{status:?}"),
        other => format!("{other:?}"),
    };
    events.iter().map(describe).collect::<Vec<_>>().join(" | ")
}

/// Runs `life` on a runtime of its own, then drops all its tasks where they stand.
pub(crate) fn crash_after<T>(life: impl AsyncFnOnce() -> T + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_time().start_paused(true).build().unwrap();
            let remains = runtime.block_on(life());
            drop(runtime);
            drop(remains);
        });
    });
}

/// An error's code, for comparing with literals after the error has gone.
pub(crate) fn code_of(error: harness_agent::Error) -> &'static str {
    error.code().to_owned().leak()
}
