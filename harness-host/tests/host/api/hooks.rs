//! What clients see of a hook that stops a turn, chooses its route or sends an event.

use harness_host::{
    agent::{
        hooks::{CHOOSE_ROUTE, POST_STEP, PRE_STEP, Stop},
        model::RouteId,
        testing::{Script, ScriptedModel},
    },
    prelude::*,
};
use serde_json::{Value, json};

use super::{fixture::Host, metrics::scrape};

const MESSAGE: &str = "You have used today's budget.";

/// A host that stops each turn before this step.
async fn stopping_at(last: u32, scripts: impl IntoIterator<Item = Script>) -> Host {
    let host = Host::playing(scripts).await;
    let hook = host.harness.kernel().on_waterfall(&PRE_STEP, move |step, next| async move {
        if step.step == last {
            return Err(Stop::new("OVER_BUDGET", MESSAGE).into());
        }
        Ok(next.run(step).await?)
    });
    hook.unwrap();
    host
}

fn chat_error() -> Value {
    let kind = "invalid_request_error";
    json!({ "error": { "code": "OVER_BUDGET", "message": MESSAGE, "type": kind, "param": null } })
}

#[tokio::test]
async fn a_stopped_invocation_gives_424_each_time_and_its_followers_the_same_error() {
    let host = stopping_at(1, []).await;
    let error = json!({ "code": "OVER_BUDGET", "message": MESSAGE });
    let stored = "/api/v1/agent/invocations/hi";
    for request in [
        host.ada.say("s", "hi"),
        host.ada.say("s", "hi"),
        host.ada.get(stored),
        host.ada.get(&format!("{stored}?wait=job")),
    ] {
        assert_eq!(request.await.fails(424, "OVER_BUDGET").json["error"], error);
    }
    let mut events = host.ada.get("/api/v1/sessions/s/events").open().await;
    assert_eq!(events.first("turn.finished").await["error"], error);
    assert_eq!(host.model.requests().len(), 0);
}

#[tokio::test]
async fn a_stopped_chat_completion_gives_424_and_asks_for_no_retry() {
    let host = stopping_at(1, []).await;
    for stream in [false, true] {
        let answer = host.ada.chat(json!({ "stream": stream })).await.fails(424, "OVER_BUDGET");
        assert_eq!(answer.header("x-should-retry"), Some("false"));
        assert_eq!(answer.json, chat_error());
    }
}

#[tokio::test]
async fn a_stop_in_mid_stream_is_the_last_event() {
    let host = stopping_at(2, [Script::text("One moment.").then_call("echo", json!({}))]).await;
    let chunks = host.ada.chat(json!({ "stream": true })).open().await.rest().await;
    assert_eq!(chunks[1]["choices"][0]["delta"]["content"], "One moment.");
    assert_eq!(chunks[2..], [chat_error()]);
}

#[tokio::test]
async fn a_plugins_route_passes_a_stop_on() {
    let host = stopping_at(1, []).await;
    let ask = HttpRoute::post("/ask", |request| async move {
        let reply = request.agent().ask(TurnRequest::new(request.actor().clone(), "hi")).await?;
        Ok(HttpResponse::json(&reply))
    });
    ask.register(host.harness.kernel()).unwrap();
    host.ada.post("/ask", json!({})).custom().await.fails(424, "OVER_BUDGET").naming(MESSAGE);
}

#[tokio::test]
async fn tokens_are_counted_for_the_route_that_each_step_asked() {
    let strong = ScriptedModel::new([Script::text("Done.").usage(20, 2)]);
    let host = Host::with([Script::call("echo", json!({})).usage(10, 1)], |builder| {
        builder.model(ModelRoute::new("test", "strong", strong))
    })
    .await;
    let hook = host.harness.kernel().on_waterfall(&CHOOSE_ROUTE, |choice, _| async move {
        Ok(if choice.step == 1 { choice.route } else { RouteId::new("test", "strong") })
    });
    hook.unwrap();
    host.ada.say("s", "hi").await.ok();

    let text = scrape(&host).await;
    let prefix = r#"harness_model_tokens_total{direction="input",model="#;
    let counted: Vec<_> = text.lines().filter_map(|line| line.strip_prefix(prefix)).collect();
    assert_eq!(counted, [r#""scripted",provider="test"} 10"#, r#""strong",provider="test"} 20"#]);
}

#[tokio::test]
async fn followers_get_a_plugins_event() {
    let host = Host::playing([Script::text("Hello.").usage(10, 3)]).await;
    let hook = host.harness.kernel().on_parallel(&POST_STEP, |step| async move {
        Ok(step.turn.log.emit("meter.used", &step.answer.usage.output)?)
    });
    hook.unwrap();
    let reply = host.ada.say("s", "hi").await.ok();

    let event = host.ada.get("/api/v1/sessions/s/events").open().await.first("plugin").await;
    let turn = &reply["turnId"];
    assert_eq!(event, json!({ "type": "plugin", "name": "meter.used", "data": 3, "turnId": turn }));
}
