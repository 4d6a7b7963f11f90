//! A strict model that improvises, and tools that keep a ledger of their starts.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    Call, Capability, Demand, HandlerError, Later, ResultFrom, Risk, SideEffect, Surface,
    model::*,
    testing::{Script, ScriptedModel},
};

const TOOLS: [&str; 8] = ["look", "look", "send", "put", "pay", "pay", "job", "ask"];
/// How long an approval or a result may take.
const PATIENCE: Duration = Duration::from_secs(4);

/// What really happened, which no fault can touch.
#[derive(Clone, Default)]
pub(super) struct Ledger(pub(super) Arc<Mutex<Facts>>);

#[derive(Default)]
pub(super) struct Facts {
    nonces: u64,
    pub(super) starts: Vec<Start>,
    pub(super) invalid_requests: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Start {
    pub(super) tool: &'static str,
    pub(super) nonce: String,
    pub(super) execution_id: String,
}

impl Start {
    pub(super) fn is_read(&self) -> bool {
        is_read(self.tool)
    }
}

pub(super) fn is_read(tool: &str) -> bool {
    matches!(tool, "look" | "ask")
}

impl Ledger {
    pub(super) fn nonce(&self) -> String {
        let mut facts = self.0.lock();
        facts.nonces += 1;
        format!("n{}", facts.nonces)
    }

    pub(super) fn tools(&self) -> Vec<Capability> {
        let approval = Demand::new("Always.").expires_in(PATIENCE);
        vec![
            self.tool("look", SideEffect::Read),
            self.tool("send", SideEffect::Write),
            self.tool("put", SideEffect::Write).idempotent(),
            self.tool("pay", SideEffect::Write).approval(approval),
            self.tool("job", SideEffect::Write).deferred(ResultFrom::Application),
            self.tool("ask", SideEffect::Read).deferred(ResultFrom::Application),
        ]
    }

    fn tool(&self, tool: &'static str, side_effect: SideEffect) -> Capability {
        let ledger = self.clone();
        let handler = move |input: Value, call: Call| {
            let nonce = input["nonce"].as_str().unwrap_or_default().to_owned();
            let execution_id = call.execution_id().to_owned();
            ledger.0.lock().starts.push(Start { tool, nonce, execution_id });
            async move {
                dawdle().await;
                let later = Later::within(PATIENCE);
                match (tool, fastrand::u8(..10)) {
                    (_, 0) => Err(HandlerError::public("No.")),
                    ("job", 1..4) => Err(HandlerError::later(later.waited_through())),
                    ("job", 4..9) => Err(HandlerError::later(later)),
                    ("ask", _) => Err(HandlerError::later(later.answered_by_message("answer"))),
                    _ => Ok("done"),
                }
            }
        };
        Capability::new(side_effect, tool, "A tool.", handler)
            .input_schema(json!({ "type": "object" }))
            .risk(Risk::Low)
            .expose([Surface::Agent, Surface::Direct])
    }
}

/// Mostly a moment, and now and then longer than a lease.
async fn dawdle() {
    let most = if fastrand::u8(..30) == 0 { 1500 } else { 60 };
    sleep(Duration::from_millis(fastrand::u64(..most))).await;
}

pub(super) struct Improviser(pub(super) Ledger);

impl Model for Improviser {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        if let Err(fault) = check(&request.messages) {
            self.0.0.lock().invalid_requests.push(fault);
        }
        let call = |script: Script| {
            let (nonce, tool) = (self.0.nonce(), TOOLS[fastrand::usize(..TOOLS.len())]);
            script.then_raw_call(ToolCall::new(&nonce, tool, json!({ "nonce": nonce }).to_string()))
        };
        let script = Script::text("said").then_text(" ").then_text(self.0.nonce());
        let script = match fastrand::u8(..10) {
            0 => script.then_error(ModelError::new(ModelErrorKind::Truncated, "cut")),
            1..5 => script,
            _ => (0..fastrand::u8(1..4)).fold(script, |script, _| call(script)),
        };
        let slowly = async |item| {
            dawdle().await;
            item
        };
        ScriptedModel::new([script]).stream(request).then(slowly).boxed()
    }
}

/// What the strictest providers demand.
fn check(messages: &[Arc<Message>]) -> Result<(), String> {
    Message::check_history(messages)?;
    let is_models = |message: &Message| matches!(message, Message::Assistant(_));
    let follows = |pair: &[Arc<Message>]| match *pair[1] {
        Message::Tool { .. } => true,
        _ => is_models(&pair[0]) != is_models(&pair[1]),
    };
    if !messages.windows(2).all(follows) || messages.last().is_none_or(|last| is_models(last)) {
        return Err(format!("the roles do not alternate: {:?}", messages.last_chunk::<4>()));
    }
    Ok(())
}
