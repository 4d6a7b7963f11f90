//! The agent's hooks, as JSON. A listener returns what it changes, or nothing.

use std::{mem::take, sync::Arc, time::Duration};

use harness_agent::{
    TurnInfo,
    hooks::{
        CHOOSE_ROUTE, ChooseRoute, POST_EXECUTE, POST_STEP, PRE_EXECUTE, PRE_STEP, PreExecute,
        PreStep, STEP_FAILED, StepFailed, Stop, TURN_ENDED, TryAgain, Verdict,
    },
    model::{Message, RouteId, ToolCall},
};
use harness_core::{BoxError, Context, Effect, Parallel};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::run::Handler;

const NAMES: &str = "agent/choose-route, agent/pre-step, agent/post-step, agent/step-failed, \
    agent/turn-ended, tools/pre-execute and tools/post-execute";

/// What any listener that is waited for may return as `stop`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stopping {
    code: String,
    message: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RouteChanges {
    stop: Option<Stopping>,
    route: Option<RouteId>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StepChanges {
    stop: Option<Stopping>,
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
    stop: Option<Stopping>,
    refuse: Option<String>,
    name: Option<String>,
    arguments: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Retry {
    stop: Option<Stopping>,
    retry_after_ms: Option<u64>,
}

pub(super) fn listen(ctx: &Context, event: &str, handler: Handler) -> Result<Effect, BoxError> {
    Ok(match event {
        "agent/choose-route" => ctx.on_waterfall(&CHOOSE_ROUTE, move |choice, next| {
            let changed = change_route(handler.clone(), choice);
            async move { Ok(next.run(changed.await?).await?) }
        }),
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
        "agent/step-failed" => ctx.on_serial(&STEP_FAILED, move |it| retry(handler.clone(), it)),
        "agent/post-step" => observe(
            ctx,
            &POST_STEP,
            handler,
            |it| json!({ "turn": turn(&it.turn), "step": it.step, "route": it.route, "answer": it.answer }),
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
        async move {
            // An arrow function returns all sorts of things, and only a `stop` is meant.
            let returned: Value = handler.call(&payload, None).await?;
            Ok(go_on_unless(Option::deserialize(&returned["stop"])?)?)
        }
    })
}

fn go_on_unless(stop: Option<Stopping>) -> Result<(), Stop> {
    stop.map_or(Ok(()), |Stopping { code, message }| Err(Stop::new(code, message)))
}

async fn change_route(handler: Handler, mut choice: ChooseRoute) -> Result<ChooseRoute, BoxError> {
    let payload = json!({
        "turn": turn(&choice.turn),
        "step": choice.step,
        "failures": choice.failures,
        "isForSummary": choice.is_for_summary,
        "input": choice.input,
        "route": choice.route,
    });
    if let Some(RouteChanges { stop, route }) = handler.call(&payload, None).await? {
        go_on_unless(stop)?;
        choice.route = route.unwrap_or(choice.route);
    }
    Ok(choice)
}

async fn retry(handler: Handler, failed: Arc<StepFailed>) -> Result<Option<TryAgain>, BoxError> {
    let payload = json!({
        "turn": turn(&failed.turn),
        "failures": failed.failures,
        "route": failed.route,
        "error": failed.error,
    });
    let Some(Retry { stop, retry_after_ms }) = handler.call(&payload, None).await? else {
        return Ok(None);
    };
    go_on_unless(stop)?;
    Ok(retry_after_ms.map(Duration::from_millis).map(TryAgain::after))
}

async fn change_step(handler: Handler, mut step: PreStep) -> Result<PreStep, BoxError> {
    let request = &mut step.request;
    let payload = json!({
        "turn": turn(&step.turn),
        "step": step.step,
        "isForSummary": step.is_for_summary,
        "route": step.route,
        "request": {
            "model": request.model,
            "prompt": request.prompt,
            "messages": request.messages,
            "tools": request.tools.iter().map(|tool| tool.name()).collect::<Vec<_>>(),
            "sampling": request.sampling,
        },
    });
    if let Some(StepChanges { stop, prompt, messages, tools, sampling }) =
        handler.call(&payload, None).await?
    {
        go_on_unless(stop)?;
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
    let Some(CallChanges { stop, refuse, name, arguments }) = handler.call(&payload, None).await?
    else {
        return Ok(None);
    };
    go_on_unless(stop)?;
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
