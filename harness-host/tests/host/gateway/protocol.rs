//! What a client is told, and what it never is.

use serde_json::json;

use super::server::{Server, module, running};
use crate::binary::support::{Home, TOKEN, assert_has};

#[tokio::test]
async fn each_failure_has_its_code() {
    let home = Home::new();
    home.configure(
        "[[policy]]\nname = 'no'\nids = ['scratch.denied.*']\ndecision = 'deny'\nreason = 'No.'\n\
         [[policy]]\nname = 'ask'\nids = ['scratch.asked.*']\ndecision = 'require-approval'\nreason = 'Ask.'",
    );
    let mut server = Server::start(&home, &["--allow-run", "own=true"]).await;
    for name in ["a", "denied", "asked", "stopped"] {
        server.define(name, &module("state.fail = () => null.x")).await;
    }
    server.call("stop", json!({ "scope": "scratch", "name": "stopped" })).await;
    let with = |key: &str, value| {
        let mut input = running("a", "await new Promise(() => {})");
        input[key] = value;
        input
    };
    let defining =
        |name: &str, source: &str| json!({ "scope": "project", "name": name, "source": source });
    for (tool, input, code, part) in [
        ("invoke", running("absent", ""), "package_not_found", "absent"),
        ("invoke", running("stopped", ""), "package_not_running", "cordis_run"),
        ("invoke", with("tool", json!("absent")), "tool_not_found", "cordis_list_tools"),
        ("invoke", with("arguments", json!({})), "invalid_arguments", "code"),
        ("invoke", with("timeout_ms", json!(300_001)), "invalid_arguments", "timeout_ms"),
        ("invoke", with("catalog_version", json!(1)), "stale_catalog", "list the tools"),
        ("invoke", with("timeout_ms", json!(20)), "invoke_timeout", "20ms"),
        ("invoke", running("a", "state.fail()"), "runtime_error", "plugins/a.mjs, line 2"),
        ("invoke", running("denied", ""), "POLICY_DENIED", "No."),
        ("invoke", running("asked", ""), "APPROVAL_PENDING", "approvalId"),
        ("define", defining("b", "\n("), "invalid_module_source", r#""line":2"#),
        ("define", defining("b", &module("null.x")), "activation_failed", r#""line":2"#),
        ("define", defining("own", &module("")), "FORBIDDEN", "only a person"),
    ] {
        let error = server.call(tool, input).await["error"].take();
        assert_eq!(error["code"], code, "{error}");
        assert_has(&error.to_string(), part);
    }
    for (file, code) in
        [("cordis.yaml", "invalid_cordis_config"), ("cordis.yaml/a", "scope_unavailable")]
    {
        home.write(format!("current/.harness/{file}"), "a: b");
        assert_eq!(server.call("define", defining("b", &module(""))).await["error"]["code"], code);
        std::fs::remove_file(home.path(&format!("current/.harness/{file}"))).unwrap();
    }
}

#[tokio::test]
async fn a_module_that_prints_or_loops_harms_neither_the_stream_nor_another() {
    let home = Home::new().with("HARNESS_LOG", "debug");
    let mut server = Server::start(&home, &["--allow-run", "sh"]).await;
    let noise =
        "console.log('noise'); console.error('noise'); await ctx.exec('sh', ['-c', 'echo noise'])";
    server.define("calm", &module("state.count = 0")).await;
    server.define("wild", &module(noise)).await;
    assert_eq!(server.invoke(running("calm", "return ++state.count")).await["value"], 1);

    assert_eq!(server.invoke(running("wild", "for (;;);")).await["error"]["code"], "runtime_error");
    assert_eq!(server.invoke(running("wild", "return 1")).await["value"], 1);
    let looping = json!({ "name": "calm", "source": module("for (;;);") });
    assert_eq!(server.call("define", looping).await["error"]["code"], "activation_failed");
    assert_eq!(server.invoke(running("calm", "return ++state.count")).await["value"], 2);

    let finished = server.process.finish().await;
    assert!(!finished.ok().contains("noise"), "{finished:?}");
    assert_has(&finished.stderr, "noise");
}

#[tokio::test]
async fn the_hosts_secrets_are_out_of_reach_even_inside_the_workspace() {
    let home = Home::new();
    home.write(".local/state/harness/token", TOKEN);
    home.configure(&format!("# {TOKEN}"));
    home.write(".env", TOKEN);
    let mut server =
        Server::of(home.spawn(&["mcp", "--workspace", "..", "--allow-run", "env"])).await;
    server.define("a", &module("")).await;
    for code in [
        "ctx.readText('.local/state/harness/token')",
        "ctx.readText('.config/harness/harness.toml')",
        "ctx.readText('.env')",
        "ctx.env('HARNESS_TOKEN')",
    ] {
        let answer = server.invoke(running("a", &format!("return {code}"))).await;
        assert_eq!(answer["error"]["code"], "runtime_error", "{answer}");
    }
    for code in ["return ctx.search('operators')", "return ctx.exec('env')"] {
        assert!(server.invoke(running("a", code)).await["value"].is_object());
    }
    server.process.finish().await.assert_never_shows(TOKEN);
}

#[tokio::test]
async fn a_flag_that_cannot_work_stops_the_start() {
    let home = Home::new();
    for (flags, part) in [
        (["--plugins", "."], "the tool list is fixed"),
        (["--allow-write", "/tmp"], "--allow-write /tmp"),
        (["--scratch-dir", "."], "scratch folder"),
    ] {
        let args = [&["mcp", "--workspace", "."], &flags[..]].concat();
        home.run(&args).await.assert_fails_saying(&[part]);
    }
}
