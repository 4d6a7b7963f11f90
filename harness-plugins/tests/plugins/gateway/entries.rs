//! What an entry of `cordis.yaml` may say.

use serde_json::json;

use super::support::*;

#[tokio::test]
async fn a_faulty_entry_fails_alone_and_outlives_changes_to_others() {
    let repo = Repo::new();
    let faulty = [
        ("js", "name: ./plugins/m.mjs\n  config: { a: !!js process.env.A }", "`!!js`"),
        ("off", "name: ./plugins/m.mjs\n  disabled: !!js 1 > 2", "`!!js`"),
        ("npm", "name: '@cordisjs/plugin-timer'", "npm packages"),
        ("out", "name: ../m.mjs", "inside this folder"),
        ("root", "name: /m.mjs", "inside this folder"),
        ("typo", "name: ./plugins/m.mjs\n  disable: true", "unknown key `disable`"),
        ("word", "name: ./plugins/m.mjs\n  disabled: yes", "true or false"),
        ("needs", "name: ./plugins/m.mjs\n  inject: 3", "`inject`"),
        ("bare", "config: {}", "needs a `name`"),
        ("twice", "name: ./plugins/m.mjs\n- id: twice\n  name: ./plugins/m.mjs", "listed twice"),
    ];
    let list: String =
        faulty.iter().map(|(id, rest, _)| format!("- id: {id}\n  {rest}\n")).collect();
    repo.write(LIST, &list);
    repo.put("m", &version(1));
    let host = repo.start().await;
    host.define("good", &version(1)).await.unwrap();
    for (name, _, part) in faulty {
        let diagnostic = host.diagnostic(name, part).await;
        assert!(diagnostic["code"] == "invalid_cordis_config" && diagnostic["line"].is_u64());
        assert_fails(host.run(name, "").await, "package_not_running", part);
    }
    assert_eq!(host.version("good").await, Some(1));
    host.on("remove", "good").await.unwrap();
    assert_eq!(repo.read(LIST), list);
}

#[tokio::test]
async fn a_group_passes_on_inject_and_disabled_and_an_entry_keeps_its_config() {
    let repo = Repo::new();
    let group = "- id: group\n  group: true\n  inject: [base]\n  config:\n    - id: a\n      \
                 name: ./plugins/a.mjs\n      config: { add: 2, when: 2001-02-03, on: no }\n";
    let adding = module("state.version = config.add + await ctx.get('base').get()");
    repo.write(LIST, group);
    repo.put("a", &adding);
    let host = repo.start().await;
    host.diagnostic("a", "nothing provides").await;
    host.define("base", &module("ctx.provide('base', { get: () => 40 })")).await.unwrap();
    host.until_serving("a", 42).await;
    host.define("a", &adding.replace("config.add", "config.add * 2")).await.unwrap();
    assert_eq!(host.version("a").await, Some(44));
    let config = json!({ "add": 2, "when": "2001-02-03", "on": "no" });
    assert_eq!(host.run("a", "return config").await.unwrap(), config);

    host.on("stop", "base").await.unwrap();
    host.diagnostic("a", "nothing provides").await;
    repo.write(LIST, group.replace("inject: [base]", "disabled: true"));
    assert_fails(host.on("run", "a").await, "activation_failed", "group that is disabled");
    host.on("remove", "a").await.unwrap();
    assert_eq!(host.call("list", json!({})).await.unwrap()["packages"], json!([]));
}
