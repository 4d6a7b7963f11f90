use harness_agent::{
    Error, EventId, Paging, SideEffect, Store, TurnRequest,
    testing::{Gate, Script, TestAgent},
};
use harness_core::Actor;
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn each_tenant_and_actor_has_its_own_session_of_one_id() {
    let agent = scripted(vec![done(); 4]).start().await.unwrap();
    let ada = || Actor::user("ada");
    for actor in [ada(), ada().with_tenant(""), ada().with_tenant("acme"), Actor::user("bob")] {
        assert_eq!(agent.session(&actor, "shared").await.unwrap_err().code(), "NOT_FOUND");
        assert_eq!(agent.sessions(&actor, Paging::first(9)).await.unwrap().items, []);

        agent.ask(TurnRequest::new(actor, "mine").session("shared")).await.unwrap();
        assert_eq!(history(&agent), ["mine"]);
    }
}

#[tokio::test(start_paused = true)]
async fn sessions_are_listed_newest_first_in_pages() {
    let (agent, actor) = (scripted(vec![done(); 4]).start().await.unwrap(), TestAgent::actor());
    for id in ["b", "d", "a", "c"] {
        agent.ask(TestAgent::request("hi").session(id)).await.unwrap();
    }
    let first = agent.sessions(&actor, Paging::first(2)).await.unwrap();
    let second =
        agent.sessions(&actor, Paging::first(2).after(first.next_cursor.clone())).await.unwrap();

    let ids: Vec<_> = first.items.iter().chain(&second.items).map(|info| info.id()).collect();
    assert_eq!((ids, &second.next_cursor), (vec!["c", "a", "d", "b"], &None));
    for (limit, cursor) in [(0, None), (1001, None), (1, Some("nonsense".into()))] {
        assert!(matches!(
            agent.sessions(&actor, Paging::first(limit).after(cursor)).await,
            Err(Error::Invalid(_))
        ));
    }
}

#[tokio::test(start_paused = true)]
async fn a_transcript_has_what_was_said_and_no_prompt_or_opaque_data() {
    let mut call = harness_agent::model::ToolCall::new("c1", "one", "{}");
    call.extra = Some(json!("signature"));
    let agent = scripted([Script::text("Wait.").then_raw_call(call), done()]);
    let agent = agent.plugin(constant("one", 1)).start().await.unwrap();
    let reply = agent.ask(TestAgent::request("go").instructions("secret")).await.unwrap();

    let transcript = session(&agent).await.transcript().await.unwrap();
    assert!(transcript.iter().all(|item| *item.turn_id == reply.turn_id));
    let calls = json!([{"id": "c1", "name": "one", "arguments": "{}"}]);
    let expected = json!([
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": "Wait.", "calls": calls},
        {"role": "tool", "callId": "c1", "result": {"status": "ok", "data": 1}},
        {"role": "assistant", "content": "done"},
    ]);
    assert_eq!(json!(transcript.iter().map(|item| &item.said).collect::<Vec<_>>()), expected);
}

#[tokio::test(start_paused = true)]
async fn a_fork_starts_from_the_end_of_a_finished_turn() {
    let gate = Gate::new();
    let agent = scripted([done(), done(), halfway(&gate), done(), done()]).start().await.unwrap();
    let first = agent.say("1").await.unwrap();
    agent.say("2").await.unwrap();
    let running = begin(&agent, "3").await;
    gate.reached().await;
    let (source, before) = (session(&agent).await, export(&agent).await);

    for (through, inherited) in [(Some(&*first.turn_id), "1 done"), (None, "1 done 2 done")] {
        let fork = source.fork(through).await.unwrap();
        agent.ask(TestAgent::request("fork").session(fork)).await.unwrap();
        assert_eq!(history(&agent).join(" "), format!("{inherited} fork"));
    }
    assert_eq!(source.fork(Some(running.turn_id())).await.unwrap_err().code(), "NOT_FOUND");
    assert_eq!(export(&agent).await, before);
}

#[tokio::test(start_paused = true)]
async fn an_export_of_several_pages_has_no_gap() {
    let agent = scripted(vec![done(); 100]).start().await.unwrap();
    for _ in 0..100 {
        agent.say("hi").await.unwrap();
    }
    let log = export(&agent).await;
    assert!(log.iter().zip(1..).all(|(line, seq)| line["seq"] == seq));
    assert_eq!(log.iter().filter(|line| line["type"] == "turn.ended").count(), 100);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_session_on_any_host_stops_its_turns_and_its_followers() {
    for is_local in [true, false] {
        let (store, save) = (Store::memory(), Probe::held(SideEffect::Write, "save"));
        let agent = host(&store, [calls(&["save", "save"]), done()]).plugin(save.tool());
        let (agent, other) =
            (agent.start().await.unwrap(), host(&store, []).start().await.unwrap());
        let turns = [begin(&agent, "running").await, begin(&agent, "queued").await];
        save.gate.reached().await;
        let events = session(&agent).await.events(EventId::default());

        session(if is_local { &agent } else { &other }).await.delete().await.unwrap();
        for turn in turns {
            assert_eq!(turn.finish().await, Err(Error::Deleted));
        }
        assert!(futures::StreamExt::all(events, async |event| event.is_ok()).await);
        assert!(matches!(&*save.calls.all(), [call] if call.is_cancelled()));

        begin(&agent, "running").await.finish().await.unwrap();
        assert_eq!(history(&agent), ["running"]);
    }
}
