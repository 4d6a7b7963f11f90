//! A call in a turn whose result is given later.

use harness_agent::{
    Capability, Error, HandlerError, Later, NoInput, ResultFrom, SideEffect, Store, WaitKind,
    testing::{Script, TestAgent},
};
use serde_json::json;

use super::fixtures::*;

async fn exporting(tool: Capability) -> TestAgent {
    scripted([calls(&["export"]), done()]).plugin(tool).start().await.unwrap()
}

fn write() -> Capability {
    Exporter::open(SideEffect::Write).tool()
}

#[tokio::test(start_paused = true)]
async fn the_result_is_given_on_any_host_and_the_real_call_gets_it() {
    let (store, exporter) = (Store::memory(), Exporter::open(SideEffect::Write));
    let first = host(&store, [calls(&["export"])]).plugin(exporter.tool()).start().await.unwrap();
    let second = host(&store, [done()]).plugin(exporter.tool()).start().await.unwrap();
    let mut turn = begin(&first, "go").await;
    assert_eq!(outline(&read_to_end(&mut turn).await), ">go | call export | deferred | Waiting");
    let reply = turn.finish().await.unwrap();
    let [wait] = reply.waiting_for.try_into().unwrap();
    assert_eq!((wait.kind, vec![wait.id.clone()]), (WaitKind::Result, exporter.ids()));
    assert_eq!(reply.message.content, "The export is running.");

    second.complete(&wait.id, rows(3)).await.unwrap();

    assert_eq!(job(&first).await.unwrap().message.content, "done");
    assert_eq!(shape(&second), "user call(export) tool");
    assert_eq!(last_result(&second), ok(json!({"rows": 3})));
    assert_eq!(sequel(&second).await, "> | resolved ok | done | Completed");
    assert_eq!([trail(&first), trail(&second)], ["requested started deferred", "completed"]);
}

#[tokio::test(start_paused = true)]
async fn it_is_given_once_and_only_the_same_is_taken_again() {
    let agent = exporting(write()).await;
    let id = wait(&agent).await;
    for _ in 0..2 {
        agent.complete(&id, rows(3)).await.unwrap();
        agent.idle().await;
    }
    for other in [rows(4), Err("It failed.".to_owned())] {
        assert_eq!(agent.complete(&id, other).await, Err(Error::NotWaiting { id: id.clone() }));
    }
    assert_eq!(sequel(&agent).await, "> | resolved ok | done | Completed");
    assert_eq!(agent.complete("unknown", rows(3)).await.unwrap_err().code(), "NOT_FOUND");
}

#[tokio::test(start_paused = true)]
async fn it_is_validated_and_redacted_like_any_output() {
    let agent = exporting(write().redact_output(|it| it["path"] = "hidden".into())).await;
    let id = wait(&agent).await;

    let invalid = agent.complete(&id, Ok(json!({"rows": "many"}))).await;
    assert_eq!((invalid.unwrap_err().code(), &*sequel(&agent).await), ("OUTPUT_INVALID", ""));
    agent.complete(&id, Ok(json!({"rows": 3, "path": "SECRET"}))).await.unwrap();

    job(&agent).await.unwrap();
    assert_eq!(last_result(&agent), ok(json!({"rows": 3, "path": "hidden"})));
    assert!(!json!(export(&agent).await).to_string().contains("SECRET"));
}

#[tokio::test(start_paused = true)]
async fn it_may_be_a_failure() {
    let agent = exporting(write()).await;
    agent.complete(&wait(&agent).await, Err("The disk is full.".to_owned())).await.unwrap();
    job(&agent).await.unwrap();
    let error = &last_result(&agent)["error"];
    assert_eq!([&error["code"], &error["message"]], ["EXECUTION_FAILED", "The disk is full."]);
}

