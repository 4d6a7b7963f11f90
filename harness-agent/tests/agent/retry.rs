use std::time::Duration;

use harness_agent::{
    Retry, TurnError,
    testing::{Script, TestAgent},
};
use tokio::time::Instant;

use crate::support::*;

async fn retrying(scripts: impl IntoIterator<Item = Script>) -> TestAgent {
    scripted(scripts).plugin(Retry::new(2)).start().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_text_of_a_failed_attempt_is_discarded() {
    let agent = retrying([Script::text("wrong").then_error(outage()), done()]).await;
    let mut turn = begin(&agent, "go").await;

    assert_eq!(outline(&read_to_end(&mut turn).await), ">go | wrong | Discard | done | Completed");
    let reply = turn.finish().await.unwrap();
    assert_eq!((reply.steps, &*reply.message.content), (1, "done"));
    assert_eq!(history(&agent), ["go"]);
}

#[tokio::test(start_paused = true)]
async fn retries_run_out_and_each_attempt_is_logged() {
    let agent = retrying(vec![Script::error(outage()); 9]).await;
    assert_eq!(agent.say("go").await, Err(TurnError::Model(outage()).into()));

    let log = export(&agent).await;
    let retrying: Vec<_> = log.iter().filter_map(|line| line["retrying"].as_bool()).collect();
    assert_eq!(retrying, [true, true, false]);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_waited_out() {
    let wait = Duration::from_secs(45);
    let agent = retrying([Script::error(outage().with_retry_after(wait)), done()]).await;

    // The clock is paused, so this measures the timers that were set and not the machine.
    let start = Instant::now();
    agent.say("go").await.unwrap();
    assert!(start.elapsed() >= wait);
}

#[tokio::test(start_paused = true)]
async fn a_final_error_or_too_long_a_wait_is_not_retried() {
    let an_hour = Duration::from_secs(3600);
    for error in [outage().with_retryable(false), outage().with_retry_after(an_hour)] {
        let agent = retrying([Script::error(error.clone()), done()]).await;
        assert_eq!(agent.say("go").await, Err(TurnError::Model(error).into()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_append_only_turn_is_retried_only_until_it_has_spoken() {
    let spoke = Script::text("shown").then_error(outage());
    let agent = retrying([Script::error(outage()), spoke, done()]).await;

    let mut turn = agent.start(TestAgent::request("go").append_only()).await.unwrap();
    assert_eq!(outline(&read_to_end(&mut turn).await), ">go | Discard | shown | Failed");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_ends_the_wait_for_a_retry() {
    let agent = retrying([Script::error(outage()), done()]).await;
    let mut turn = begin(&agent, "go").await;
    while outline(turn.next_event().await.unwrap().as_slice()) != "Discard" {}

    turn.cancel().await.unwrap();
    assert_eq!(turn.finish().await, Err(CANCELLED));
    assert_eq!(agent.model().requests().len(), 1);
}
