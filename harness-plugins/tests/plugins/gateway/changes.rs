//! Changes that are asked for: what they leave when they fail, and when they overlap.

use std::time::Duration;

use futures::future::join_all;
use harness_plugins::Sandbox;
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn a_failed_define_leaves_the_files_and_the_old_code() {
    let repo = Repo::new();
    let host = repo.start().await;
    host.define("old", &version(1)).await.unwrap();
    let before = repo.files();
    for (source, code, part) in [
        ("\nfoo(".to_owned(), "invalid_module_source", "line 2"),
        ("\nimport fs from 'node:fs'".to_owned(), "invalid_module_source", "ctx.readText"),
        ("\nthrow new Error('early')".to_owned(), "invalid_module_source", "line 2"),
        (String::new(), "invalid_module_source", "export it as default"),
        (" ".repeat(9 << 20), "invalid_module_source", "bytes"),
        (module("throw new SyntaxError('late')"), "activation_failed", "line 2"),
        (module("tool('x', () => 1, { inputSchema: { type: 7 } })"), "activation_failed", "schema"),
        (module("ctx.policy('all', () => 'allow')"), "activation_failed", "not permitted"),
    ] {
        for package in ["old", "new", "scratch.new"] {
            assert_fails(host.define(package, &source).await, code, part);
        }
    }
    assert_eq!(repo.files(), before);
    assert_eq!(host.version("old").await, Some(1));
    assert_eq!(
        host.call("list", json!({})).await.unwrap()["packages"].as_array().unwrap().len(),
        1
    );
}

#[tokio::test]
async fn a_list_that_cannot_be_written_undoes_the_module() {
    let repo = Repo::new();
    // Nothing in a `.git` is ever written, and unlike a file's mode that binds root too.
    repo.write(".harness/.git/list", entry("old") + "  disabled: true\n");
    repo.link(LIST, ".git/list");
    repo.put("old", &version(1));
    let (before, host) = (repo.files(), repo.start().await);
    let waiting = version(2) + "export const inject = ['absent']";
    for (package, source) in [("old", &version(2)), ("new", &version(2)), ("new", &waiting)] {
        assert_fails(host.define(package, source).await, "scope_unavailable", "never written");
        assert_eq!((repo.files(), host.version(package).await), (before.clone(), None));
    }
    assert_fails(host.on("inspect", "new").await, "package_not_found", "new");
}

#[tokio::test]
async fn a_package_can_be_saved_stopped_and_the_scopes_are_apart() {
    let repo = Repo::new();
    let host = repo.start().await;
    let input = json!({ "name": "a", "source": version(1), "activate": false });
    let saved = host.call("define", input).await.unwrap();
    assert_eq!(
        json!([saved["scope"], saved["enabled"], saved["running"]]),
        json!(["scratch", false, false])
    );
    assert_fails(host.on("reload", "scratch.a").await, "package_not_running", "cordis_run");
    host.define("a", &version(2)).await.unwrap();
    host.on("run", "scratch.a").await.unwrap();
    assert_eq!((host.version("scratch.a").await, host.version("a").await), (Some(1), Some(2)));

    host.run("a", "state.version = 9; await ctx.storage.set('k', 1)").await.unwrap();
    host.on("run", "a").await.unwrap();
    assert_eq!(host.version("a").await, Some(9));
    host.on("reload", "a").await.unwrap();
    assert_eq!(host.version("a").await, Some(2));
    assert_eq!(host.run("a", "return ctx.storage.list()").await.unwrap(), json!(["k"]));
    assert_eq!(host.run("scratch.a", "return ctx.storage.list()").await.unwrap(), json!([]));

    repo.git("init");
    let untracked = repo.git("ls-files --others --exclude-standard");
    assert_eq!(untracked, ".harness/cordis.yaml\n.harness/plugins/a.mjs\n");
}

#[tokio::test]
async fn a_mistyped_argument_is_refused_and_not_ignored() {
    let repo = Repo::new();
    let host = repo.start().await;
    host.define("scratch.a", &version(1)).await.unwrap();
    for (tool, input) in [
        ("define", json!({ "name": "b", "source": version(1), "active": false })),
        ("define", json!({ "name": "../b", "source": version(1) })),
        ("define", json!({ "name": "b\n", "source": version(1) })),
        ("promote", json!({ "name": "a", "targetName": "b" })),
        ("invoke", json!({ "scope": "scratch", "package": "a", "tool": "run", "args": {} })),
    ] {
        assert_fails(host.call(tool, input).await, "INPUT_INVALID", "");
    }
}

#[tokio::test]
async fn no_change_takes_another_entrys_module() {
    let repo = Repo::new();
    let shared = "- id: a\n  name: ./plugins/shared.mjs\n- id: b\n  name: ./plugins/shared.mjs\n";
    repo.write(LIST, shared.to_owned() + &entry("twice") + &entry("twice"));
    repo.put("shared", &version(1));
    repo.put("twice", &version(1));
    let (before, host) = (repo.files(), repo.start().await);
    assert_fails(
        host.define("shared", &version(2)).await,
        "invalid_cordis_config",
        "module of `a`",
    );
    assert_fails(host.on("remove", "twice").await, "invalid_cordis_config", "listed twice");
    assert_eq!(repo.files(), before);

    host.on("remove", "a").await.unwrap();
    host.on("reload", "b").await.unwrap();
    host.on("remove", "b").await.unwrap();
    assert!(!repo.path(".harness/plugins/shared.mjs").exists());
}

