//! The host's own agent with `--workspace` and `--gateway`.

use std::fs;

use serde_json::{Value, json};

use super::support::{Answer, Home, Host, Mock, TOKEN, assert_has};

const GATEWAY: [&str; 3] = ["--workspace", ".", "--gateway"];

/// A module whose tool `go` gives the value of `expression`.
fn module(expression: &str) -> String {
    let tool = "{ name: 'go', description: 'Go.', inputSchema: { type: 'object' } }";
    format!(
        "export default {{ apply(ctx) {{ ctx.tool({tool}, async (input) => {expression}); }} }};"
    )
}

fn define(expression: &str) -> Value {
    json!({ "name": "mine", "source": module(expression) })
}

fn invoke(arguments: Value) -> Value {
    json!({ "scope": "scratch", "package": "mine", "tool": "go", "arguments": arguments })
}

/// Has the model make a call in a turn of its own, and gives the approval for which that waits.
async fn asked(mock: &Mock, host: &Host, session: &str, name: &str, input: Value) -> Value {
    mock.script([Answer::call(name, input)]);
    host.api.approval(&host.api.invoke(session, session, "go").await.waits_for()).await
}

/// Gives the outcome once the session's model has answered it.
async fn approve(host: &Host, approval: &Value) -> Value {
    let decided = host.api.approve(approval["id"].as_str().unwrap()).await.ok();
    host.api.logged(approval["sessionId"].as_str().unwrap(), "turn.ended", 2).await;
    decided["outcome"].clone()
}

