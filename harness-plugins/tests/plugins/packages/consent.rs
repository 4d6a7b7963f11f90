//! What a package must be given the operator's word for.

use harness_plugins::{Change, Consent, Error, Outcome};

use super::support::*;

const SCRIPT: &str = "script = 'main.mjs'\n";
const SERVER: &str = "command = ['server']\n";

/// `rest` goes on from inside `[backend]`.
fn package(author: &Author, rest: &str) -> Vec<u8> {
    let start = "[plugin]\nid = 'test.a'\nversion = '1.0.0'\nruntime_api = '1'\n[backend]\n";
    author.pack(&format!("{start}{rest}"))
}

async fn asked(host: &Host, package: Vec<u8>) -> Vec<String> {
    match offer(host, package, Consent::NothingMore).await {
        Err(Error::NeedsConsent { asked, .. }) => asked,
        outcome => outcome.map(|_| Vec::new()).unwrap(),
    }
}

/// Checks that `new` is refused with one phrase for each of `parts` until it is accepted, and that
/// it is not asked about again. The plugin is disabled, so no backend has to work.
async fn check(old: &str, new: &str, parts: &[&str]) {
    let (_site, author, host) = start().await;
    install(&host, package(&author, SCRIPT)).await;
    host.change("a", Change::Disable).await;
    install(&host, package(&author, old)).await;
    let before = host.info("a");

    let list = asked(&host, package(&author, new)).await;
    let fits = list.iter().zip(parts).all(|(phrase, part)| phrase.contains(part));
    assert!(fits && list.len() == parts.len(), "{new}: {list:?}");
    if !parts.is_empty() {
        assert_eq!(host.info("a"), before);
        install(&host, package(&author, new)).await;
    }
    assert_ne!(host.info("a").revision, before.revision);
    assert_eq!(asked(&host, package(&author, &format!("{new}\n# Later."))).await, [""; 0]);
}

#[tokio::test]
async fn each_new_permission_is_asked_for_and_one_that_goes_is_not() {
    for key in ["read", "write", "run", "net", "env", "call", "services"] {
        let with = |list| format!("{SCRIPT}[permissions]\n{key} = {list}");
        check(&with("['old']"), &with("['new', 'old']"), &[&format!("{key} \"new\"")]).await;
        check(&with("['new', 'old']"), &with("['old']"), &[]).await;
    }
    let both = format!("{SCRIPT}[permissions]\nhooks = true\nread = ['.']");
    check(SCRIPT, &both, &["read \".\"", "hooks"]).await;
}

#[tokio::test]
async fn code_that_runs_outside_the_sandbox_is_asked_for() {
    check(SCRIPT, SERVER, &["the command [\"server\"]"]).await;
    check(SERVER, "command = ['server', '--all']", &["--all"]).await;
    check(SERVER, &format!("{SERVER}cwd = '/srv'"), &["in \"/srv\""]).await;
    check(SCRIPT, "native = 'probe'", &["native backend \"probe\""]).await;
    check("native = 'probe'", "native = 'other'", &["native backend \"other\""]).await;
    check(SERVER, SCRIPT, &[]).await;

    let client = format!("{SCRIPT}[client]\nbundle = 'main.mjs'\nplatform = 'web'\n");
    check(SCRIPT, &client, &["browser half"]).await;
    check(&client, &format!("{client}roles = ['chat']"), &["\"chat\""]).await;
}

#[tokio::test]
async fn fewer_checks_on_a_servers_tool_are_asked_for_and_more_are_not() {
    let tool = |class| format!("{SERVER}[tools.override.t]\n{class}");
    for (strict, loose, part) in [
        ("", "risk = 'medium'", "the risk `medium` for the tool \"t\""),
        ("risk = 'medium'", "risk = 'low'", "the risk `low`"),
        ("risk = 'critical'", "", "the risk `high`"),
        ("", "sideEffect = 'read'", "the side effect `read`"),
        ("", "idempotent = true", "run again"),
        ("", "expose = ['agent', 'direct']", "the surface `direct`"),
        ("tags = ['money']", "", "lose the tag \"money\""),
    ] {
        check(&tool(strict), &tool(loose), &[part]).await;
        check(&tool(loose), &tool(strict), &[]).await;
    }
    check(&tool("risk = 'critical'"), SERVER, &["the risk `high`"]).await;
    check(SERVER, &format!("{SERVER}[tools]\nexpose = ['mcp']"), &["`mcp` for its tools"]).await;
}

#[tokio::test]
async fn a_new_plugin_has_nothing_and_neither_has_one_that_was_uninstalled() {
    let (site, author, host) = start().await;
    for _ in 0..2 {
        assert_eq!(asked(&host, author.release(1, "")).await, ["the native backend \"probe\""]);
        assert!(host.find("a").is_none() && site.controls.contexts.lock().is_empty());
        install(&host, author.release(1, "")).await;
        host.change("a", Change::Uninstall).await;
        site.controls.contexts.lock().clear();
    }
    let harmless = offer(&host, package(&author, SCRIPT), Consent::NothingMore).await;
    assert_eq!(harmless.unwrap(), Outcome::Succeeded);
}

#[tokio::test]
async fn consent_to_an_update_that_failed_is_not_kept() {
    let (_site, author, host) = start().await;
    install(&host, author.release(1, "")).await;
    let more = "[permissions]\nread = ['.']";
    let broken = author.release(2, &format!("load = 'fails'\n{more}"));
    assert_eq!(offer(&host, broken, Consent::Everything).await.unwrap(), Outcome::Failed);
    assert_eq!(asked(&host, author.release(3, more)).await, ["read \".\""]);
}

#[tokio::test]
async fn another_prefix_is_asked_for_since_policies_go_by_it() {
    check(SCRIPT, &format!("{SCRIPT}[tools]\nprefix = 'b'"), &["the prefix \"b\""]).await;
}

#[tokio::test]
async fn another_authors_code_does_not_inherit_a_plugin_unasked() {
    let ((site, first, host), second) = (start().await, Author::new());
    install(&host, first.release(1, "")).await;
    let host = restart(&site, &[&first, &second], host).await;
    let expected =
        format!("the permissions and storage of `test.a`, which {} signed", first.0.public());
    for version in [1, 2] {
        assert_eq!(asked(&host, second.release(version, "")).await, [expected.as_str()]);
    }
}
