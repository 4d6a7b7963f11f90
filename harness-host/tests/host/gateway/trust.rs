//! `harness workspace trust`.

use serde_json::json;

use super::server::{Server, module};
use crate::binary::support::{Home, assert_has};

const TRUST: [&str; 2] = ["workspace", "trust"];
const GRANT: [&str; 2] = ["--allow-run", "git_worktree=true"];

/// A repository that has code of its own under a starter's name.
fn cloned() -> Home {
    let home = Home::new();
    let entry = "- { id: git_worktree, name: ./plugins/git_worktree.mjs }";
    home.write("current/.harness/cordis.yaml", entry);
    home.write("current/.harness/plugins/git_worktree.mjs", module(""));
    home
}

#[tokio::test]
async fn the_command_that_a_refusal_names_lifts_it_and_so_does_the_bare_one() {
    let call = json!({
        "scope": "project",
        "package": "git_worktree",
        "tool": "run",
        "arguments": { "code": "return (await ctx.exec('true')).code" },
    });
    for is_bare in [false, true] {
        let home = cloned();
        let mut server = Server::start(&home, &GRANT).await;
        let refusal = server.invoke(call.clone()).await.to_string();
        let named = refusal.split('`').find_map(|it| it.strip_prefix("harness ")).expect(&refusal);
        let args = if is_bare { TRUST.to_vec() } else { named.split(' ').collect() };
        assert_has(
            home.run(&args).await.ok(),
            "accepted project.git_worktree for --allow-run true",
        );

        assert_eq!(server.invoke(call.clone()).await["value"], 0);
        assert_eq!(Server::start(&home, &GRANT).await.invoke(call.clone()).await["value"], 0);
    }
}

#[tokio::test]
async fn the_terminal_warns_until_a_module_is_accepted() {
    let home = cloned();
    let run = [&["run", "hello", "--workspace", ".", "--gateway"], &GRANT[..]].concat();
    assert_has(&home.run(&run).await.stderr, "`harness workspace trust project.git_worktree`");
    home.run(&TRUST).await.ok();
    home.run(&run).await.assert_never_shows("warning");
}

#[tokio::test]
async fn it_fails_where_it_would_accept_nothing() {
    let home = cloned();
    for (flags, part) in [
        (&[][..], "name the grants"),
        (&["--allow-run", "other=true"], "nothing was accepted"),
        (&["absent", "--allow-run", "true"], "no package `absent`"),
        (&["--database", "memory"], "would forget"),
    ] {
        home.run(&[&TRUST, flags].concat()).await.assert_fails_saying(&[part]);
    }
    assert_eq!(home.run(&["mcp", "--allow-run", "true"]).await.code, Some(2));
}
