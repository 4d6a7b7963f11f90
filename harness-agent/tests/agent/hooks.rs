use std::{future::pending, sync::Arc, time::Duration};

use harness_agent::{
    PromptSection, SideEffect, Surface, TurnError,
    hooks::{POST_EXECUTE, POST_STEP, PRE_EXECUTE, PRE_STEP, STEP_FAILED, TryAgain, Verdict},
    model::{Message, ModelError, ModelErrorKind},
    testing::Script,
};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn pre_step_rewrites_one_request_and_not_the_history() {
    let agent =
        scripted([calls(&["one"]), done()]).plugin(constant("one", 1)).start().await.unwrap();
    let hook = agent.kernel().on_waterfall(&PRE_STEP, |mut step, next| async move {
        step.request.messages.insert(0, Arc::new(Message::user(format!("step {}", step.step))));
        Ok(next.run(step).await?)
    });
    hook.unwrap();
    agent.say("go").await.unwrap();

    assert_eq!(history(&agent)[..2], ["step 2", "go"]);
    assert_eq!(session(&agent).await.transcript().await.unwrap().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_pre_step_hook_that_fails_panics_or_hangs_fails_the_turn() {
    let agent = scripted([]).start().await.unwrap();
    let hook = agent.kernel().on_waterfall(&PRE_STEP, |step, _| async move {
        match step.request.messages.last().unwrap().content() {
            "fail" => Err("secret".into()),
            "panic" => panic!("secret"),
            _ => pending().await,
        }
    });
    hook.unwrap();

    for input in ["fail", "panic", "hang"] {
        let expected = TurnError::Hook { hook: "agent/pre-step".to_owned() };
        assert_eq!(agent.say(input).await, Err(expected.into()));
    }
    assert_eq!(agent.model().requests(), []);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_section_that_panics_fails_the_turn() {
    let section = PromptSection::dynamic("broken", |_| panic!("secret"));
    let agent = scripted([done()]).plugin(section).start().await.unwrap();
    assert_eq!(agent.say("go").await.unwrap_err().code(), "HOOK_FAILED");
}

#[tokio::test(start_paused = true)]
async fn observers_hear_of_each_step_and_call_and_cannot_fail_the_turn() {
    let agent = scripted([calls(&["one", "unknown"]), done()]).plugin(constant("one", 1));
    let agent = agent.start().await.unwrap();
    let heard = Notes::new();
    let (steps, executions) = (heard.clone(), heard.clone());
    let hook = agent.kernel().on_parallel(&POST_STEP, move |step| {
        steps.add(format!("step {}: {:?}", step.step, step.answer.finish_reason));
        async { Err("ignored".into()) }
    });
    hook.unwrap();
    let hook = agent.kernel().on_parallel(&POST_EXECUTE, move |executed| {
        executions.add(format!("{}: {:?}", executed.call.name, executed.result.code()));
        pending()
    });
    hook.unwrap();

    agent.say("go").await.unwrap();
    assert_eq!(
        heard.all(),
        ["step 1: ToolCalls", "one: None", "unknown: Some(CapabilityNotFound)", "step 2: Stop"]
    );
}

#[tokio::test(start_paused = true)]
async fn pre_execute_can_refuse_or_rewrite_a_call_but_not_get_round_the_pipeline() {
    let save = Probe::open(SideEffect::Write, "save");
    let agent = scripted([calls(&["alias", "refuse", "fail", "hang", "spoil", "sneak"]), done()])
        .plugin(save.tool())
        .plugin(constant("hidden", 1).expose([Surface::Direct]));
    let agent = agent.start().await.unwrap();
    let hook = agent.kernel().on_waterfall(&PRE_EXECUTE, |mut proposed, next| async move {
        let call = &mut proposed.call;
        match &*std::mem::replace(&mut call.name, "save".to_owned()) {
            "refuse" => return Ok(Verdict::Refuse("Not today.".to_owned())),
            "fail" => return Err("secret".into()),
            "hang" => pending().await,
            "spoil" => call.arguments = "[]".to_owned(),
            "sneak" => call.name = "hidden".to_owned(),
            _ => {}
        }
        Ok(next.run(proposed).await?)
    });
    hook.unwrap();
    agent.say("go").await.unwrap();

    assert_eq!(
        codes(&agent).await.join(" "),
        "ok POLICY_DENIED POLICY_FAILED POLICY_FAILED INPUT_INVALID CAPABILITY_NOT_FOUND"
    );
    assert_eq!(results(&agent).await[1]["error"]["message"], "Not today.");
    assert_eq!(save.starts(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_a_hook_turns_into_a_write_waits_for_its_turn() {
    let (look, save) =
        (Probe::held(SideEffect::Read, "look"), Probe::open(SideEffect::Write, "save"));
    let agent =
        scripted([calls(&["look", "alias"]), done()]).plugin(look.tool()).plugin(save.tool());
    let agent = agent.start().await.unwrap();
    let hook = agent.kernel().on_waterfall(&PRE_EXECUTE, |mut proposed, next| async move {
        proposed.call.name = proposed.call.name.replace("alias", "save");
        Ok(next.run(proposed).await?)
    });
    hook.unwrap();

    let mut turn = begin(&agent, "go").await;
    look.gate.reached().await;
    look.gate.open();
    let events = outline(&read_to_end(&mut turn).await);
    assert_eq!(events, ">go | call look | ok | call alias | ok | done | Completed");
    assert_eq!(save.starts(), 1);
}

#[tokio::test(start_paused = true)]
async fn step_failed_decides_on_retries_and_counts_failures_within_a_step() {
    let fail = || Script::error(ModelError::new(ModelErrorKind::Auth, "no"));
    let agent = scripted([fail(), calls(&["any"]), fail(), fail()]).start().await.unwrap();
    let counts = Notes::new();
    let noted = counts.clone();
    let hook = agent.kernel().on_serial(&STEP_FAILED, move |failed| {
        noted.add(failed.failures);
        async move { Ok((failed.failures < 2).then_some(TryAgain::after(Duration::ZERO))) }
    });
    hook.unwrap();

    assert_eq!(agent.say("go").await.unwrap_err().code(), "PROVIDER_ERROR");
    assert_eq!(counts.all(), [1, 1, 2]);
}
