//! `harness.toml`, and where files are looked for.

use std::fs;

use serde_json::json;

use super::support::{Answer, Home, Mock, Point, assert_has};

const DOCS: &str = include_str!("../../../../docs/configuration.md");

fn documented_example() -> &'static str {
    DOCS.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0
}

#[tokio::test]
async fn the_documented_example_starts_a_host_however_an_editor_saved_it() {
    let mock = Mock::start().await;
    let home = Home::new().with("DEEPSEEK_API_KEY", "key").with("ALICE_TOKEN", "alices");
    home.configure(documented_example());
    let models = home.serve(&[]).await.api.with_token("alices").models().await;
    assert_eq!(models, ["deepseek/deepseek-flash", "deepseek/deepseek-v4-pro", "local/qwen3"]);

    home.configure(&format!("\u{feff}{}", documented_example().replace('\n', "\r\n")));
    let host = home.serve(&["--base-url", mock.url()]).await;
    host.api.with_token("alices").invoke("s", "1", "hello").await.ok();
    assert_eq!(mock.last_request().said_by("system"), ["You answer questions about our shop."]);
}

/// The refusal of an unknown key lists the known ones.
#[tokio::test]
async fn every_key_is_documented() {
    let home = Home::new();
    for table in [
        "[[provider]]",
        "[agent]",
        "[[token]]",
        "[[policy]]",
        "[approval.a]",
        "[plugins]",
        "[plugin.a]",
        "[retention]",
        "[server]",
        "[limits]",
    ] {
        home.configure(&format!("{table}\nunknown = 1"));
        let refusal = home.fail_to_serve(&[]).await.stderr;
        let (_, known) = refusal.split_once("expected").unwrap();
        for key in known.split('`').skip(1).step_by(2) {
            assert_has(DOCS, &format!("| `{key}` |"));
        }
    }
}

#[tokio::test]
async fn a_fault_is_reported_with_its_line_before_any_state_is_made() {
    let home = Home::new();
    for (toml, line, fault) in [
        ("[agent]\n\nmax_step = 3", 3, "`max_step`, expected one of `system_prompt`, `max_steps`"),
        ("# mine\n[agnet]", 2, "`agnet`"),
        ("[[provider]]\nname = 'p'\nbase-url = 'x'", 3, "`base-url`"),
        ("\n[[provider]]\nname = 'p'\nmodels = ['m']", 2, "missing field `base_url`"),
        ("[[token]]\nenv = 'T'\nactor = { id = 'a', role = ['chat'] }", 3, "`role`"),
        ("[[provider]]\nname = ''", 2, "empty"),
        ("[[provider]]\nname = 'p/q'", 2, "`/`"),
        ("[[provider]]\nmodels = ['a', 'a']", 2, "repeated"),
        ("[[provider]]\nbase_url = 'no-scheme'", 2, "https://"),
        ("[agent]\nmax_steps = 0", 2, "nonzero"),
        ("[agent]\nlease_seconds = 0.01", 2, "from 0.1"),
        ("[limits]\nhead_seconds = nan", 2, "seconds"),
        ("[limits]\njson_depth = 129", 2, "1 to 128"),
        ("[server]\npublic_url = 'agent.example'", 2, "https://"),
        ("[agent]\nsystem_prompt = 'open", 2, "string"),
    ] {
        home.configure(toml);
        let place = format!("harness.toml, line {line}: ");
        home.fail_to_serve(&[]).await.assert_fails_saying(&[&place, fault]);
    }
    assert!(!home.state("").exists());
}

#[tokio::test]
async fn a_secret_in_the_wrong_place_is_not_echoed() {
    let home = Home::new();
    for toml in [
        "token = 'sk-s3cret'",
        "token = ['sk-s3cret']",
        "[[provider]]\nheaders = 'Bearer \"sk-s3cret\"'",
        "[[provider]]\napi_key = 'sk-s3cret'",
        "[[provider]]\napi_key_env = sk-s3cret",
        "[[token]]\nenv = 'sk-s3cret'\nactor = { id = 'a' }",
    ] {
        home.configure(toml);
        let failed = home.fail_to_serve(&[]).await;
        failed.assert_fails_saying(&[]);
        failed.assert_never_shows("s3cret");
    }
}

#[tokio::test]
async fn a_provider_needs_a_name_of_its_own_and_a_model() {
    let (mock, home) = (Mock::start().await, Home::new());
    let provider = |name, models| {
        format!("[[provider]]\nname = '{name}'\nbase_url = '{}'\nmodels = {models}\n", mock.url())
    };
    for (toml, fault) in [
        (provider("p", "['a']") + &provider("p", "['b']"), "same name"),
        (provider("p", "[]"), "no model"),
    ] {
        home.configure(&toml);
        home.fail_to_serve(&[]).await.assert_fails_saying(&["provider `p`", fault]);
    }
}

