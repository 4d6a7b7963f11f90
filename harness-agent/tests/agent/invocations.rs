use harness_agent::{
    Error, Paging, Store, TurnRequest,
    testing::{Gate, Script, TestAgent},
};
use harness_core::Actor;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_repeat_joins_the_running_turn_or_gets_its_result_on_any_host() {
    let (store, gate) = (Store::memory(), Gate::new());
    let first = host(&store, [halfway(&gate)]).start().await.unwrap();
    let second = host(&store, []).start().await.unwrap();
    let original = begin(&first, "go").await;
    gate.reached().await;
    let joined = [begin(&first, "go").await, begin(&second, "go").await];

    gate.open();
    let reply = original.finish().await.unwrap();
    for mut turn in joined.into_iter().chain([begin(&second, "go").await]) {
        assert_eq!(outline(&read_to_end(&mut turn).await), ">go | half | way | Completed");
        assert_eq!(turn.finish().await.unwrap(), reply);
    }
    assert_eq!((first.model().requests().len(), second.model().requests().len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_with_no_session_gets_the_one_that_was_made_for_it() {
    let agent = scripted([done()]).start().await.unwrap();
    let request = TurnRequest::new(TestAgent::actor(), "go").invocation("once");

    let (first, second) = tokio::join!(agent.ask(request.clone()), agent.ask(request));
    assert_eq!(first.unwrap(), second.unwrap());
    assert_eq!(agent.sessions(&TestAgent::actor(), Paging::first(9)).await.unwrap().items.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_a_stored_result_too() {
    let agent = scripted([Script::error(outage()), done()]).start().await.unwrap();
    let error = begin(&agent, "go").await.finish().await.unwrap_err();
    assert_eq!(begin(&agent, "go").await.finish().await, Err(error));
}

#[tokio::test(start_paused = true)]
async fn the_same_id_with_anything_else_changed_is_a_conflict() {
    let agent = scripted([done()]).start().await.unwrap();
    begin(&agent, "go").await.finish().await.unwrap();

    let same = || TestAgent::request("go");
    let changed = [
        TestAgent::request("stop"),
        same().session("other"),
        same().scope("other"),
        same().instructions("other"),
        same().sampling("temperature", 1),
    ];
    for request in changed {
        let conflict = Error::Conflict { id: "go".to_owned() };
        assert_eq!(agent.ask(request.invocation("go")).await, Err(conflict));
    }
}

#[tokio::test(start_paused = true)]
async fn an_id_belongs_to_its_actor() {
    let gate = Gate::new();
    let agent = scripted([halfway(&gate), done()]).start().await.unwrap();
    let mine = begin(&agent, "go").await;
    gate.reached().await;

    let bob = Actor::user("bob");
    assert_eq!(agent.cancel(&bob, "go").await.unwrap_err().code(), "NOT_FOUND");
    let theirs = agent.ask(TurnRequest::new(bob, "other").invocation("go")).await.unwrap();
    assert_eq!(theirs.message.content, "done");
    gate.open();
    assert_eq!(mine.finish().await.unwrap().message.content, "halfway");
}
