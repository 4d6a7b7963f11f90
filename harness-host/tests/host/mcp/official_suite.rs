//! The scenarios of `@modelcontextprotocol/conformance` that apply to a server of tools.

use harness_host::prelude::*;
use serde_json::{Value, json};

use super::{
    fixture::{Host, attaching, exposed, tool},
    node,
};
use crate::binary::support::{Home, assert_has};

const SUITE: &str = "node_modules/@modelcontextprotocol/conformance/dist/index.js";

/// With the number of checks in each, since a scenario that checks nothing also succeeds.
const SCENARIOS: [(&str, usize); 9] = [
    ("server-initialize", 1),
    ("ping", 1),
    ("tools-list", 1),
    ("tools-call-simple-text", 1),
    ("tools-call-image", 1),
    ("tools-call-error", 1),
    ("json-schema-2020-12", 4),
    ("server-sse-multiple-streams", 1),
    ("dns-rebinding-protection", 2),
];

fn expected_tools() -> [Capability; 4] {
    let fail = |_: NoInput, _| async { Err::<(), _>(HandlerError::public("It failed.")) };
    let accept = |_: Value, _| async { Ok(()) };
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": { "address": { "type": "object" } },
        "properties": { "address": { "$ref": "#/$defs/address" } },
        "additionalProperties": false,
    });
    [
        tool("test_simple_text"),
        attaching("test_image_content"),
        exposed(Capability::read("test_error_handling", "Fail.", fail)),
        exposed(Capability::read("json_schema_2020_12_tool", "Accept.", accept))
            .input_schema(schema),
    ]
}

#[tokio::test]
async fn every_scenario_that_applies_passes() {
    let (host, home) = (Host::with(expected_tools()).await, Home::new());
    for (scenario, checks) in SCENARIOS {
        let args = ["server", "--url", &host.url(), "--scenario", scenario];
        let finished = node::run(&home, SUITE, &args).finish().await;
        assert_has(finished.ok(), &format!("Passed: {checks}/{checks}, 0 failed, 0 warnings"));
    }
}
