//! Strategies of an application's own, and summaries by another route.

use std::future::pending;

use futures::TryStreamExt;
use harness_agent::{
    Compaction,
    compaction::{self, Outlook, Plan, Strategy},
    hooks::CHOOSE_ROUTE,
    model::{ModelRoute, RouteId},
    testing::{Script, ScriptedModel, TestAgent},
};

use super::{Small, check_history};
use crate::{governance::fixtures::panic_quietly, support::*};

/// It acts once the history has five messages.
struct Own<F>(F);

impl<F: Fn() -> Plan + Send + Sync + 'static> Strategy for Own<F> {
    fn plan(&self, outlook: &Outlook<'_>) -> Option<Plan> {
        (outlook.messages.len() >= 5).then(&self.0)
    }
}

/// An agent after two turns, the first with a call, for the second of which `plan` was made.
async fn after(plan: impl Fn() -> Plan + Send + Sync + 'static, scripts: Vec<Script>) -> TestAgent {
    let agent = scripted([calls(&["one"]), done()]).plugin(constant("one", 1));
    let agent = agent.plugin(compaction::plugin(Own(plan))).start().await.unwrap();
    agent.say("first").await.unwrap();
    agent.model().push(scripts.into_iter().chain([done()]));
    agent.say("second").await.unwrap();
    agent
}

#[tokio::test(start_paused = true)]
async fn no_count_parts_a_call_from_its_result_or_drops_the_input() {
    for count in [1, 2, 3, 4, 5, usize::MAX] {
        let agent = after(move || Plan::replace(count, "Earlier."), vec![]).await;
        check_history(&agent.model().requests().pop().unwrap().messages).unwrap();
        let seen = history(&agent);
        assert!(seen[1].starts_with("Earlier.") && seen[2..] == ["second"], "{count}: {seen:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_strategy_asks_the_model_in_requests_that_are_logged_and_counted() {
    let plan = || {
        Plan::summarise(4, "Be brief.", |model| async move {
            let answer = model.ask(format!("{} messages", model.messages().len())).await?;
            Ok(answer.message.content.to_uppercase())
        })
    };
    let agent = after(plan, vec![Script::text("short").usage(7, 3)]).await;

    let sent = agent.model().requests();
    assert_eq!((&*sent[2].prompt, sent[2].messages[0].content()), ("Be brief.", "4 messages"));
    assert_eq!(history(&agent)[1..], ["SHORT", "second"]);
    assert_eq!(session(&agent).await.requests().try_collect::<Vec<_>>().await.unwrap(), sent);
    assert_eq!(export(&agent).await.pop().unwrap()["usage"]["input"], 7);
}

#[tokio::test(start_paused = true)]
async fn a_strategy_that_fails_in_any_way_leaves_the_history_whole() {
    let plans: [fn() -> Plan; 6] = [
        panic_quietly,
        || Plan::replace(4, " "),
        || Plan::summarise(4, "", |_| async { panic_quietly() }),
        || Plan::summarise(4, "", |_| pending()),
        || Plan::summarise(4, "", |_| async { Err(outage()) }),
        || {
            Plan::summarise(4, "", |_| async { Ok("Short.".into()) })
                .route(RouteId::new("no", "no"))
        },
    ];
    for plan in plans {
        assert_eq!(shape(&after(plan, vec![]).await), "user call(one) tool assistant user");
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_strategy_can_use_a_cheaper_route_within_its_smaller_window() {
    for is_by_hook in [false, true] {
        let (model, id) = (Small::new(4000, true), RouteId::new("test", "cheap"));
        let cheap = ScriptedModel::new(std::iter::repeat_n(Script::text("In short."), 100));
        let route = ModelRoute::new("test", "cheap", cheap.clone()).with_context_window(1000);
        let compaction = Compaction::default();
        let compaction = if is_by_hook { compaction } else { compaction.route(id.clone()) };
        let agent = model.bare_host().plugin(route).plugin(compaction).start().await.unwrap();
        let hook = agent.kernel().on_waterfall(&CHOOSE_ROUTE, move |choice, _| {
            let route = if is_by_hook && choice.is_for_summary { id.clone() } else { choice.route };
            async { Ok(route) }
        });
        hook.unwrap();
        for _ in 0..10 {
            agent.say(&"word ".repeat(200)).await.unwrap();
        }

        assert_eq!((model.sent().len(), model.overflows()), (10, 0));
        assert_eq!(model.seen()[1], "In short.");
        let asked = cheap.requests();
        assert!(asked.len() > 1 && asked.iter().all(|it| compaction::bytes(&it.messages) < 3000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_summary_on_the_turns_own_route_fits_it_when_the_steps_go_to_a_larger_one() {
    let large = ScriptedModel::new(std::iter::repeat_n(done(), 20));
    let route = ModelRoute::new("test", "large", large).with_context_window(4000);
    let small = ScriptedModel::new(std::iter::repeat_n(Script::text("In short."), 100));
    let own = ModelRoute::new("test", "small", small.clone()).with_context_window(1000);
    let agent = scripted([]).plugin(route).plugin(own).plugin(Compaction::default());
    let agent = agent.start().await.unwrap();
    let hook = agent.kernel().on_waterfall(&CHOOSE_ROUTE, |choice, _| async move {
        Ok(RouteId::new("test", if choice.is_for_summary { "small" } else { "large" }))
    });
    hook.unwrap();
    for _ in 0..20 {
        let request = TestAgent::request(&"word ".repeat(200)).route(RouteId::new("test", "small"));
        agent.ask(request).await.unwrap();
    }

    let asked = small.requests();
    assert!(asked.len() > 1 && asked.iter().all(|it| compaction::bytes(&it.messages) < 3000));
}
