//! What policies and the context hook make of the capabilities routes.

use harness_host::{
    Tokens,
    agent::{
        CallContext, ContextHook,
        testing::{Adapter, Conformance},
    },
    prelude::*,
};
use serde_json::{Value, json};

use super::{
    client::Client,
    fixture::{Host, each, gated, pay},
};

const LIST: &str = "/api/v1/capabilities";

#[tokio::test]
async fn a_held_call_is_202_and_a_denied_one_403() {
    let host = Host::with([], |builder| builder.plugin(pay())).await;
    let pay = |amount: u32| host.ada.call("pay", json!({ "amount": amount }));
    assert_eq!(pay(100).await.ok()["data"], "ada");
    let first = pay(101).await.held();
    assert_eq!(pay(101).await.held(), first);
    assert_ne!(pay(102).await.held(), first);
    pay(1001).await.fails(403, "POLICY_DENIED").naming("That is too much.");
}

#[tokio::test]
async fn the_list_marks_what_always_needs_approval_and_omits_what_is_hidden() {
    let per_user = Policy::discovery("per-user", |call| {
        match (call.actor().id(), call.capability().id.as_str()) {
            ("bob", "echo") => Decision::Hide,
            ("bob", "count") => Demand::new("Bob is new.").into(),
            _ => Decision::Allow,
        }
    });
    let gated = gated("gated", Demand::new("Always."));
    let host = Host::with([], |it| it.plugin(pay()).plugin(gated).plugin(per_user)).await;
    let adas = host.ada.get(LIST).await.ok()["capabilities"].take();
    assert_eq!(each(&adas, "id"), ["count", "echo", "gated", "pay"]);
    assert_eq!(each(&adas, "requiresApproval"), [false, false, true, false]);
    let bobs = host.user("bob").get(LIST).await.ok()["capabilities"].take();
    assert_eq!(each(&bobs, "id"), ["count", "gated", "pay"]);
    assert_eq!(each(&bobs, "requiresApproval"), [true, true, false]);
}

#[tokio::test]
async fn a_refusal_by_the_context_hook_has_its_status_in_the_list_and_in_a_call() {
    let hook = ContextHook::new(|call| async move {
        Err::<CallContext, _>(match (call.actor().id(), call.actor().tenant()) {
            ("bob", _) => HandlerError::forbidden("Closed."),
            (_, Some(_)) => HandlerError::unauthenticated("Sign in again."),
            (_, None) => "a private cause".into(),
        })
    });
    let host = Host::with([], |builder| builder.plugin(hook)).await;
    for (token, status, code) in [
        ("ada", 401, "UNAUTHENTICATED"),
        ("bob", 403, "FORBIDDEN"),
        ("tenantless-ada", 500, "INTERNAL_ERROR"),
    ] {
        for request in [host.user(token).get(LIST), host.user(token).call("echo", json!({}))] {
            let answer = request.await.fails(status, code);
            assert_eq!(answer.header("www-authenticate").is_some(), status == 401);
            assert!(!answer.json.to_string().contains("private"));
        }
    }
}

/// Each actor's token is its id.
struct OverHttp(HttpApi);

impl OverHttp {
    fn client(&self, actor: &Actor) -> Client {
        Client { api: self.0.clone(), token: Some(actor.id().to_owned().leak()) }
    }
}

impl Adapter for OverHttp {
    async fn list(&self, actor: &Actor) -> Vec<String> {
        let listed = self.client(actor).get(LIST).await.ok();
        serde_json::from_value(each(&listed["capabilities"], "toolName").into()).unwrap()
    }

    async fn call(&self, actor: &Actor, name: &str, input: Value) -> Value {
        self.client(actor).call(name, input).await.json
    }
}

#[tokio::test]
async fn the_routes_conform_as_an_adapter() {
    let suite = Conformance::new(Surface::Direct);
    let builder = suite.plugins().into_iter().fold(Harness::builder(), |all, it| all.plugin(it));
    let harness = builder.start().await.unwrap();
    let actors = Conformance::actors();
    let tokens = actors.iter().fold(Tokens::new(), |all, it| all.with(it.id(), it.clone()));
    let api = HttpApi::builder(harness.clone(), tokens).routes([Routes::Capabilities]).build();
    suite.run(harness.agent(), &OverHttp(api)).await;
}
