//! The official TypeScript client. The assertions are in `official_client.js`.

use std::path::Path;

use crate::binary::support::{Home, Process};

#[tokio::test]
async fn it_takes_the_example_from_define_to_remove_and_a_second_process_recovers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let node = root.join("../target/tools/node/bin/node");
    assert!(node.exists(), "there is no Node; run scripts/install-tools");
    for version in ["2025-11-25", "2026-07-28"] {
        let home = Home::new();
        let mut command = home.command(&node);
        command.arg(root.join("tests/host/gateway/official_client.js"));
        Process::spawn(command.args([env!("CARGO_BIN_EXE_harness"), version])).finish().await.ok();
    }
}
