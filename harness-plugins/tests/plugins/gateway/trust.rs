//! A grant goes only to code that the user has accepted.

use harness_agent::Store;
use harness_plugins::Gateway;
use serde_json::json;

use super::support::*;

const FAILED: &str = "EXECUTION_FAILED";
const WRITE: &str = "await ctx.writeText('out', '')";
const RUN: &str = "await ctx.exec('true')";
const UNTRUSTED: &str = "`harness workspace trust project.a --allow-write out`";

/// It has the package `a`, which nobody has accepted.
fn cloned() -> Repo {
    let repo = Repo::new();
    repo.write(LIST, entry("a"));
    repo.put("a", &version(1));
    repo
}

fn writing(repo: &Repo) -> Gateway {
    repo.gateway().allow_write("out").unwrap()
}

async fn start(gateway: Gateway, store: &Store) -> Host {
    Host(agent_with(gateway).store(store.clone()).start().await.unwrap())
}

#[tokio::test]
async fn a_cloned_module_only_reads_until_it_is_trusted_and_again_once_it_changes() {
    for grant in ["out", "a=out"] {
        let (repo, store) = (cloned(), Store::memory());
        repo.put("a", &module(&format!("{WRITE}.catch(() => {{}})")));
        let host = start(repo.gateway().allow_write(grant).unwrap(), &store).await;
        let risk =
            async || host.call("list_tools", json!({})).await.unwrap()["tools"][0]["risk"].take();
        host.on("reload", "a").await.unwrap();
        assert_fails(host.run("a", WRITE).await, FAILED, UNTRUSTED);
        assert_eq!(
            host.on("inspect", "a").await.unwrap()["withheld"],
            json!(["--allow-write out"])
        );
        assert_eq!((risk().await, repo.path("out").exists()), (json!("low"), false));

        let before = repo.files();
        let trusted = repo.gateway().trust(&store, &["a"]).await.unwrap();
        assert_eq!(trusted[0].grants, ["--allow-write out"]);
        host.run("a", WRITE).await.unwrap();
        assert_eq!(risk().await, "high");
        std::fs::remove_file(repo.path("out")).unwrap();
        assert_eq!(repo.files(), before);

        let accepted = repo.read(".harness/plugins/a.mjs");
        repo.put("a", &version(2));
        assert_fails(host.run("a", WRITE).await, FAILED, UNTRUSTED);
        repo.put("a", &accepted);
        host.run("a", WRITE).await.unwrap();
    }
}

#[tokio::test]
async fn a_define_accepts_its_source_for_the_grants_of_that_gateway_and_in_that_workspace() {
    let (repo, store) = (Repo::new(), Store::memory());
    start(repo.gateway(), &store).await.define("a", &version(1)).await.unwrap();
    let host = start(writing(&repo), &store).await;
    assert_fails(host.run("a", WRITE).await, FAILED, UNTRUSTED);
    host.define("a", &version(1)).await.unwrap();

    let wider = start(writing(&repo).allow_run("true").unwrap(), &store).await;
    wider.run("a", WRITE).await.unwrap();
    assert_fails(wider.run("a", RUN).await, FAILED, "trust project.a --allow-run true`");
    let narrower = start(repo.gateway(), &store).await;
    assert_fails(narrower.run("a", WRITE).await, FAILED, "start Harness with --allow-write");

    let other = cloned();
    assert_fails(start(writing(&other), &store).await.run("a", WRITE).await, FAILED, UNTRUSTED);
}

#[tokio::test]
async fn a_starter_is_accepted_only_as_it_is_shipped() {
    let (repo, (name, shipped)) = (Repo::new(), Gateway::STARTERS[1]);
    repo.git("init");
    repo.write(LIST, entry(name));
    repo.put(name, shipped);
    let host = Host::start(repo.gateway().allow_run("git_worktree=git").unwrap()).await;
    host.invoke(name, "git_snapshot", json!({})).await.unwrap();
    repo.put(name, &format!("{shipped}// Changed."));
    let refused = host.invoke(name, "git_snapshot", json!({})).await;
    assert_fails(refused, FAILED, "harness workspace trust project.git_worktree --allow-run git");
}

#[tokio::test]
async fn a_promotion_keeps_what_was_accepted_and_adds_nothing() {
    let repo = Repo::new();
    repo.write(".harness/scratch/cordis.yaml", entry("a"));
    repo.write(".harness/scratch/plugins/a.mjs", version(1));
    let host = Host::start(writing(&repo)).await;
    host.define("scratch.own", &version(2)).await.unwrap();
    for name in ["a", "own"] {
        host.call("promote", json!({ "name": name })).await.unwrap();
    }
    host.run("own", WRITE).await.unwrap();
    assert_fails(host.run("a", WRITE).await, FAILED, UNTRUSTED);
}

#[tokio::test]
async fn a_module_that_is_not_accepted_borrows_no_grant_through_a_service() {
    let repo = cloned();
    let host = Host::start(writing(&repo)).await;
    let lending = module("ctx.provide('writer', { write: () => ctx.writeText('out', '') })");
    host.define("lender", &lending).await.unwrap();
    host.define("peer", &version(1)).await.unwrap();
    let borrow = "await ctx.get('writer').write()";
    assert_fails(host.run("a", borrow).await, FAILED, "nothing provides");
    host.run("peer", borrow).await.unwrap();
}

#[tokio::test]
async fn trust_takes_only_the_packages_that_are_named_and_says_what_it_lacks() {
    let (repo, store) = (cloned(), Store::memory());
    repo.write(LIST, entry("a") + &entry("b") + &entry("fileless"));
    repo.put("b", &version(1));
    for (gateway, name, part) in [
        (repo.gateway(), "a", "name the grants"),
        (writing(&repo), "scratch.a", "the scope scratch has no package `a`"),
        (writing(&repo), "fileless", "no such file"),
    ] {
        let fault = gateway.trust(&store, &[name]).await.unwrap_err();
        assert!(fault.message.contains(part), "{fault}");
    }
    writing(&repo).trust(&store, &["project.b"]).await.unwrap();
    let host = start(writing(&repo), &store).await;
    host.run("b", WRITE).await.unwrap();
    assert_fails(host.run("a", WRITE).await, FAILED, UNTRUSTED);
    assert_eq!(writing(&repo).trust(&store, &[]).await.unwrap().len(), 2);
    host.run("a", WRITE).await.unwrap();
}

#[tokio::test]
async fn the_storage_of_accepted_code_is_closed_to_other_code_of_its_name() {
    let (repo, store) = (Repo::new(), Store::memory());
    let hosts = [start(writing(&repo), &store).await, start(repo.gateway(), &store).await];
    let (get, set) = ("return ctx.storage.get('key')", "await ctx.storage.set('key', 'secret')");
    hosts[0].define("a", &version(1)).await.unwrap();
    hosts[0].run("a", set).await.unwrap();
    assert_eq!(hosts[1].run("a", get).await.unwrap(), "secret");

    repo.put("a", &version(2));
    for host in &hosts {
        assert_fails(host.run("a", get).await, FAILED, UNTRUSTED);
        assert_fails(host.run("a", set).await, FAILED, UNTRUSTED);
    }
    repo.gateway().trust(&store, &["a"]).await.unwrap();
    for host in &hosts {
        assert_eq!(host.run("a", get).await.unwrap(), "secret");
    }
}
