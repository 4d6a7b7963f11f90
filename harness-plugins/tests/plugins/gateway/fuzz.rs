//! Changes to a `cordis.yaml` that is damaged, or oddly written.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::support::*;
use crate::fuzzing::{Tally, cases};

const LISTS: [&str; 5] = [
    "# top\n- id: a # own\n  name: ./a.mjs\n- id: b\n  name: './b.mjs'\n  disabled: false\n",
    "[ {id: b, name: ./b.mjs}, # é\n  { id: a, name: \"./a.mjs\" } ]\n",
    "---\n- id: g\n  group: true\n  config:\n  - id: a\n    name: ./a.mjs\n- {id: b, name: ./b.mjs}\n...\n",
    "- &x\n  id: b\n  name: ./b.mjs\n  config: &y { é: !!js 1 }\n- id: a\n  name: ./a.mjs\n  config: *y\n",
    "- id: a\n  name: ./a.mjs\n  config:\n    text: |+\n      - # no\n\n- id: b\n  name: >-\n    ./b.mjs",
];
const TOKENS: &[&str] = &[
    " ", "  ", "\t", "\n", "\r", "\r\n", "- ", "? ", ": ", ",", "[", "]", "{", "}", "#", " # c\n",
    "'", "\"", "&z ", "*x", "!!map ", "|", "~", "---\n", "...\n", "é", "\u{a0}", "\u{85}",
    "\u{feff}",
];

/// Each named package's module, and whether it is enabled. Others are known by a line, which moves.
async fn listed(host: &Host) -> BTreeMap<String, Value> {
    let packages = host.call("list", json!({})).await.unwrap()["packages"].take();
    let describe = |it: &Value| {
        let name = it["name"].as_str().filter(|name| !name.starts_with("line "))?;
        Some((name.to_owned(), json!([it["module"], it["enabled"]])))
    };
    packages.as_array().unwrap().iter().filter_map(describe).collect()
}

#[tokio::test]
async fn a_change_reaches_its_own_entry_alone_or_is_refused_and_writes_nothing() {
    let (repo, mut tally) = (Repo::new(), Tally::default());
    let host = repo.start().await;
    // The first change makes the scope's own files.
    host.define("first", &version(1)).await.unwrap();
    for mut case in cases(100) {
        let sound = case.pick(&LISTS);
        let text = case.mutate_text(sound, TOKENS);
        repo.write(LIST, &text);
        let (files, mut expected) = (repo.files(), listed(&host).await);
        let tool = case.pick(&["define", "stop", "remove"]);
        let name = case.pick(&["n", "no", "null", "true", "inf", "nan", "e1"]);
        let answer = if tool == "define" {
            let source = "export function apply() {}";
            let input =
                json!({ "scope": "project", "name": name, "source": source, "activate": false });
            expected.insert(name.into(), json!([format!("./plugins/{name}.mjs"), false]));
            host.call(tool, input).await
        } else {
            let stopped = expected.remove("a").filter(|_| tool == "stop");
            expected.extend(stopped.map(|it| ("a".to_owned(), json!([it[0], false]))));
            host.on(tool, "a").await
        };

        let story = format!("{tool} ({name}) in {text:?} left {:?}: {answer:?}", repo.read(LIST));
        tally.note(answer.as_ref().map_or_else(|failure| &*failure.code, |_| tool));
        match answer {
            Ok(_) => assert_eq!(listed(&host).await, expected, "{story}"),
            Err(Failure { code, .. }) => {
                assert!(
                    ["invalid_cordis_config", "package_not_found"].contains(&&*code),
                    "{story}"
                );
                assert!(text != sound && repo.files() == files, "{story}");
            }
        }
    }
    tally.assert_kinds(5);
}
