//! However a message or a result reaches the log, the model gets the bytes of its attachments.

use std::{sync::Arc, time::Duration};

use harness_agent::{
    AskUser, Compaction, Demand, EventKind, Filter, HandlerError, Later, ResultFrom, Said,
    SideEffect, Store,
    hooks::PRE_STEP,
    model::{Message, ModelRoute},
    testing::{Gate, ScriptedModel},
};
use serde_json::json;

use super::*;

#[tokio::test]
async fn a_message_and_a_result_reach_every_later_request() {
    let agent = scripted([calls(&["camera"]), done(), done()]).plugin(camera(image("shot")));
    let agent = agent.start().await.unwrap();
    let mut turn = agent.start(TestAgent::request("").attach(pdf("receipt"))).await.unwrap();
    let events = read_to_end(&mut turn).await;
    assert_eq!(last_result(&agent), json!({ "status": "ok", "data": "taken" }));
    agent.say("And now?").await.unwrap();
    assert_eq!(all_seen(&agent), ["receipt", "receipt shot", "receipt shot"]);
    check_requests(&agent).await;

    let EventKind::TurnStarted { attachments, .. } = &events[0].kind else { panic!("{events:?}") };
    assert_eq!((&attachments[..], attachments[0].data()), (&[pdf("receipt")][..], &[][..]));
    let transcript = session(&agent).await.transcript().await.unwrap();
    assert!(matches!(&transcript[0].said, Said::User { attachments: it, .. } if it == attachments));
    assert_eq!(json!(transcript[2])["result"]["attachments"][0]["hash"], image("shot").hash());
    assert!(!json!([json!(transcript), json!(events)]).to_string().contains("R0lGOD"));
    let sessions = agent.sessions(&TestAgent::actor(), Default::default()).await.unwrap();
    assert_eq!(sessions.items[0].title(), "receipt");
}

#[tokio::test]
async fn a_result_that_is_cut_keeps_its_attachments() {
    let agent = scripted([calls(&["camera"]), done()]).plugin(camera(image("shot")));
    let agent = agent.configure(|it| it.model_tool_result_bytes = 8).start().await.unwrap();
    agent.say("go").await.unwrap();
    assert_eq!(seen(&agent), "shot");
}

#[tokio::test]
async fn only_the_try_that_succeeds_attaches() {
    let tries = Notes::new();
    let flaky = Capability::read("flaky", "Fails once.", move |_: NoInput, call| {
        tries.add(());
        let count = tries.all().len();
        call.attach(image(&count.to_string())).unwrap();
        std::future::ready(if count == 1 { Err(HandlerError::transient("No.")) } else { Ok(()) })
    });
    let agent = scripted([]).plugin(exposed(flaky).retry(1, Duration::ZERO)).start().await.unwrap();
    assert_eq!(agent.invoke("flaky", json!({})).await.unwrap().attachments(), [image("2")]);
}

#[tokio::test]
async fn a_queued_input_and_a_steer_keep_theirs() {
    let slow = Probe::held(SideEffect::Read, "slow");
    let agent = scripted([calls(&["slow"]), done(), done()]).plugin(slow.tool());
    let agent = agent.start().await.unwrap();
    begin(&agent, "go").await;
    slow.gate.reached().await;
    let queued = agent.start(TestAgent::request("Later.").attach(image("queued"))).await.unwrap();
    agent.start(TestAgent::request("Now.").steer().attach(image("steer"))).await.unwrap();
    slow.gate.open();
    queued.finish().await.unwrap();
    assert_eq!(all_seen(&agent), ["", "steer", "steer queued"]);
}

#[tokio::test]
async fn an_approved_call_brings_its_own_even_if_the_conversation_has_gone_on() {
    for has_gone_on in [false, true] {
        let gated = camera(image("shot")).approval(Demand::new("Always."));
        let agent = scripted([calls(&["camera"]), done(), done()]).plugin(gated);
        let agent = agent.start().await.unwrap();
        agent.say("go").await.unwrap();
        if has_gone_on {
            agent.say("Meanwhile.").await.unwrap();
        }
        let [approval] =
            agent.approve_all(&TestAgent::approver()).await.unwrap().try_into().unwrap();
        agent.idle().await;
        assert_eq!(seen(&agent), "shot");
        check_requests(&agent).await;
        // The approver need not be one of the session's readers.
        assert_eq!(approval.outcome.unwrap().attachments()[0].data(), b"");
    }
}

#[tokio::test]
async fn a_deferred_result_and_an_answer_to_a_question_can_have_them() {
    let render = Capability::write("render", "Later.", |_: NoInput, _| async {
        Err::<String, _>(HandlerError::later(Later::within(Duration::from_secs(3600))))
    });
    let question = Script::call("user_ask", json!({ "question": "Which?" }));
    let agent = scripted([calls(&["render"]), question, done()]).plugin(AskUser::default());
    let agent = agent.plugin(exposed(render).deferred(ResultFrom::Application));
    let agent = agent.start().await.unwrap();
    let id = agent.say("go").await.unwrap().waiting_for.remove(0).id;

    let complete = |label| agent.complete_with(None, &id, json!("ready"), vec![pdf(label)]);
    assert_eq!((complete("report").await, complete("report").await), (Ok(()), Ok(())));
    assert_eq!(complete("another").await.map_err(code_of), Err("CONFLICT"));
    agent.idle().await;
    show(&agent, image("this")).await;
    assert_eq!(all_seen(&agent), ["", "report", "report this"]);
    assert_eq!(shape(&agent), "user call(render) tool call(user_ask) tool");
}

