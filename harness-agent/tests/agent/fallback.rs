//! Routes that stand in for one whose provider fails.

use std::time::Duration;

use futures::TryStreamExt;
use harness_agent::{
    EventKind, Retry, TurnError, TurnRequest,
    compaction::{self, Outlook, Plan, Strategy},
    hooks::{CHOOSE_ROUTE, PRE_STEP, STAND_IN},
    model::{ModelError, ModelErrorKind, ModelRoute, RouteId},
    testing::{Gate, Script, ScriptedModel, TestAgent, TestAgentBuilder},
};
use tokio::time::{Instant, advance};

use crate::support::*;

fn id(name: &str) -> RouteId {
    RouteId::new("p", name)
}

/// One model plays every route, so its requests are in the order in which the routes were asked.
fn routed(
    routes: &[(&str, &[&str])],
    scripts: impl IntoIterator<Item = Script>,
) -> (TestAgentBuilder, ScriptedModel) {
    let model = ScriptedModel::new(scripts);
    let mut agent =
        scripted([]).plugin(Retry::new(1)).configure(|it| it.default_route = Some(id("a")));
    for (name, others) in routes {
        let route = ModelRoute::new("p", *name, model.clone());
        agent = agent.plugin(route.with_fallback(others.iter().map(|it| id(it))));
    }
    (agent, model)
}

async fn pair(scripts: impl IntoIterator<Item = Script>) -> (TestAgent, ScriptedModel) {
    let (agent, model) = routed(&[("a", &["b"]), ("b", &[])], scripts);
    (agent.start().await.unwrap(), model)
}

fn asked(model: &ScriptedModel) -> String {
    model.requests().iter().map(|it| &*it.model).collect()
}

fn fails(kind: ModelErrorKind) -> Script {
    Script::error(ModelError::new(kind, "No."))
}

fn down() -> Script {
    Script::error(outage())
}

#[tokio::test(start_paused = true)]
async fn the_step_goes_on_at_once_and_everything_names_the_model_that_answered() {
    let (agent, model) = pair([Script::text("half").then_error(outage()), done()]).await;
    let (start, mut turn) = (Instant::now(), begin(&agent, "go").await);
    let events = read_to_end(&mut turn).await;
    assert_eq!(outline(&events), ">go | half | Discard | done | Completed");
    assert!(start.elapsed() < Duration::from_millis(250));

    let EventKind::TurnFinished { route, .. } = &events.last().unwrap().kind else { panic!() };
    assert_eq!([route, &turn.finish().await.unwrap().route], [&Some(id("b")); 2]);
    let request =
        export(&agent).await.into_iter().rfind(|it| it["type"] == "model.request").unwrap();
    assert_eq!([&request["route"]["model"], &request["inPlaceOf"]["model"]], ["b", "a"]);
    let rebuilt: Vec<_> = session(&agent).await.requests().try_collect().await.unwrap();
    assert_eq!(rebuilt, model.requests());
}

