//! One session, served through several hosts.

use futures::future::join_all;
use http::Method;
use serde_json::json;

use super::{Fleet, GOT_DONE, SESSION, ask_to_pay};
use crate::binary::support::{Answer, Follower, Home, Point, Response, assert_has};

/// A session that waits holds no lease, so nobody need outwait its dead host.
const UNLEASED: &str = "harness_sessions WHERE lease_holder IS NULL";

#[tokio::test]
async fn a_killed_hosts_turn_is_finished_by_another_whose_follower_sees_no_gap() {
    let fleet = Fleet::new().await;
    // The heir is watching from the start, so a busy machine must not pass for a death.
    let (doomed, heir) = tokio::join!(fleet.host(&["--lease-seconds", "4"]), fleet.steady_host());
    assert_eq!(heir.api.invoke(SESSION, "first", "call write").await.answer(), GOT_DONE);
    let mut follower = Follower::start(&heir.api, SESSION).await;
    follower.until("turn.finished", 1).await;
    let words = follower.of_type("text").len();
    // A lease that was still the heir's would have it run the next turn too.
    fleet.until_there_are(1, "harness_sessions WHERE lease_holder IS NULL").await;

    let _hold = fleet.mock.hold_next(Point::AfterFirstWord);
    drop(doomed.api.begin(SESSION, "second", "a long story"));
    follower.until("text", words + 1).await;
    doomed.kill().await;

    follower.until("turn.finished", 2).await;
    assert_eq!(follower.texts(), [GOT_DONE, "You said a long story"]);
    let reply = heir.api.invoke(SESSION, "second", "a long story").await;
    assert_eq!(reply.answer(), "You said a long story");
    assert_eq!(fleet.mock.requests().len(), 4);
    let mut replay = Follower::start(&heir.api, SESSION).await;
    replay.until("turn.finished", 2).await;
    assert_eq!(follower.events, replay.events);
}

#[tokio::test]
async fn a_write_that_a_killed_host_had_started_is_not_repeated() {
    let fleet = Fleet::new().await;
    let mut doomed = fleet.failing_host("in write").await;
    drop(doomed.api.begin(SESSION, "i", "call write"));
    doomed.process.stdout.wait_for("stalled").await;
    let heir = fleet.steady_host().await;
    let mut follower = Follower::start(&heir.api, SESSION).await;
    doomed.kill().await;

    follower.until("turn.finished", 1).await;
    assert_has(&follower.texts()[0], "OUTCOME_UNKNOWN");
    assert_eq!(fleet.tools_run(), ["write"]);
}

#[tokio::test]
async fn inputs_through_different_hosts_run_one_at_a_time_in_order() {
    let fleet = Fleet::new().await;
    let hosts = join_all([(); 3].map(|()| fleet.steady_host())).await;
    let inputs = ["f", "e", "d", "c", "b", "a"];
    let hold = fleet.mock.hold_next(Point::BeforeHead);
    let mut replies = Vec::new();
    for ((input, host), count) in inputs.iter().zip(hosts.iter().cycle()).zip(1..) {
        replies.push(host.api.begin(SESSION, input, input));
        fleet.until_there_are(count, "harness_turns").await;
    }
    hold.reached().await;
    assert_eq!(fleet.mock.requests().len(), 1);
    hold.release();

    for (reply, input) in replies.into_iter().zip(inputs) {
        assert_eq!(reply.await.unwrap().unwrap().answer(), format!("You said {input}"));
    }
    let requests = fleet.mock.requests();
    assert_eq!(requests.len(), inputs.len());
    for (earlier, request) in requests.iter().enumerate() {
        assert_eq!(request.said_by("user"), inputs[..=earlier]);
        assert_eq!(request.said_by("assistant").len(), earlier);
    }
}

#[tokio::test]
async fn a_cancel_on_one_host_stops_the_turn_on_another() {
    let fleet = Fleet::new().await;
    let (runner, other) = tokio::join!(fleet.steady_host(), fleet.steady_host());
    let hold = fleet.mock.hold_next(Point::BeforeHead);
    let reply = runner.api.begin(SESSION, "i", "call write");
    hold.reached().await;

    let cancel = other.api.request(Method::DELETE, "/api/v1/agent/invocations/i");
    assert_eq!(Response::to(cancel).await.status, 204);
    hold.abandoned().await;
    reply.await.unwrap().unwrap().assert_error(409, "cancelled");
    assert_eq!(other.api.invoke(SESSION, "next", "more").await.answer(), "You said more");
    assert_eq!(fleet.tools_run(), [""; 0]);
}

#[tokio::test]
async fn of_many_decisions_on_other_hosts_one_runs_the_call() {
    let fleet = Fleet::new().await;
    let hosts = join_all([(); 3].map(|()| fleet.steady_host())).await;
    let approval = ask_to_pay(&hosts[0]).await;
    let mut follower = Follower::start(&hosts[0].api, SESSION).await;

    let managers = [1, 2].map(|number| hosts[number].api.with_token("manager"));
    let decisions = managers.iter().cycle().take(8).map(|api| api.approve(&approval));
    let mut statuses: Vec<_> = join_all(decisions).await.iter().map(|it| it.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [&[200][..], &[409; 7]].concat());

    follower.until("turn.finished", 2).await;
    let [resolved] = follower.of_type("approval.resolved")[..] else { panic!("not told once") };
    assert_eq!(resolved["outcome"], json!({ "status": "ok", "data": "done" }));
    assert_eq!(fleet.tools_run(), ["pay"]);
}

#[tokio::test]
async fn a_job_is_asked_on_one_host_decided_on_another_and_awaited_on_a_third() {
    let fleet = Fleet::new().await;
    let (asker, decider, waiter) =
        tokio::join!(fleet.steady_host(), fleet.steady_host(), fleet.steady_host());
    let approval = asker.api.invoke(SESSION, "ask", "call pay write put").await.waits_for();
    fleet.until_there_are(1, UNLEASED).await;
    asker.kill().await;
    assert_eq!(fleet.tools_run(), [""; 0]);

    let manager = decider.api.with_token("manager");
    let (end, _) = tokio::join!(waiter.api.job("ask"), manager.approve(&approval));
    assert_eq!(end.answer(), GOT_DONE);
    assert_eq!(fleet.tools_run(), ["pay", "write", "put"]);
    assert_eq!(fleet.mock.requests().len(), 2);
}

#[tokio::test]
async fn a_question_outlives_its_host_and_is_answered_on_another() {
    let fleet = Fleet::new().await;
    let (home, flags) = (Home::using(&fleet.mock, ""), ["--database", fleet.schema.url()]);
    let (asker, other) = tokio::join!(home.serve(&flags), home.serve(&flags));
    fleet.mock.script([Answer::call("user_ask", json!({ "question": "Which?" }))]);
    let id = asker.api.invoke(SESSION, "ask", "go").await.waits_for();
    fleet.until_there_are(1, UNLEASED).await;
    asker.kill().await;

    let (path, result) = (format!("/api/v1/executions/{id}/result"), json!({ "answer": "B" }));
    other.api.post(&path, json!({ "data": result })).await.ok();
    let told = format!(r#"Got {{"status":"ok","data":{result}}}"#);
    assert_eq!(other.api.job("ask").await.answer(), told);
}