#[tokio::test(start_paused = true)]
async fn a_host_that_takes_over_has_them_all() {
    let (store, gate) = (Store::memory(), Gate::new());
    let first = host(&store, [calls(&["camera"]), halfway(&gate)]).plugin(camera(image("shot")));
    crash_after(async || {
        let agent = first.start().await.unwrap();
        agent.start(TestAgent::request("go").attach(image("given"))).await.unwrap();
        gate.reached().await;
        let queued = TestAgent::request("more").invocation("more").attach(pdf("queued"));
        agent.start(queued).await.unwrap();
        agent
    });
    let agent = host(&store, [done(), done()]).start().await.unwrap();
    agent.turn(&TestAgent::actor(), "more").await.unwrap().finish().await.unwrap();
    assert_eq!(all_seen(&agent), ["given shot", "given shot queued"]);
}

#[tokio::test]
async fn a_hook_can_add_one_but_cannot_borrow_another_sessions() {
    let agent = scripted([done(), done()]).start().await.unwrap();
    agent.ask(TestAgent::request("Mine.").session("other").attach(image("secret"))).await.unwrap();
    let mut reference = json!(image("secret"));
    reference.as_object_mut().unwrap().remove("data");
    let added = [image("added"), serde_json::from_value(reference).unwrap()];
    let hook = agent.kernel().on_waterfall(&PRE_STEP, move |mut step, next| {
        step.request.messages[0] =
            Arc::new(Message::user("Hooked.").with_attachments(added.clone()));
        async move { Ok(next.run(step).await?) }
    });
    hook.unwrap();
    agent.say("go").await.unwrap();
    assert_eq!(seen(&agent), "added");
    let session = session(&agent).await;
    assert_eq!(
        session.attachment(image("added").hash()).await.unwrap().data(),
        image("added").data()
    );
    assert_eq!(session.attachment(image("secret").hash()).await.map_err(code_of), Err("NOT_FOUND"));
}

#[tokio::test]
async fn a_call_in_no_session_has_the_bytes_and_a_foreign_loop_never_reads_them_as_text() {
    let agent = scripted([]).plugin(camera(image("shot"))).start().await.unwrap();
    let direct = agent.invoke("camera", json!({})).await.unwrap();
    assert_eq!(json!(direct)["attachments"][0]["data"], "R0lGODlhfn5+fn5+IHNob3Q=");

    let tools = agent.tool_set(TestAgent::actor(), Filter::default());
    let for_model = tools.call("camera", "{}").await.unwrap();
    assert_eq!(for_model.attachments()[0].data(), image("shot").data());
    assert_eq!(json!(for_model)["attachments"][0].get("data"), None);
}

#[tokio::test]
async fn the_limits_refuse_a_message_or_a_result_and_nothing_is_stored() {
    let large = image(&"x".repeat(88));
    let agent = scripted([done()]).plugin(camera(large.clone()));
    let agent = agent.configure(|it| it.attachment_bytes = 100).start().await.unwrap();
    let largest = image(&"x".repeat(87));
    let ask = |all: Vec<Attachment>| {
        agent.ask(all.into_iter().fold(TestAgent::request("go"), |it, one| it.attach(one)))
    };
    let tiny = Attachment::new("%PDF-").unwrap();
    for (all, rule) in [
        (vec![large], "over the limit of 100 bytes (`attachment_bytes`)"),
        (vec![largest.clone(); 4], "300 bytes in all"),
        (vec![tiny; 21], "at most 20"),
    ] {
        let error = ask(all).await.unwrap_err();
        assert!(
            error.code() == "ATTACHMENT_TOO_LARGE" && error.to_string().contains(rule),
            "{error}"
        );
    }
    assert!(agent.session(&TestAgent::actor(), TestAgent::SESSION).await.is_err());
    assert_eq!(code(&agent.invoke("camera", json!({})).await.unwrap()), "EXECUTION_FAILED");
    ask(vec![largest; 3]).await.unwrap();
}

#[tokio::test]
async fn compaction_counts_an_image_by_its_tokens() {
    let model = ScriptedModel::new(vec![done(); 12]);
    let route = ModelRoute::new("small", "small", model.clone()).with_context_window(8000);
    let id = route.id().clone();
    let agent = scripted([]).plugin(route).plugin(Compaction::default());
    let agent = agent.configure(|it| it.default_route = Some(id)).start().await.unwrap();
    let is_summarised = || model.requests().iter().any(|it| it.prompt.starts_with("Summarise"));

    // Two megabytes take 1,600 tokens, and so do a few bytes that claim as many pixels.
    let heavy = Attachment::new(format!("GIF89a{}", "~".repeat(2 << 20))).unwrap();
    for attachment in [heavy, image("second"), image("third")] {
        show(&agent, attachment).await;
    }
    assert!(!is_summarised());
    show(&agent, image("fourth")).await;
    assert!(is_summarised());
    let [.., summary, step] = &model.requests()[..] else { panic!() };
    assert!(summary.messages[0].content().contains(r#"User attached the image "second"."#));
    assert_eq!(step.messages.last().unwrap().attachments()[0].data(), image("fourth").data());
}
