//! The agent's hooks, as JSON. A listener returns what it changes, or nothing.

use std::{mem::take, sync::Arc, time::Duration};

use harness_agent::{
    TurnInfo,
    hooks::{
        POST_EXECUTE, POST_STEP, PRE_EXECUTE, PRE_STEP, PreExecute, PreStep, STEP_FAILED,
        TURN_ENDED, TryAgain, Verdict,
    },
    model::{Message, ToolCall},
};
use harness_core::{BoxError, Context, Effect, Parallel};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::run::Handler;

const NAMES: &str = "agent/pre-step, agent/post-step, agent/step-failed, agent/turn-ended, \
    tools/pre-execute and tools/post-execute";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StepChanges {
    prompt: Option<String>,
    messages: Option<Vec<Arc<Message>>>,
    /// The names of those to keep.
    tools: Option<Vec<String>>,
    #[serde(default)]
    sampling: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallChanges {
    refuse: Option<String>,
    name: Option<String>,
    arguments: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Retry {
    retry_after_ms: u64,
}

pub(super) fn listen(ctx: &Context, event: &str, handler: Handler) -> Result<Effect, BoxError> {
    Ok(match event {
        "agent/pre-step" => ctx.on_waterfall(&PRE_STEP, move |step, next| {
            let changed = change_step(handler.clone(), step);
            async move { Ok(next.run(changed.await?).await?) }
        }),
        "tools/pre-execute" => {
            ctx.on_waterfall(&PRE_EXECUTE, move |mut execute: PreExecute, next| {
                let handler = handler.clone();
                async move {
                    match change_call(handler, &mut execute).await? {
                        Some(refusal) => Ok(Verdict::Refuse(refusal)),
                        None => Ok(next.run(execute).await?),
                    }
                }
            })
        }
        "agent/step-failed" => ctx.on_serial(&STEP_FAILED, move |it| {
            let handler = handler.clone();
            async move {
                let payload =
                    json!({ "turn": turn(&it.turn), "failures": it.failures, "error": it.error });
                let retry: Option<Retry> = handler.call(&payload, None).await?;
                Ok(retry.map(|it| TryAgain::after(Duration::from_millis(it.retry_after_ms))))
            }
        }),
        "agent/post-step" => observe(
            ctx,
            &POST_STEP,
            handler,
            |it| json!({ "turn": turn(&it.turn), "step": it.step, "answer": it.answer }),
        ),
        "tools/post-execute" => observe(
            ctx,
            &POST_EXECUTE,
            handler,
            |it| json!({ "turn": turn(&it.turn), "call": call(&it.call), "result": it.result }),
        ),
        "agent/turn-ended" => ctx.on(&TURN_ENDED, move |it| {
            let ms = it.duration.as_secs_f64() * 1000.0;
            handler.tell(&json!({ "turn": turn(&it.turn), "status": it.status, "durationMs": ms }));
        }),
        _ => return Err(format!("there is no event `{event}`; the host's are {NAMES}").into()),
    }?)
}

fn observe<P: Send + Sync + 'static>(
    ctx: &Context,
    event: &Parallel<P>,
    handler: Handler,
    view: fn(&P) -> Value,
) -> Result<Effect, harness_core::Error> {
    ctx.on_parallel(event, move |payload| {
        let (handler, payload) = (handler.clone(), view(&payload));
        async move { Ok(handler.call::<IgnoredAny>(&payload, None).await.map(drop)?) }
    })
}

async fn change_step(handler: Handler, mut step: PreStep) -> Result<PreStep, BoxError> {
    let request = &mut step.request;
    let payload = json!({
        "turn": turn(&step.turn),
        "step": step.step,
        "isForSummary": step.is_for_summary,
        "request": {
            "model": request.model,
            "prompt": request.prompt,
            "messages": request.messages,
            "tools": request.tools.iter().map(|tool| tool.name()).collect::<Vec<_>>(),
            "sampling": request.sampling,
        },
    });
    if let Some(StepChanges { prompt, messages, tools, sampling }) =
        handler.call(&payload, None).await?
    {
        request.prompt = prompt.unwrap_or(take(&mut request.prompt));
        request.messages = messages.unwrap_or(take(&mut request.messages));
        request.tools.retain(|tool| {
            tools.as_ref().is_none_or(|kept| kept.iter().any(|it| it == tool.name()))
        });
        request.sampling.extend(sampling);
    }
    Ok(step)
}

/// Gives the script's reason, if it refuses the call.
async fn change_call(
    handler: Handler,
    execute: &mut PreExecute,
) -> Result<Option<String>, BoxError> {
    let payload = json!({ "turn": turn(&execute.turn), "call": call(&execute.call) });
    let Some(CallChanges { refuse, name, arguments }) = handler.call(&payload, None).await? else {
        return Ok(None);
    };
    execute.call.name = name.unwrap_or(take(&mut execute.call.name));
    execute.call.arguments = arguments.unwrap_or(take(&mut execute.call.arguments));
    Ok(refuse)
}

fn turn(turn: &TurnInfo) -> Value {
    json!({ "actor": turn.actor, "sessionId": turn.session_id, "turnId": turn.turn_id, "route": turn.route })
}

fn call(call: &ToolCall) -> Value {
    json!({ "id": call.id, "name": call.name, "arguments": call.arguments })
}
