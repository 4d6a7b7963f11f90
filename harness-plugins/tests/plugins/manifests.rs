use harness_plugins::{Diagnostic, Error, PluginInfo, PluginState};

use crate::support::{Site, manifest};

async fn install(text: &str) -> Result<PluginInfo, Diagnostic> {
    let site = Site::new();
    let host = site.start().await;
    site.write("a/plugin.toml", text);
    match host.manager.install(site.path("a")).await {
        Ok(operation) => Ok(operation.plugin.unwrap()),
        Err(Error::Invalid(diagnostic)) => Err(diagnostic),
        Err(other) => panic!("{other}"),
    }
}

async fn assert_refused(text: &str, line: usize, words: &str) {
    let fault = install(text).await.unwrap_err();
    let place = (fault.code, fault.file.as_deref(), fault.line);
    assert_eq!(place, ("MANIFEST_INVALID", Some("plugin.toml"), Some(line)), "{text}\n{fault}");
    assert!(fault.message.contains(words), "{text}\n{fault}");
}

#[tokio::test]
async fn a_typo_in_any_table_is_refused_with_its_line() {
    for table in ["client", "protocol", "activation", "tools", "tools.override.x", "permissions"] {
        assert_refused(&manifest("a", 1, &format!("[{table}]\ntypo = 1")), 10, "typo").await;
    }
    assert_refused(&manifest("a", 1, "[typo]"), 9, "typo").await;
    assert_refused(&manifest("a", 1, "").replace("native", "typo"), 6, "typo").await;
    assert_refused(&manifest("a", 1, "").replace("runtime_api", "typo"), 4, "typo").await;
}

#[tokio::test]
async fn each_rule_is_enforced_at_its_line() {
    let native = "native = \"probe\"";
    for (good, bad, line, words) in [
        ("runtime_api = \"1\"", "runtime_api = \"2\"", 4, "`1`"),
        ("version = \"1.0.0\"", "", 1, "version"),
        (native, "", 5, "exactly one"),
        (native, "native = 'a'\nscript = 'a.mjs'", 5, "exactly one"),
        (native, "command = []", 5, "empty"),
        (native, "native = 'a'\ncwd = '/srv'", 5, "only for a `command`"),
        (native, "script = '../a.mjs'", 6, "inside"),
        (native, "script = '/a.mjs'", 6, "inside"),
        (native, "script = 'lib\\a.mjs'", 6, "inside"),
        (native, "native = 'a'\nfiles = ['lib/../../*']", 7, "inside"),
        (native, "native = 'a'\nfiles = ['[']", 7, "glob"),
    ] {
        assert_refused(&manifest("a", 1, "").replace(good, bad), line, words).await;
    }
    for (rest, words) in [
        ("[tools]\nprefix = 'a.b'", "prefix"),
        ("[tools]\nexpose = ['everyone']", "everyone"),
        ("[activation]\nbackend = 'maybe'", "maybe"),
        ("[client]\nplatform = 'ios'\nbundle = 'a.js'", "ios"),
        ("[permissions]\nhooks = 'yes'", "boolean"),
    ] {
        assert_refused(&manifest("a", 1, rest), 10, words).await;
    }
}

#[tokio::test]
async fn an_id_is_two_or_more_lower_case_words() {
    let with_id = |id: &str| manifest("a", 1, "").replace("test.a", id);
    for id in ["", "one", "A.b", "1.a", "a..b", "a.b-", "a_b.c", "a.é", &"a.b".repeat(43)] {
        assert_refused(&with_id(id), 2, "an id is").await;
    }
    for id in ["a-b", "com.example.my-notes2"] {
        assert_eq!(install(&with_id(id)).await.unwrap().plugin_id, id);
    }
}

#[tokio::test]
async fn a_plugin_needs_a_half() {
    let text = manifest("a", 1, "").replace("[backend]\nnative = \"probe\"", "");
    assert!(install(&text).await.unwrap_err().message.contains("a [backend], a [client] or both"));
}

#[tokio::test]
async fn crlf_and_a_byte_order_mark_are_read_and_shift_no_line() {
    let windows = |rest| format!("\u{feff}{}", manifest("a", 1, rest).replace('\n', "\r\n"));
    assert_eq!(install(&windows("")).await.unwrap().plugin_id, "test.a");
    assert_refused(&windows("[tools]\ntypo = 1"), 10, "typo").await;
}

#[tokio::test]
async fn a_backend_that_this_host_lacks_parses_and_fails_to_load() {
    let site = Site::new();
    site.write("a/plugin.toml", manifest("a", 1, "").replace("probe", "absent"));
    let host = site.start().await;
    assert_eq!(host.state("a"), Some(PluginState::Failed));
    assert_eq!(host.fault("a"), Some("BACKEND_UNAVAILABLE"));
}

#[tokio::test]
async fn an_id_may_have_128_bytes() {
    let of_size = |size: usize| manifest("a", 1, "").replace("test", &"t".repeat(size - 2));
    assert_eq!(install(&of_size(128)).await.unwrap().plugin_id.len(), 128);
    assert_refused(&of_size(129), 2, "128 bytes").await;
}
