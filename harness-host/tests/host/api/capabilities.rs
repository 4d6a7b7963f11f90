use std::time::Duration;

use harness_host::prelude::*;
use serde_json::json;

use super::{
    client::{Client, Pending},
    fixture::{Host, each, exposed},
};

fn call(client: &Client, id: &str) -> Pending {
    client.post(&format!("/api/v1/capabilities/{id}"), json!({ "input": {} }))
}

fn for_the_model_only() -> Capability {
    let inner = Capability::pure("inner", "Inner.", |_: NoInput, _| async { Ok(()) });
    inner.risk(Risk::Low).expose([Surface::Agent])
}

fn failing(id: &str, error: fn() -> HandlerError) -> Capability {
    exposed(Capability::read(
        id,
        "Fail.",
        move |_: NoInput, _| async move { Err::<(), _>(error()) },
    ))
}

#[tokio::test]
async fn the_list_is_of_one_surface_and_comes_in_pages() {
    let host = Host::with([], |builder| builder.plugin(for_the_model_only())).await;
    let list = async |query: &str| host.ada.get(&format!("/api/v1/capabilities?{query}")).await;
    let direct = list("").await.ok();
    assert_eq!(each(&direct["capabilities"], "id"), ["count", "echo"]);
    assert_eq!(each(&direct["capabilities"], "sideEffect"), ["write", "none"]);
    assert_eq!(list("limit=2").await.ok(), direct);

    let first = list("surface=agent&limit=2").await.ok();
    let cursor = first["nextCursor"].as_str().unwrap();
    let last = list(&format!("surface=agent&limit=2&cursor={cursor}")).await.ok();
    assert_eq!(each(&last["capabilities"], "id"), ["inner"]);
    assert_eq!(last.get("nextCursor"), None);
    list("surface=workflow").await.fails(400, "INVALID_REQUEST");
    list("surface=nonsense").await.fails(400, "INVALID_REQUEST");
}

#[tokio::test]
async fn a_call_runs_as_the_caller_on_the_direct_surface() {
    let whoami = Capability::pure("who.am.i", "Say.", |_: NoInput, call| async move {
        Ok(json!([call.actor().id(), call.actor().tenant(), call.surface()]))
    });
    let host = Host::with([], |builder| builder.plugin(exposed(whoami))).await;
    let envelope = host.ada.request("POST", "/api/v1/capabilities/who.am.i").await.ok();
    assert_eq!(envelope, json!({ "status": "ok", "data": ["ada", "acme", "direct"] }));
}

#[tokio::test]
async fn each_failure_is_an_envelope_with_its_own_status() {
    let slow = Capability::read("slow", "Hang.", |_: NoInput, call| async move {
        call.cancelled().await;
        Ok(())
    });
    let host = Host::with([], |builder| {
        builder
            .plugin(exposed(slow).timeout(Duration::from_millis(1)))
            .plugin(failing("refusing", || HandlerError::forbidden("Not yours.")))
            .plugin(failing("broken", || "a private cause".into()))
            .plugin(for_the_model_only())
    })
    .await;
    for (id, status, code) in [
        ("refusing", 403, "FORBIDDEN"),
        ("unknown", 404, "CAPABILITY_NOT_FOUND"),
        ("inner", 404, "CAPABILITY_NOT_FOUND"),
        ("broken", 500, "EXECUTION_FAILED"),
        ("slow", 504, "TIMEOUT"),
    ] {
        let envelope = call(&host.ada, id).await.fails(status, code).json;
        assert_eq!(envelope["status"], "error");
        assert!(!envelope.to_string().contains("private"));
    }
    let echo = "/api/v1/capabilities/echo";
    let invalid = host.ada.post(echo, json!({ "input": { "text": 1 } })).await;
    assert_eq!(invalid.fails(400, "INPUT_INVALID").json["error"]["details"][0]["path"], "/text");
    host.ada.post(echo, json!({ "text": "unwrapped" })).await.fails(400, "INVALID_REQUEST");
}

#[tokio::test]
async fn an_idempotency_key_gives_its_actor_the_first_outcome() {
    let host = Host::playing([]).await;
    let keyed = |client, id, key| call(client, id).header("idempotency-key", key);
    let bob = host.user("bob");
    let (first, second) =
        tokio::join!(keyed(&host.ada, "count", "k"), keyed(&host.ada, "count", "k"));
    assert_eq!(each([first.ok(), second.ok()], "data"), [1, 1]);
    assert_eq!(keyed(&bob, "count", "k").await.ok()["data"], 2);
    assert_eq!(call(&host.ada, "count").await.ok()["data"], 3);
    assert_eq!(keyed(&host.ada, "count", "k").await.ok()["data"], 1);
    keyed(&host.ada, "echo", "k").await.fails(409, "CONFLICT");
    keyed(&host.ada, "count", "").await.fails(400, "INVALID_REQUEST");
}
