//! Arguments that a model has written as the wrong type.

use harness_agent::{
    ApprovalDecision, CallRequest, Capability, Demand, Forward, Surface,
    hooks::PRE_EXECUTE,
    testing::{Script, TestAgent},
};
use serde_json::{Value, json};

use crate::support::*;

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Order {
    count: u32,
    rush: bool,
    sizes: Vec<u8>,
    note: String,
}

fn order() -> Capability {
    let order = Capability::write("order", "Orders.", |order: Order, _| async { Ok(order) });
    exposed(order).expose([Surface::Agent, Surface::Direct, Surface::Mcp])
}

fn sloppy() -> Value {
    json!({ "count": "2", "rush": "true", "sizes": "[1, \"2\", 3.0]", "note": "7" })
}

fn exact() -> Value {
    json!({ "count": 2, "rush": true, "sizes": [1, 2, 3], "note": "7" })
}

#[tokio::test(start_paused = true)]
async fn hooks_policies_hashes_and_the_handler_all_get_what_was_meant() {
    let scripts = [Script::call("order", sloppy()), Script::call("order", exact()), done()];
    let seen = Notes::<Value>::new();
    let (by_policy, by_hook) = (seen.clone(), seen.clone());
    let policy = harness_agent::Policy::new("watch", move |attempt| {
        by_policy.add(attempt.input().clone());
        harness_agent::Decision::Allow
    });
    let agent = scripted(scripts).plugin(order()).plugin(policy).start().await.unwrap();
    let hook = agent.kernel().on_waterfall(&PRE_EXECUTE, move |proposed, next| {
        by_hook.add(serde_json::from_str(&proposed.call.arguments).unwrap());
        async { Ok(next.run(proposed).await?) }
    });
    hook.unwrap();

    agent.say("go").await.unwrap();
    assert_eq!(seen.all(), vec![exact(); 4]);
    assert_eq!(results(&agent).await, vec![json!({ "status": "ok", "data": exact() }); 2]);
    let mut hashes =
        Vec::from_iter(agent.audit_records().into_iter().filter_map(|it| it.input_hash));
    hashes.dedup();
    assert_eq!(hashes.len(), 1);
    let started = export(&agent).await.into_iter().find(|it| it["type"] == "call.started").unwrap();
    assert_eq!(started["arguments"], sloppy().to_string());
}

#[tokio::test(start_paused = true)]
async fn an_approver_is_shown_what_will_run() {
    let agent = scripted([Script::call("order", sloppy()), done()]);
    let agent = agent.plugin(order().approval(Demand::new("Always."))).start().await.unwrap();
    let id = agent.say("go").await.unwrap().waiting_for.remove(0).id;
    let approval =
        agent.decide(&id, ApprovalDecision::approve(TestAgent::approver())).await.unwrap();
    assert_eq!(approval.input, exact());
    assert_eq!(approval.outcome.unwrap().into_result(), Ok(exact()));
}

#[tokio::test(start_paused = true)]
async fn only_a_models_text_is_read_and_anyones_whole_number() {
    let agent = scripted([]).plugin(order()).start().await.unwrap();
    let call = async |surface, input| {
        let request = CallRequest::new(TestAgent::actor(), "order", input).surface(surface);
        code(&agent.call(request).await.unwrap())
    };
    assert_eq!(call(Surface::Mcp, sloppy()).await, "ok");
    assert_eq!(call(Surface::Direct, sloppy()).await, "INPUT_INVALID");
    let mut whole = exact();
    whole["count"] = 2.0.into();
    assert_eq!(call(Surface::Direct, whole).await, "ok");
}

#[tokio::test(start_paused = true)]
async fn the_model_hears_only_of_the_faults_that_are_left() {
    let mut input = sloppy();
    input["rush"] = "yes".into();
    let agent = scripted([Script::call("order", input), done()]).plugin(order());
    let agent = agent.start().await.unwrap();
    agent.say("go").await.unwrap();
    let details = last_result(&agent)["error"]["details"].take();
    assert_eq!((&details[0]["path"], details.get(1)), (&json!("/rush"), None));
}

#[tokio::test(start_paused = true)]
async fn text_that_a_fronts_policies_have_passed_stays_text() {
    let front = Capability::read("front", "Forwards.", |_: Value, _| async { Ok(()) });
    let front = exposed(front)
        .input_schema(json!({ "type": "object" }))
        .forward(|input| std::future::ready(Ok(Forward::new("order", input.clone()))));
    let scripts = [Script::call("front", sloppy()), Script::call("front", exact()), done()];
    let agent = scripted(scripts).plugin(front).plugin(order().behind("front"));
    let agent = agent.start().await.unwrap();
    agent.say("go").await.unwrap();
    assert_eq!(codes(&agent).await, ["INPUT_INVALID", "ok"]);
}
