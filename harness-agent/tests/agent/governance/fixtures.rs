//! The refund tool, and short ways to call it and to read what became of a call.

use std::time::Duration;

use harness_agent::{
    Agent, Approval, ApprovalDecision, AuditKind, AuditSink, Call, CallRequest, Capability,
    Decision, Demand, Envelope, Error, HandlerError, NoInput, Policy, SideEffect,
    testing::{Gate, Script, TestAgent},
};
use harness_core::{Actor, Mount, PluginIdentity};
use serde_json::{Value, json};

pub(crate) use crate::support::*;

/// Longer than an approval lasts by default.
pub(crate) const TWO_DAYS: Duration = Duration::from_secs(48 * 3600);

/// What stands behind the capability `refund`. It notes each start, and then waits at its gate.
#[derive(Clone)]
pub(crate) struct Till {
    pub(crate) gate: Gate,
    pub(crate) inputs: Notes<Value>,
    pub(crate) calls: Notes<Call>,
}

impl Till {
    pub(crate) fn held() -> Self {
        Self { gate: Gate::new(), inputs: Notes::new(), calls: Notes::new() }
    }

    pub(crate) fn open() -> Self {
        let till = Self::held();
        till.gate.open();
        till
    }

    pub(crate) fn tool(&self) -> Capability {
        let till = self.clone();
        let refund = Capability::write("refund", "Give money back.", move |input: Value, call| {
            let till = till.clone();
            async move {
                till.inputs.add(input.clone());
                till.calls.add(call);
                till.gate.pass().await;
                Ok(json!({"refunded": input["amount"]}))
            }
        });
        exposed(refund).input_schema(requiring("amount"))
    }

    /// The tool, with approval needed for every call.
    pub(crate) fn guarded(&self) -> Capability {
        self.tool().approval(demand())
    }

    pub(crate) fn runs(&self) -> usize {
        self.calls.all().len()
    }
}

/// The schema of an object that has this number.
pub(crate) fn requiring(field: &str) -> Value {
    json!({"type": "object", "required": [field], "properties": {field: {"type": "number"}}})
}

pub(crate) fn demand() -> Demand {
    Demand::new("Refunds are checked.")
}

pub(crate) fn always(name: &str, decision: impl Into<Decision>) -> Policy {
    let decision = decision.into();
    Policy::new(name, move |_| decision.clone())
}

pub(crate) fn hiding() -> Policy {
    Policy::discovery("hiding", |_| Decision::Hide)
}

/// The capability `flaky`, which fails so many times and then gives `"done"`, with its calls.
pub(crate) fn flaky(
    side_effect: SideEffect,
    failures: usize,
    error: fn() -> HandlerError,
) -> (Capability, Notes<Call>) {
    let calls = Notes::new();
    let noted = calls.clone();
    let handler = move |_: NoInput, call| {
        noted.add(call);
        std::future::ready(if noted.all().len() > failures { Ok("done") } else { Err(error()) })
    };
    (exposed(Capability::new(side_effect, "flaky", "It fails at first.", handler)), calls)
}

pub(crate) fn broken_sink() -> AuditSink {
    AuditSink::new("broken", |_| async { Err("no room".into()) })
}

pub(crate) fn at_revision(revision: &str, plugin: impl Into<Mount>) -> Mount {
    plugin.into().identity(PluginIdentity::new("shop", revision))
}

/// Panics without the hook that prints.
pub(crate) fn panic_quietly<T>() -> T {
    std::panic::resume_unwind(Box::new("on purpose"))
}

pub(crate) async fn agent_with(plugin: impl Into<Mount>) -> TestAgent {
    TestAgent::builder().plugin(plugin).start().await.unwrap()
}

pub(crate) fn refund_by(actor: Actor, amount: u32) -> CallRequest {
    CallRequest::new(actor, "refund", json!({"amount": amount}))
}

pub(crate) async fn refund(agent: &Agent, amount: u32) -> Envelope {
    agent.call(refund_by(TestAgent::actor(), amount)).await.unwrap()
}

pub(crate) fn refund_call(amount: u32) -> Script {
    Script::call("refund", json!({"amount": amount}))
}

/// Calls a capability that takes no input.
pub(crate) async fn invoke(agent: &TestAgent, id: &str) -> Envelope {
    agent.invoke(id, json!({})).await.unwrap()
}

/// Asks for a refund that needs approval, and gives the approval's id.
pub(crate) async fn ask(agent: &Agent, amount: u32) -> String {
    refund(agent, amount).await.approval_id().unwrap().to_owned()
}

pub(crate) async fn approve(agent: &Agent, id: &str) -> Result<Approval, Error> {
    agent.decide(id, ApprovalDecision::approve(TestAgent::approver())).await
}

pub(crate) async fn read_approval(agent: &Agent, id: &str) -> Approval {
    agent.approval(&TestAgent::actor(), id).await.unwrap()
}

/// The [`code`] of a decision's outcome, or of its refusal.
pub(crate) fn outcome(decided: Result<Approval, Error>) -> &'static str {
    decided.map_or_else(code_of, |approval| code(&approval.outcome.unwrap()))
}

/// The audit records of calls in short, as in `requested denied(hidden)`.
pub(crate) fn trail(agent: &TestAgent) -> String {
    let records = agent.audit_records().into_iter().filter(|it| it.kind != AuditKind::Discovered);
    let words = records.map(|record| {
        let kind = record.kind.to_string().replace("capability.", "");
        record.reason.iter().fold(kind, |kind, reason| format!("{kind}({reason})"))
    });
    words.collect::<Vec<_>>().join(" ")
}
