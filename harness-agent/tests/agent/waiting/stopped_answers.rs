//! The words that a user has seen stay in the model's history.

use harness_agent::{
    Retry,
    model::FinishReason,
    testing::{Gate, Script},
};

use super::fixtures::*;

const CUT: &str = "half\n[This answer was cut off here.]";

#[tokio::test(start_paused = true)]
async fn a_cancelled_answer_is_kept_and_marked_as_cut() {
    let gate = Gate::new();
    let agent = scripted([halfway(&gate), done()]).start().await.unwrap();
    let turn = begin(&agent, "go").await;
    gate.reached().await;
    turn.cancel().await.unwrap();

    agent.say("go on").await.unwrap();

    assert_eq!(history(&agent), ["go", CUT, "go on"]);
    let transcript = session(&agent).await.transcript().await.unwrap();
    assert_eq!(transcript[1].finish_reason, Some(FinishReason::Stopped));
    assert!(FinishReason::Stopped.is_cut());
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_answer_is_kept_and_a_discarded_one_is_not() {
    let scripts = ["discarded", "half"].map(|text| Script::text(text).then_error(outage()));
    let agent = scripted(scripts).script([done()]).plugin(Retry::new(1)).start().await.unwrap();
    agent.say("go").await.unwrap_err();

    agent.say("go on").await.unwrap();

    assert_eq!(history(&agent), ["go", CUT, "go on"]);
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn its_reasoning_and_its_calls_are_not_kept() {
    let gate = Gate::new();
    let answer = calls(&["one"]).then_reasoning("hm").then_text("half").then_wait(&gate);
    let agent = scripted([answer, done()]).plugin(constant("one", 1)).start().await.unwrap();
    let turn = begin(&agent, "go").await;
    gate.reached().await;
    turn.cancel().await.unwrap();

    agent.say("go on").await.unwrap();

    assert_eq!(
        *agent.model().requests()[1].messages[1],
        harness_agent::model::Message::assistant(CUT)
    );
}
