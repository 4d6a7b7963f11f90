//! A summary that is not finished changes nothing.

use harness_agent::{
    Compaction, Retry, Store,
    hooks::PRE_STEP,
    model::FinishReason,
    testing::{Gate, Script, TestAgent},
};

use super::small::*;
use crate::support::*;

const TOKENS: u64 = 2000;

/// Fills over three quarters of the context with no summary, and gives the history.
async fn fill(agent: &TestAgent) -> Vec<String> {
    let mut history = Vec::new();
    for turn in 0..4 {
        let input = words(&format!("turn{turn}"), 1150);
        agent.say(&input).await.unwrap();
        history.extend([input, "done".to_owned()]);
    }
    history
}

async fn nearly_full(model: &Small, store: &Store) -> (TestAgent, Vec<String>) {
    let agent = model.bare_host().store(store.clone()).start().await.unwrap();
    let history = fill(&agent).await;
    mount(&agent, Compaction::default()).await;
    (agent, history)
}

/// Each way to fail, at the first piece and at the second.
fn bad_summaries() -> impl Iterator<Item = Vec<Script>> {
    let bad = [Script::text("half").then_error(outage()), Script::text(" \n"), calls(&["data"])];
    let cut = [FinishReason::Length, FinishReason::ContentFilter, FinishReason::Unknown];
    let cut = cut.map(|reason| Script::text(words("cut", 400)).finish_reason(reason));
    bad.into_iter().chain(cut).flat_map(|bad| [vec![bad.clone()], vec![Script::text("piece"), bad]])
}

#[tokio::test(start_paused = true)]
async fn after_a_failure_ahead_of_time_the_whole_history_is_sent() {
    for summaries in bad_summaries() {
        let model = Small::new(TOKENS, true);
        let (agent, history) = nearly_full(&model, &Store::memory()).await;
        model.will_summarise(summaries);
        let events = read_to_end(&mut begin(&agent, "go").await).await;

        assert_eq!(outline(&events), ">go | done | Completed");
        assert_eq!(model.seen(), [history, vec!["go".to_owned()]].concat());
        assert_eq!(logged(&agent, "summary.failed").await.len(), 1);
        agent.say("again").await.unwrap();
        assert_eq!(logged(&agent, "summary").await.len(), 1);
        model.check(&agent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_after_an_overflow_costs_only_that_turn() {
    for summaries in bad_summaries() {
        let model = Small::new(TOKENS, false);
        let (agent, history) = nearly_full(&model, &Store::memory()).await;
        model.will_summarise(summaries);
        let error = agent.say(&words("long", 1500)).await.unwrap_err().to_string();
        assert!(
            error.contains("too long; summarising the conversation failed too: the"),
            "{error}"
        );

        agent.say("short").await.unwrap();
        assert_eq!(model.seen(), [history, vec!["short".to_owned()]].concat());
        agent.say(&words("long", 1500)).await.unwrap();
        model.check(&agent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_summary_is_retried_like_a_step() {
    let model = Small::new(TOKENS, false);
    let (agent, _) = nearly_full(&model, &Store::memory()).await;
    mount(&agent, Retry::default()).await;
    model.will_summarise([Script::text("half").then_error(outage())]);
    agent.say(&words("long", 1500)).await.unwrap();
    assert!(!(model.seen().concat() + &model.summarised()).contains("half"));
    model.check(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_leaves_nothing_to_summarise_erases_no_history() {
    let model = Small::new(TOKENS, true);
    let (agent, history) = nearly_full(&model, &Store::memory()).await;
    let hook = agent.kernel().on_waterfall(&PRE_STEP, |mut step, next| async move {
        step.request.messages.retain(|_| !step.is_for_summary);
        Ok(next.run(step).await?)
    });
    hook.unwrap();
    agent.say("go").await.unwrap();
    assert_eq!(model.seen()[..history.len()], history);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_summary_changes_nothing() {
    let (model, gate, store) = (Small::new(TOKENS, true), Gate::new(), Store::memory());
    let (agent, history) = nearly_full(&model, &store).await;
    model.will_summarise([Script::text("piece"), halfway(&gate)]);
    let turn = begin(&agent, "go").await;
    gate.reached().await;
    turn.cancel().await.unwrap();
    assert_eq!(turn.finish().await, Err(CANCELLED));
    agent.shutdown().await;

    let plain = model.bare_host().store(store).start().await.unwrap();
    plain.say("next").await.unwrap();
    assert_eq!(model.seen()[..history.len()], history);
    model.check(&plain).await;
}

#[tokio::test(start_paused = true)]
async fn a_summary_whose_host_dies_is_begun_again_by_the_next() {
    for model in Small::both(TOKENS) {
        let (store, gate, input) = (Store::memory(), Gate::new(), words("long", 1500));
        let request = || TestAgent::request(&input).invocation("long");
        crash_after(async || {
            let (agent, _) = nearly_full(&model, &store).await;
            model.will_summarise([Script::text("LOST"), halfway(&gate)]);
            let turn = agent.start(request()).await.unwrap();
            gate.reached().await;
            (agent, turn)
        });
        let before = model.sent().len();

        let heir = model.bare_host().plugin(Compaction::default()).store(store);
        let heir = heir.start().await.unwrap();
        heir.ask(request()).await.unwrap();
        let after = format!("{:?}", &model.sent()[before..]);
        assert!(after.contains("User: turn0") && !after.contains("LOST"));
        assert_eq!(logged(&heir, "summary").await.len(), 1);
        model.check(&heir).await;
    }
}
