//! The tools with which an MCP client, which has no session, learns how a call that waited has ended.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Agent;
use crate::{
    capability::{Call, Capability, HandlerError},
    error::Error,
    record::{Approval, Envelope, Risk, Surface},
};

pub(super) fn tools(agent: &Agent) -> [Capability; 2] {
    let (first, second) = (agent.clone(), agent.clone());
    let tools = [
        Capability::read(
            "approval_status",
            "Get the status of an approval that a call of yours asked for, and the call's outcome \
             once it has one.",
            move |which, call| approval_status(first.clone(), which, call),
        ),
        Capability::read(
            "deferred_result",
            "Get the result of a call of yours that was deferred. Until it has one, its status is \
             still `deferred`.",
            move |which, call| deferred_result(second.clone(), which, call),
        ),
    ];
    tools.map(|mut tool| {
        // Learning how one wait has ended must not start another.
        tool.ignores_demands = true;
        tool.risk(Risk::Low).expose([Surface::Mcp])
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WhichApproval {
    approval_id: String,
}

async fn approval_status(
    agent: Agent,
    which: WhichApproval,
    call: Call,
) -> Result<Approval, HandlerError> {
    let found = match agent.approval(call.actor(), &which.approval_id).await {
        Err(Error::Store(error)) => return Err(error.into()),
        Err(busy @ Error::Overloaded { .. }) => {
            return Err(HandlerError::transient(busy.to_string()));
        }
        found => found.ok().filter(|it| *it.requester.id == *call.actor().id()),
    };
    let mut approval =
        found.ok_or_else(|| HandlerError::public("You have asked for no such approval."))?;
    approval.outcome.as_mut().map_or(Ok(()), |outcome| pass_on(outcome, &call))?;
    Ok(approval)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WhichExecution {
    execution_id: String,
}

async fn deferred_result(
    agent: Agent,
    which: WhichExecution,
    call: Call,
) -> Result<Envelope, HandlerError> {
    let found = match agent.engine.execution(Some(call.actor()), &which.execution_id).await {
        Err(Error::Store(error)) => return Err(error.into()),
        Err(busy @ Error::Overloaded { .. }) => {
            return Err(HandlerError::transient(busy.to_string()));
        }
        // A capability that is kept off this surface must not show its results on it.
        found => found.ok().filter(|it| it.surface() == call.surface()),
    };
    let found = found.ok_or_else(|| HandlerError::public("You have made no such call."))?;
    let mut result = found.result();
    pass_on(&mut result, &call)?;
    Ok(result)
}

/// Makes an outcome's attachments those of `call`, or a model would read them as Base64. The
/// references of a call that was made in a session stay as they are.
fn pass_on(outcome: &mut Envelope, call: &Call) -> Result<(), Error> {
    let mut whole = outcome.attachments_mut().iter_mut().filter(|it| it.has_data());
    whole.try_for_each(|it| call.attach(it.take()))
}
