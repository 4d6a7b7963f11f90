//! Hooks that end a turn on purpose.

use harness_agent::{
    ApprovalStatus, Demand, Error, Retry, SideEffect, TurnError,
    hooks::{CHOOSE_ROUTE, POST_EXECUTE, POST_STEP, PRE_EXECUTE, PRE_STEP, STEP_FAILED, Stop},
    testing::{Script, TestAgent},
};
use harness_core::BoxError;
use serde_json::json;

use crate::{
    governance::fixtures::{read_approval, trail},
    support::*,
};

async fn stop<T>() -> Result<T, BoxError> {
    Err(Stop::new("OVER_BUDGET", "You have used today's budget.").into())
}

fn stopped() -> Error {
    let (code, message) = ("OVER_BUDGET".into(), "You have used today's budget.".into());
    TurnError::Stopped { code, message }.into()
}

#[tokio::test(start_paused = true)]
async fn every_hook_can_stop_a_turn_and_no_later_call_starts() {
    let not_run = "call save | CANCELLED";
    let table = [
        ("choose-route", ">go | Failed".to_owned(), 0),
        ("pre-step", ">go | Failed".to_owned(), 0),
        ("step-failed", ">go | Failed".to_owned(), 0),
        ("post-step", format!(">go | Discard | {not_run} | {not_run} | Failed"), 0),
        ("pre-execute", format!(">go | Discard | {not_run} | {not_run} | Failed"), 0),
        ("post-execute", format!(">go | Discard | call save | ok | {not_run} | Failed"), 1),
    ];
    for (hook, events, starts) in table {
        let save = Probe::open(SideEffect::Write, "save");
        let agent = scripted([Script::error(outage()), calls(&["save", "save"]), done()]);
        let agent = agent.plugin(save.tool()).start().await.unwrap();
        let kernel = agent.kernel();
        let effect = match hook {
            "choose-route" => kernel.on_waterfall(&CHOOSE_ROUTE, |_, _| stop()),
            "pre-step" => kernel.on_waterfall(&PRE_STEP, |_, _| stop()),
            "step-failed" => kernel.on_serial(&STEP_FAILED, |_| stop()),
            "post-step" => kernel.on_parallel(&POST_STEP, |_| stop()),
            "pre-execute" => kernel.on_waterfall(&PRE_EXECUTE, |_, _| stop()),
            _ => kernel.on_parallel(&POST_EXECUTE, |_| stop()),
        };
        effect.unwrap();
        mount(&agent, Retry::default()).await;

        let mut turn = begin(&agent, "go").await;
        assert_eq!(outline(&read_to_end(&mut turn).await), events, "{hook}");
        assert_eq!(turn.finish().await, Err(stopped()), "{hook}");
        assert_eq!(save.starts(), starts, "{hook}");
        assert_eq!(begin(&agent, "go").await.finish().await, Err(stopped()), "{hook}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_holds_back_the_reads_that_were_to_start_together() {
    let first = Probe::open(SideEffect::Read, "first");
    let agent = scripted([calls(&["first", "second"])]).plugin(first.tool());
    let agent = agent.plugin(constant("second", 2)).start().await.unwrap();
    let hook = agent.kernel().on_waterfall(&PRE_EXECUTE, |it, next| async {
        if it.call.name == "second" { stop().await } else { Ok(next.run(it).await?) }
    });
    hook.unwrap();

    assert_eq!(agent.say("go").await, Err(stopped()));
    assert_eq!(codes(&agent).await, ["CANCELLED", "CANCELLED"]);
    assert_eq!(first.starts(), 0);
}

#[tokio::test(start_paused = true)]
async fn followers_get_the_code_and_the_message_through_other_hooks() {
    let agent = scripted([]).start().await.unwrap();
    let outer =
        agent.kernel().on_waterfall(&PRE_STEP, |step, next| async { Ok(next.run(step).await?) });
    outer.unwrap();
    agent.kernel().on_waterfall(&PRE_STEP, |_, _| stop()).unwrap();

    let events = read_to_end(&mut begin(&agent, "go").await).await;
    let expected = json!({"code": "OVER_BUDGET", "message": "You have used today's budget."});
    assert_eq!(json!(events.last())["error"], expected);
}

#[tokio::test(start_paused = true)]
async fn a_stop_withdraws_what_its_turn_waits_for() {
    let save = Probe::open(SideEffect::Write, "save");
    let agent = scripted([calls(&["save"]), done()]);
    let agent = agent.plugin(save.tool().approval(Demand::new("Always."))).start().await.unwrap();
    agent.kernel().on_parallel(&POST_EXECUTE, |_| stop()).unwrap();

    assert_eq!(agent.say("go").await, Err(stopped()));
    agent.idle().await;
    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
    let id = results(&agent).await[0]["approvalId"].as_str().unwrap().to_owned();
    assert_eq!(read_approval(&agent, &id).await.status, ApprovalStatus::Expired);
    assert_eq!((save.starts(), agent.model().requests().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn no_approval_is_asked_for_after_a_stop() {
    let save = Probe::open(SideEffect::Write, "save").tool().approval(Demand::new("Always."));
    let agent = scripted([calls(&["one", "save"])]).plugin(constant("one", 1)).plugin(save);
    let agent = agent.start().await.unwrap();
    agent.kernel().on_parallel(&POST_EXECUTE, |_| stop()).unwrap();

    assert_eq!(agent.say("go").await, Err(stopped()));
    assert_eq!(codes(&agent).await, ["ok", "CANCELLED"]);
    assert!(!trail(&agent).contains("approval_requested"), "{}", trail(&agent));
}

#[tokio::test(start_paused = true)]
async fn a_code_that_could_not_go_into_a_header_is_a_failure_of_the_hook() {
    let agent = scripted([]).start().await.unwrap();
    let hook = agent.kernel().on_waterfall(&PRE_STEP, |step, _| async move {
        let code = step.request.messages.last().unwrap().content().trim_start_matches('>');
        Err(Stop::new(code, "No.").into())
    });
    hook.unwrap();

    for code in ["", "over budget", "A\r\nB", &"A".repeat(65)] {
        assert_eq!(agent.say(&format!(">{code}")).await.unwrap_err().code(), "HOOK_FAILED");
    }
    assert_eq!(agent.say(">A_1").await.unwrap_err().code(), "A_1");
}