#[tokio::test]
async fn limits_from_the_file_are_enforced_by_name() {
    let mock = Mock::start().await;
    let limits = "[limits]\nqueued_turns = 0\njson_depth = 3\ntool_result_bytes = 20
        provider_event_bytes = 500";
    let host = Home::using(&mock, &format!("agent.max_steps = 2\n{limits}")).serve(&[]).await;
    let api = &host.api;

    mock.script([(); 2].map(|()| Answer::call("now", json!({}))));
    api.invoke("a", "1", "loop").await.assert_error(422, "max_steps");
    api.invoke("b", "2", &"x".repeat(500)).await.assert_error(502, "provider_event_bytes");
    let echo = async |input| api.post("/api/v1/capabilities/echo", json!({ "input": input })).await;
    echo(json!([[[1]]])).await.assert_error(400, "json_depth");
    echo(json!({ "text": "x".repeat(20) })).await.assert_error(500, "tool_result_bytes");

    let hold = mock.hold_next(Point::BeforeHead);
    drop(api.begin("c", "3", "hello"));
    hold.reached().await;
    api.invoke("c", "4", "hello").await.assert_error(429, "queued_turns");
}

#[tokio::test]
async fn the_current_folder_is_neither_read_nor_written_unless_a_flag_names_it() {
    let (mock, home) = (Mock::start().await, Home::new());
    let toml = format!("[[provider]]\nname = 'p'\nbase_url = '{}'\nmodels = ['m']", mock.url());
    for name in ["harness.toml", "harness/harness.toml", ".config/harness/harness.toml"] {
        home.write(format!("current/{name}"), &toml);
    }
    home.write("current/.env", "DEEPSEEK_API_KEY=from-the-folder");
    let entries = |folder| fs::read_dir(home.path(folder)).unwrap().count();

    let relative = home.with("XDG_CONFIG_HOME", ".").with("XDG_STATE_HOME", ".");
    for home in [&home, &relative] {
        assert_eq!(home.serve(&[]).await.api.models().await, ["offline/offline"]);
    }
    assert_eq!((entries("current"), entries("current/harness")), (4, 1));
    assert_eq!(home.serve(&["--config", "harness.toml"]).await.api.models().await, ["p/m"]);
    let missing = home.fail_to_serve(&["--config", "missing.toml"]).await;
    missing.assert_fails_saying(&["cannot read missing.toml"]);
}

#[tokio::test]
async fn state_goes_where_the_flags_and_the_environment_say() {
    let home = Home::new().without("HARNESS_TOKEN");
    home.run(&["run", "hello", "--database", "memory"]).await.ok();
    home.run(&["run", "hello", "--database", "sqlite:own.db"]).await.ok();
    let elsewhere = home.with("XDG_STATE_HOME", home.path("xdg").to_str().unwrap());
    elsewhere.run(&["run", "hello"]).await.ok();
    let host = home.serve(&["--state", "named"]).await;
    host.client(&["invoke", "hello", "--state", "named"]).await.ok();

    for made in ["current/own.db", "xdg/harness/harness.db", "current/named/harness.db"] {
        assert!(home.path(made).exists(), "{made}");
    }
    assert!(!home.state("").exists());
    let refused = home.fail_to_serve(&["--database", "other://user:s3cret@db/app"]).await;
    refused.assert_fails_saying(&["sqlite:PATH"]);
    refused.assert_never_shows("s3cret");
}

#[tokio::test]
async fn a_setting_may_be_at_either_end_of_its_range_and_not_beyond() {
    let home = Home::new();
    let policy = "[[policy]]\nname = 'p'\ndecision = 'require-approval'\n";
    let expiry = format!("{policy}approval.expires_seconds");
    let ranges = [
        ("limits.json_depth", 1.0, 128.0, 1.0),
        ("limits.head_seconds", 0.001, 86_400.0, 0.0001),
        ("limits.body_seconds", 0.001, 86_400.0, 0.0001),
        ("limits.script_slice_seconds", 0.01, 3600.0, 0.0001),
        ("limits.script_load_seconds", 0.1, 86_400.0, 0.0001),
        ("limits.bridge_call_seconds", 0.1, 86_400.0, 0.0001),
        ("limits.bridge_page_seconds", 0.1, 86_400.0, 0.0001),
        ("agent.lease_seconds", 0.1, 86_400.0, 0.0001),
        ("agent.shutdown_grace_seconds", 0.0, 86_400.0, 0.0001),
        (&*expiry, 0.001, 366.0 * 86_400.0, 0.0001),
    ];
    let (mut lowest, mut highest) = (String::new(), String::new());
    for (key, least, most, step) in ranges {
        for beyond in [least - step, most + step] {
            home.configure(&format!("{key} = {beyond}"));
            home.fail_to_serve(&[])
                .await
                .assert_fails_saying(&[&format!("from {least} to {most}")]);
        }
        lowest += &format!("{key} = {least}\n");
        highest += &format!("{key} = {most}\n");
    }
    for toml in [lowest, highest] {
        home.configure(&toml);
        home.run(&["run", "hello", "--database", "memory"]).await.ok();
    }
}
