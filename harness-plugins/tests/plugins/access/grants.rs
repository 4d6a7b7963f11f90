use harness_plugins::{Override, Plugins};
use serde_json::json;

use super::support::Place;

#[tokio::test]
async fn nothing_is_granted_by_default_and_each_refusal_names_the_key() {
    let place = Place::with(&[("a.txt", "a")]);
    let script = place.script("").await;
    for (code, value, key) in [
        ("ctx.readText('a.txt')", "a.txt", "read"),
        ("ctx.list()", ".", "read"),
        ("ctx.search('a')", ".", "read"),
        ("ctx.writeText('a.txt', '')", "a.txt", "write"),
        ("ctx.exec('true')", "true", "run"),
        ("ctx.net.lookup('127.0.0.1')", "127.0.0.1", "net"),
        ("ctx.env('PATH')", "PATH", "env"),
    ] {
        script.fails(code, "PERMISSION_DENIED").await;
        script.fails(code, &format!("add {value:?} to `{key}` under [permissions]")).await;
    }
}

#[tokio::test]
async fn only_granted_variables_are_seen() {
    let place = Place::with(&[]);
    let script = place.script("env = ['CARGO_PKG_NAME', 'NEVER_SET']").await;
    assert_eq!(script.get("ctx.env('CARGO_PKG_NAME')").await, "harness-plugins");
    assert_eq!(script.get("typeof ctx.env('NEVER_SET')").await, "undefined");
    script.fails("ctx.env('constructor')", "PERMISSION_DENIED").await;
}

#[tokio::test]
async fn the_operators_permissions_replace_the_manifests() {
    let place = Place::with(&[("a", "a"), ("b", "b")]);
    let with: Override =
        serde_json::from_value(json!({ "permissions": { "read": ["b"] } })).unwrap();
    let settings = Plugins::new().workspace(place.workspace()).overriding("test.it", with);
    let script = place.load("read = ['a']", settings).await.unwrap();
    assert_eq!(script.get("ctx.readText('b')").await, "b");
    script.cannot_read("a", "PERMISSION_DENIED").await;
}

#[tokio::test]
async fn with_no_workspace_there_are_no_files() {
    let script = Place::with(&[]).load("read = ['.']", Plugins::new()).await.unwrap();
    script.cannot_read("a", "--workspace").await;
    script.fails("ctx.resolveWorkspace('a')", "NO_WORKSPACE").await;
}

#[tokio::test]
async fn a_grant_that_could_never_match_is_refused_with_its_line() {
    let place = Place::with(&[]);
    let hosts = ["https://a.test", "a.test:99999", "a.test:*", "*a.test", "a.*.test", "::1", ":80"];
    for (key, grants) in [
        ("read", &["", "/etc", "../a", "~/a", "src/**"][..]),
        ("write", &["a/../b"]),
        ("net", &hosts),
        ("run", &["*", ""]),
        ("env", &["AWS_*"]),
        ("services", &["*"]),
    ] {
        for grant in grants {
            let refused = place.load(&format!("{key} = [{grant:?}]"), Plugins::new()).await;
            let message = refused.err().expect(grant).to_string();
            assert!(message.contains("line 8") && message.contains(grant), "{message}");
        }
    }
    place.script("net = ['*', '*:443', '*.a.test', 'bücher.test', '[::1]', '[::1]:80']").await;
}

#[tokio::test]
async fn a_date_in_the_config_is_a_string() {
    let place = Place::with(&[]);
    let manifest = "[plugin]\nid = 'test.it'\nversion = '1'\nruntime_api = '1'\n\
        [backend]\nnative = 'it'\n[config]\nday = 2024-02-29\nmore.times = [07:30:00]";
    place.write("plugin.toml", manifest);
    let settings = Plugins::new().native("it", |plugin| async move {
        let expected = json!({ "day": "2024-02-29", "more": { "times": ["07:30:00"] } });
        assert_eq!(*plugin.config(), expected);
        Ok(())
    });
    let builder = harness_plugins::testing::TestPlugin::builder(place.path(""));
    builder.settings(settings).start().await.unwrap();
}
