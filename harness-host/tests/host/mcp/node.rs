use std::path::Path;

use crate::binary::support::{Home, Process};

/// Runs a script, named from the repository's root.
pub(super) fn run(home: &Home, script: &str, args: &[&str]) -> Process {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let node = root.join("target/tools/node/bin/node");
    // The script copies this file last, once the packages are in.
    let is_installed = node.exists() && root.join("node_modules/installed-lock.json").exists();
    assert!(is_installed, "Node or the MCP packages are missing; run scripts/install-tools");
    Process::spawn(home.command(node).arg(root.join(script)).args(args))
}
