//! Hosts on different machines, each with its own copy of a plugin's folder.

use harness_agent::testing::ScratchSchema;
use serde_json::{Value, json};

use crate::binary::support::{Home, Host, eventually};

const ID: &str = "test.word";

/// A machine whose copy of the plugin says `word`.
pub(super) fn machine(word: &str) -> Home {
    let home = Home::new();
    let manifest = format!(
        "[plugin]\nid = '{ID}'\nversion = '1'\nruntime_api = '1'\n[backend]\nscript = 'backend.mjs'"
    );
    let script = format!(
        "export default (ctx) => void ctx.tool({{ name: 'say', description: 'Says a word.',
           inputSchema: {{ type: 'object' }}, expose: ['direct'], sideEffect: 'read', risk: 'low' }},
           () => '{word}');"
    );
    home.write("current/catalog/word/plugin.toml", manifest);
    home.write("current/catalog/word/backend.mjs", script);
    home
}

pub(super) async fn serve(machine: &Home, schema: &ScratchSchema) -> Host {
    machine.serve(&["--database", schema.url(), "--plugins", "catalog"]).await
}

/// Null if there is no such tool.
pub(super) async fn said(host: &Host) -> Value {
    let response = host.api.call("word.say", json!({})).await;
    if response.status == 404 { Value::Null } else { response.ok()["data"].take() }
}

async fn change(through: &Host, action: &str, other: &Host, expected: Value) {
    through.client(&["plugin", action, ID]).await.ok();
    assert_eq!(said(through).await, expected, "{action}");
    eventually(action, async || (said(other).await == expected).then_some(())).await;
}

#[tokio::test]
async fn each_change_reaches_the_other_host_and_no_restart_undoes_it() {
    let schema = ScratchSchema::create().await;
    let (old_machine, new_machine) = (machine("old"), machine("new"));
    let old = serve(&old_machine, &schema).await;
    let new = serve(&new_machine, &schema).await;
    assert_eq!(said(&new).await, "old", "a folder only seeds");

    change(&new, "update", &old, json!("new")).await;
    old.stop().await;
    let old = serve(&old_machine, &schema).await;
    assert_eq!([said(&old).await, said(&new).await], ["new", "new"]);

    change(&old, "disable", &new, Value::Null).await;
    change(&new, "enable", &old, json!("new")).await;
    change(&old, "rollback", &new, json!("old")).await;
    change(&new, "uninstall", &old, Value::Null).await;
    old.stop().await;
    assert_eq!(said(&serve(&old_machine, &schema).await).await, Value::Null);
}
