//! A host with a scripted model, a few capabilities and a few users.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use harness_host::{
    HarnessBuilder, HttpApiBuilder, Tokens,
    agent::{
        Later, ResultFrom, Retry,
        model::{Message, ModelError, ModelErrorKind},
        testing::{Gate, Script, ScriptedModel},
    },
    prelude::*,
};
use serde_json::{Value, json};

use super::client::Client;

pub(super) const PROMPT: &str = "The host's own prompt.";

pub(super) struct Host {
    pub(super) harness: Harness,
    pub(super) model: ScriptedModel,
    /// Has the role `chat` in the tenant `acme`.
    pub(super) ada: Client,
}

impl Host {
    pub(super) async fn playing(scripts: impl IntoIterator<Item = Script>) -> Self {
        Self::with(scripts, |builder| builder).await
    }

    pub(super) async fn with(
        scripts: impl IntoIterator<Item = Script>,
        change: impl FnOnce(HarnessBuilder) -> HarnessBuilder,
    ) -> Self {
        let model = ScriptedModel::new(scripts);
        let builder = Harness::builder()
            .model(ModelRoute::new("test", "scripted", model.clone()))
            .retry(Retry::new(0))
            .plugin(PromptSection::new("host", PROMPT))
            .plugin(echo())
            .plugin(counter());
        let harness = change(builder).start().await.unwrap();
        let api = HttpApi::builder(harness.clone(), tokens()).routes(Routes::all()).build();
        Self { harness, model, ada: Client { api, token: Some("ada") } }
    }

    pub(super) fn user(&self, token: &'static str) -> Client {
        Client { token: Some(token), ..self.ada.clone() }
    }

    pub(super) fn stranger(&self) -> Client {
        Client { token: None, ..self.ada.clone() }
    }

    /// The results of calls in the model's last request.
    pub(super) fn results(&self) -> Vec<Value> {
        let request = self.model.requests().pop().unwrap();
        let results = request.messages.iter().filter(|it| matches!(***it, Message::Tool { .. }));
        results.map(|it| serde_json::from_str(it.content()).unwrap()).collect()
    }

    /// The names of the tools in that request.
    pub(super) fn offered(&self) -> Vec<String> {
        self.model.requests().pop().unwrap().tools.iter().map(|it| it.name().to_owned()).collect()
    }

    /// Ada's client for another API over this host.
    pub(super) fn api(&self, change: impl FnOnce(HttpApiBuilder) -> HttpApiBuilder) -> Client {
        let api = HttpApi::builder(self.harness.clone(), tokens()).routes(Routes::all());
        Client { api: change(api).build(), token: Some("ada") }
    }
}

pub(super) fn tokens() -> Tokens {
    let user = |id, tenant, role| Actor::user(id).with_tenant(tenant).with_roles([role]);
    Tokens::new()
        .with("ada", user("ada", "acme", roles::CHAT))
        .with("bob", user("bob", "acme", roles::CHAT))
        .with(
            "chatting-admin",
            user("root", "acme", roles::ADMIN).with_roles([roles::ADMIN, roles::CHAT]),
        )
        .with("admin", user("root", "acme", roles::ADMIN))
        .with("host-admin", Actor::user("root").with_roles([roles::ADMIN]))
        .with("plugins", user("oli", "acme", roles::PLUGINS))
        .with("approver", user("grace", "acme", roles::APPROVE))
        .with("foreign-approver", user("grace", "globex", roles::APPROVE))
        .with("foreign-ada", user("ada", "globex", roles::CHAT))
        .with("foreign-admin", user("root", "initech", roles::ADMIN))
        .with("tenantless-ada", Actor::user("ada").with_roles([roles::CHAT]))
        .with("roleless", Actor::user("eve"))
}

pub(super) fn exposed(capability: Capability) -> Capability {
    capability.risk(Risk::Low).expose([Surface::Agent, Surface::Direct])
}

fn echo() -> Capability {
    let echo = Capability::pure("echo", "Echo.", |input: Value, _| async { Ok(input) });
    exposed(echo)
        .input_schema(json!({ "type": "object", "properties": { "text": { "type": "string" } } }))
}

/// A write that says how often it has run.
fn counter() -> Capability {
    let runs = Arc::new(AtomicU32::new(0));
    exposed(Capability::write("count", "Count.", move |_: serde_json::Map<String, Value>, _| {
        std::future::ready(Ok(runs.fetch_add(1, Ordering::SeqCst) + 1))
    }))
}

/// A write that gives its actor's id. Over 100 it needs approval, and over 1000 it is denied.
pub(super) fn pay() -> Capability {
    let limits = Policy::new("limits", |call| match call.input()["amount"].as_u64() {
        Some(..=100) => Decision::Allow,
        Some(..=1000) => Demand::new("That is a lot.").into(),
        _ => Decision::deny("That is too much."),
    });
    let pay = Capability::write("pay", "Pay.", |_: Value, call| async move {
        Ok(call.actor().id().to_owned())
    });
    exposed(pay).input_schema(json!({ "type": "object" })).policy(limits)
}

/// A read whose every call needs this approval.
pub(super) fn gated(id: &str, demand: Demand) -> Capability {
    exposed(Capability::read(id, "Wait.", |_: NoInput, _| async { Ok(()) })).approval(demand)
}

/// A write whose result, a number, is given later.
pub(super) fn deferred(id: &str, from: ResultFrom, within: Duration) -> Capability {
    let start = move |_: NoInput, _| async move {
        Err::<u32, _>(HandlerError::later(Later::within(within)))
    };
    exposed(Capability::write(id, "Start.", start)).output::<u32>().deferred(from)
}

/// Streams `one`, waits at the gate, then streams ` two`.
pub(super) fn held(gate: &Gate) -> Script {
    Script::text("one").then_wait(gate).then_text(" two")
}

pub(super) fn outage() -> ModelError {
    ModelError::new(ModelErrorKind::Unavailable, "the provider is down")
}

/// One field of each item of an array.
pub(super) fn each(items: impl serde::Serialize, field: &str) -> Vec<Value> {
    json!(items).as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
