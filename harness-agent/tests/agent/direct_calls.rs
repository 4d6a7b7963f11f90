use std::time::Duration;

use futures::FutureExt;
use harness_agent::{
    CallRequest, Envelope, Error, ErrorCode, SideEffect, Store, Surface, testing::TestAgent,
};
use harness_core::Actor;
use serde_json::json;

use crate::support::*;

fn request(id: &str) -> CallRequest {
    CallRequest::new(TestAgent::actor(), id, json!({}))
}

fn keyed(id: &str) -> CallRequest {
    request(id).idempotency_key("key")
}

fn ok(data: &str) -> Result<Envelope, Error> {
    Ok(Ok(data.into()).into())
}

#[tokio::test(start_paused = true)]
async fn a_call_goes_by_id_and_runs_each_time() {
    let save = Probe::open(SideEffect::Write, "notes.save");
    let agent = scripted([]).plugin(save.tool()).start().await.unwrap();

    for _ in 0..2 {
        assert_eq!(agent.call(request("notes.save")).await, ok("notes.save"));
    }
    let by_tool_name = agent.call(request("notes_save")).await.unwrap();
    assert_eq!(by_tool_name.code(), Some(ErrorCode::CapabilityNotFound));
    assert_ne!(save.keys()[0], save.keys()[1]);
    let call = &save.calls.all()[0];
    assert_eq!((call.surface(), call.session_id()), (Surface::Direct, None));
}

#[tokio::test(start_paused = true)]
async fn a_key_runs_once_across_hosts_even_if_its_first_caller_leaves() {
    let (store, save) = (Store::memory(), Probe::held(SideEffect::Write, "save"));
    let first = host(&store, []).plugin(save.tool()).start().await.unwrap();
    let second = host(&store, []).plugin(save.tool()).start().await.unwrap();
    assert_eq!(first.call(keyed("save")).now_or_never(), None);
    save.gate.reached().await;

    let (during, ()) = tokio::join!(second.call(keyed("save")), async { save.gate.open() });
    assert_eq!([during, first.call(keyed("save")).await], [ok("save"), ok("save")]);
    assert_eq!(save.starts(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_key_covers_one_call_of_one_actor() {
    let save = Probe::open(SideEffect::Write, "save");
    let agent = scripted([]).plugin(save.tool()).start().await.unwrap();
    assert_eq!(agent.call(keyed("save")).await, ok("save"));

    let other_input = CallRequest::new(TestAgent::actor(), "save", json!({"n": 1}));
    for other in [request("other"), other_input, request("save").workflow()] {
        let conflict = Error::Conflict { id: "key".to_owned() };
        assert_eq!(agent.call(other.idempotency_key("key")).await, Err(conflict));
    }
    let bobs = CallRequest::new(Actor::user("bob"), "save", json!({})).idempotency_key("key");
    assert_eq!((agent.call(bobs).await, save.starts()), (ok("save"), 2));
}

#[tokio::test(start_paused = true)]
async fn a_refused_call_does_not_use_up_its_key() {
    let agent = scripted([]).plugin(constant("look", "seen")).start().await.unwrap();
    let invalid = CallRequest::new(TestAgent::actor(), "look", json!(1)).idempotency_key("key");

    assert_eq!(agent.call(invalid).await.unwrap().code(), Some(ErrorCode::InputInvalid));
    assert_eq!(agent.call(keyed("look")).await, ok("seen"));
}

#[tokio::test(start_paused = true)]
async fn a_call_cut_off_by_shutdown_runs_again_only_if_it_is_idempotent() {
    for (idempotent, code, starts) in [(true, None, 2), (false, Some(ErrorCode::Cancelled), 1)] {
        let (store, save) = (Store::memory(), Probe::held(SideEffect::Write, "save"));
        let tool = if idempotent { save.tool().idempotent() } else { save.tool() };
        let first = host(&store, []).plugin(tool.clone()).start().await.unwrap();
        let (cut_off, ()) = tokio::join!(first.call(keyed("save")), first.shutdown());
        // A call that will run again has no result yet, so its caller is given none.
        assert_eq!(cut_off.map(|it| it.code()), code.map(Some).ok_or(Error::ShuttingDown));

        save.gate.open();
        let second = host(&store, []).plugin(tool).start().await.unwrap();
        assert_eq!(second.call(keyed("save")).await.unwrap().code(), code);
        assert_eq!(save.keys(), vec![save.keys()[0].clone(); starts]);
    }
}

/// On the real clock, because a key's deadline is a time of day that other hosts can read.
#[tokio::test]
async fn after_a_crash_a_keyed_write_is_unknown_unless_it_is_idempotent() {
    let store = Store::memory();
    let [once, again] = ["once", "again"].map(|id| Probe::held(SideEffect::Write, id));
    let start = async |timeout| {
        let agent = host(&store, []).plugin(once.tool().timeout(timeout));
        agent.plugin(again.tool().timeout(timeout).idempotent()).start().await.unwrap()
    };
    let keyed = |id| request(id).idempotency_key(id);
    crash_after(async || {
        let agent = start(Duration::from_millis(10)).await;
        for (id, probe) in [("once", &once), ("again", &again)] {
            agent.call(keyed(id)).now_or_never();
            probe.gate.reached().await;
        }
        agent
    });

    again.gate.open();
    let agent = start(Duration::from_secs(60)).await;
    assert_eq!(agent.call(keyed("once")).await.unwrap().code(), Some(ErrorCode::OutcomeUnknown));
    assert_eq!(agent.call(keyed("again")).await, ok("again"));
    assert_eq!((once.starts(), &again.keys()[0]), (1, &again.keys()[1]));
}
