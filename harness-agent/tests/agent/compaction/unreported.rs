//! Overflows that the provider does not report as such.

use harness_agent::{
    Compaction, Error, TurnError,
    model::{ModelError, ModelErrorKind},
    testing::{Script, TestAgent},
};

use super::small::*;
use crate::support::*;

fn shortening(is_stated: bool) -> Small {
    Small::new(4096, is_stated).bytes_per_token(4).on_overflow(OnOverflow::Shorten)
}

fn refusing(kind: ModelErrorKind) -> Small {
    Small::new(2000, false).on_overflow(OnOverflow::Fail(kind))
}

#[tokio::test(start_paused = true)]
async fn an_answer_to_a_shortened_request_is_not_used() {
    let model = shortening(false);
    let agent = model.host().start().await.unwrap();
    model.will_answer([fetch([30_000])]);
    let events = read_to_end(&mut begin(&agent, "What does it say?").await).await;

    let expected = ">What does it say? | call data | ok | unaware | Discard | done | Completed";
    assert_eq!(outline(&events), expected);
    assert!(model.seen().contains(&"What does it say?".to_owned()));
    model.check(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_window_that_was_seen_once_is_kept_to_from_then_on() {
    let model = shortening(false);
    let cold = model.host().configure(|settings| settings.history_cache_bytes = 0);
    let agent = cold.start().await.unwrap();
    model.will_answer([fetch([30_000])]);
    for _ in 0..40 {
        assert_eq!(agent.say(&words("more", 1500)).await.unwrap().message.content, "done");
    }
    assert!(logged(&agent, "summary").await.len() > 2);
    assert_eq!(model.overflows(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_count_that_stands_still_is_noticed_however_short_the_turns() {
    let model = shortening(false);
    let agent = model.host().start().await.unwrap();
    for _ in 0..150 {
        agent.say(&words("more", 200)).await.unwrap();
    }
    assert!((1..20).contains(&model.overflows()), "{}", model.overflows());
    assert!(!logged(&agent, "summary").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_server_that_tells_its_window_is_never_sent_too_much() {
    let model = shortening(false).telling();
    let agent = model.host().start().await.unwrap();
    for _ in 0..20 {
        model.will_answer([fetch([24_000])]);
        agent.say("Read it.").await.unwrap();
    }
    assert_eq!(model.overflows(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_input_that_is_shortened_fails_and_the_session_goes_on() {
    for model in [shortening(false), shortening(true)] {
        let agent = model.host().start().await.unwrap();
        let error = agent.say(&words("huge", 60_000)).await.unwrap_err().to_string();
        assert!(error.contains("read only 4096 tokens") && error.contains("shorter"), "{error}");
        assert_eq!(agent.say("hi").await.unwrap().message.content, "done");
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_cannot_discard_loses_only_that_turn() {
    let model = shortening(false);
    let agent = model.host().start().await.unwrap();
    model.will_answer([fetch([30_000])]);
    let ask = async |input| agent.ask(TestAgent::request(input).append_only()).await;
    ask("Read it.").await.unwrap_err();
    assert_eq!(ask("Well?").await.unwrap().message.content, "done");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_in_unknown_words_is_met_with_a_summary() {
    let model = refusing(ModelErrorKind::BadRequest);
    let agent = model.host().start().await.unwrap();
    for turn in 0..30 {
        model.will_answer([fetch([if turn == 7 { 60_000 } else { 1000 }])]);
        agent.say(&words("more", 400)).await.unwrap();
    }
    assert!(logged(&agent, "summary").await.len() > 2);
    model.check(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_second_refusal_in_one_turn_teaches_the_window() {
    let model = refusing(ModelErrorKind::BadRequest);
    let agent = model.host().start().await.unwrap();
    model.will_answer((0..8).map(|_| fetch([12_000])));
    agent.say("Read it.").await.unwrap();
    let refusals = logged(&agent, "step.failed").await.len();
    assert!((2..=4).contains(&refusals), "{refusals}");
}

#[tokio::test(start_paused = true)]
async fn a_servers_fault_is_met_with_a_summary_once_it_has_cost_a_turn() {
    let model = refusing(ModelErrorKind::Unavailable);
    let agent = model.host().start().await.unwrap();
    model.will_answer([fetch([20_000])]);
    agent.say("Read it.").await.unwrap_err();
    assert_eq!(model.summarised(), "");
    agent.say("hi").await.unwrap();
    model.check(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_summary_on_a_wrong_guess_is_not_kept() {
    let refusal = ModelError::new(ModelErrorKind::BadRequest, "no such temperature");
    for steps_before in [0, 1] {
        let model = Small::new(20_000, false);
        let agent = model.host().start().await.unwrap();
        let first = words("first", 5000);
        agent.say(&first).await.unwrap();
        let refusals = std::iter::repeat_n(Script::error(refusal.clone()), 3);
        model.will_answer(std::iter::repeat_n(fetch([10]), steps_before).chain(refusals));

        let mut turn = begin(&agent, "second").await;
        assert!(!outline(&read_to_end(&mut turn).await).contains("Compacted"));
        assert_eq!(turn.finish().await, Err(Error::Turn(TurnError::Model(refusal.clone()))));
        assert!(model.summarised().contains("first"));
        model.will_answer([]);
        agent.say("third").await.unwrap();
        assert_eq!(model.seen()[0], first);
        model.check(&agent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_compaction_applies_until_the_applications_own_is_mounted() {
    let model = Small::new(1500, false);
    let agent = model.bare_host().configure(|it| it.compaction = true).start().await.unwrap();
    outgrow(&agent).await;
    mount(&agent, Compaction::default().instructions("Summarise it my way.")).await;
    outgrow(&agent).await;
    let last = model.sent().into_iter().rfind(is_for_summary).unwrap();
    assert_eq!(last.prompt, "Summarise it my way.");
}