#[tokio::test(start_paused = true)]
async fn only_the_providers_failures_move_a_step_and_only_outages_move_the_next() {
    use ModelErrorKind::*;
    let table = [
        (Auth, "abb"),
        (RateLimit, "abb"),
        (Unavailable, "abb"),
        (Timeout, "abb"),
        (Truncated, "aba"),
        (Malformed, "aba"),
        (BadRequest, "aa"),
        (ContextOverflow, "aa"),
    ];
    for (kind, expected) in table {
        let (agent, model) = pair([fails(kind), done(), done()]).await;
        assert_eq!(agent.say("first").await.is_ok(), expected.len() == 3, "{kind}");
        agent.say("second").await.unwrap();
        assert_eq!(asked(&model), expected, "{kind}");
        // A client that goes on with the transcript's route must not be left on the fallback.
        let transcript = session(&agent).await.transcript().await.unwrap();
        assert_eq!(
            Vec::from_iter(transcript.into_iter().filter_map(|it| it.route)),
            [id("a"), id("a")]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_that_was_down_is_tried_by_one_step_and_then_by_all() {
    let gate = Gate::new();
    let (agent, model) = pair([down(), done(), done(), halfway(&gate), done(), done()]).await;
    let elsewhere = async || agent.ask(TurnRequest::new(TestAgent::actor(), "go")).await.unwrap();
    elsewhere().await;
    advance(Duration::from_secs(29)).await;
    elsewhere().await;
    advance(Duration::from_secs(1)).await;

    let trial = begin(&agent, "go").await;
    gate.reached().await;
    elsewhere().await;
    gate.open();
    trial.finish().await.unwrap();
    elsewhere().await;
    assert_eq!(asked(&model), "abbaba");
}

#[tokio::test(start_paused = true)]
async fn a_route_is_skipped_for_as_long_as_its_provider_asks() {
    let busy = Script::error(outage().with_retry_after(Duration::from_secs(90)));
    let (agent, model) = pair([busy, done(), done(), done()]).await;
    for seconds in [0, 89, 1] {
        advance(Duration::from_secs(seconds)).await;
        agent.say("go").await.unwrap();
    }
    assert_eq!(asked(&model), "abba");
}

#[tokio::test(start_paused = true)]
async fn routes_in_a_circle_take_turns_until_each_has_had_its_retries() {
    let routes: [(_, &[_]); 4] =
        [("a", &["b", "a", "misspelt", "c"]), ("b", &["d", "a"]), ("c", &["b"]), ("d", &[])];
    let (agent, model) = routed(&routes, std::iter::repeat_with(down).take(20));
    let agent = agent.start().await.unwrap();
    assert_eq!(agent.say("go").await, Err(TurnError::Model(outage()).into()));
    assert_eq!(asked(&model), "abcdabcd");
    let log = export(&agent).await;
    let waits = log.iter().filter_map(|it| it["waitMs"].as_u64()).map(|ms| ms > 0);
    assert_eq!(Vec::from_iter(waits), [false, false, false, true, true, true, true]);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_is_of_no_use_does_not_cost_the_route_its_retry() {
    for kind in [ModelErrorKind::Auth, ModelErrorKind::BadRequest, ModelErrorKind::ContextOverflow]
    {
        let (agent, model) = pair([down(), fails(kind), done()]).await;
        assert_eq!(agent.say("go").await.unwrap().route, Some(id("a")));
        assert_eq!(asked(&model), "aba");
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_that_is_skipped_is_still_asked_when_its_fallback_fails() {
    let (agent, model) = pair([down(), done(), down(), done(), done()]).await;
    for _ in 0..3 {
        agent.say("go").await.unwrap();
    }
    assert_eq!(asked(&model), "abbaa");
}

#[tokio::test(start_paused = true)]
async fn text_that_cannot_be_taken_back_is_not_continued_by_another_model() {
    let (agent, model) = pair([Script::text("half").then_error(outage()), down(), done()]).await;
    let ask = async || agent.ask(TestAgent::request("go").append_only()).await;
    assert_eq!(ask().await, Err(TurnError::Model(outage()).into()));
    assert_eq!(ask().await.unwrap().route, Some(id("b")));
    assert_eq!(asked(&model), "aab");
}

#[tokio::test(start_paused = true)]
async fn the_route_that_a_hook_chooses_has_its_own_fallback() {
    let routes: [(_, &[_]); 4] = [("a", &["b"]), ("b", &[]), ("x", &["y"]), ("y", &[])];
    let (agent, model) = routed(&routes, [down(), done()]);
    let agent = agent.start().await.unwrap();
    agent.kernel().on_waterfall(&CHOOSE_ROUTE, |_, _| async { Ok(id("x")) }).unwrap();
    agent.say("go").await.unwrap();
    assert_eq!(asked(&model), "xy");
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_insists_on_one_route_does_not_loop_for_ever() {
    let (agent, model) =
        routed(&[("a", &["b"]), ("b", &[])], std::iter::repeat_with(down).take(20));
    let agent = agent.start().await.unwrap();
    agent.kernel().on_serial(&STAND_IN, |_| async { Ok(Some(id("b"))) }).unwrap();
    agent.say("go").await.unwrap_err();
    assert_eq!(asked(&model), "bbbb");
}

#[tokio::test(start_paused = true)]
async fn the_request_is_fitted_to_the_fallbacks_limits() {
    let (agent, model) = routed(&[("a", &["b"])], [calls(&["long"]), down(), done()]);
    let small = ModelRoute::new("p", "b", model.clone()).with_context_window(2000);
    let agent =
        agent.plugin(small.with_output_limit(500)).plugin(constant("long", "word ".repeat(4000)));
    let agent = agent.configure(|it| it.compaction = true).start().await.unwrap();
    agent.say("go").await.unwrap();

    let sent = model.requests();
    let shapes =
        sent[1..].iter().map(|it| (it.messages[2].content().len() > 2000, it.output_limit));
    assert_eq!(Vec::from_iter(shapes), [(true, None), (false, Some(500))]);
    assert_eq!(session(&agent).await.requests().try_collect::<Vec<_>>().await.unwrap(), sent);
}

#[tokio::test(start_paused = true)]
async fn a_summary_starts_again_on_the_fallback_with_what_the_hooks_allow_there() {
    struct Always;
    impl Strategy for Always {
        fn plan(&self, outlook: &Outlook<'_>) -> Option<Plan> {
            Some(Plan::summarise(outlook.input.start, "", |model| async move {
                loop {
                    match model.ask(model.messages()[0].content()).await {
                        Ok(answer) => return Ok(answer.message.content),
                        Err(error) => model.wait_to_retry(error, 1).await?,
                    }
                }
            }))
        }
    }
    let scripts = [done(), down(), Script::text("Short."), done()];
    let (agent, model) = routed(&[("a", &["b"]), ("b", &[])], scripts);
    let agent = agent.plugin(compaction::plugin(Always)).start().await.unwrap();
    let hook = agent.kernel().on_waterfall(&PRE_STEP, |mut step, next| async move {
        if step.is_for_summary && step.route == id("b") {
            step.request.messages.remove(0);
        }
        Ok(next.run(step).await?)
    });
    hook.unwrap();

    agent.say("secret").await.unwrap();
    agent.say("second").await.unwrap();
    assert_eq!(asked(&model), "aabb");
    let sent = model.requests();
    assert_eq!([1, 2].map(|at| sent[at].messages[0].content()), ["secret", "done"]);
    assert_eq!(sent[3].messages[1].content(), "Short.");
}
