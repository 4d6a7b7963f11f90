//! What an approver of a change is asked, and shown.

use harness_agent::{
    Decision, Demand, Envelope, ErrorCode, Middleware, Policy, Risk, Store, Surface, TurnRequest,
    testing::{Script, TestAgent, TestAgentBuilder},
};
use harness_core::Actor;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::support::*;

/// A host that holds whatever has a high risk, with the package `a` at version 1.
async fn careful(repo: &Repo, agent: TestAgentBuilder) -> Host {
    repo.put("a", &version(1));
    repo.write(LIST, entry("a"));
    let ask = Policy::new("ask", |_| Demand::new("Look.").into()).only(|it| it.risk >= Risk::High);
    Host(agent.plugin(ask).start().await.unwrap())
}

fn package() -> Value {
    json!({ "scope": "project", "name": "a" })
}

async fn is_running(host: &Host) -> bool {
    host.call("list", json!({})).await.unwrap()["packages"][0]["running"].as_bool().unwrap()
}

async fn preview(host: &Host, id: &str, input: Value) -> Value {
    let held = host.request(id, input).await;
    let id = held.approval_id().unwrap_or_else(|| panic!("it was not held: {held:?}"));
    json!(host.0.approval(&TestAgent::approver(), id).await.unwrap().preview)
}

async fn approve(host: &Host) -> Envelope {
    host.0.approve_all(&TestAgent::approver()).await.unwrap().remove(0).outcome.unwrap()
}

#[tokio::test]
async fn with_no_grant_a_package_is_started_unasked() {
    let repo = Repo::new();
    let host = careful(&repo, agent_with(repo.gateway())).await;
    for tool in ["stop", "run", "reload"] {
        host.on(tool, "a").await.unwrap();
    }
    assert_eq!(host.version("a").await, Some(1));
}

#[tokio::test]
async fn with_a_grant_only_the_code_that_was_shown_is_started() {
    let (repo, store) = (Repo::new(), Store::memory());
    let gateway = repo.gateway().allow_write("out").unwrap();
    let host = careful(&repo, agent_with(gateway.clone()).store(store.clone())).await;
    gateway.trust(&store, &[]).await.unwrap();
    host.on("stop", "a").await.unwrap();

    let shown = preview(&host, "cordis.run", package()).await;
    assert_has(&shown, "Run project.a, which may read the workspace; write out.");
    assert_has(&shown, "state.version = 1");
    repo.put("a", &version(2));
    assert_eq!(approve(&host).await.code(), Some(ErrorCode::ApprovalResumeMismatch));
    assert!(!is_running(&host).await);

    for id in ["cordis.run", "cordis.reload"] {
        let shown = preview(&host, id, package()).await;
        assert_has(&shown, "state.version = 2");
        assert_has(&shown, "which may read the workspace.\n");
        assert_eq!(approve(&host).await.code(), None);
        assert!(is_running(&host).await);
    }
}

#[tokio::test]
async fn no_source_is_started_that_changed_after_its_approval_was_checked() {
    for (id, is_stopped) in [("cordis.run", true), ("cordis.reload", false)] {
        let repo = Repo::new();
        let (next, file) = (repo.path("next.mjs"), repo.path(".harness/plugins/a.mjs"));
        repo.write("next.mjs", version(2));
        let swap = Middleware::new("swap", move |call, rest| {
            if call.capability().id == id {
                std::fs::rename(&next, &file).unwrap();
            }
            rest.run()
        });
        let agent = agent_with(repo.gateway().allow_write("out").unwrap()).plugin(swap);
        let host = careful(&repo, agent).await;
        if is_stopped {
            host.on("stop", "a").await.unwrap();
        }
        assert_has(&preview(&host, id, package()).await, "state.version = 1");
        assert_has(&json!(approve(&host).await.into_result().unwrap_err().message), "has changed");
        assert_eq!(is_running(&host).await, !is_stopped);
    }
}

#[tokio::test]
async fn a_define_replaces_only_what_its_approver_was_told_of() {
    let repo = Repo::new();
    let host = careful(&repo, agent_with(repo.gateway())).await;
    let define =
        |name| json!({ "scope": "project", "name": name, "source": version(3), "activate": false });
    let hash = hex::encode(Sha256::digest(version(1)));
    let shown = preview(&host, "cordis.define", define("a")).await;
    assert_has(&shown, &format!("It replaces SHA-256 {hash}. It is left stopped.\n"));
    repo.put("a", &version(2));
    assert_eq!(approve(&host).await.code(), Some(ErrorCode::ApprovalResumeMismatch));
    assert_eq!(repo.read(".harness/plugins/a.mjs"), version(2));

    let shown = preview(&host, "cordis.define", define("b")).await;
    assert_has(&shown, "the workspace. It is left stopped.\n");
}

/// The policy `no-direct-changes` of docs/workspace.md.
fn no_direct_changes() -> Policy {
    let hide = Policy::discovery("no-direct-changes", |call| match call.surface() {
        Surface::Direct => Decision::Hide,
        _ => Decision::Allow,
    });
    hide.only(|it| it.id.starts_with("cordis."))
}

#[tokio::test]
async fn a_policy_on_invoke_governs_a_modules_call_even_after_its_approval() {
    let repo = Repo::new();
    let gateway = repo.gateway().expose([Surface::Agent, Surface::Direct]);
    let ask =
        Policy::new("ask", |_| Demand::new("Look.").into()).only(|it| it.id == "project.a.save");
    let host = Host(agent_with(gateway).plugin(ask).start().await.unwrap());
    host.define("a", &module("state.version = 0; tool('save', () => ++state.version)"))
        .await
        .unwrap();
    let save = json!({ "scope": "project", "package": "a", "tool": "save", "arguments": {} });
    assert!(host.request("cordis.invoke", save.clone()).await.approval_id().is_some());

    host.0.kernel().mount(no_direct_changes()).unwrap().ready().await.unwrap();

    let hidden = Some(ErrorCode::CapabilityNotFound);
    assert_eq!(host.request("cordis.invoke", save.clone()).await.code(), hidden);
    assert_eq!(approve(&host).await.code(), hidden);
    host.0.model().push([Script::call("cordis_invoke", save), Script::text("done")]);
    let author = Actor::user("author").with_roles(["workspace"]);
    host.0.ask(TurnRequest::new(author, "Save.")).await.unwrap();
    assert_eq!(approve(&host).await.into_result().unwrap()["value"], 1);
}
