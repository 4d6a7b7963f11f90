//! A turn ends where a call must wait, and its job goes on in another.

use harness_agent::{
    AGENT, Agent, AgentPlugin, ApprovalDecision, ApprovalType, Error, PromptSection, Store,
    TurnError, WaitKind,
    model::{FinishReason, ModelRoute, Usage},
    testing::{Script, ScriptedModel, TestAgent},
};
use harness_core::Kernel;
use serde_json::json;
use tokio::runtime::Handle;

use super::fixtures::*;

#[tokio::test(start_paused = true)]
async fn the_reply_says_what_the_job_waits_for() {
    let agent = scripted([refund_call(5).then_text("I will ask.")]).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();

    let reply = agent.say("refund").await.unwrap();

    let [approval] = agent.pending(&TestAgent::approver()).await.unwrap().try_into().unwrap();
    let log = export(&agent).await;
    let call_id = &log.iter().find(|line| line["type"] == "call.started").unwrap()["callId"];
    let reply = json!(reply);
    assert_eq!(reply["finishReason"], "waiting");
    assert_eq!(
        reply["waitingFor"],
        json!([{"kind": "approval", "id": approval.id, "callId": call_id}])
    );
    assert_eq!(reply["message"], json!({"role": "assistant", "content": "I will ask."}));
    assert_eq!(agent.model().requests().len(), 1);
    assert_eq!(approval.expires_at().duration_since(approval.created_at()).unwrap(), TWO_DAYS / 2);
}

#[tokio::test(start_paused = true)]
async fn with_no_text_of_the_models_a_sentence_stands_in() {
    let agent = scripted([refund_call(5)]).plugin(Till::open().guarded()).start().await.unwrap();
    let reply = agent.say("refund").await.unwrap();
    assert_eq!(reply.message.content, "The call of refund is waiting for approval.");
}

