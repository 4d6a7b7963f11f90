//! `cordis.yaml` as people save it: a change touches one entry, and nothing else.

use std::collections::BTreeMap;

use serde_json::json;

use super::support::*;

async fn add(host: &Host, name: &str) -> Answer {
    let source = "export function apply() {}";
    let input = json!({ "scope": "project", "name": name, "source": source, "activate": false });
    host.call("define", input).await
}

/// `A` and `N` stand for entries in block style, and `{A}` and `{N}` for those in flow style.
fn spelled(text: &str) -> String {
    let text = text.replace("{A}", "{id: a, name: ./a.mjs}");
    let text = text.replace("{N}", "{ id: n, name: ./plugins/n.mjs, disabled: true }");
    text.replace('A', "- id: a\n  name: ./a.mjs").replace('N', &(entry("n") + "  disabled: true"))
}

#[tokio::test]
async fn an_entry_is_added_in_the_style_of_the_file() {
    let repo = Repo::new();
    let host = repo.start().await;
    for (before, after) in [
        ("", "N\n"),
        ("[]\n", "N\n"),
        ("# only this", "# only this\nN\n"),
        ("[ # none yet\n]\n", " # none yet\n\nN\n"),
        ("---\n...\n", "---\nN\n...\n"),
        ("---\nA\n... # end\n# more\n", "---\nA\nN\n... # end\n# more\n"),
        ("\u{feff}A", "\u{feff}A\nN\n"),
        ("[{A}]", "[{A}, {N}]"),
        ("[\n  {A} # its own\n]\n", "[\n  {A}, # its own\n  {N}\n]\n"),
    ] {
        for ending in
            ["\n", "\r\n", "\r"].into_iter().filter(|it| *it == "\n" || before.contains('\n'))
        {
            repo.write(LIST, spelled(before).replace('\n', ending));
            add(&host, "n").await.expect(before);
            assert_eq!(repo.read(LIST), spelled(after).replace('\n', ending));
        }
    }
}

#[tokio::test]
async fn an_entry_is_removed_without_its_comments() {
    let repo = Repo::new();
    let host = repo.start().await;
    for (before, after) in [
        ("# above\nA # beside\n# below\nN\n", "# above\n# beside\n# below\nN\n"),
        ("-\n  # this - that\n  id: a\n  name: ./a.mjs\nN", "# this - that\nN"),
        ("[{A}, {N}]", "[{N}]"),
        ("[\n  {A},\n  {N}\n]\n", "[\n  {N}\n]\n"),
        ("[\n  {A}, # one, two\n  {N}\n]\n", "[\n  # one, two\n  {N}\n]\n"),
    ] {
        repo.write(LIST, spelled(before));
        host.on("remove", "a").await.expect(before);
        assert_eq!(repo.read(LIST), spelled(after));
    }
}

#[tokio::test]
async fn a_change_that_would_reach_another_entry_is_refused() {
    let repo = Repo::new();
    let host = repo.start().await;
    repo.write(LIST, "- &a\n  id: a\n  name: ./a.mjs\n- <<: *a\n  id: b\n");
    let before = repo.files();
    for tool in ["stop", "remove"] {
        assert_fails(host.on(tool, "a").await, "invalid_cordis_config", "by hand");
    }
    assert_eq!(repo.files(), before);
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, sides: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % sides
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }
}

