//! Two capabilities, so that a first run has something to call.

use harness_host::prelude::*;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Deserialize, Serialize, JsonSchema)]
struct Echo {
    text: String,
}

pub(crate) fn capabilities() -> [Capability; 2] {
    let echo =
        Capability::pure("echo", "Return the given text.", |echo: Echo, _| async { Ok(echo) });
    let now =
        Capability::read("now", "Get the current date and time, in UTC.", |_: NoInput, _| async {
            Ok(json!({ "now": format!("{:.0}", Timestamp::now()) }))
        });
    [echo, now]
        .map(|tool| tool.risk(Risk::Low).expose([Surface::Agent, Surface::Mcp, Surface::Direct]))
}