#[tokio::test(start_paused = true)]
async fn a_repeat_gives_the_same_reply_even_once_the_job_has_gone_on() {
    let agent = scripted([refund_call(5), done()]).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();
    let ask = async || begin(&agent, "go").await.finish().await.unwrap();
    let first = ask().await;
    assert_eq!((first.waiting_for[0].kind, &ask().await), (WaitKind::Approval, &first));

    approve(&agent, &first.waiting_for[0].id).await.unwrap();
    agent.idle().await;

    assert_eq!((ask().await, agent.model().requests().len()), (first, 2));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_held_while_it_waits() {
    let store = Store::memory();
    let agent = host(&store, [done(), refund_call(5), done()]).plugin(Till::open().guarded());
    let agent = agent.configure(|settings| settings.running_turns = 1).start().await.unwrap();
    let other = host(&store, [done()]).start().await.unwrap();
    let tasks = async || {
        tokio::time::sleep(A_MINUTE).await;
        Handle::current().metrics().num_alive_tasks()
    };
    agent.say("hello").await.unwrap();
    let before = tasks().await;

    wait(&agent).await;
    agent.idle().await;

    let start = tokio::time::Instant::now();
    other.say("Is the lease free?").await.unwrap();
    agent.ask(TestAgent::request("Is there room?").session("another")).await.unwrap();
    assert!(start.elapsed().as_secs() < 1, "it waited for a lease");
    assert_eq!(tasks().await, before);
}

#[tokio::test(start_paused = true)]
async fn another_host_goes_on_with_all_the_options_of_the_request() {
    let (store, till) = (Store::memory(), Till::open());
    let model = ScriptedModel::new([refund_call(5), done()]);
    let route = ModelRoute::new("chosen", "model", model.clone());
    let request = TestAgent::request("go").invocation("go").route(route.id().clone());
    let request = request.scope("shop").instructions("Be brief.").sampling("seed", 7);
    let start = || {
        let section = PromptSection::new("shop", "You work in a shop.").scope("shop");
        let host = host(&store, []).plugin(route.clone()).plugin(section);
        host.plugin(till.guarded()).plugin(constant("other", 1)).start()
    };
    let first = start().await.unwrap();
    let waiting = first.ask(request.tools(["refund"])).await.unwrap();
    first.shutdown().await;

    let second = start().await.unwrap();
    approve(&second, &waiting.waiting_for[0].id).await.unwrap();
    assert_eq!(job(&second).await.unwrap().message.content, "done");

    let [before, mut after] = model.requests().try_into().unwrap();
    assert!(before.prompt.contains("in a shop") && before.prompt.contains("Be brief."));
    assert_eq!((&before.sampling["seed"], before.tools.len()), (&json!(7), 1));
    assert_eq!(after.messages.split_off(1).len(), 2);
    assert_eq!(after, before);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_job_is_awaited_on_any_host_through_all_its_waits() {
    let (store, till) = (Store::memory(), Till::open());
    let scripts = [refund_call(1).usage(1, 10), refund_call(2).usage(2, 20), done().usage(4, 40)];
    let agent = host(&store, scripts).plugin(till.guarded()).start().await.unwrap();
    let watcher = host(&store, []).start().await.unwrap();
    wait(&agent).await;

    let mut end = Box::pin(job(&watcher));
    for _ in 0..2 {
        assert!(tokio::time::timeout(A_MINUTE, &mut end).await.is_err());
        assert_eq!(agent.approve_all(&TestAgent::approver()).await.unwrap().len(), 1);
    }

    let reply = end.await.unwrap();
    assert_eq!((&*reply.invocation_id, &*reply.message.content), ("go", "done"));
    assert_eq!((reply.steps, reply.usage), (3, Usage::new(7, 70)));
    assert_eq!((reply.finish_reason, &reply.waiting_for), (FinishReason::Stop, &vec![]));
    assert_eq!((job(&agent).await.unwrap(), till.runs()), (reply, 2));
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn max_steps_counts_the_job_and_a_new_message_starts_anew() {
    let scripts = [refund_call(1), refund_call(2), refund_call(3), calls(&["one"]), done()];
    let agent = scripted(scripts).plugin(Till::open().guarded()).plugin(constant("one", 1));
    let agent = agent.configure(|settings| settings.max_steps = 3).start().await.unwrap();
    wait(&agent).await;
    for _ in 0..2 {
        agent.approve_all(&TestAgent::approver()).await.unwrap();
        agent.idle().await;
    }

    assert_eq!(job(&agent).await, Err(Error::Turn(TurnError::StepLimit { limit: 3 })));
    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
    assert_eq!(agent.say("next").await.unwrap().steps, 2);
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn an_expiry_ends_the_job_and_asks_no_model() {
    let agent = scripted([refund_call(5).then_call("one", json!({})), done()]);
    let agent = agent.plugin(Till::open().guarded()).plugin(constant("one", 1));
    let agent = agent.start().await.unwrap();
    wait(&agent).await;

    agent.advance_clock(TWO_DAYS).await.unwrap();

    assert_eq!(job(&agent).await.unwrap_err().code(), "WAIT_EXPIRED");
    assert_eq!(sequel(&agent).await, "resolved APPROVAL_EXPIRED | call one | NOT_STARTED");
    assert_eq!(agent.model().requests().len(), 1);
    agent.say("and?").await.unwrap();
    assert_eq!(told_codes(&agent), "APPROVAL_EXPIRED NOT_STARTED");
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn an_inline_approver_keeps_the_job_to_one_turn() {
    let approver = ApprovalType::fallback()
        .inline(|_| async { Ok(ApprovalDecision::approve(TestAgent::approver())) });
    let agent = scripted([refund_call(5), Script::text("paid")]).plugin(Till::open().guarded());
    let agent = agent.plugin(approver).start().await.unwrap();

    let events = read_to_end(&mut begin(&agent, "go").await).await;

    assert_eq!(outline(&events), ">go | call refund | ok | paid | Completed");
}

#[tokio::test(start_paused = true)]
async fn a_job_does_not_exist_for_anyone_else() {
    let agent = scripted([refund_call(5)]).plugin(Till::open().guarded()).start().await.unwrap();
    wait(&agent).await;
    let found = agent.turn(&TestAgent::approver(), "go").await;
    assert_eq!(found.unwrap_err().code(), "NOT_FOUND");
}

#[tokio::test(start_paused = true)]
async fn a_wait_expires_for_whoever_awaits_it_though_no_host_takes_over_work() {
    let store = Store::memory();
    let first = host(&store, [refund_call(5)]).plugin(Till::open().guarded());
    let first = first.start().await.unwrap();
    wait(&first).await;
    first.shutdown().await;
    let kernel = Kernel::new();
    kernel.mount(store).unwrap();
    kernel.mount(AgentPlugin::default()).unwrap().ready().await.unwrap();
    let agent = Agent::clone(&kernel.lookup(&AGENT).unwrap().unwrap());

    let mut end = Box::pin(job(&agent));
    assert!(tokio::time::timeout(A_MINUTE, &mut end).await.is_err());
    tokio::time::advance(TWO_DAYS).await;
    let ended = tokio::time::timeout(A_MINUTE, end).await.unwrap();
    assert_eq!(ended, Err(Error::Turn(TurnError::Expired)));
}
