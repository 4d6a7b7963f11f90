//! What a call carries, and each way in which it ends.

use harness_agent::{CallRequest, ErrorCode};
use harness_core::Actor;
use serde_json::{Value, json};

use super::support::{DIRECT, Site};

const PEEK_READS: &str = "[tools.override.peek]\nsideEffect = 'read'\n";

#[tokio::test]
async fn the_environment_has_only_what_is_granted() {
    let site =
        Site::probe(&format!("{DIRECT}[permissions]\nenv = ['CARGO_PKG_NAME', 'UNSET_HERE']"));
    let host = site.host().await;
    let mut env = host.inspect().await["env"].as_object().unwrap().clone();

    let config = env.remove("HARNESS_PLUGIN_CONFIG").unwrap();
    let config: Value = serde_json::from_str(config.as_str().unwrap()).unwrap();
    assert_eq!(config, json!({ "journal": site.path("journal") }));
    for name in ["PATH", "HOME", "CARGO_PKG_NAME"] {
        assert_eq!(env.remove(name), std::env::var(name).ok().map(Value::from), "{name}");
    }
    // Python sets these for itself.
    env.retain(|name, _| !["LC_CTYPE", "__CF_USER_TEXT_ENCODING"].contains(&name.as_str()));
    assert_eq!(env.keys().collect::<Vec<_>>(), Vec::<&String>::new());
    host.stop().await;
}

#[tokio::test]
async fn meta_has_the_actor_and_the_idempotency_key() {
    let site = Site::probe(DIRECT);
    let host = site.host().await;
    let actor = Actor::user("ada").with_roles(["staff"]);
    let request = CallRequest::new(actor.clone(), "probe.inspect", json!({}));
    let output = host.call(request).await.unwrap().into_result().unwrap();

    assert_eq!(output["meta"]["harness/actor"], json!(actor));
    let key = output["meta"]["harness/idempotencyKey"].as_str().unwrap();
    assert_ne!(host.inspect().await["meta"]["harness/idempotencyKey"].as_str().unwrap(), key);
    host.stop().await;
}

#[tokio::test]
async fn a_tools_error_is_public_and_a_protocol_error_is_not() {
    let site = Site::probe(DIRECT);
    let host = site.host().await;
    let content = json!([{ "type": "text", "text": "No such note." }]);
    let plain = host.run("probe.reply", json!({ "result": { "content": content } })).await;
    assert_eq!(plain.unwrap(), json!({ "content": content }));

    for (reply, message) in [
        (json!({ "result": { "content": content, "isError": true } }), "No such note."),
        (
            json!({ "result": { "content": [], "isError": true } }),
            "The tool failed, and gave no reason.",
        ),
        (
            json!({ "error": { "code": -32603, "message": "secret" } }),
            "The capability failed. It had started, so it may still have taken effect.",
        ),
    ] {
        let error = host.run("probe.reply", reply).await.unwrap_err();
        assert_eq!((error.code, &*error.message), (ErrorCode::ExecutionFailed, message));
    }
    host.stop().await;
}

#[tokio::test]
async fn an_oversized_answer_fails_only_its_call() {
    let site = Site::probe(&format!("{DIRECT}[tools.override.inspect]\nsideEffect = 'read'"));
    let host = site.host().await;
    let error = host.run("probe.inspect", json!({ "padding": 17 << 20 })).await.unwrap_err();

    assert_eq!((error.code, error.retryable), (ErrorCode::ExecutionFailed, false));
    assert_eq!(host.inspect().await["name"], "inspect");
    assert_eq!(site.events("started").len(), 1);
    host.stop().await;
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled_at_the_server() {
    let site = Site::probe(&format!("{DIRECT}[tools.override.hold]\ntimeoutMs = 3600000"));
    let host = site.host().await;
    let expire = async {
        site.await_events("held", 1).await;
        tokio::time::pause();
        tokio::time::advance(std::time::Duration::from_secs(3601)).await;
        tokio::time::resume();
    };
    let (outcome, ()) = tokio::join!(host.run("probe.hold", json!({})), expire);

    assert_eq!(outcome.unwrap_err().code, ErrorCode::Timeout);
    let cancelled = site.await_events("cancelled", 1).await;
    assert_eq!(cancelled[0]["request"], site.events("held")[0]["request"]);
    host.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_fails_the_calls_in_flight_and_the_next_is_answered() {
    for (ending, config) in [("crash", ""), ("crash", "grandchild = true"), ("hang_up", "")] {
        let site = Site::probe(&format!("{config}\n{DIRECT}{PEEK_READS}"));
        let host = site.host().await;
        let end = async {
            site.await_events("held", 2).await;
            host.run(&format!("probe.{ending}"), json!({})).await.unwrap_err();
        };
        let (write, read, ()) =
            tokio::join!(host.run("probe.hold", json!({})), host.run("probe.peek", json!({})), end);

        let (write, read) = (write.unwrap_err(), read.unwrap_err());
        assert_eq!((write.code, write.retryable), (ErrorCode::OutcomeUnknown, false));
        assert_eq!((read.code, read.retryable), (ErrorCode::ExecutionFailed, true));
        assert_eq!(host.inspect().await["name"], "inspect");
        assert_eq!(site.events("started").len(), 2);
        assert_eq!(site.events("held").len(), 2, "no call is sent again");
        host.stop().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_just_before_an_exit_arrives() {
    let site = Site::probe(&format!("grandchild = true\n{DIRECT}"));
    let host = site.host().await;
    for run in 1..=3 {
        site.await_events("started", run).await;
        let output =
            host.run("probe.inspect", json!({ "padding": 50_000, "then_exit": true })).await;
        assert_eq!(output.unwrap()["name"], "inspect");
    }
    host.stop().await;
}

#[tokio::test]
async fn a_tools_error_is_cut_at_16_kibibytes() {
    let site = Site::probe(DIRECT);
    let host = site.host().await;
    for size in [16 << 10, (16 << 10) + 1] {
        let content = json!([{ "type": "text", "text": "x".repeat(size) }]);
        let reply = json!({ "result": { "content": content, "isError": true } });
        let error = host.run("probe.reply", reply).await.unwrap_err();
        assert_eq!(error.message.matches('x').count(), 16 << 10);
    }
    host.stop().await;
}

#[tokio::test]
async fn a_message_may_have_16_mebibytes() {
    let site = Site::probe(&format!("{DIRECT}[tools.override.inspect]\nsideEffect = 'read'"));
    let host = site.host().await;
    let padded = |padding: usize| host.run("probe.inspect", json!({ "padding": padding }));
    // It arrives, to meet the pipeline's own lower limit.
    assert_eq!(padded((16 << 20) - 8192).await.unwrap_err().code, ErrorCode::OutputInvalid);
    assert_eq!(padded(16 << 20).await.unwrap_err().code, ErrorCode::ExecutionFailed);
    host.stop().await;
}
