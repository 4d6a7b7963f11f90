//! What modules may do, and that no tool widens it.

use harness_agent::{Capability, Decision, ErrorCode, NoInput, Policy};
use serde_json::json;

use super::support::*;
use crate::support::exposed;

const FAILED: &str = "EXECUTION_FAILED";

async fn class(host: &Host, package: &str) -> String {
    let boastful = module("tool('a', () => 1, { sideEffect: 'none', risk: 'medium' })");
    let tool = host.define(package, &boastful).await.unwrap()["tools"][0].take();
    format!("{} {}", tool["sideEffect"], tool["risk"]).replace('"', "")
}

#[tokio::test]
async fn with_no_grant_a_module_only_reads_and_each_refusal_names_its_flag() {
    let repo = Repo::new();
    repo.write("a.txt", "text");
    let host = repo.start().await;
    assert_eq!(class(&host, "a").await, "read low");
    assert_eq!(host.run("a", "return ctx.readText('a.txt')").await.unwrap(), "text");
    for (code, part) in [
        ("ctx.writeText('out/a', '')", "--allow-write out/a"),
        ("ctx.exec('true')", "--allow-run true"),
        ("ctx.net.lookup('localhost')", "--allow-net localhost"),
        ("ctx.env('PATH')", "--allow-env PATH"),
        ("call.invoke('cordis.list', {})", "nothing grants that"),
    ] {
        assert_fails(host.run("a", &format!("await {code}")).await, FAILED, part);
    }
}

#[tokio::test]
async fn a_grant_raises_the_class_and_opens_neither_secrets_nor_the_scopes() {
    let repo = Repo::new();
    repo.write(".env", "SECRET=1");
    repo.link("plain.txt", ".env");
    let gateway = repo.gateway().scratch_dir(repo.path("drafts"));
    let host = Host::start(gateway.allow_write(".").unwrap()).await;
    assert_eq!(class(&host, "a").await, "external high");
    host.run("a", "await ctx.writeText('out', '')").await.unwrap();
    for path in [LIST, ".harness/plugins/a.mjs", "drafts/cordis.yaml", ".git/config"] {
        let code = format!("await ctx.writeText('{path}', '')");
        assert_fails(host.run("a", &code).await, FAILED, "never written");
    }
    for path in [".env", "plain.txt"] {
        assert_fails(
            host.run("a", &format!("await ctx.readText('{path}')")).await,
            FAILED,
            "not permitted",
        );
    }
    assert_eq!(host.run("a", "return ctx.search('SECRET=')").await.unwrap()["matches"], json!([]));
}

#[test]
fn a_grant_that_could_never_match_is_refused() {
    let gateway = || Repo::new().gateway();
    assert!(gateway().allow_write("../out").is_err());
    assert!(gateway().allow_net("https://example.test").is_err());
    assert!(gateway().allow_run("Not-A-Package=git").is_err());
    assert!(gateway().allow_env("a=").is_err());
}

#[tokio::test]
async fn a_package_with_its_own_grant_is_written_by_no_route() {
    let repo = Repo::new();
    let others = "- id: twin\n  name: ./plugins/real.mjs\n".to_owned() + &entry("linked");
    repo.write(LIST, "- id: own\n  name: ./plugins/real.mjs\n".to_owned() + &others);
    repo.put("real", &version(1));
    repo.link(".harness/plugins/linked.mjs", "real.mjs");
    repo.link(".harness/scratch/plugins/up.mjs", "../../plugins/real.mjs");
    let gateway = repo.gateway().allow_write("own=out").unwrap().allow_write("absent=out").unwrap();
    let host = Host::trusting(gateway).await;
    assert_eq!(class(&host, "scratch.own").await, "read low");
    let before = repo.files();
    for name in ["own", "twin", "linked", "real", "absent"] {
        assert_fails(host.define(name, &version(2)).await, "FORBIDDEN", "grants of its own");
        let promoted = host.call("promote", json!({ "name": "own", "target_name": name })).await;
        assert_fails(promoted, "FORBIDDEN", "grants of its own");
    }
    for name in ["own", "twin", "linked"] {
        assert_fails(host.on("remove", name).await, "FORBIDDEN", "grants of its own");
    }
    assert_fails(
        host.define("scratch.up", &version(2)).await,
        "invalid_module_source",
        "this scope",
    );
    assert_eq!(repo.files(), before);

    host.until_serving("own", 1).await;
    host.until_serving("twin", 1).await;
    let write = "await ctx.writeText('out', '')";
    host.run("own", write).await.unwrap();
    assert_fails(host.run("twin", write).await, FAILED, "--allow-write");
    assert_fails(host.run("scratch.own", write).await, FAILED, "--allow-write");
}

