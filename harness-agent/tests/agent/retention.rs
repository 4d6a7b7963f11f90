//! What grows old is deleted, and nothing else.

use std::time::Duration;

use harness_agent::{
    Agent, ApprovalDecision, ApprovalQuery, AuditQuery, CallRequest, Demand, Paging, Retention,
    SideEffect,
    testing::{Gate, TestAgent},
};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);
/// More than two batches.
const MANY: usize = 600;

async fn session_ids(agent: &Agent) -> Vec<String> {
    let page = agent.sessions(&TestAgent::actor(), Paging::first(1000)).await.unwrap();
    page.items.iter().map(|session| session.id().to_owned()).collect()
}

async fn approvals(agent: &Agent) -> usize {
    agent
        .approvals(&TestAgent::actor(), &ApprovalQuery::default(), Paging::first(1000))
        .await
        .unwrap()
        .items
        .len()
}

async fn audited(agent: &Agent) -> usize {
    agent.audit(None, &AuditQuery::default(), Paging::first(1000)).await.unwrap().items.len()
}

fn guarded() -> harness_agent::Capability {
    constant("guarded", 1).approval(Demand::new("Always."))
}

#[tokio::test(start_paused = true)]
async fn sessions_go_by_their_last_write_unless_they_have_work_left() {
    let gate = Gate::new();
    let agent = scripted(vec![done(); MANY + 1])
        .script([calls(&["guarded"]), halfway(&gate), done()])
        .plugin(guarded());
    let agent = agent.start().await.unwrap();
    let request = |id: &str| TestAgent::request("hi").session(id);
    for id in (0..MANY).map(|n| n.to_string()).chain(["used".into(), "waiting".into()]) {
        agent.ask(request(&id).invocation(&id)).await.unwrap();
    }
    let running = agent.start(request("running")).await.unwrap();
    gate.reached().await;

    mount(&agent, Retention::default().sessions(5 * MINUTE)).await;
    sleep(4 * MINUTE).await;
    agent.ask(request("used")).await.unwrap();
    assert_eq!(session_ids(&agent).await.len(), MANY + 3);
    // Time for one pass, which must therefore go on past a batch.
    sleep(MINUTE + MINUTE / 4).await;
    assert_eq!(session_ids(&agent).await, ["running", "waiting", "used"]);
    assert_ne!(audited(&agent).await, 0);

    gate.open();
    running.finish().await.unwrap();
    agent.model().push([done()]);
    agent.ask(TestAgent::request("anew").session("0").invocation("0")).await.unwrap();
    assert_eq!(history(&agent), ["anew"]);
}

#[tokio::test(start_paused = true)]
async fn approvals_go_by_when_they_were_settled() {
    let agent = TestAgent::builder().plugin(guarded()).start().await.unwrap();
    for _ in 0..MANY {
        let _ = agent.invoke("guarded", json!({})).await.unwrap();
        agent.reject_all(&TestAgent::approver()).await.unwrap();
    }
    let _ = agent.invoke("guarded", json!({})).await.unwrap();
    mount(&agent, Retention::default().approvals(5 * MINUTE)).await;
    for (wait, left) in [(4 * MINUTE, MANY + 1), (MINUTE + MINUTE / 4, 1)] {
        sleep(wait).await;
        assert_eq!(approvals(&agent).await, left);
    }

    let pending = agent.pending(&TestAgent::approver()).await.unwrap().remove(0);
    agent.decide(&pending.id, ApprovalDecision::approve(TestAgent::approver())).await.unwrap();
    for (wait, left) in [(4 * MINUTE, 1), (2 * MINUTE, 0)] {
        sleep(wait).await;
        assert_eq!(approvals(&agent).await, left);
    }
}

#[tokio::test(start_paused = true)]
async fn audit_records_and_idempotency_keys_each_have_their_own_age() {
    let save = Probe::open(SideEffect::Write, "save");
    let agent = scripted([done()]).plugin(save.tool()).start().await.unwrap();
    let call_all = async || {
        for key in 0..MANY {
            let call = CallRequest::new(TestAgent::actor(), "save", json!({}));
            let _ = agent.call(call.idempotency_key(key.to_string())).await.unwrap();
        }
        save.starts()
    };
    agent.say("kept").await.unwrap();
    call_all().await;
    mount(&agent, Retention::default().audit(5 * MINUTE).idempotency_keys(10 * MINUTE)).await;

    sleep(4 * MINUTE).await;
    assert_eq!(audited(&agent).await, 1000);
    let _ = agent.invoke("save", json!({})).await.unwrap();
    audited(&agent).await;
    sleep(MINUTE + MINUTE / 4).await;
    assert!((1..5).contains(&audited(&agent).await));
    assert_eq!(call_all().await, MANY + 1);
    sleep(5 * MINUTE).await;
    assert_eq!(call_all().await, 2 * MANY + 1);
    assert_eq!(session_ids(&agent).await, [TestAgent::SESSION]);
}

#[tokio::test(start_paused = true)]
async fn no_age_keeps_everything_and_an_age_of_zero_is_refused() {
    for retention in [Retention::default(), Retention::default().sessions(Duration::MAX)] {
        let agent = scripted([done()]).plugin(retention).start().await.unwrap();
        agent.say("hi").await.unwrap();
        agent.advance_clock(1_000_000 * MINUTE).await.unwrap();
        sleep(61 * MINUTE).await;
        assert_eq!(session_ids(&agent).await.len(), 1);
    }
    let zero = TestAgent::builder().plugin(Retention::default().audit(Duration::ZERO));
    assert!(zero.start().await.unwrap_err().to_string().contains("an age of zero"));
}
