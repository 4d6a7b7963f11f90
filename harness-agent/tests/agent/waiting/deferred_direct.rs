//! A call outside any turn whose result is given later.

use harness_agent::{Agent, CallRequest, Capability, NoInput, SideEffect, testing::TestAgent};
use serde_json::json;

use super::fixtures::*;

#[tokio::test(start_paused = true)]
async fn a_direct_call_gets_the_id_by_which_its_result_is_read() {
    let agent = agent_with(Exporter::open(SideEffect::Write).tool()).await;

    let deferred = invoke(&agent, "export").await;

    let id = deferred.execution_id().unwrap();
    let expected =
        json!({"status": "deferred", "executionId": id, "message": "The export is running."});
    assert_eq!(json!(deferred), expected);
    assert_eq!(agent.result(&TestAgent::actor(), id).await.as_ref(), Ok(&deferred));
    assert_eq!(deferred.clone().into_result().unwrap_err().code.as_str(), "RESULT_PENDING");
    agent.complete(id, rows(3)).await.unwrap();
    assert_eq!(json!(agent.result(&TestAgent::actor(), id).await.unwrap()), ok(json!({"rows": 3})));
}

#[tokio::test(start_paused = true)]
async fn a_keyed_call_starts_once_and_its_repeat_gets_the_result_when_there_is_one() {
    let exporter = Exporter::open(SideEffect::Write);
    let agent = agent_with(exporter.tool()).await;
    let call = async || {
        let request = CallRequest::new(TestAgent::actor(), "export", json!({}));
        agent.call(request.idempotency_key("key")).await.unwrap()
    };
    let first = call().await;
    agent.advance_clock(A_MINUTE).await.unwrap();
    assert_eq!(call().await, first);

    agent.complete(first.execution_id().unwrap(), rows(3)).await.unwrap();

    assert_eq!((json!(call().await), exporter.ids().len()), (ok(json!({"rows": 3})), 1));
}

#[tokio::test(start_paused = true)]
async fn a_handler_cannot_call_it() {
    let exporter = Exporter::open(SideEffect::Read);
    let agent = agent_with(exporter.tool()).await;
    let inner = Agent::clone(&agent);
    let outer = Capability::write("outer", "Calls it.", move |_: NoInput, call| {
        let agent = inner.clone();
        async move { Ok(code(&agent.call_within(&call, "export", json!({})).await)) }
    });
    mount(&agent, exposed(outer)).await;

    assert_eq!(invoke(&agent, "outer").await.into_result(), Ok(json!("POLICY_DENIED")));
    assert!(trail(&agent).contains("denied(nested_deferred)") && exporter.ids().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_not_deferred_takes_no_result() {
    let save = Probe::held(SideEffect::Write, "save");
    let agent = agent_with(save.tool()).await;
    let request = CallRequest::new(TestAgent::actor(), "save", json!({})).idempotency_key("key");
    let give = async {
        save.gate.reached().await;
        let given = agent.complete(&save.keys()[0], Ok(json!("forged"))).await;
        save.gate.open();
        given
    };

    let (result, given) = tokio::join!(agent.call(request), give);

    assert_eq!(given.unwrap_err().code(), "CONFLICT");
    assert_eq!(result.unwrap().into_result(), Ok(json!("save")));
}
