//! A policy that does not work never opens what it guards.

use harness_agent::ErrorCode::{self, PolicyDenied, PolicyFailed};
use harness_plugins::{Change, Override, Permissions, PluginState, Sandbox};
use serde_json::json;

use super::support::*;

in_both_isolations! {
    only_a_clear_allow_opens,
    it_stays_shut_while_it_restarts_and_once_it_has_failed,
}

const HOOKS: &str = "hooks = true";
const GUARD: &str = "ctx.policy({ name: 'guard', ids: ['app.*'] }, (it) => state.decide(it));
    state.decide = () => 'deny';";

async fn only_a_clear_allow_opens(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox.time_slice(SHORT));
    let host = scripts.put("a", HOOKS, GUARD).start().await;
    for (decide, expected) in [
        ("return it.capability.id === 'app.secret' && it.actor.id && 'allow'", Ok(json!(42))),
        ("return { decision: 'deny', reason: 'No.' }", Err(PolicyDenied)),
        ("return 'require-approval'", Err(ErrorCode::ApprovalPending)),
        ("throw new Error()", Err(PolicyFailed)),
        ("for (;;) {}", Err(PolicyFailed)),
        ("new Promise(() => { for (;;) {} }); return 'allow'", Err(PolicyFailed)),
        ("", Err(PolicyFailed)),
        ("return true", Err(PolicyFailed)),
        ("return 'ALLOW'", Err(PolicyFailed)),
        ("return ['allow', null, {}]", Err(PolicyFailed)),
        ("return { decision: 'allow', unless: 1 }", Err(PolicyFailed)),
    ] {
        host.run("a", &format!("state.decide = (it) => {{ {decide} }}")).await;
        assert_eq!(host.answer("app.secret").await, expected, "{decide}");
    }
}

async fn it_stays_shut_while_it_restarts_and_once_it_has_failed(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    let body = format!("if (await ctx.storage.get('broken')) throw new Error('broken'); {GUARD}");
    let host = scripts.put("a", HOOKS, &body).start().await;
    host.fails("a", "new ArrayBuffer(1 << 30)").await;
    assert_eq!(host.answer("app.secret").await, Err(PolicyDenied));

    host.fails("a", "await ctx.storage.set('broken', true); new ArrayBuffer(1 << 30)").await;
    until(async || {
        let has_failed = host.state("a") == Some(PluginState::Failed);
        assert_eq!(host.answer("app.secret").await, Err(PolicyFailed));
        has_failed
    })
    .await;

    let host = scripts.restart(host).await;
    assert_eq!(host.answer("app.secret").await, Err(PolicyFailed));
    host.change("a", Change::Disable).await;
    assert_eq!(host.answer("app.secret").await, Ok(json!(42)));
}

#[tokio::test]
async fn it_stays_shut_if_a_restart_forgets_it() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", HOOKS, "").start().await;
    host.run("a", &format!("{GUARD} await ctx.storage.list()")).await;
    host.fails("a", "new ArrayBuffer(1 << 30)").await;
    assert_eq!(host.answer("app.secret").await, Err(PolicyFailed));
}

#[tokio::test]
async fn it_stays_shut_while_it_waits_for_a_service() {
    let scripts = Scripts::new(thread());
    scripts.put_module(
        "a",
        "hooks = true\nservices = ['b']",
        &(module(GUARD) + "export const inject = ['b']"),
    );
    let host = scripts.put("b", "", "ctx.provide('b', {})").start().await;
    assert_eq!(host.answer("app.secret").await, Err(PolicyDenied));
    host.change("b", Change::Disable).await;
    assert_eq!(host.answer("app.secret").await, Err(PolicyFailed));

    let host = scripts.restart(host).await;
    assert_eq!(host.state("a"), Some(PluginState::Waiting));
    assert_eq!(host.answer("app.secret").await, Err(PolicyFailed));
    host.change("b", Change::Enable).await;
    until(async || host.answer("app.secret").await.unwrap_err() == PolicyDenied).await;
}

#[tokio::test]
async fn an_integer_that_it_would_round_is_denied() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", HOOKS, GUARD).start().await;
    host.run("a", "state.decide = () => 'allow'").await;
    let code = async |id: u64| host.invoke("app.secret", json!({ "id": id })).await.unwrap().code();
    assert_eq!([code((1 << 53) - 1).await, code((1 << 53) + 1).await], [None, Some(PolicyDenied)]);
}

#[tokio::test]
async fn an_override_that_takes_hooks_away_opens_nothing() {
    let (scripts, mut narrowed) = (Scripts::new(thread()), Override::default());
    scripts.put("a", HOOKS, GUARD);
    narrowed.permissions = Some(Permissions::default());
    let plugins = scripts.site.plugins().overriding("test.a", narrowed);
    let host = crate::support::Host::start(plugins, harness_agent::Store::memory()).await;
    assert_eq!(host.answer("app.secret").await, Err(PolicyFailed));
    assert_has(&host.info("a").diagnostic.unwrap().message, "the host's `permissions`");
}