#[tokio::test]
async fn one_turn_at_the_terminal_defines_a_tool_and_calls_it() {
    let mock = Mock::start().await;
    mock.script([
        Answer::call("cordis_define", define("input.n * 2")),
        Answer::call("cordis_invoke", invoke(json!({ "n": 21 }))),
    ]);
    let home = Home::using(&mock, "");
    let mut run = home.spawn(&[&["run"], &GATEWAY[..]].concat());
    run.type_in("go\n").await;
    assert_has(&run.stderr.wait_for("Allow it?").await, &module("input.n * 2"));
    assert!(!home.path("current/.harness/scratch/plugins/mine.mjs").exists());
    run.type_in("y\n").await;

    let finished = run.finish().await;
    assert_has(finished.ok(), r#""value":42"#);
    assert_has(&finished.stderr, "→ cordis_invoke mine.go {\"n\":21} ← 42\n");
}

#[tokio::test]
async fn a_stored_approval_defines_the_tool_and_the_conversation_goes_on_to_call_it() {
    let mock = Mock::start().await;
    let host = Home::using(&mock, "").serve(&GATEWAY).await;
    let approval = asked(&mock, &host, "s", "cordis_define", define("input.n * 2")).await;
    assert_has(approval["preview"].as_str().unwrap(), &module("input.n * 2"));

    mock.script([Answer::call("cordis_invoke", invoke(json!({ "n": 21 })))]);
    approve(&host, &approval).await;
    assert_has(mock.last_request().said_by("tool").last().unwrap(), r#""value":42"#);
}

#[tokio::test]
async fn an_approval_to_invoke_or_promote_covers_only_the_code_that_was_there() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    let host = home.serve(&[&GATEWAY[..], &["--allow-write", "out"]].concat()).await;
    let writing = |text: &str| define(&format!("(await ctx.writeText('out', '{text}'), 1)"));
    let calls =
        [("cordis_invoke", invoke(json!({}))), ("cordis_promote", json!({ "name": "mine" }))];
    for ((name, input), file) in calls.into_iter().zip(["out", ".harness/plugins/mine.mjs"]) {
        let file = home.path("current").join(file);
        host.api.call("cordis.define", writing("first")).await.ok();
        let stale = asked(&mock, &host, &format!("{name}-1"), name, input.clone()).await;
        let defined = host.api.call("cordis.define", writing("second")).await.ok();
        assert_eq!(approve(&host, &stale).await["error"]["code"], "APPROVAL_RESUME_MISMATCH");
        assert!(!file.exists());

        let fresh = asked(&mock, &host, &format!("{name}-2"), name, input).await;
        match fresh["preview"].as_str() {
            Some(preview) => assert_has(preview, defined["data"]["sourceSha256"].as_str().unwrap()),
            None => assert_eq!(fresh["capabilityId"], "scratch.mine.go"),
        }
        assert_eq!(approve(&host, &fresh).await["status"], "ok");
        assert_has(&fs::read_to_string(file).unwrap(), "second");
    }
}

#[tokio::test]
async fn a_read_and_a_command_behind_an_edit_wait_their_turns() {
    let mock = Mock::start().await;
    let calls = [
        ("files_edit", json!({ "path": "a.txt", "oldText": "old", "newText": "new" })),
        ("files_read", json!({ "path": "a.txt" })),
        ("shell_run", json!({ "command": "cp a.txt b.txt" })),
    ];
    mock.script([Answer::Calls(calls.map(|(name, input)| (name.to_owned(), input)).into())]);
    let home = Home::using(&mock, "");
    home.write("current/a.txt", "old\n");
    let host = home.serve(&["--workspace", "."]).await;
    host.api.invoke("s", "job", "go").await.waits_for();

    for (turns, capability) in [(1, "files.edit"), (2, "shell.run")] {
        host.api.logged("s", "turn.ended", turns).await;
        let pending = host.api.get("/api/v1/approvals?status=pending").await.ok();
        let [only] = &pending["approvals"].as_array().unwrap()[..] else { panic!("{pending}") };
        assert_eq!(only["capabilityId"], capability);
        host.api.approve(only["id"].as_str().unwrap()).await.ok();
    }
    host.api.job("job").await.ok();
    assert_has(mock.last_request().said_by("tool")[1], "new");
    assert_eq!(fs::read_to_string(home.path("current/b.txt")).unwrap(), "new\n");
    assert_eq!(mock.requests().len(), 2);
}

#[tokio::test]
async fn no_direct_changes_governs_a_module_call_that_was_stored_for_approval_before_it() {
    const HOLD: &str = "[[policy]]\nname = 'p'\nids = ['scratch.*']\ndecision = 'require-approval'";
    let page = include_str!("../../../../docs/workspace.md");
    let policy = page.split("```").find_map(|fence| fence.strip_prefix("toml\n")).unwrap();
    let mock = Mock::start().await;
    let home = Home::using(&mock, HOLD);
    let host = home.serve(&GATEWAY).await;
    // It is slow to load, so the second host must wait for it before it takes a decision.
    let slowly = "async apply(ctx) { await new Promise((done) => setTimeout(done, 300));";
    let source = module("input.n * 2").replace("apply(ctx) {", slowly);
    host.api.call("cordis.define", json!({ "name": "mine", "source": source })).await.ok();
    let hold = async |n| host.api.call("cordis.invoke", invoke(json!({ "n": n }))).await.held();
    assert_has(&host.api.approve(&hold(21).await).await.text, r#""value":42"#);
    let direct = hold(1).await;
    let models = asked(&mock, &host, "s", "cordis_invoke", invoke(json!({ "n": 2 }))).await;
    host.stop().await;

    let file = fs::read_to_string(home.path(".config/harness/harness.toml")).unwrap();
    home.configure(&format!("{policy}{file}"));
    let host = home.serve(&GATEWAY).await;
    let outcome = host.api.approve(&direct).await.ok()["outcome"].take();
    assert_eq!(outcome["error"]["code"], "CAPABILITY_NOT_FOUND");
    assert_eq!(approve(&host, &models).await["data"]["value"], 4);
    for (id, input) in [("cordis.invoke", invoke(json!({}))), ("scratch.mine.go", json!({}))] {
        assert_eq!(host.api.call(id, input).await.status, 404, "{id}");
    }
}

#[tokio::test]
async fn the_hosts_own_files_are_unreadable_even_inside_the_workspace() {
    let home = Home::new().without("HARNESS_TOKEN");
    for path in [".config/harness/harness.toml", "named.toml", ".local/state/harness/token", ".env"]
    {
        home.write(path, "# SECRET\n");
    }
    home.write("state/token", TOKEN);
    let own = ["--state", "../state", "--config", "../named.toml", "--database", "sqlite:../a.db"];
    let host = home.serve(&[&own[..], &["--workspace", "..", "--gateway"]].concat()).await;
    host.api.call("cordis.define", define("ctx.readText(input.path)")).await.ok();

    for path in [
        ".config/harness/harness.toml",
        ".local/state/harness/token",
        "named.toml",
        "state/token",
        "a.db",
        "a.db-wal",
        ".env",
    ] {
        assert!(home.path(path).exists(), "{path}");
        let input = json!({ "path": path });
        assert_has(&host.api.call("files.read", input.clone()).await.text, "FORBIDDEN");
        let by_module = host.api.call("cordis.invoke", invoke(input)).await.text;
        assert!(
            by_module.contains("never read") || by_module.contains("not permitted"),
            "{by_module}"
        );
    }
    let search = json!({ "query": format!("SECRET|{TOKEN}"), "regex": true });
    assert_eq!(host.api.call("files.search", search).await.ok()["data"]["matches"], json!([]));
}

#[tokio::test]
async fn a_command_does_not_get_the_key_of_the_maker_in_use() {
    let home = Home::new().with("OPENAI_API_KEY", "SECRET").with("GEMINI_API_KEY", "unused");
    home.configure("[[token]]\nenv = 'ADA'\nactor = { id = 'ada', roles = ['chat', 'workspace'] }");
    let home = home.with("ADA", "adas");
    let host = home.serve(&["--workspace", ".", "--model", "openai/large"]).await;
    let ran = host.api.with_token("adas").call("shell.run", json!({ "command": "env" })).await;
    assert_has(&ran.text, "GEMINI_API_KEY=unused");
    assert!(!ran.text.contains("SECRET"), "{ran:?}");
}

#[tokio::test]
async fn a_command_gets_the_environment_without_the_hosts_keys() {
    let home = Home::new().with("FILE_KEY", "SECRET").with("FLAG_KEY", "SECRET");
    let home = home.with("DEEPSEEK_API_KEY", "SECRET").with("ADA", "SECRET").with("TZ", "UTC");
    let mock = Mock::start().await;
    home.configure(&format!(
        "[[provider]]\nname = 'p'\nbase_url = '{}'\nmodels = ['m']\napi_key_env = 'FILE_KEY'
        [[token]]\nenv = 'ADA'\nactor = {{ id = 'ada', roles = ['chat', 'workspace'] }}",
        mock.url()
    ));
    let host = home.serve(&["--workspace", ".", "--api-key-env", "FLAG_KEY"]).await;
    let ran = host.api.with_token("SECRET").call("shell.run", json!({ "command": "env" })).await;
    assert_has(&ran.text, "TZ=UTC");
    assert!(!ran.text.contains("SECRET") && !ran.text.contains(TOKEN), "{ran:?}");
}

#[tokio::test]
async fn the_model_is_told_which_shell_there_is() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    let empty = home.path("current").display().to_string();
    for (path, told, shell) in [("", "a bash command", "bash"), (&empty, "no bash", "/bin/sh")] {
        let host = home.with("PATH", path).serve(&["--workspace", "."]).await;
        host.api.invoke(told, told, "hello").await.answer();
        assert_has(&mock.last_request().body["tools"].to_string(), told);
        let ran = host.api.call("shell.run", json!({ "command": "printf $0" })).await.ok();
        assert_eq!(ran["data"]["stdout"], shell);
    }
}

#[tokio::test]
async fn a_command_shows_no_credential_from_the_users_own_git_settings() {
    let home = Home::new();
    home.write(".git-credentials", "https://ada:SECRET-1234@example.test\n");
    let host = home.serve(&["--workspace", "."]).await;
    let command = "echo url=https://example.test | git -c credential.helper=store credential fill";
    let ran = host.api.call("shell.run", json!({ "command": command })).await;
    assert_has(&ran.text, r"username=ada\npassword=[redacted]\n");
}

#[tokio::test]
async fn a_token_without_the_role_gets_no_tool_and_no_instructions() {
    let mock = Mock::start().await;
    let home = Home::using(
        &mock,
        "[[token]]\nenv = 'ADA'\nactor = { id = 'ada', roles = ['chat', 'admin'] }",
    );
    home.write("current/AGENTS.md", "Use tabs.");
    let host = home.with("ADA", "ada").serve(&GATEWAY).await;
    let ada = host.api.with_token("ada");
    ada.invoke("s", "i", "hello").await.answer();

    let seen = mock.last_request().body.to_string() + &ada.get("/api/v1/capabilities").await.text;
    for part in ["Use tabs", "files_", "shell_", "cordis_"] {
        assert!(!seen.contains(part), "{part} in {seen}");
    }
}

#[tokio::test]
async fn the_manuals_policy_closes_the_direct_way_to_the_shell() {
    let page = include_str!("../../../../docs/workspace.md");
    let home = Home::new();
    home.configure(page.split("```").find_map(|block| block.strip_prefix("toml")).unwrap());
    let host = home.serve(&GATEWAY).await;
    for id in ["files.edit", "files.write", "shell.run", "cordis.define", "cordis.invoke"] {
        assert_has(&host.api.call(id, json!({})).await.text, "CAPABILITY_NOT_FOUND");
    }
}

#[tokio::test]
async fn continue_takes_up_the_last_conversation_of_its_own_workspace() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    home.write("other/file", "");
    home.run(&["run", "-c", "no"]).await.assert_fails_saying(&["no conversation to continue"]);
    for (said, workspace) in [("older", "."), ("here", "."), ("there", "../other")] {
        home.run(&["run", said, "--workspace", workspace]).await.ok();
    }
    for (first, workspace) in [("here", "../current"), ("there", "../other/")] {
        let finished = home.run(&["run", "more", "--continue", "--workspace", workspace]).await;
        assert_has(&finished.stderr, &format!("continuing from: {first}"));
        assert_eq!(mock.last_request().said_by("user"), [first, "more"]);
    }
}

