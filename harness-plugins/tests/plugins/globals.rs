//! The sandbox's web globals, with Node as the oracle.

use std::{fs, path::Path, process::Command};

use harness_plugins::testing::TestPlugin;
use serde_json::{Map, Value, json};

const FIXTURE: &str = include_str!("globals.mjs");
const MANIFEST: &str = "[plugin]\nid = 'test.globals'\nversion = '1'\nruntime_api = '1'\n\
    [backend]\nscript = 'globals.mjs'";

fn results_in_node(folder: &Path) -> Map<String, Value> {
    let node = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/tools/node/bin/node");
    let print =
        "import('./globals.mjs').then(it => it.results()).then(JSON.stringify).then(console.log)";
    let output = Command::new(node).args(["--eval", print]).current_dir(folder).output();
    let output = output.expect("scripts/install-tools installs Node");
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[tokio::test]
async fn they_behave_as_in_node() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("plugin.toml"), MANIFEST).unwrap();
    fs::write(folder.path().join("globals.mjs"), FIXTURE).unwrap();
    let expected = results_in_node(folder.path());
    assert!(!expected.is_empty());

    let plugin = TestPlugin::builder(folder.path()).start().await.unwrap();
    let found = plugin.invoke("globals.results", json!({})).await.unwrap().into_result().unwrap();
    let differences = expected.iter().filter(|(case, result)| found[case] != **result);
    let differences: Vec<String> = differences
        .map(|(case, it)| format!("{case}: {}, but {it} in Node", found[case]))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_eq!(plugin.unload().await, [""; 0]);
}
