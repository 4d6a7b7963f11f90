//! Holds each crate's public items to its file in `schemas/api`.

use std::{env, fs, path::Path};

use regex::{Captures, Regex};
use serde_json::Value;
use similar::TextDiff;

use crate::{CRATES, cargo, imports::code, root};

const ACCEPT: &str = "HARNESS_ACCEPT_API";

/// One line for each item, with no trace of the private modules that define it.
fn items(json: &Path, name: &str) -> String {
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
    let api = api.expect("this needs the rustdoc of the workspace's `rust-version`");
    let path = Regex::new(r"\b([a-z]\w*)::((?:[a-z]\w*::)*)").unwrap();
    let shorten = |found: &Captures| match &found[1] {
        own if own == name => found[2].to_owned(),
        "alloc" | "core" | "std" => String::new(),
        other => format!("{other}::"),
    };
    let unpromised =
        Regex::new(r"^impl.* !?(Freeze|\w*Unpin|\w*UnwindSafe|StructuralPartialEq) for").unwrap();
    let trait_impl = Regex::new(r"^impl.* for ").unwrap();

    let (mut lines, mut is_in_trait_impl) = (String::new(), false);
    let mut modules = Vec::new();
    for item in api.items() {
        let line = path.replace_all(&item.to_string(), shorten).into_owned();
        let is_method = line.starts_with("pub fn") || line.starts_with("pub async fn");
        modules.extend(line.strip_prefix("pub mod ").map(str::to_owned));
        let owner = line.split(['(', '<']).next().unwrap().rsplit_once("::").map(|(it, _)| it);
        let is_of_type = owner.is_some_and(|owner| {
            !modules.iter().any(|module| owner.ends_with(&format!(" {module}")))
        });
        // A trait's methods say nothing that the line of its `impl` does not.
        let is_implied = is_in_trait_impl && is_method && is_of_type;
        if !is_method && !line.starts_with("pub type") {
            is_in_trait_impl = trait_impl.is_match(&line);
        }
        if !is_implied && !unpromised.is_match(&line) {
            lines += &format!("{line}\n");
        }
    }
    lines
}

#[test]
fn the_public_api_is_the_one_on_record() {
    let rustdoc = concat!(env!("CARGO_MANIFEST_DIR"), "/rustdoc");
    let json = [("RUSTDOC", rustdoc), ("RUSTDOCFLAGS", "-Z unstable-options --output-format json")];
    cargo("doc --workspace --no-deps --all-features", &json);
    let metadata: Value = serde_json::from_str(&cargo("metadata --no-deps", &[])).unwrap();
    let docs = Path::new(metadata["target_directory"].as_str().unwrap()).join("doc");

    let mut changes = String::new();
    for name in CRATES.map(|name| format!("harness_{name}")) {
        let record = root().join(format!("schemas/api/{name}.txt"));
        let now = items(&docs.join(format!("{name}.json")), &name);
        if env::var_os(ACCEPT).is_some() {
            fs::write(&record, &now).unwrap();
        }
        let before = fs::read_to_string(record).unwrap();
        changes +=
            &TextDiff::from_lines(&before, &now).unified_diff().header(&name, "now").to_string();
    }
    assert!(
        changes.is_empty(),
        "{changes}\nA line that goes or changes can break a user's program. \
         To record additions, run this test with {ACCEPT}=1."
    );
}

/// The compiler then holds each crate, and the binary, to the API on record.
#[test]
fn nothing_is_reachable_that_is_not_on_record() {
    let hidden = Regex::new(r"doc\(\s*hidden|not\(doc\)|mod internal\b").unwrap();
    for name in CRATES {
        let code = code(&root().join(format!("harness-{name}/src")));
        assert!(code.contains("pub use"), "{name} has no code");
        assert_eq!(hidden.find(&code).map(|found| found.as_str()), None, "in {name}");
    }
    let binary = code(&root().join("harness-host/src/bin"));
    assert!(binary.contains("fn main"));
    for borrowing in ["#[path", "include!"] {
        assert!(!binary.contains(borrowing), "the binary takes in another's source by {borrowing}");
    }
}