#[tokio::test]
async fn a_catalog_in_the_workspace_cannot_be_written() {
    let (mock, flags) = (Mock::start().await, ["--workspace", ".", "--plugins", "plugins"]);
    let home = Home::using(&mock, "");
    fs::create_dir_all(home.path("current/plugins")).unwrap();
    let host = home.serve(&flags).await;
    let write = json!({ "path": "plugins/mine/plugin.toml", "content": "" });
    mock.script([Answer::call("files_write", write)]);
    assert_has(&host.api.invoke("i", "s", "go").await.answer(), "FORBIDDEN");
}

#[tokio::test]
async fn the_terminal_warns_of_a_module_or_a_list_that_is_broken() {
    let home = Home::new();
    let entries =
        "- { id: bad, name: ./plugins/bad.mjs }\n- { id: good, name: ./plugins/good.mjs }";
    home.write("current/.harness/cordis.yaml", entries);
    home.write("current/.harness/plugins/bad.mjs", "\nfoo(");
    home.write("current/.harness/plugins/good.mjs", module("1"));
    home.write("current/.harness/scratch/cordis.yaml", "- [");
    let finished = home.run(&[&["run", "hello"], &GATEWAY[..]].concat()).await;
    finished.ok();
    assert_has(&finished.stderr, "warning: bad: plugins/bad.mjs, line 2");
    assert_has(&finished.stderr, "warning: scratch: cordis.yaml");
    finished.assert_never_shows("good");
}
