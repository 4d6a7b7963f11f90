//! Random values over the wire between the host and a script, and through its decoder.

use harness_plugins::Sandbox;
use serde_json::json;

use super::support::*;
use crate::fuzzing::{AWKWARD, cases};

in_both_isolations! {
    any_json_comes_back_from_a_script_and_its_storage,
    any_code_units_arrive_as_well_formed_text,
}

async fn any_json_comes_back_from_a_script_and_its_storage(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    let body = "tool('echo', async ({ value }) => {
        await ctx.storage.set('key', value);
        if (!await ctx.storage.compareAndSet('key', await ctx.storage.get('key'), value)) return 'unequal';
        return [value, await ctx.storage.get('key')];
    })";
    let host = scripts.put("a", "", body).start().await;
    for mut case in cases(300) {
        let value = case.json(4);
        let echoed = host.invoke("a.echo", json!({ "value": value })).await.unwrap();
        assert_eq!(echoed.into_result().unwrap(), json!([value, value]));
    }
}

async fn any_code_units_arrive_as_well_formed_text(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    let host = scripts.put("a", "", "").start().await;
    for mut case in cases(300) {
        let pieces = case.several(6, |case| match case.one_in(2) {
            true => vec![case.pick(&[0xd800, 0xd83d, 0xdbff, 0xdc00, 0xdfff, 0xd7ff, 0x5c])],
            false => case.pick(AWKWARD).encode_utf16().collect(),
        });
        let units: Vec<u16> = pieces.concat();
        let code = format!("const it = String.fromCharCode(...{units:?}); return {{ [it]: it }}");
        let text = String::from_utf16_lossy(&units);
        assert_eq!(host.run("a", &code).await, json!({ &text: text }), "{units:x?}");
    }
}

#[tokio::test]
async fn any_bytes_are_decoded_alike_however_they_are_split() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "").start().await;
    for mut case in cases(300) {
        let text = case.text(&["a", "é", "€", "😀", "\u{feff}"], 6);
        let bytes = case.mutate(text, &["€"]);
        let code = format!(
            "const it = new TextDecoder();
            const more = (part) => it.decode(new Uint8Array(part), {{ stream: true }});
            return {:?}.map(more).join('') + it.decode()",
            case.split(&bytes)
        );
        let whole = String::from_utf8_lossy(&bytes);
        let expected = whole.strip_prefix('\u{feff}').unwrap_or(&whole);
        assert_eq!(host.run("a", &code).await, expected, "{code}");
    }
}