/// A list of the entries `p0` to `p{count - 1}`, and of one that must never change.
fn random_list(dice: &mut Dice, count: usize) -> String {
    let flow = [
        "{id: ID, name: ./ID.mjs}NEXT",
        "{ \"id\": \"ID\", \"name\": \"./ID.mjs\", config: *shared }NEXT #C",
        "{ id: ID, #C\n    name: ./ID.mjs, disabled: false }NEXT",
    ];
    let block = [
        "- id: ID\n  name: ./ID.mjs",
        "#C\n- id: ID #C\n  name: './ID.mjs' #C\n",
        "-   name: \"./ID.mjs\"\n    disabled: false #C\n    id: ID",
        "-\n  #C\n  id: ID\n  name: ./ID.mjs\n  config: *shared",
        "- &ID\n  id: ID\n  name: ./ID.mjs\n  config:\n    list:\n    - é\n    - [1, 2]",
        "- id: ID\n  config:\n    text: |\n      - id: no\n      ...\n  name: ./ID.mjs",
        "- { id: ID, name: ./ID.mjs } #C",
        "- id: group_ID\n  group: true\n  config:\n    - id: ID #C\n      name: ./ID.mjs",
    ];
    let is_flow = dice.below(4) == 0;
    let items = (0..count).map(|number| {
        let next = if number + 1 < count { "," } else { dice.pick(&[",", ""]) };
        let item = dice.pick(if is_flow { &flow } else { &block });
        item.replace("ID", &format!("p{number}")).replace("NEXT", next)
    });
    let items = Vec::from_iter(items);
    let body = match is_flow {
        true => format!("[ #C\n  {FIXED},\n  {}\n]", items.join("\n  ")),
        false => {
            let (indent, all) =
                (dice.pick(&["", "  "]), format!("- {FIXED}\n{}", items.join("\n")));
            Vec::from_iter(all.lines().map(|line| format!("{indent}{line}"))).join("\n")
        }
    };
    let head = dice.pick(&["", "---\n", "#C\n\n", "#C\n--- #C\n", "%YAML 1.2\n---\n"]);
    let tail = dice.pick(&["", "\n", "\n\n#C", "\n...\n", "\n...\n#C\n"]);
    let mut text = format!("{}{head}{body}{tail}", dice.pick(&["", "", "\u{feff}"]));
    for number in 0..text.matches("#C").count() {
        text = text.replacen("#C", &format!("# note {number} - [a], b: ü"), 1);
    }
    text.replace('\n', dice.pick(&["\n", "\r\n"]))
}

const FIXED: &str = "{ id: fixed, name: npm-package, config: &shared { a: !!js b } }";

fn comments(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| Some(line.split_once('#')?.1)).collect()
}

#[tokio::test]
async fn any_changes_to_any_list_keep_its_comments_order_and_line_ends() {
    let repo = Repo::new();
    let host = repo.start().await;
    for seed in 0..80 {
        let mut dice = Dice(seed);
        let count = dice.below(4);
        let original = random_list(&mut dice, count);
        repo.write(LIST, &original);
        let mut model = Vec::from_iter((0..count).map(|it| (format!("p{it}"), true)));
        for step in 0..4 {
            let (before, at) = (repo.read(LIST), dice.below(model.len().max(1)));
            let answer = match dice.pick(&["add", "stop", "remove"]) {
                "stop" if !model.is_empty() => {
                    model[at].1 = false;
                    host.on("stop", &model[at].0).await
                }
                "remove" if !model.is_empty() => host.on("remove", &model.remove(at).0).await,
                _ => {
                    model.push((format!("n{step}"), false));
                    add(&host, &format!("n{step}")).await
                }
            };
            let text = repo.read(LIST);
            let story = format!("seed {seed}, {model:?}:\n{before}\nbecame:\n{text}");
            assert!(answer.is_ok(), "{answer:?}: {story}");
            assert!(text.contains(FIXED) && comments(&text) == comments(&original), "{story}");
            assert_eq!(text.starts_with('\u{feff}'), original.starts_with('\u{feff}'), "{story}");
            let ends = if original.contains('\r') { text.matches('\n').count() } else { 0 };
            assert_eq!(text.matches("\r\n").count(), ends, "{story}");
            let places = model.iter().map(|(name, _)| text.find(&format!("/{name}.mjs")).unwrap());
            assert!(places.is_sorted(), "{story}");

            let listed = host.call("list", json!({})).await.unwrap()["packages"].take();
            let listed = listed.as_array().unwrap().iter().filter(|it| it["name"] != "fixed");
            let listed =
                listed.map(|it| (it["name"].as_str().unwrap().to_owned(), it["enabled"] == true));
            assert_eq!(BTreeMap::from_iter(listed), BTreeMap::from_iter(model.clone()), "{story}");
        }
    }
}
