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
        "return Array(200_000).fill({ a: 1 })",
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

#[tokio::test]
async fn a_pattern_in_a_schema_means_what_it_does_in_javascript() {
    let patterns = [
        r"^[\w-.]+$",
        r"^[\w-\.]+@([\w-]+\.)+[\w-]{2,4}$",
        r"^[.-\d]+$",
        r"^[^\s-.]+$",
        r"^(?!-)[\w-.]{1,3}$",
        r"^{a}$",
        r"^a{$",
        r"^a{1,2}{$",
        r"^[^]$",
        r"^a[]?$",
        r"^\e\_$",
        r"^[\e\1]$",
        r"^(a)[\d-x]\1$",
        r"^\uD83D\uDE00$",
        r"^[^\uD800-\uDFFF]+$",
        r"^[\uD800-\uDBFF][\uDC00-\uDFFF]$",
        r"^[\w-&&~~[]+$",
    ];
    let texts = [
        "", "a", "a-b.c", "-", "-a", "a b", "1.2", "a@b.cd", "a@b", "{a}", "a{", "\n", "e_", "e",
        "\u{1}", "a-a", "axa", "aba", "😀", "é", "&~[",
    ];
    let body = format!(
        "{}.forEach((pattern, i) => tool(`t${{i}}`, () => 1, {{ inputSchema: {{ \
         type: 'object', properties: {{ default: {{ pattern }} }}, \
         patternProperties: {{ '^[\\\\w-.]!$': false }} }} }}))",
        json!(patterns)
    );
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", &body).start().await;
    assert_eq!(host.info("a").diagnostic, None);
    let is_valid = async |id: &str, input| host.invoke(id, input).await.unwrap().code().is_none();
    for (number, pattern) in patterns.into_iter().enumerate() {
        for text in texts {
            let code = format!("return new RegExp({}).test({})", json!(pattern), json!(text));
            // JSON Schema counts a surrogate pair as one character.
            let expected = host.run("a", &code).await == true || (pattern, text) == ("^[^]$", "😀");
            let found = is_valid(&format!("a.t{number}"), json!({ "default": text })).await;
            assert_eq!(found, expected, "{pattern} on {text:?}");
        }
    }
    assert!(!is_valid("a.t0", json!({ "-!": 1 })).await);
    let invalid = "tool('bad', () => 1, { inputSchema: { type: 'object', pattern: '[z-a]' } })";
    scripts.put("a", "", invalid);
    host.attempt("a", harness_plugins::Change::Update).await;
    assert_has(&host.info("a").diagnostic.unwrap().message, "schema is not valid");
}