#[tokio::test]
async fn a_module_that_never_settles_holds_up_no_other() {
    let repo = Repo::new();
    repo.write(LIST, entry("hung"));
    repo.put("hung", &module("await never()"));
    let sandbox = Sandbox::thread().load_timeout(Duration::from_secs(600));
    let host = Host::start(repo.gateway().sandbox(sandbox)).await;
    host.define("other", &version(1)).await.unwrap();
    assert_eq!(host.version("other").await, Some(1));
    assert_fails(host.run("hung", "").await, "package_not_running", "still loading");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_gateways_that_define_at_once_lose_nothing_and_agree() {
    let repo = Repo::new();
    let hosts = [repo.start().await, repo.start().await];
    let hosts = &hosts;
    join_all((0..12).map(async |number| {
        let host = &hosts[number as usize % 2];
        host.define(&format!("p{number}"), &version(number)).await.unwrap();
        host.define("both", &version(number)).await.unwrap();
    }))
    .await;
    assert_eq!(repo.read(LIST).matches("- id:").count(), 13);
    let last = (0..12).find(|it| version(*it) == repo.read(".harness/plugins/both.mjs")).unwrap();
    for host in hosts {
        host.until_serving("both", last).await;
        for number in 0..12 {
            host.until_serving(&format!("p{number}"), number).await;
        }
    }
}

#[tokio::test]
async fn a_promotion_takes_no_source_that_changed_after_its_approval_was_checked() {
    use harness_agent::{Demand, Middleware, Policy, testing::TestAgent};

    let repo = Repo::new();
    let file = repo.path(".harness/scratch/plugins/a.mjs");
    let swap = Middleware::new("swap", move |call, next| {
        if call.capability().id == "cordis.promote" {
            std::fs::write(&file, version(2)).unwrap();
        }
        next.run()
    });
    let ask =
        Policy::new("ask", |_| Demand::new("Look.").into()).only(|it| it.id == "cordis.promote");
    let host = Host(agent_with(repo.gateway()).plugin(swap).plugin(ask).start().await.unwrap());
    host.define("scratch.a", &version(1)).await.unwrap();
    let asked = host.request("cordis.promote", json!({ "name": "a" })).await;
    assert!(asked.approval_id().is_some(), "{asked:?}");

    let outcome = host.0.approve_all(&TestAgent::approver()).await.unwrap().remove(0).outcome;
    assert_has(&json!(outcome.unwrap().into_result().unwrap_err().message), "has changed");
    assert!(!repo.path(".harness/plugins/a.mjs").exists());
}

#[tokio::test]
async fn bad_json_is_blamed_on_the_line_that_parsed_it_and_a_timer_fails_no_shutdown() {
    let repo = Repo::new();
    let host = repo.start().await;
    let source = "export function apply() {\n  JSON.parse('{');\n}";
    assert_fails(host.define("a", source).await, "activation_failed", "plugins/a.mjs, line 2");

    host.define("a", "export function apply() { setInterval(() => {}, 1000) }").await.unwrap();
    host.0.kernel().shutdown().await.unwrap();
}

#[tokio::test]
async fn no_file_that_the_list_does_not_name_is_overwritten() {
    let repo = Repo::new();
    repo.put("a", &version(1));
    let host = repo.start().await;
    host.define("scratch.a", &version(2)).await.unwrap();
    let before = repo.files();
    let promoted = host.call("promote", json!({ "name": "a" })).await;
    for answer in [promoted, host.define("a", &version(2)).await] {
        assert_fails(answer, "invalid_module_source", "no entry lists it");
    }
    assert_eq!((repo.files(), host.version("a").await), (before, None));

    // As after a crash between writing the module and the list.
    host.define("a", &version(1)).await.unwrap();
    assert_eq!(host.version("a").await, Some(1));
}

#[tokio::test]
async fn a_named_scratch_folder_is_hidden_from_git_only_if_it_was_empty() {
    let repo = Repo::new();
    repo.write("used/notes.txt", "");
    for (folder, is_hidden) in [("used", false), ("new", true)] {
        let host = Host::start(repo.gateway().scratch_dir(repo.path(folder))).await;
        host.define("scratch.a", &version(1)).await.unwrap();
        assert_eq!(repo.path(folder).join(".gitignore").exists(), is_hidden, "{folder}");
    }
}

#[tokio::test]
async fn a_removed_package_leaves_its_storage_to_the_next_of_its_name() {
    let repo = Repo::new();
    let host = repo.start().await;
    host.define("a", &module("await ctx.storage.set('k', 1)")).await.unwrap();
    host.on("remove", "a").await.unwrap();
    host.define("a", &module("state.version = await ctx.storage.get('k')")).await.unwrap();
    assert_eq!(host.version("a").await, Some(1));
}
