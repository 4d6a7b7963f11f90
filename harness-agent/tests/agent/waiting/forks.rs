//! A fork shows each wait as it stands, and can end none of its original's.

use harness_agent::{
    ApprovalStatus, AskUser, Session,
    testing::{Script, TestAgent},
};
use serde_json::json;

use super::fixtures::*;

async fn fork(agent: &TestAgent, turn_id: Option<&str>) -> Session {
    let id = session(agent).await.fork(turn_id).await.unwrap();
    agent.session(&TestAgent::actor(), &id).await.unwrap()
}

async fn say_in(agent: &TestAgent, fork: &Session, input: &str) {
    agent.ask(TestAgent::request(input).session(fork.id())).await.unwrap();
}

const ASKED: &str = ">go | call refund | requested | approval-required | Waiting";

#[tokio::test(start_paused = true)]
async fn an_approval_that_is_pending_stays_the_originals() {
    let (till, scripts) = (Till::open(), [refund_call(5), done(), done()]);
    let agent = scripted(scripts).plugin(till.guarded()).start().await.unwrap();
    let id = wait(&agent).await;

    let copy = fork(&agent, None).await;

    assert_eq!(outline(&events_of(&copy).await), format!("{ASKED} | forked"));
    say_in(&agent, &copy, "next").await;
    assert_eq!(told_codes(&agent), "approval-required");
    let told = agent.model().requests().pop().unwrap().messages;
    assert!(told[told.len() - 2].content().contains("its outcome will not come here"));
    copy.delete().await.unwrap();
    assert_eq!(read_approval(&agent, &id).await.status, ApprovalStatus::Pending);
    approve(&agent, &id).await.unwrap();
    job(&agent).await.unwrap();
    assert_eq!((&*told_codes(&agent), till.runs()), ("ok", 1));
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_has_ended_since_shows_its_end_and_no_call_behind_it_runs() {
    let later = Probe::open(harness_agent::SideEffect::Write, "later");
    let scripts = [refund_call(5).then_call("later", json!({})), done(), done()];
    let agent = scripted(scripts).plugin(Till::open().guarded()).plugin(later.tool());
    let agent = agent.start().await.unwrap();
    let asked = begin(&agent, "go").await.finish().await.unwrap();
    approve(&agent, &asked.waiting_for[0].id).await.unwrap();
    agent.idle().await;

    let copy = fork(&agent, Some(&asked.turn_id)).await;

    assert_eq!(outline(&events_of(&copy).await), format!("{ASKED} | resolved ok"));
    say_in(&agent, &copy, "next").await;
    assert_eq!((&*told_codes(&agent), later.starts()), ("ok NOT_STARTED", 1));
}

#[tokio::test(start_paused = true)]
async fn an_expiry_after_the_last_turn_is_shown() {
    let agent = scripted([refund_call(5)]).plugin(Till::open().guarded()).start().await.unwrap();
    wait(&agent).await;
    agent.advance_clock(TWO_DAYS).await.unwrap();
    agent.idle().await;

    let events = events_of(&fork(&agent, None).await).await;

    assert_eq!(outline(&events), format!("{ASKED} | resolved APPROVAL_EXPIRED"));
}

#[tokio::test(start_paused = true)]
async fn a_message_in_the_fork_does_not_answer_the_originals_question() {
    let question = Script::call("user_ask", json!({"question": "Which?"}));
    let agent = scripted([question, done(), done()]).plugin(AskUser::default());
    let agent = agent.start().await.unwrap();
    wait(&agent).await;

    say_in(&agent, &fork(&agent, None).await, "red").await;
    assert_eq!((&*told_codes(&agent), &*agent.model().last_message()), ("deferred", "red"));

    agent.say("blue").await.unwrap();
    assert_eq!(last_result(&agent), ok(json!({"answer": "blue"})));
}
