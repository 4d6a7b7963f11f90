//! Services and events between scripts.

use harness_agent::ErrorCode;
use harness_plugins::{Change, PluginState, Sandbox};

use super::support::*;

in_both_isolations! {
    a_user_follows_its_provider,
    a_burst_of_events_arrives_whole_and_in_order,
}

const USES: &str = "services = ['counter']";

fn provider(version: u64) -> String {
    format!(
        "ctx.provide('counter', {{ add: (n) => n + {version}, fail() {{ throw ctx.error('No.') }} }})"
    )
}

fn user() -> String {
    module("state.sum = await ctx.get('counter').add(10)") + "export const inject = ['counter']"
}

async fn a_user_follows_its_provider(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    // One comes before its provider at start-up, and one after.
    scripts.put_module("a", USES, &user()).put("m", "", &provider(1));
    let host = scripts.put_module("z", USES, &user()).start().await;
    for user in ["a", "z"] {
        assert_eq!(host.run(user, "return state.sum").await, 11);
    }
    scripts.update(&host, "m", "", &provider(2)).await;
    host.until_true("a", "state.sum === 12").await;

    host.change("m", Change::Disable).await;
    host.until_state("a", PluginState::Waiting).await;
    assert_eq!(host.answer("a.run").await, Err(ErrorCode::CapabilityNotFound));
    host.change("m", Change::Enable).await;
    host.until_true("a", "state.sum === 12").await;
}

async fn a_burst_of_events_arrives_whole_and_in_order(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    let body = "state.heard = []; ctx.on('n', () => { if (!state.heard.length) throw 1 });
        ctx.on('n', (n) => state.heard.push(n))";
    let host = scripts.put("a", "", body).put("b", "", body).start().await;
    host.run("a", "for (let n = 0; n < 4000; n++) ctx.emit('n', n)").await;
    for name in ["b", "a"] {
        host.until_true(
            name,
            "state.heard.length === 4000 && state.heard.every((n, i) => n === i)",
        )
        .await;
    }
    assert_has(&host.refusal("a", "ctx.emit('agent/turn-ended')").await, "only the host");
}

#[tokio::test]
async fn a_service_that_cannot_answer_says_why() {
    let scripts = Scripts::new(thread());
    scripts.put("a", "services = ['counter', 'absent']", "").put_module("b", "", &user());
    let host = scripts.put("m", "", &provider(1)).put("n", "", &provider(1)).start().await;
    assert_eq!(
        (host.fault("b"), host.fault("n")),
        (Some("PERMISSION_DENIED"), Some("LOAD_FAILED"))
    );
    for (expression, says) in [
        ("ctx.get('counter').fail()", "SERVICE_FAILED: No."),
        ("ctx.get('counter').constructor()", "has no method"),
        ("ctx.get('absent').add(1)", "SERVICE_MISSING"),
        ("ctx.get('other').add(1)", "PERMISSION_DENIED"),
    ] {
        assert_has(&host.refusal("a", expression).await, says);
    }
}

#[tokio::test]
async fn a_flood_of_events_does_not_crowd_out_the_listeners_calls() {
    let scripts = Scripts::new(thread());
    let slow =
        "ctx.on('n', () => { for (state.end ??= Date.now() + 1500; Date.now() < state.end; ); })";
    let host = scripts.put("a", "", "").put("b", "", slow).start().await;
    host.run("a", "for (let n = 0; n < 9000; n++) ctx.emit('n')").await;
    host.run("b", "").await;
}
