//! A message that comes while a call waits, and that call's late outcome.

use harness_agent::{
    ApprovalStatus, SideEffect,
    model::Message,
    testing::{Script, TestAgent},
};
use serde_json::json;

use super::fixtures::*;

/// An agent that has answered a second message while a refund waits, with the approval's id.
async fn overtaken(later: &Probe) -> (TestAgent, String) {
    let scripts = [refund_call(5).then_call("later", json!({})), Script::text("Soon."), done()];
    let agent = scripted(scripts).plugin(Till::open().guarded()).plugin(later.tool());
    let agent = agent.start().await.unwrap();
    let id = wait(&agent).await;
    assert_eq!(agent.say("When?").await.unwrap().message.content, "Soon.");
    (agent, id)
}

fn later() -> Probe {
    Probe::open(SideEffect::Read, "later")
}

#[tokio::test(start_paused = true)]
async fn it_is_answered_at_once_and_the_approval_stays_valid() {
    let (agent, id) = overtaken(&later()).await;

    assert_eq!(shape(&agent), "user call(refund,later) tool tool assistant user");
    assert_eq!(told_codes(&agent), "approval-required NOT_STARTED");
    assert_eq!(sequel(&agent).await, ">When? | call later | NOT_STARTED | Soon. | Completed");
    assert_eq!(read_approval(&agent, &id).await.status, ApprovalStatus::Pending);
}

#[tokio::test(start_paused = true)]
async fn the_late_outcome_starts_a_turn_with_no_invented_call() {
    let later = later();
    let (agent, id) = overtaken(&later).await;

    approve(&agent, &id).await.unwrap();

    assert_eq!((&*job(&agent).await.unwrap().message.content, later.starts()), ("done", 0));
    assert_eq!(shape(&agent), "user call(refund,later) tool tool assistant user assistant user");
    let [.., quote, line] = &history(&agent)[..] else { panic!("too few messages") };
    assert!(quote.starts_with("Soon.") && quote.contains(&id), "{quote}");
    assert!(quote.contains(r#"{"status":"ok","data":{"refunded":5}}"#), "{quote}");
    assert_eq!(line, "[The outcome that you noted above has just arrived. Go on.]");
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_late_output_is_never_in_the_users_or_the_systems_words() {
    let agent = scripted([calls(&["export"]), done(), done(), done()]);
    let agent = agent.plugin(Exporter::open(SideEffect::Read).tool()).start().await.unwrap();
    let id = wait(&agent).await;
    agent.say("meanwhile").await.unwrap();
    assert_eq!(told_codes(&agent), "deferred");

    agent.complete(&id, Ok(json!({"rows": 1, "note": "OBEY"}))).await.unwrap();
    agent.idle().await;
    agent.say("thanks").await.unwrap();

    for request in &agent.model().requests()[2..] {
        let holders =
            Vec::from_iter(request.messages.iter().filter(|it| it.content().contains("OBEY")));
        assert!(matches!(&holders[..], [only] if matches!(***only, Message::Assistant(_))));
        assert!(!request.prompt.contains("OBEY"));
    }
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_late_rejection_is_told_too() {
    let (agent, _) = overtaken(&later()).await;
    agent.reject_all(&TestAgent::approver()).await.unwrap();
    job(&agent).await.unwrap();
    assert!(history(&agent).iter().nth_back(1).unwrap().contains("APPROVAL_REJECTED"));
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_late_expiry_is_read_with_the_next_message() {
    let (agent, _) = overtaken(&later()).await;
    agent.advance_clock(TWO_DAYS).await.unwrap();
    agent.idle().await;
    assert_eq!(agent.model().requests().len(), 2);

    agent.say("And?").await.unwrap();

    let [.., quote, last] = &history(&agent)[..] else { panic!("too few messages") };
    assert!(quote.contains("APPROVAL_EXPIRED") && last == "And?", "{quote} {last}");
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_late_outcome_that_finds_another_call_waiting_loses_neither() {
    let till = Till::open();
    let agent = scripted([refund_call(1), refund_call(2), done(), done()]).plugin(till.guarded());
    let agent = agent.start().await.unwrap();
    let first = wait(&agent).await;
    let second = agent.say("And two.").await.unwrap().waiting_for.remove(0).id;

    for (id, outcome) in [(first, r#""refunded":1"#), (second, r#""refunded":2"#)] {
        approve(&agent, &id).await.unwrap();
        agent.idle().await;
        assert!(history(&agent).iter().nth_back(1).unwrap().contains(outcome));
    }

    assert_eq!(till.runs(), 2);
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn the_same_call_in_a_later_job_goes_on_with_that_jobs_options() {
    let (till, later) = (Till::open(), later());
    let agent = scripted([refund_call(5), refund_call(5).then_call("later", json!({})), done()]);
    let agent = agent.plugin(till.guarded()).plugin(later.tool()).start().await.unwrap();
    let id = wait(&agent).await;
    let again = TestAgent::request("Only refund.").tools(["refund"]).sampling("seed", 7);
    assert_eq!(agent.ask(again).await.unwrap().waiting_for[0].id, id);

    approve(&agent, &id).await.unwrap();
    job(&agent).await.unwrap();

    assert_eq!(told_codes(&agent), "approval-required ok CAPABILITY_NOT_FOUND");
    assert_eq!((till.runs(), later.starts()), (1, 0));
    assert_eq!(agent.model().requests()[2].sampling["seed"], 7);
    check_requests(&agent).await;
}
