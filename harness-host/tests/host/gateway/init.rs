//! `harness workspace init`.

use std::fs;

use serde_json::json;

use super::server::{Server, module};
use crate::binary::support::{Home, Process, assert_has};

const INIT: [&str; 2] = ["workspace", "init"];

#[tokio::test]
async fn the_configuration_that_it_prints_serves_the_starters_with_an_empty_path() {
    let home = Home::new().with("PATH", "");
    home.write("current/a.txt", "a haystack");
    let printed = home.run(&INIT).await.json()["mcpServers"]["harness"].take();
    // Without it, Git reads none of the user's settings, such as `safe.directory`.
    assert_has(&printed["args"].to_string(), r#""--allow-env","git_worktree=HOME""#);
    let mut command = home.command(printed["command"].as_str().unwrap());
    command.args(printed["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    let mut server = Server::of(Process::spawn(command.current_dir(home.path("")))).await;

    let search = json!({
        "scope": "project",
        "package": "repo_context",
        "tool": "repo_context_search",
        "arguments": { "query": "haystack" },
    });
    assert_eq!(server.invoke(search).await["value"]["matches"][0]["path"], "a.txt");
    let removed =
        server.call("remove", json!({ "scope": "project", "name": "git_worktree" })).await;
    assert_eq!(removed["error"]["code"], "FORBIDDEN");
}

#[tokio::test]
async fn it_overwrites_nothing() {
    let home = Home::new();
    let read = |file| fs::read_to_string(home.path("current/.harness").join(file)).unwrap();
    home.write("current/.harness/cordis.yaml", "# Ours.\n");
    home.write("current/.harness/plugins/network_probe.mjs", "// Not listed.");
    let first = home.run(&INIT).await;
    let list = read("cordis.yaml");
    assert!(list.starts_with("# Ours.\n- id: repo_context\n") && !list.contains("network_probe"));

    home.write("current/.harness/plugins/repo_context.mjs", module(""));
    let second = home.run(&INIT).await;
    assert_eq!((second.ok(), second.stderr.matches("kept").count()), (first.ok(), 3));
    assert_eq!([read("cordis.yaml"), read("plugins/repo_context.mjs")], [list, module("")]);
    assert_eq!(read("plugins/network_probe.mjs"), "// Not listed.");

    home.write("current/.harness/cordis.yaml", "- id: a\n  b: c: d\n");
    let broken = home.run(&INIT).await;
    assert_eq!(broken.code, Some(1), "{broken:?}");
    assert_has(&broken.stderr, "cordis.yaml, line 2");
}
