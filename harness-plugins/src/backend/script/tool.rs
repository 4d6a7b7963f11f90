//! A script's tool, as a capability.

use std::time::Duration;

use harness_agent::{Call, Capability, Demand, HandlerError, Risk, SideEffect, Surface};
use harness_core::Actor;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Audience, Script, run::Handler};
use crate::sandbox::{Failure, Refusal};

/// The largest integer that JavaScript's numbers tell from its neighbours.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ToolSpec {
    name: String,
    description: String,
    input_schema: Value,
    output_schema: Option<Value>,
    expose: Option<Vec<Surface>>,
    side_effect: Option<SideEffect>,
    risk: Option<Risk>,
    tool_name: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
    timeout_ms: Option<u64>,
    #[serde(default)]
    idempotent: bool,
    retry: Option<RetrySpec>,
    approval: Option<ApprovalSpec>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RetrySpec {
    retries: u32,
    #[serde(default)]
    delay_ms: u64,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ApprovalSpec {
    required: Option<bool>,
    reason: Option<String>,
    r#type: Option<String>,
    expires_in_ms: Option<u64>,
}

impl ApprovalSpec {
    pub(super) fn demand(self, reason: Option<String>) -> Demand {
        let reason = reason.or(self.reason).unwrap_or_else(|| "It needs approval.".to_owned());
        let demand = self.r#type.into_iter().fold(Demand::new(reason), Demand::of_type);
        self.expires_in_ms.map(Duration::from_millis).into_iter().fold(demand, Demand::expires_in)
    }
}

/// How the host classes the tools of a script that it does not take at its word.
pub(crate) struct Class {
    pub(crate) side_effect: SideEffect,
    pub(crate) risk: Risk,
    pub(crate) expose: Vec<Surface>,
    pub(crate) longest: Duration,
    /// Gets each tool's name, and the finished capability.
    pub(crate) finish: Box<Finish>,
}

type Finish = dyn Fn(&str, Capability) -> Capability + Send + Sync;

impl ToolSpec {
    pub(super) fn capability(
        self,
        script: &Script,
        handler: Handler,
    ) -> Result<Capability, Refusal> {
        let Some(class) = &script.class else { return self.build(script, handler) };
        let name = self.name.clone();
        let classed = Self {
            side_effect: Some(class.side_effect),
            risk: Some(class.risk),
            expose: Some(class.expose.clone()),
            timeout_ms: self.timeout_ms.map(|ms| ms.min(class.longest.as_millis() as u64)),
            idempotent: false,
            retry: None,
            ..self
        };
        classed.build(script, handler).map(|capability| (class.finish)(&name, capability))
    }

    fn build(self, script: &Script, handler: Handler) -> Result<Capability, Refusal> {
        let (Some(expose), Some(side_effect), Some(risk)) =
            (self.expose, self.side_effect, self.risk)
        else {
            let message =
                format!("the tool `{}` must state `expose`, `sideEffect` and `risk`", self.name);
            return Err(Refusal::invalid(message));
        };
        let audience = script.audience;
        let serve = move |input: Value, call: Call| {
            let handler = handler.clone();
            async move {
                if let Some(number) = find_unsafe_integer(&input) {
                    let message = format!("This tool would round {number}; give it as a string.");
                    return Err(HandlerError::public(message));
                }
                let args = Args { input, call: CallView::of(&call) };
                let answer = handler.call::<Value>(&args, Some(&call)).await;
                answer.map_err(|failure| for_caller(failure, side_effect, audience))
            }
        };
        let mut it = Capability::new(side_effect, self.name, self.description, serve);
        it = it.input_schema(self.input_schema).expose(expose).risk(risk).tags(self.tags);
        it = self.output_schema.into_iter().fold(it, Capability::output_schema);
        it = self.tool_name.into_iter().fold(it, Capability::tool_name);
        it = self.timeout_ms.map(Duration::from_millis).into_iter().fold(it, Capability::timeout);
        if self.idempotent {
            it = it.idempotent();
        }
        if let Some(RetrySpec { retries, delay_ms }) = self.retry {
            it = it.retry(retries, Duration::from_millis(delay_ms));
        }
        if let Some(approval) = self.approval.filter(|it| it.required != Some(false)) {
            it = it.approval(approval.demand(None));
        }
        Ok(it.prefixed(&script.prefix))
    }
}

#[derive(Serialize)]
struct Args<'a> {
    input: Value,
    call: CallView<'a>,
}

/// A call as a script sees it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallView<'a> {
    actor: &'a Actor,
    surface: Surface,
    idempotency_key: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approver: Option<&'a Actor>,
}

impl<'a> CallView<'a> {
    pub(super) fn of(call: &'a Call) -> Self {
        Self {
            actor: call.actor(),
            surface: call.surface(),
            idempotency_key: call.idempotency_key(),
            session_id: call.session_id(),
            approver: call.approver(),
        }
    }
}

/// What was validated is what runs, and a rounded id is another id.
pub(super) fn find_unsafe_integer(input: &Value) -> Option<i128> {
    match input {
        Value::Array(items) => items.iter().find_map(find_unsafe_integer),
        Value::Object(fields) => fields.values().find_map(find_unsafe_integer),
        Value::Number(number) => {
            number.as_i128().filter(|it| it.unsigned_abs() > MAX_SAFE_INTEGER.into())
        }
        _ => None,
    }
}

fn for_caller(failure: Failure, side_effect: SideEffect, audience: Audience) -> HandlerError {
    match failure {
        Failure::Threw(thrown) if thrown.public => HandlerError::public(thrown.message),
        Failure::TooLarge(fault) => HandlerError::invalid_input(format!("Send less: {fault}.")),
        Failure::Gone | Failure::Busy => {
            HandlerError::transient("The plugin cannot take the call now.")
        }
        _ if audience == Audience::Author => match side_effect.is_read_only() {
            true => HandlerError::public(failure.to_string()),
            false => HandlerError::partway(format!("{failure}.")),
        },
        Failure::Died(_) if side_effect.is_read_only() => {
            HandlerError::transient("The plugin was stopped in the middle of the call.")
        }
        Failure::Died(_) => HandlerError::outcome_unknown(),
        _ => failure.into(),
    }
}
