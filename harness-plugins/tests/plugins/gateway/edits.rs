//! Files that are changed by hand, or by Git.

use serde_json::json;

use super::support::*;

#[tokio::test]
async fn an_edit_loads_with_no_call_to_prompt_it() {
    let repo = Repo::new();
    let host = repo.start().await;
    host.call("list", json!({})).await.unwrap();
    repo.put("a", &version(1));
    repo.write(LIST, entry("a"));
    let is_there = || host.0.catalog().iter().any(|it| it.id == "project.a.run");
    until(async || is_there()).await;
    repo.write(LIST, entry("a") + "  disabled: true\n");
    until(async || !is_there()).await;
}

#[tokio::test]
async fn a_broken_edit_keeps_the_old_code_and_says_why() {
    let repo = Repo::new();
    let host = repo.start().await;
    let running = host.define("a", &version(1)).await.unwrap()["sourceSha256"].take();
    for (source, part) in
        [(module("foo("), "SyntaxError"), (module("throw new Error('no')"), "Error: no")]
    {
        repo.put("a", &source);
        assert_eq!(host.diagnostic("a", part).await["file"], "plugins/a.mjs");
        assert_eq!(host.on("inspect", "a").await.unwrap()["sourceSha256"], running);
        assert_eq!(host.version("a").await, Some(1));
    }
    std::fs::remove_file(repo.path(".harness/plugins/a.mjs")).unwrap();
    host.diagnostic("a", "no such file").await;
    assert_eq!(host.version("a").await, Some(1));

    repo.put("a", &version(2));
    host.until_serving("a", 2).await;
    assert_eq!(host.on("inspect", "a").await.unwrap().get("diagnostic"), None);
}

#[tokio::test]
async fn a_broken_list_gives_its_line_keeps_what_runs_and_is_never_written() {
    let repo = Repo::new();
    let host = repo.start().await;
    host.define("a", &version(1)).await.unwrap();
    host.define("scratch.a", &version(2)).await.unwrap();
    for (rest, line) in
        [("  config: a: b\n", 3), ("  id: b\n", 3), ("<<<<<<< HEAD\n", 3), ("---\n- id: b\n", 4)]
    {
        repo.write(LIST, entry("a") + rest);
        let (before, place) = (repo.files(), format!("cordis.yaml, line {line}"));
        for tool in ["run", "reload", "stop", "remove"] {
            assert_fails(host.on(tool, "a").await, "invalid_cordis_config", &place);
        }
        assert_fails(host.define("b", &version(2)).await, "invalid_cordis_config", &place);
        let promoted = host.call("promote", json!({ "name": "a" })).await;
        assert_fails(promoted, "invalid_cordis_config", &place);
        let shown = host.call("list", json!({})).await.unwrap()["diagnostics"]["project"].take();
        assert_eq!(shown["line"], line);
        assert!(!shown.to_string().contains("from_str"), "{shown}");
        assert_eq!((repo.files(), host.version("a").await), (before, Some(1)));
    }
}

#[tokio::test]
async fn a_checkout_loads_every_package_in_whatever_order() {
    let repo = Repo::new();
    repo.git("init -b one");
    repo.write(LIST, entry("user") + &entry("gone"));
    repo.put("user", &version(1));
    repo.put("gone", &version(1));
    repo.commit("one");
    repo.git("checkout -b two");
    repo.write(LIST, entry("user") + "  inject: [slow]\n" + &entry("provider"));
    repo.put("user", &module("state.version = await ctx.get('slow').two()"));
    let held = "while (!await ctx.readText('go').catch(() => '')) await new Promise((it) => setTimeout(it, 5));";
    repo.put("provider", &module(&format!("{held} ctx.provide('slow', {{ two: () => 2 }})")));
    repo.commit("two");
    repo.git("checkout one");
    let host = repo.start().await;
    host.until_serving("user", 1).await;
    host.until_serving("gone", 1).await;

    repo.git("checkout two");
    host.diagnostic("user", "nothing provides").await;
    repo.write("go", "now");
    host.until_serving("user", 2).await;
    assert_fails(host.run("gone", "").await, "package_not_found", "gone");
}