#[tokio::test(start_paused = true)]
async fn it_may_come_before_the_handler_has_returned() {
    let exporter = Exporter::held(SideEffect::Write);
    let agent = exporting(exporter.tool()).await;
    let mut turn = begin(&agent, "go").await;
    exporter.gate.reached().await;

    agent.complete(&exporter.ids()[0], rows(3)).await.unwrap();
    assert_eq!(agent.complete(&exporter.ids()[0], rows(4)).await.unwrap_err().code(), "CONFLICT");
    exporter.gate.open();

    assert_eq!(outline(&read_to_end(&mut turn).await), ">go | call export | ok | done | Completed");
    assert_eq!(last_result(&agent), ok(json!({"rows": 3})));
    assert_eq!(trail(&agent).matches("completed").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_caller_gives_it_only_where_the_capability_allows_that() {
    for (from, expected) in
        [(ResultFrom::Application, Err("FORBIDDEN")), (ResultFrom::Caller, Ok(()))]
    {
        let agent = exporting(write().deferred(from)).await;
        let (id, stranger) = (wait(&agent).await, TestAgent::approver());
        let give = async |actor| agent.complete_as(actor, &id, rows(1)).await.map_err(code_of);

        assert_eq!(give(&stranger).await, Err("NOT_FOUND"));
        assert_eq!(agent.result(&stranger, &id).await.unwrap_err().code(), "NOT_FOUND");
        assert_eq!(give(&TestAgent::actor()).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn its_deadline_settles_it_and_starts_no_turn() {
    for (side_effect, in_doubt) in [(SideEffect::Read, false), (SideEffect::Write, true)] {
        let agent = exporting(Exporter::open(side_effect).tool()).await;
        let id = wait(&agent).await;
        let result = async || agent.result(&TestAgent::actor(), &id).await.unwrap();
        agent.advance_clock(DEADLINE - A_MINUTE).await.unwrap();
        assert_eq!(code(&result().await), "deferred");

        agent.advance_clock(A_MINUTE).await.unwrap();

        assert_eq!(result().await.into_result().unwrap_err().in_doubt, in_doubt);
        assert_eq!(job(&agent).await.unwrap_err().code(), "WAIT_EXPIRED");
        assert_eq!(agent.complete(&id, rows(1)).await.unwrap_err().code(), "CONFLICT");
        assert_eq!(sequel(&agent).await, "resolved TIMEOUT");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_expired_needs_approval_to_be_repeated() {
    let agent = scripted([calls(&["export"]), calls(&["export"])]).plugin(write());
    let agent = agent.start().await.unwrap();
    wait(&agent).await;
    agent.advance_clock(DEADLINE).await.unwrap();
    assert_eq!(agent.say("again").await.unwrap().waiting_for[0].kind, WaitKind::Approval);
}

#[tokio::test(start_paused = true)]
async fn deleting_the_session_settles_it() {
    for (side_effect, in_doubt) in [(SideEffect::Read, false), (SideEffect::Write, true)] {
        let agent = exporting(Exporter::open(side_effect).tool()).await;
        let id = wait(&agent).await;
        let end = agent.turn(&TestAgent::actor(), "go").await.unwrap().finish_job();

        session(&agent).await.delete().await.unwrap();

        let result = agent.result(&TestAgent::actor(), &id).await.unwrap();
        let error = result.into_result().unwrap_err();
        assert_eq!((error.code.as_str(), error.in_doubt), ("CANCELLED", in_doubt));
        assert_eq!(agent.complete(&id, rows(1)).await.unwrap_err().code(), "CONFLICT");
        assert_eq!(end.await, Err(Error::Deleted));
        assert_eq!(trail(&agent), "requested started deferred cancelled(session_deleted)");
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_waits_through_it_sees_one_end() {
    let exporter = Exporter::open(SideEffect::Read).waited_through();
    let agent = exporting(exporter.tool()).await;
    let mut turn = begin(&agent, "go").await;
    let give = async {
        assert_eq!(sequel(&agent).await, "");
        agent.complete(&exporter.ids()[0], rows(3)).await.unwrap();
    };

    let (events, reply, ()) =
        tokio::join!(read_to_end(&mut turn), begin(&agent, "go").await.finish(), give);

    let expected = ">go | call export | deferred | > | resolved ok | done | Completed";
    assert_eq!(outline(&events), expected);
    assert_eq!(turn.finish().await, reply);
    assert_eq!(reply.map(|it| (it.steps, it.message.content)), Ok((2, "done".to_owned())));
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_waits_through_it_is_answered_after_its_deadline() {
    let agent = exporting(Exporter::open(SideEffect::Read).waited_through().tool()).await;
    let turn = begin(&agent, "go").await;
    agent.idle().await;

    agent.advance_clock(DEADLINE).await.unwrap();

    assert_eq!(turn.finish().await.unwrap().message.content, "done");
    assert_eq!(told_codes(&agent), "TIMEOUT");
}

#[tokio::test(start_paused = true)]
async fn neighbours_that_only_read_are_open_together_and_end_in_any_order() {
    for order in [[0, 1, 2], [2, 0, 1], [1, 2, 0]] {
        let agent = scripted([calls(&["export"; 3]), done()]);
        let agent = agent.plugin(Exporter::open(SideEffect::Read).tool()).start().await.unwrap();
        let waits = begin(&agent, "go").await.finish().await.unwrap().waiting_for;

        for at in order {
            assert_eq!(agent.model().requests().len(), 1);
            agent.complete(&waits[at].id, rows(at as u32)).await.unwrap();
            agent.idle().await;
        }

        assert_eq!(job(&agent).await.unwrap().steps, 2);
        assert_eq!(told(&agent), [0, 1, 2].map(|rows| ok(json!({ "rows": rows }))));
        check_requests(&agent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn neighbours_with_side_effects_are_not() {
    let exporter = Exporter::open(SideEffect::Write);
    let agent = scripted([calls(&["export"; 2]), done()]).plugin(exporter.tool());
    let agent = agent.start().await.unwrap();
    agent.complete(&wait(&agent).await, rows(1)).await.unwrap();
    job(&agent).await.unwrap();
    assert_eq!((&*told_codes(&agent), exporter.ids().len()), ("ok NOT_STARTED", 1));
}

#[tokio::test(start_paused = true)]
async fn it_may_need_approval_first() {
    let exporter = Exporter::open(SideEffect::Write);
    let agent = exporting(exporter.tool().approval(demand())).await;
    let approval = wait(&agent).await;

    let deferred = approve(&agent, &approval).await.unwrap().outcome.unwrap();
    assert_eq!(deferred.execution_id(), Some(&*exporter.ids()[0]));
    assert_eq!(sequel(&agent).await, "approved");
    agent.complete(&exporter.ids()[0], rows(3)).await.unwrap();

    job(&agent).await.unwrap();
    assert_eq!(last_result(&agent), ok(json!({"rows": 3})));
    assert_eq!(json!(read_approval(&agent, &approval).await.outcome), last_result(&agent));
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn its_handler_may_also_answer_at_once() {
    let quick = constant("export", 1).deferred(ResultFrom::Application);
    let agent = scripted([calls(&["export", "one"]), done()]).plugin(constant("one", 1));
    let agent = agent.plugin(quick).start().await.unwrap();
    assert_eq!(agent.say("go").await.unwrap().message.content, "done");
    assert_eq!(told_codes(&agent), "ok ok");
}

#[tokio::test(start_paused = true)]
async fn a_capability_that_is_not_declared_deferred_cannot_wait() {
    let later =
        |_: NoInput, _| async { Err::<(), _>(HandlerError::later(Later::within(DEADLINE))) };
    let agent = scripted([calls(&["export"]), Script::text("failed")]);
    let agent = agent.plugin(exposed(Capability::read("export", "Undeclared.", later)));
    let agent = agent.start().await.unwrap();
    assert_eq!(agent.say("go").await.unwrap().message.content, "failed");
    assert_eq!(told_codes(&agent), "EXECUTION_FAILED");
}