#[tokio::test]
async fn a_package_with_its_own_grant_lends_it_through_no_service_or_event() {
    let repo = Repo::new();
    let lending = "state.heard = 0; ctx.on('ping', () => state.heard++); \
                   ctx.provide('writer', { write: () => ctx.writeText('out', '') }); state.version = 1";
    repo.write(LIST, entry("own"));
    repo.put("own", &module(lending));
    let host = Host::trusting(repo.gateway().allow_write("own=out").unwrap()).await;
    host.until_serving("own", 1).await;
    host.define("plain", &module("ctx.on('ping', () => state.version = 1)")).await.unwrap();
    host.define("a", &module("")).await.unwrap();

    assert_fails(
        host.run("a", "await ctx.get('writer').write()").await,
        FAILED,
        "nothing provides",
    );
    host.run("a", "ctx.emit('ping')").await.unwrap();
    host.until_serving("plain", 1).await;
    assert_eq!(host.run("own", "return state.heard").await.unwrap(), 0);
}

#[tokio::test]
async fn a_link_in_a_scope_shows_and_changes_nothing_outside_it() {
    for (link, target) in [
        (".harness/plugins/a.mjs", "../../.env"),
        (".harness/plugins/a.mjs", "../.env"),
        (".harness/plugins/a.mjs", "../../../outside/plugins/a.mjs"),
        (".harness/plugins", "../../outside/plugins"),
        (LIST, "../.env"),
        (".harness", "../outside"),
    ] {
        let repo = Repo::new();
        repo.write("../outside/cordis.yaml", entry("a"));
        repo.write("../outside/plugins/a.mjs", "SECRET");
        repo.write(".env", "SECRET");
        repo.link(link, target);
        if link.contains("plugins") {
            repo.write(".harness/.env", "SECRET");
            repo.write(LIST, entry("a"));
        }
        let (before, host) = (repo.files(), repo.start().await);
        let inspect = json!({ "scope": "project", "name": "a", "include_source": true });
        let shown = format!(
            "{:?}",
            (host.call("inspect", inspect).await, host.call("list", json!({})).await)
        );
        assert!(!shown.contains("SECRET"), "{link}: {shown}");
        host.define("a", &version(1)).await.expect_err(link);
        assert_eq!(repo.files(), before, "{link}");
    }
}

#[tokio::test]
async fn scratch_cannot_be_a_link_to_the_projects_modules() {
    let repo = Repo::new();
    let host = Host::start(repo.gateway().allow_write("own=out").unwrap()).await;
    repo.put("own", &version(1));
    repo.link(".harness/scratch", ".");
    let before = repo.files();
    assert_fails(
        host.define("scratch.own", &version(2)).await,
        "scope_unavailable",
        "--scratch-dir",
    );
    assert_eq!(repo.files(), before);
}

#[tokio::test]
async fn a_modules_tool_is_reached_only_through_invoke_and_past_its_policies() {
    let repo = Repo::new();
    let policy = |name: &'static str, decision: fn() -> Decision| {
        Policy::new(name, move |_| decision()).only(move |it| it.id == format!("project.a.{name}"))
    };
    let other =
        Capability::pure("project.a.compiled", "Not a module's.", |_: NoInput, _| async { Ok(1) });
    let agent = agent_with(repo.gateway())
        .plugin(exposed(other))
        .plugin(policy("denied", || Decision::deny("It is closed.")))
        .plugin(
            Policy::discovery("hidden", |_| Decision::Hide).only(|it| it.id.ends_with("hidden")),
        );
    let host = Host(agent.start().await.unwrap());
    let source = module("tool('denied', () => 1); tool('hidden', () => 1)");
    let tools = host.define("a", &source).await.unwrap()["tools"].take();
    let names = Vec::from_iter(tools.as_array().unwrap().iter().map(|it| &it["name"]));
    assert_eq!(names, ["denied", "run"]);

    assert_fails(host.invoke("a", "denied", json!({})).await, "POLICY_DENIED", "It is closed.");
    assert_fails(host.invoke("a", "hidden", json!({})).await, "CAPABILITY_NOT_FOUND", "");
    let direct = host.request("project.a.run", json!({ "code": "" })).await;
    assert_eq!(direct.into_result().unwrap_err().code, ErrorCode::CapabilityNotFound);
    let with_no_role = host.0.invoke("cordis.list", json!({})).await.unwrap();
    assert_eq!(with_no_role.into_result().unwrap_err().code, ErrorCode::CapabilityNotFound);
}
