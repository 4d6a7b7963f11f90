//! Each limit of the gateway, at its figure and just past it.

use serde_json::json;

use super::support::*;

#[tokio::test]
async fn a_name_may_have_64_characters_in_a_call_or_in_the_list() {
    let (repo, longest) = (Repo::new(), "n".repeat(64));
    let host = repo.start().await;
    host.define(&longest, &version(1)).await.unwrap();
    assert_eq!(host.version(&longest).await, Some(1));

    let too_long = longest + "n";
    let input = json!({ "name": too_long, "source": version(1) });
    let refusal = host.request("cordis.define", input).await.into_result().unwrap_err();
    assert_has(&refusal.details[0]["message"], "{0,63}");
    repo.write(LIST, entry(&too_long));
    let listed = host.call("list", json!({})).await.unwrap();
    assert_has(&listed["packages"][0]["diagnostic"]["message"], "up to 64");
}

#[tokio::test]
async fn a_module_may_have_two_mebibytes() {
    let repo = Repo::new();
    let host = repo.start().await;
    let largest = version(1) + &" ".repeat((2 << 20) - version(1).len());
    host.define("a", &largest).await.unwrap();
    assert_fails(
        host.define("a", &(largest + " ")).await,
        "invalid_module_source",
        "2097152 bytes",
    );
    assert_eq!(host.version("a").await, Some(1));
}

#[tokio::test]
async fn a_scope_may_have_256_packages() {
    let repo = Repo::new();
    let stopped = |number| entry(&format!("p{number}")) + "  disabled: true\n";
    repo.write(LIST, String::from_iter((0..255).map(stopped)));
    let host = repo.start().await;
    host.define("last", &version(1)).await.unwrap();
    let full = repo.files();
    assert_fails(host.define("more", &version(1)).await, "invalid_cordis_config", "256 packages");
    assert_eq!(repo.files(), full);
    host.define("last", &version(2)).await.unwrap();
    host.define("scratch.more", &version(1)).await.unwrap();

    repo.write(LIST, repo.read(LIST) + &stopped(255));
    let listed = host.call("list", json!({})).await.unwrap();
    assert_has(&listed["diagnostics"].to_string().into(), "256 packages");
    assert_eq!(host.version("last").await, Some(2));
}

#[tokio::test]
async fn a_call_may_ask_for_five_minutes() {
    let repo = Repo::new();
    let host = repo.start().await;
    host.define("a", &version(1)).await.unwrap();
    let within =
        |ms| json!({ "scope": "project", "package": "a", "tool": "run", "timeout_ms": ms });
    host.call("invoke", within(300_000)).await.unwrap();
    let refusal = host.request("cordis.invoke", within(300_001)).await.into_result().unwrap_err();
    assert_has(&refusal.details[0]["message"], "300000");
}

#[tokio::test]
async fn by_default_a_call_has_30_seconds() {
    let repo = Repo::new();
    let host = repo.start().await;
    host.define("a", &version(1)).await.unwrap();
    let clock = crate::support::StoppedClock::new();
    let waiting = "return new Promise((it) => (state.release = it))";
    let answer_after = async |millis| {
        while host.run("a", "return !state.release").await.unwrap() == true {}
        clock.advance(std::time::Duration::from_millis(millis)).await;
        host.run("a", "state.release(); delete state.release").await.unwrap();
    };
    tokio::join!(host.run("a", waiting), answer_after(29_990)).0.unwrap();
    assert_fails(tokio::join!(host.run("a", waiting), answer_after(30_010)).0, "TIMEOUT", "30s");
}
