//! A conversation does not die of its length.

use harness_agent::{
    ApprovalDecision, Compaction, Event, EventKind, PromptSection,
    hooks::PRE_STEP,
    model::{Message, ToolCall},
    testing::{Gate, Script, TestAgent},
};
use serde_json::Value;

use super::small::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_thousand_turns_succeed_and_the_log_grows_linearly() {
    for model in Small::both(1500) {
        let agent = model.host().start().await.unwrap();
        for turn in 0..1000 {
            model.will_answer((turn % 5 == 0).then(|| fetch([200, 30])));
            let input = words(&turn.to_string(), turn % 10 * 20);
            assert_eq!(agent.say(&input).await.unwrap().message.content, "done");
            assert!(model.seen().contains(&input));
        }
        model.check(&agent).await;

        let log = export(&agent).await;
        let summaries = log.iter().filter(|line| line["type"] == "summary").count();
        assert!((30..250).contains(&summaries), "{summaries}");
        assert_eq!(model.overflows(), if model.is_stated() { 0 } else { summaries });
        let bytes = |lines: &[Value]| lines.iter().map(|it| it.to_string().len()).sum::<usize>();
        let (early, late) = log.split_at(log.len() / 2);
        assert!(bytes(late) < bytes(early) * 11 / 10, "{} then {}", bytes(early), bytes(late));
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_outlives_its_own_results() {
    let turns = [vec![fetch([900]); 25], vec![fetch([300_000])], vec![fetch([700; 60])]];
    for steps in turns {
        for model in Small::both(1500) {
            let agent = model.host().start().await.unwrap();
            model.will_answer(steps.clone());
            let reply = agent.say("the task").await.unwrap();

            assert_eq!((&*reply.message.content, reply.steps as usize), ("done", steps.len() + 1));
            assert_eq!(model.seen().iter().filter(|it| *it == "the task").count(), 1);
            assert!(codes(&agent).await.iter().all(|code| code == "ok"));
            agent.say("next").await.unwrap();
            model.check(&agent).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn summaries_reset_neither_the_step_limit_nor_the_call_ids_of_a_turn() {
    let model = Small::new(1500, false);
    let agent = model.host().configure(|settings| settings.max_steps = 8).start().await.unwrap();
    let call = ToolCall::new("same", "data", r#"{"bytes":5000}"#);
    model.will_answer(vec![Script::default().then_raw_call(call); 20]);
    assert_eq!(agent.say("go").await.unwrap_err().code(), "STEP_LIMIT");

    let calls = logged(&agent, "call.started").await;
    let ids: std::collections::HashSet<_> = calls.iter().map(|it| &it["callId"]).collect();
    assert_eq!((ids.len(), logged(&agent, "summary").await.len()), (8, 7));
}

#[tokio::test(start_paused = true)]
async fn any_mix_of_sizes_approvals_and_cancellations_keeps_a_session_alive() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (tokens, density) = (random.u64(2500..5000), random.u64(1..=5));
        let (model, room) = (Small::new(tokens, random.bool()), (tokens * density) as usize);
        let (model, cache) = (model.bytes_per_token(density), random.usize(0..2) << 20);
        let host = model.host().configure(|settings| settings.history_cache_bytes = cache);
        let agent = host.start().await.unwrap();
        for turn in 0..25 {
            let gate = Gate::new();
            let mut steps = Vec::new();
            let mut waits = false;
            for _ in 0..random.usize(0..3) {
                steps.push(match random.usize(0..8) {
                    0 => fetch([random.usize(0..room * 2)]),
                    1 | 2 => {
                        waits = true;
                        pay(&words(&turn.to_string(), random.usize(0..room / 2)))
                    }
                    _ => fetch((0..random.usize(1..5)).map(|_| random.usize(0..room / 4))),
                });
            }
            // A turn that waits ends before its last answer, where it would be cancelled.
            let is_cancelled = random.usize(0..6) == 0 && !waits;
            let answer = Script::text(words("answer", random.usize(0..room / 4)));
            steps.push(if is_cancelled { halfway(&gate) } else { answer });
            model.will_answer(steps);

            let input = words("input", random.usize(0..room / 5));
            let running = agent.start(TestAgent::request(&input)).await.unwrap();
            if is_cancelled {
                let reached =
                    tokio::time::timeout(std::time::Duration::from_secs(5), gate.reached());
                reached.await.unwrap_or_else(|_| panic!("seed {seed}, turn {turn}"));
                running.cancel().await.unwrap();
            }
            let error = running.finish().await.err();
            assert_eq!(error, is_cancelled.then_some(CANCELLED), "seed {seed}, turn {turn}");

            for approval in agent.pending(&TestAgent::approver()).await.unwrap() {
                let decide = [ApprovalDecision::approve, ApprovalDecision::reject];
                if let Some(decide) = decide.get(random.usize(0..4)) {
                    agent.decide(&approval.id, decide(TestAgent::approver())).await.unwrap();
                    agent.idle().await;
                }
            }
        }
        for end in logged(&agent, "turn.ended").await {
            assert!(
                end["error"]["cause"].as_str().is_none_or(|it| it == "cancelled"),
                "{seed}: {end}"
            );
        }
        assert_ne!(logged(&agent, "summary").await.len(), 0);
        model.check(&agent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_input_that_can_never_fit_is_refused_and_the_session_goes_on() {
    for bytes in [5000, 500_000] {
        for model in Small::both(1500) {
            let agent = model.host().start().await.unwrap();
            agent.say(&words("first", 1500)).await.unwrap();
            let error = agent.say(&words("huge", bytes)).await.unwrap_err();
            assert!(error.to_string().ends_with("too long; send a shorter input"), "{error}");

            agent.say("next").await.unwrap();
            assert!(!(model.seen().concat() + &model.summarised()).contains("huge"));
            model.check(&agent).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_summary_is_the_models_own_words_and_is_neither_streamed_nor_transcribed() {
    let model = Small::new(1500, true);
    let agent = model.host().plugin(PromptSection::new("rules", "Rules.")).start().await.unwrap();
    outgrow(&agent).await;

    let request = model.sent().pop().unwrap();
    let holders = request.messages.iter().filter(|it| it.content().contains("SUMMARY"));
    assert!(matches!(Vec::from_iter(holders.map(|it| &**it))[..], [Message::Assistant(_)]));
    assert_eq!(request.prompt, "Rules.");
    assert!(model.sent().iter().filter(|it| is_for_summary(it)).all(|it| it.tools.is_empty()));

    let (session, mut events) = (session(&agent).await, Vec::new());
    while !events.iter().any(|it: &Event| matches!(it.kind, EventKind::Compacted { .. })) {
        let after = events.last().map(|event| event.id).unwrap_or_default();
        events = follow_turn(session.events(after)).await;
    }
    assert!(outline(&events).ends_with("| Compacted | done | Completed"), "{}", outline(&events));
    let transcript = format!("{:?}", session.transcript().await.unwrap());
    assert_eq!(transcript.matches("filler").count() + 1, logged(&agent, "input").await.len());
    assert!(!transcript.contains("SUMMARY"));
}

#[tokio::test(start_paused = true)]
async fn what_a_hook_keeps_from_the_provider_is_kept_from_the_summary() {
    let (model, flags) = (Small::new(1500, true), Notes::new());
    let (agent, noted) = (model.host().start().await.unwrap(), flags.clone());
    let hook = agent.kernel().on_waterfall(&PRE_STEP, move |mut step, next| {
        noted.add((step.is_for_summary, is_for_summary(&step.request)));
        for message in step.request.messages.iter_mut().filter(|it| it.content() == "secret") {
            *message = Message::user("redacted").into();
        }
        async move { Ok(next.run(step).await?) }
    });
    hook.unwrap();
    agent.say("secret").await.unwrap();
    outgrow(&agent).await;

    assert!(model.summarised().contains("User: redacted"));
    assert!(!format!("{:?}", model.sent()).contains("secret"));
    assert!(flags.all().iter().all(|(flag, truth)| flag == truth));
    model.check(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn the_threshold_and_the_instructions_can_be_set() {
    let mut turns = Vec::new();
    for percent in [50, 90] {
        let (model, compaction) = (Small::new(3000, true), Compaction::default());
        let compaction = compaction.threshold_percent(percent).instructions("Summarise in verse.");
        let agent = model.bare_host().plugin(compaction).start().await.unwrap();
        outgrow(&agent).await;
        assert!(model.sent().iter().any(|request| request.prompt == "Summarise in verse."));
        turns.push(logged(&agent, "input").await.len());
    }
    assert!(turns[0] * 3 / 2 < turns[1], "{turns:?}");

    let wrong = TestAgent::builder().plugin(Compaction::default().threshold_percent(96));
    assert!(wrong.start().await.unwrap_err().to_string().contains("from 25 to 95"));
}
