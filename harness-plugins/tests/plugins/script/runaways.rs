//! What a script that will not stop costs, and whom.

use harness_agent::ErrorCode;
use harness_plugins::{Change, PluginState, Sandbox};
use serde_json::json;

use super::support::*;

in_both_isolations! {
    a_loop_costs_only_the_calls_in_flight,
    a_memory_hog_costs_only_the_calls_in_flight,
    deep_recursion_costs_only_its_own_call,
    a_script_that_keeps_dying_with_no_call_fails,
}

/// One call of the engine that takes over five seconds, and never looks for an interrupt. Its speed
/// is measured in many short runs, so that on a busy machine one of them is not held up.
const HUGE_JOIN: &str = "
    const join = (length) => Array.prototype.join.call({ length }, '');
    const time = () => { const start = performance.now(); join(5e3); return performance.now() - start };
    join(5e3 * 5000 / Math.min(...Array.from({ length: 40 }, time)))";

async fn survives(sandbox: Sandbox, runaways: &[&str]) {
    let scripts = Scripts::new(sandbox);
    let user = module("state.a = ctx.get('a')") + "export const inject = ['a']";
    scripts.put("a", "", "ctx.provide('a', { ping: () => 'pong' })").put("neighbour", "", "");
    let host = scripts.put_module("user", "services = ['a']", &user).start().await;
    for other in ["neighbour", "user"] {
        host.run(other, "state.mark = 1").await;
    }
    for code in runaways {
        let bystander = host.fails("a", "state.waits = true; await never()");
        let runaway = async {
            host.until_true("a", "state.waits").await;
            tokio::join!(host.fails("a", code), host.run("neighbour", "")).0
        };
        let (bystander, runaway) = tokio::join!(bystander, runaway);
        assert!(bystander.retryable && runaway.retryable, "{code}");

        assert_eq!(host.run("a", "return state").await, json!({}), "{code}");
        let unmoved = host.run("user", "return [state.mark, await state.a.ping()]").await;
        assert_eq!(unmoved, json!([1, "pong"]));
        assert_eq!(host.run("neighbour", "return state.mark").await, 1);
    }
}

async fn a_loop_costs_only_the_calls_in_flight(sandbox: Sandbox) {
    let loops = [
        "for (;;) {}",
        "try { for (;;) {} } finally { return 'done' }",
        "/^(a+)+$/.test('a'.repeat(64) + 'b')",
        "for (;;) { new Promise(() => { while (true) {} }) }",
        "new Promise(() => { while (true) {} }); return 'done'",
        "for (;;) await null",
        "const again = () => { Promise.resolve().then(again) }; again(); await never()",
        "setTimeout(() => { for (;;) {} }); await never()",
    ];
    survives(sandbox.time_slice(SHORT), &loops).await;
}

async fn a_memory_hog_costs_only_the_calls_in_flight(sandbox: Sandbox) {
    let hogs = [
        "const all = []; for (;;) all.push({ all })",
        "const all = []; for (;;) try { all.push(new Array(1000).fill(0)) } catch {}",
        "try { new ArrayBuffer(1 << 30) } catch {} return 'done'",
        "state.all = []; for (;;) { state.all.push(new ArrayBuffer(1 << 20)); await sleep(0) }",
    ];
    survives(sandbox.memory_bytes(8 << 20), &hogs).await;
}

async fn deep_recursion_costs_only_its_own_call(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    let host = scripts.put("a", "", "").start().await;
    host.run("a", "state.mark = 1").await;
    for code in [
        "const dive = () => dive() + 1; dive()",
        "const dive = () => [0].map(dive); dive()",
        "JSON.parse('['.repeat(1e6))",
        "eval('('.repeat(1e6))",
        "let it = []; for (let i = 0; i < 1e5; i++) it = [it]; return it",
    ] {
        host.fails("a", code).await;
        assert_eq!(host.run("a", "return state.mark").await, 1, "{code}");
    }
}

async fn a_script_that_keeps_dying_with_no_call_fails(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    let body =
        "if (!await ctx.storage.get('cured')) setTimeout(() => new ArrayBuffer(1 << 30), 50)";
    let host = scripts.put("a", "", body).start().await;
    host.until_state("a", PluginState::Failed).await;
    assert_eq!(host.fault("a"), Some("SCRIPT_MEMORY"));
    assert_eq!(host.answer("a.run").await, Err(ErrorCode::CapabilityNotFound));
    scripts.update(&host, "a", "", "").await;
    host.run("a", "").await;
}

#[tokio::test]
async fn a_worker_that_ignores_the_interrupt_is_killed() {
    survives(process().time_slice(SHORT), &[HUGE_JOIN]).await;
}

#[tokio::test]
async fn a_thread_that_ignores_the_interrupt_fails_its_plugin_until_it_is_enabled() {
    let scripts = Scripts::new(thread().time_slice(SHORT));
    let host = scripts.put("a", "", "").start().await;
    host.fails("a", HUGE_JOIN).await;
    host.until_state("a", PluginState::Failed).await;
    assert_has(&host.info("a").diagnostic.unwrap().message, "would not stop");
    host.change("a", Change::Enable).await;
    assert_eq!((host.run("a", "return 1").await, host.fault("a")), (json!(1), None));
}

#[tokio::test]
async fn a_write_that_is_cut_short_has_an_unknown_outcome() {
    let scripts = Scripts::new(thread());
    let body = "tool('save', () => new ArrayBuffer(1 << 30), { sideEffect: 'write' })";
    let host = scripts.put("a", "", body).start().await;
    assert_eq!(host.answer("a.save").await, Err(ErrorCode::OutcomeUnknown));
}

#[tokio::test]
async fn garbage_does_not_count_against_a_heap_that_is_nearly_full() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "state.kept = new ArrayBuffer(48 << 20)").start().await;
    host.run("a", "for (let i = 0; i < 5e5; i++) { const it = {}; it.self = it }").await;
}

#[tokio::test]
async fn timers_that_are_set_and_cleared_do_not_crowd_out_calls() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "").start().await;
    let code = "for (let i = 0; i < 100; i++) {
        for (let j = 0; j < 100; j++) clearTimeout(setTimeout(() => {}));
        await sleep(0);
    }
    (async () => { for (;;) await sleep(0) })()";
    host.run("a", code).await;
    host.run("a", "").await;
}
