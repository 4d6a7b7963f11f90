//! A tool whose result comes later, and short ways to read what a session and a model were told.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use harness_agent::{
    Agent, Call, Capability, Event, EventId, HandlerError, Later, NoInput, Reply, ResultFrom,
    Session, SideEffect,
    model::Message,
    testing::{Gate, TestAgent},
};
use serde_json::{Value, json};

use crate::compaction::check_history;
pub(super) use crate::governance::fixtures::*;

/// Longer than a lease, and shorter than any wait.
pub(super) const A_MINUTE: Duration = Duration::from_secs(60);
pub(super) const DEADLINE: Duration = Duration::from_secs(3600);

/// What stands behind the capability `export`. It notes each start, waits at its gate, and then
/// says that its result, `{rows}`, comes later.
#[derive(Clone)]
pub(super) struct Exporter {
    side_effect: SideEffect,
    later: Later,
    pub(super) gate: Gate,
    pub(super) calls: Notes<Call>,
}

impl Exporter {
    pub(super) fn held(side_effect: SideEffect) -> Self {
        let later = Later::within(DEADLINE).message("The export is running.");
        Self { side_effect, later, gate: Gate::new(), calls: Notes::new() }
    }

    pub(super) fn open(side_effect: SideEffect) -> Self {
        let exporter = Self::held(side_effect);
        exporter.gate.open();
        exporter
    }

    pub(super) fn waited_through(self) -> Self {
        Self { later: self.later.waited_through(), ..self }
    }

    pub(super) fn tool(&self) -> Capability {
        let exporter = self.clone();
        let export = move |_: NoInput, call| {
            let exporter = exporter.clone();
            async move {
                exporter.calls.add(call);
                exporter.gate.pass().await;
                Err::<Value, _>(HandlerError::later(exporter.later))
            }
        };
        let export = Capability::new(self.side_effect, "export", "Export rows.", export);
        exposed(export).output_schema(requiring("rows")).deferred(ResultFrom::Application)
    }

    /// The execution id of each start.
    pub(super) fn ids(&self) -> Vec<String> {
        self.calls.all().iter().map(|call| call.execution_id().to_owned()).collect()
    }
}

pub(super) fn rows(count: u32) -> Result<Value, String> {
    Ok(json!({ "rows": count }))
}

pub(super) fn ok(data: Value) -> Value {
    json!({ "status": "ok", "data": data })
}

/// Runs the invocation `go` until it waits, and gives the id of the one thing that it waits for.
pub(super) async fn wait(agent: &Agent) -> String {
    let reply = begin(agent, "go").await.finish().await.unwrap();
    let [wait] = reply.waiting_for.try_into().unwrap();
    wait.id
}

/// The end of the job that began with the invocation `go`.
pub(super) async fn job(agent: &Agent) -> Result<Reply, harness_agent::Error> {
    agent.turn(&TestAgent::actor(), "go").await?.finish_job().await
}

/// The session's events so far. The clock must be paused, so that it moves only once all is quiet.
pub(super) async fn events_of(session: &Session) -> Vec<Event> {
    let quiet = tokio::time::sleep(Duration::from_millis(1));
    session.events(EventId::default()).take_until(quiet).try_collect().await.unwrap()
}

/// The [`outline`] of the test session, from the end of its first turn.
pub(super) async fn sequel(agent: &Agent) -> String {
    let all = outline(&events_of(&session(agent).await).await);
    all.split_once("Waiting").unwrap().1.trim_start_matches(" | ").to_owned()
}

/// The results in the model's latest request.
pub(super) fn told(agent: &TestAgent) -> Vec<Value> {
    let messages = agent.model().requests().pop().unwrap().messages;
    let results = messages.iter().filter(|message| matches!(***message, Message::Tool { .. }));
    results.map(|message| serde_json::from_str(message.content()).unwrap()).collect()
}

/// For each of those, its status or its error's code.
pub(super) fn told_codes(agent: &TestAgent) -> String {
    let code = |it: &Value| it["error"]["code"].as_str().or(it["status"].as_str()).map(Into::into);
    told(agent).iter().filter_map(code).collect::<Vec<String>>().join(" ")
}

/// Asserts that a strict provider takes each request, and that the log gives back exactly those.
pub(super) async fn check_requests(agent: &TestAgent) {
    let sent = agent.model().requests();
    for request in &sent {
        assert_eq!(check_history(&request.messages), Ok(()), "{:#?}", request.messages);
    }
    let rebuilt: Vec<_> = session(agent).await.requests().try_collect().await.unwrap();
    assert_eq!(rebuilt, sent);
}
