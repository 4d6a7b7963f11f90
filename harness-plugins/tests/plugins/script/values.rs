//! Values that JSON cannot carry as they are.

use harness_plugins::Sandbox;
use serde_json::json;

use super::support::*;

in_both_isolations! {
    a_value_that_cannot_be_sent_costs_only_its_call,
    half_a_surrogate_pair_is_replaced,
}

async fn a_value_that_cannot_be_sent_costs_only_its_call(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox.memory_bytes(256 << 20));
    let host = scripts.put("a", "", "").start().await;
    host.run("a", "state.mark = 1").await;
    for code in [
        "return 'x'.repeat(16 << 20)",
        "let it = []; for (let i = 0; i < 200; i++) it = [it]; return it",
        "const it = {}; it.self = it; return it",
        "return 1n",
        "return () => {}",
        "return { toJSON() {} }",
        "return { get it() { throw 1 } }",
        "throw { get it() { throw 1 } }",
        "throw Object.defineProperty(new Error(), 'stack', { value: 'x'.repeat(16 << 20) })",
    ] {
        host.fails("a", code).await;
        assert_eq!(host.run("a", "return state.mark").await, 1, "{code}");
    }
}

async fn half_a_surrogate_pair_is_replaced(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    let host = scripts.put("a", "", "const half = '😀'[0]; state.half = half").start().await;
    let code = r"return { [state.half]: [state.half, '😀', '\\ud83d', `\\${state.half}`] }";
    let expected = json!({"\u{fffd}": ["\u{fffd}", "😀", r"\ud83d", "\\\u{fffd}"]});
    assert_eq!(host.run("a", code).await, expected);
    assert_eq!(host.fails("a", "throw ctx.error(state.half)").await.message, "\u{fffd}");
}

#[tokio::test]
async fn an_integer_that_would_be_rounded_is_refused() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "tool('echo', (input) => input)").start().await;
    for (id, is_exact) in [((1_i64 << 53) - 1, true), ((1 << 53) + 1, false), (i64::MIN, false)] {
        let input = json!({ "ids": [id] });
        let answer = host.invoke("a.echo", input.clone()).await.unwrap().into_result();
        assert_eq!(answer.ok(), is_exact.then_some(input));
    }
}
