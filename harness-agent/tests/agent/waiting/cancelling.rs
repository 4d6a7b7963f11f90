//! Cancelling an invocation withdraws what its job waits for.

use harness_agent::{
    Agent, ApprovalStatus, SideEffect, Store,
    testing::{Gate, TestAgent},
};
use serde_json::json;

use super::fixtures::*;

async fn cancel(agent: &Agent) {
    agent.cancel(&TestAgent::actor(), "go").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_withdrawn_from_any_host_and_no_turn_follows() {
    let (store, till) = (Store::memory(), Till::open());
    let agent = host(&store, [refund_call(5).then_call("one", json!({})), done()]);
    let agent = agent.plugin(till.guarded()).plugin(constant("one", 1)).start().await.unwrap();
    let other = host(&store, []).start().await.unwrap();
    let id = wait(&agent).await;

    cancel(&other).await;
    cancel(&other).await;

    assert_eq!(job(&agent).await, Err(CANCELLED));
    let approval = read_approval(&agent, &id).await;
    assert_eq!((approval.status, outcome(Ok(approval))), (ApprovalStatus::Expired, "CANCELLED"));
    assert_eq!((outcome(approve(&agent, &id).await), till.runs()), ("APPROVAL_EXPIRED", 0));
    assert!(approve(&agent, &id).await.unwrap_err().to_string().contains("was withdrawn"));
    assert_eq!(sequel(&agent).await, "resolved CANCELLED | call one | NOT_STARTED");
    assert_eq!(trail(&other).matches("cancelled(withdrawn)").count(), 1);
    agent.say("next").await.unwrap();
    assert_eq!(told_codes(&agent), "CANCELLED NOT_STARTED");
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_a_new_message_has_passed_is_withdrawn_too() {
    let agent = scripted([refund_call(5), done()]).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();
    wait(&agent).await;
    agent.say("meanwhile").await.unwrap();

    cancel(&agent).await;

    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
    assert_eq!(sequel(&agent).await, ">meanwhile | done | Completed | resolved CANCELLED");
}

#[tokio::test(start_paused = true)]
async fn it_reaches_a_later_wait_of_the_job() {
    let agent = scripted([refund_call(1), refund_call(2)]).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();
    approve(&agent, &wait(&agent).await).await.unwrap();
    agent.idle().await;
    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap().len(), 1);

    cancel(&agent).await;

    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
    assert_eq!(job(&agent).await, Err(CANCELLED));
}

#[tokio::test(start_paused = true)]
async fn it_stops_a_later_turn_of_the_job() {
    let gate = Gate::new();
    let agent = scripted([refund_call(1), halfway(&gate)]).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();
    approve(&agent, &wait(&agent).await).await.unwrap();
    gate.reached().await;

    cancel(&agent).await;

    assert_eq!(job(&agent).await, Err(CANCELLED));
    assert_eq!(sequel(&agent).await, "approved | > | resolved ok | half | Cancelled");
}

#[tokio::test(start_paused = true)]
async fn it_stops_an_approved_write_that_is_running_and_leaves_it_in_doubt() {
    let till = Till::held();
    let agent = scripted([refund_call(1)]).plugin(till.guarded().timeout(DEADLINE));
    let agent = agent.start().await.unwrap();
    let id = wait(&agent).await;

    let stop = async {
        till.gate.reached().await;
        cancel(&agent).await;
    };
    let (decided, ()) = tokio::join!(approve(&agent, &id), stop);

    let error = decided.unwrap().outcome.unwrap().into_result().unwrap_err();
    assert_eq!((error.code.as_str(), error.in_doubt), ("CANCELLED", true));
    assert!(till.calls.all()[0].is_cancelled());
    assert_eq!((job(&agent).await, agent.model().requests().len()), (Err(CANCELLED), 1));
    // The withdrawal is one record, and how the handler then ended is another.
    assert!(trail(&agent).ends_with("started cancelled(withdrawn) cancelled"));
}

#[tokio::test(start_paused = true)]
async fn a_deferred_call_is_settled_and_a_write_is_in_doubt() {
    for (side_effect, in_doubt) in [(SideEffect::Read, false), (SideEffect::Write, true)] {
        let agent = scripted([calls(&["export"])]).plugin(Exporter::open(side_effect).tool());
        let agent = agent.start().await.unwrap();
        let id = wait(&agent).await;

        cancel(&agent).await;

        let result = agent.result(&TestAgent::actor(), &id).await.unwrap();
        let error = result.into_result().unwrap_err();
        assert_eq!((error.code.as_str(), error.in_doubt), ("CANCELLED", in_doubt));
        assert_eq!(agent.complete(&id, rows(1)).await.unwrap_err().code(), "CONFLICT");
        assert_eq!(sequel(&agent).await, "resolved CANCELLED");
    }
}

#[tokio::test(start_paused = true)]
async fn every_open_neighbour_is_withdrawn() {
    let exporter = Exporter::open(SideEffect::Read);
    let agent = scripted([calls(&["export"; 3])]).plugin(exporter.tool()).start().await.unwrap();
    begin(&agent, "go").await.finish().await.unwrap();
    agent.complete(&exporter.ids()[0], rows(1)).await.unwrap();
    agent.idle().await;

    cancel(&agent).await;

    assert_eq!(job(&agent).await, Err(CANCELLED));
    assert_eq!(sequel(&agent).await, "resolved ok | resolved CANCELLED | resolved CANCELLED");
}

#[tokio::test(start_paused = true)]
async fn an_attached_caller_that_has_its_waiting_reply_withdraws_nothing() {
    let agent = scripted([refund_call(1), done()]).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();
    let reply = agent.ask(TestAgent::request("go").invocation("go").attached()).await.unwrap();
    assert_eq!(sequel(&agent).await, "");

    approve(&agent, &reply.waiting_for[0].id).await.unwrap();

    assert_eq!(job(&agent).await.unwrap().message.content, "done");
}

#[tokio::test(start_paused = true)]
async fn an_attached_caller_that_leaves_a_wait_which_it_waits_through_withdraws_it() {
    let exporter = Exporter::open(SideEffect::Read).waited_through();
    let agent = scripted([calls(&["export"])]).plugin(exporter.tool()).start().await.unwrap();

    let asking = agent.ask(TestAgent::request("go").attached());
    assert!(tokio::time::timeout(A_MINUTE, asking).await.is_err());

    assert_eq!(sequel(&agent).await, "resolved CANCELLED");
}
