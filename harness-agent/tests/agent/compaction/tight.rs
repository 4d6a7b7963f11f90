//! Where a summary barely helps, or cannot.

use harness_agent::{
    PromptSection,
    model::{ModelError, ModelErrorKind},
    testing::Script,
};

use super::small::*;

#[tokio::test(start_paused = true)]
async fn tries_at_an_input_that_never_fits_leave_the_history_as_it_was() {
    for model in Small::both(1500) {
        let cold = model.host().configure(|settings| settings.history_cache_bytes = 0);
        let agent = cold.start().await.unwrap();
        let first = words("first", 1500);
        agent.say(&first).await.unwrap();
        for _ in 0..3 {
            agent.say(&words("huge", 4600)).await.unwrap_err();
        }
        assert!(model.summarised().contains("first"));

        agent.say("next").await.unwrap();
        assert_eq!(model.seen(), [&*first, "done", "next"]);
        model.check(&agent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_nearly_fills_the_context_does_not_end_the_session() {
    for model in Small::both(5000) {
        let prompt = PromptSection::new("rules", words("rules", 14_000));
        let agent = model.host().plugin(prompt).start().await.unwrap();
        for turn in 0..40 {
            agent.say(&format!("Question number {turn}?")).await.unwrap();
        }
        assert!(model.overflows() > 0);
        model.check(&agent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_input_that_fits_only_beside_a_short_summary_is_answered_at_the_first_try() {
    let model = Small::new(2000, false);
    let agent = model.host().start().await.unwrap();
    for _ in 0..10 {
        agent.say(&words("filler", 400)).await.unwrap();
    }
    agent.say(&words("long", 4800)).await.unwrap();
    model.check(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn the_result_that_caused_an_overflow_is_kept_if_there_is_room() {
    let model = Small::new(2000, false);
    let agent = model.host().start().await.unwrap();
    agent.say(&words("first", 4200)).await.unwrap();
    model.will_answer([fetch([2000])]);
    agent.say("Fetch it.").await.unwrap();

    assert_eq!(model.overflows(), 1);
    assert!(model.seen().pop().unwrap().contains(&words("data", 2000)));
}

#[tokio::test(start_paused = true)]
async fn a_huge_input_that_a_failed_turn_left_behind_takes_few_requests() {
    for model in Small::both(1500) {
        let agent = model.host().start().await.unwrap();
        // An outage hides that it is too long.
        let outage = ModelError::new(ModelErrorKind::Unavailable, "down").with_retryable(false);
        let request = harness_agent::testing::TestAgent::request(&words("huge", 500_000));
        let route = harness_agent::model::RouteId::new("test", "scripted");
        agent.model().push([Script::error(outage)]);
        agent.ask(request.route(route)).await.unwrap_err();

        agent.say("next").await.unwrap();
        assert!(model.summarised().contains("huge"));
        assert!(model.sent().len() < 20, "{}", model.sent().len());
    }
}
