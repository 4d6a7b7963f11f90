use std::collections::HashSet;

use harness_agent::Store;
use harness_plugins::{Change, bridge::ClientState};

use crate::support::{Host, Site, manifest};

/// The plugin `a`, which declares these patterns.
fn site(patterns: &str, files: &[&str], rest: &str) -> Site {
    let (site, declared) = (Site::new(), format!("files = [{patterns}]\n[config]"));
    site.write("a/plugin.toml", manifest("a", 1, rest).replace("[config]", &declared));
    for file in files {
        site.write(&format!("a/{file}"), "abc");
    }
    site
}

async fn revision(site: &Site) -> String {
    site.start().await.info("a").revision
}

fn refusal(site: &Site, host: &Host) -> &'static str {
    assert!(host.manager.plugins().is_empty());
    host.manager.watcher().refused[&site.path("a")].code
}

#[tokio::test]
async fn the_same_declared_bytes_have_the_same_id_anywhere() {
    let one = site("'lib/**'", &["lib/x", "lib/y"], "");
    let other = site("'lib/**'", &["lib/y", "lib/x", "undeclared"], "");
    assert_eq!(revision(&one).await, revision(&other).await);
    assert_eq!(revision(&one).await.len(), 64);
}

#[tokio::test]
async fn any_declared_change_gives_a_new_id() {
    let rest = "[client]\nbundle = 'ui.js'\n[protocol]\nschema = 'api.json'";
    let site = site("'lib/**'", &["lib/x", "ui.js", "api.json"], rest);
    let mut seen = HashSet::from([revision(&site).await]);
    for (file, bytes) in [("lib/x", "y"), ("lib/empty", ""), ("ui.js", "y"), ("api.json", "{}")] {
        site.write(&format!("a/{file}"), bytes);
        assert!(seen.insert(revision(&site).await), "{file}");
    }
    // Path and bytes run together as they did: lib/x + y.
    std::fs::remove_file(site.path("a/lib/x")).unwrap();
    site.write("a/lib/xy", "");
    assert!(seen.insert(revision(&site).await));
    let text = std::fs::read_to_string(site.path("a/plugin.toml")).unwrap();
    site.write("a/plugin.toml", text + "# a comment");
    assert!(seen.insert(revision(&site).await));
}

#[tokio::test]
async fn patterns_select_files() {
    let files = ["x.txt", "y.md", "lib/x.txt", "lib/deep/x.txt"];
    for (pattern, selected) in [
        ("'*.txt'", &["x.txt"][..]),
        ("'./lib/*'", &["lib/x.txt"]),
        ("'lib/**'", &["lib/x.txt", "lib/deep/x.txt"]),
        ("'**/*.txt'", &["x.txt", "lib/x.txt", "lib/deep/x.txt"]),
        ("'*.{md,txt}', 'y.md'", &["x.txt", "y.md"]),
    ] {
        let site = site(pattern, &files, "");
        let _host = site.start().await;
        let has = |file: &&str| site.context("a").file(file).is_some();
        assert_eq!(files.into_iter().filter(has).collect::<Vec<_>>(), selected, "{pattern}");
    }
}

#[tokio::test]
async fn what_is_declared_must_be_there() {
    for (patterns, rest) in [("'*.py'", ""), ("'lib/**'", ""), ("", "[client]\nbundle = 'a.js'")] {
        let site = site(patterns, &[], rest);
        assert_eq!(refusal(&site, &site.start().await), "FILE_UNREADABLE");
    }
}

#[tokio::test]
async fn the_bytes_that_were_read_are_what_runs() {
    let site = site("'x'", &["x"], "");
    let host = site.start().await;
    site.write("a/x", "edited");
    host.change("a", Change::Disable).await;
    host.change("a", Change::Enable).await;
    assert_eq!(site.context("a").file("x"), Some(&b"abc"[..]));
}

#[cfg(unix)]
#[tokio::test]
async fn a_symlink_is_followed_only_within_the_folder() {
    use std::os::unix::fs::symlink;

    for (pattern, target) in [("'link'", "../outside/x"), ("'link/*'", "../outside")] {
        let site = site(pattern, &[], "");
        site.write("outside/x", "private");
        symlink(target, site.path("a/link")).unwrap();
        assert_eq!(refusal(&site, &site.start().await), "FILE_UNREADABLE");
    }
    let site = site("'link'", &["x"], "");
    symlink("x", site.path("a/link")).unwrap();
    let _host = site.start().await;
    assert_eq!(site.context("a").file("link"), Some(&b"abc"[..]));
}

#[tokio::test]
async fn the_size_limit_counts_each_file_once_and_to_the_byte() {
    let site = site("'x', '?'", &["x", "y"], "");
    let size = std::fs::read(site.path("a/plugin.toml")).unwrap().len() + 6;
    let start = |limit| Host::start(site.plugins().max_bytes(limit), Store::memory());
    assert_eq!(start(size).await.version("a").await, Some(1));
    assert_eq!(refusal(&site, &start(size - 1).await), "PLUGIN_TOO_LARGE");
}

#[tokio::test]
async fn a_browser_half_is_published_under_the_plugins_revision() {
    let site = site("", &["ui.js"], "[client]\nbundle = 'ui.js'");
    site.put("b", 1, "");
    let host = site.start().await;
    assert_eq!(host.info("a").client_revision, Some(host.info("a").revision));
    assert_eq!(host.info("b").client_revision, None);
    assert_eq!(host.info("b").client_activation.state, ClientState::NotApplicable);
}

#[tokio::test]
async fn by_default_a_plugin_may_have_32_mebibytes() {
    let site = site("'x'", &[], "");
    site.write("a/x", vec![0; 32 << 20]);
    let refusal = site.start().await.manager.watcher().refused[&site.path("a")].to_string();
    assert!(refusal.contains("over 33554432 bytes (`plugin_bytes`)"), "{refusal}");
}

#[test]
fn patterns_may_search_100_000_names() {
    // Each pattern looks at all 1,000 names again.
    let names = Vec::from_iter((0..1000).map(|number| format!("lib/{number}")));
    let names = Vec::from_iter(names.iter().map(String::as_str).chain(["one/more"]));
    let key = harness_plugins::PrivateKey::generate().unwrap();
    let pack = |more: &str| {
        let site = site(&("'lib/0', ".repeat(100) + more), &names, "");
        harness_plugins::pack(site.path("a"), &key, 1 << 20)
    };
    pack("").unwrap();
    let refusal = pack("'one/*'").unwrap_err();
    assert!(refusal.code == "PLUGIN_TOO_LARGE" && refusal.message.contains("100000 names"));
}
