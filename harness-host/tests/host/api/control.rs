//! The control API, over native plugins.

use std::{fs, future::ready, path::PathBuf};

use futures::future::join_all;
use harness_host::{
    plugins::{Plugins, PrivateKey, pack},
    prelude::*,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    client::{Client, Pending},
    fixture::{Host, each, exposed},
};

const PLUGINS: &str = "/api/control/v1/plugins";
const NOTES: &str = "/api/control/v1/plugins/test.notes";
const CHANGES: [&str; 5] = ["enable", "disable", "update", "rollback", "uninstall"];

/// A host whose catalog starts with `test.notes`, which says `one`.
struct Managed {
    host: Host,
    admin: Client,
    catalog: TempDir,
    key: PrivateKey,
}

impl Managed {
    async fn start() -> Self {
        let catalog = TempDir::new().unwrap();
        write(&catalog, "notes", &manifest("notes", "one"));
        let key = PrivateKey::generate().unwrap();
        let plugins = Plugins::new().catalog(catalog.path()).max_bytes(1000).trust(key.public());
        let plugins = plugins.native("sayer", |plugin| async move {
            let word = plugin.config()["word"].clone();
            if word == "crash" {
                return Err("it will not say that".into());
            }
            let say = Capability::pure("say", "Say.", move |_: NoInput, _| ready(Ok(word.clone())));
            plugin.tool(exposed(say))?;
            Ok(())
        });
        let host = Host::with([], |builder| builder.plugin(plugins)).await;
        Self { admin: host.user("host-admin"), host, catalog, key }
    }

    fn save(&self, name: &str, word: &str) -> PathBuf {
        write(&self.catalog, name, &manifest(name, word))
    }

    async fn notes(&self) -> Value {
        self.admin.get(NOTES).await.ok()
    }

    /// What `notes.say` gives, or null if there is no such tool.
    async fn said(&self) -> Value {
        self.host.ada.call("notes.say", json!({})).await.json["data"].take()
    }

    fn install(&self, root: PathBuf) -> Pending {
        let body = json!({ "pluginRoot": root, "expectedAbsent": true });
        self.admin.post(&format!("{PLUGINS}/install"), body)
    }

    fn change(&self, verb: &str, seen: &Value) -> Pending {
        self.admin.post(&format!("{NOTES}/{verb}"), expecting(verb, seen))
    }

    /// Changes the plugin as it is now, and gives it as it is afterwards.
    async fn attempt(&self, verb: &str, outcome: &str) -> Value {
        let mut operation = self.change(verb, &self.notes().await).await.ok();
        assert_eq!(operation["outcome"], outcome, "{operation}");
        operation["plugin"].take()
    }
}

fn manifest(name: &str, word: &str) -> String {
    format!(
        "[plugin]\nid = 'test.{name}'\nversion = '1.0.0'\nruntime_api = '1'\n\
         [backend]\nnative = 'sayer'\n[config]\nword = '{word}'\n"
    )
}

fn write(catalog: &TempDir, name: &str, manifest: &str) -> PathBuf {
    let root = catalog.path().canonicalize().unwrap().join(name);
    fs::create_dir_all(&root).unwrap();
    fs::write(root.join("plugin.toml"), manifest).unwrap();
    root
}

fn expecting(verb: &str, seen: &Value) -> Value {
    let mut body = json!({
        "expectedRevision": seen["revision"],
        "expectedMutationVersion": seen["mutationVersion"],
    });
    if verb == "rollback" {
        body["targetRevision"] = seen["previousRevision"].as_str().unwrap_or("none").into();
    }
    body
}

#[tokio::test]
async fn each_change_shows_in_the_plugin_and_in_the_next_call() {
    let it = Managed::start().await;
    let first = it.notes().await;
    assert_eq!((&first["state"], it.said().await), (&json!("active"), json!("one")));

    let root = it.save("notes", "two");
    let second = it.attempt("update", "succeeded").await;
    assert_eq!((&second["previousRevision"], it.said().await), (&first["revision"], json!("two")));
    let back = it.attempt("rollback", "succeeded").await;
    assert_eq!((&back["revision"], it.said().await), (&first["revision"], json!("one")));
    assert_eq!(it.attempt("disable", "succeeded").await["state"], "disabled");
    assert_eq!(it.said().await, Value::Null);
    assert_eq!(it.attempt("enable", "succeeded").await, it.notes().await);
    assert_eq!(it.said().await, "one");

    assert_eq!(it.attempt("uninstall", "succeeded").await, Value::Null);
    it.admin.get(NOTES).await.fails(404, "NOT_FOUND").naming("test.notes");
    for verb in CHANGES {
        it.change(verb, &back).await.fails(404, "NOT_FOUND");
    }
    assert_eq!(it.install(root).await.ok()["plugin"]["state"], "disabled");
    assert_eq!(it.said().await, Value::Null);
    it.attempt("enable", "succeeded").await;
    assert_eq!(it.said().await, "two");
}

#[tokio::test]
async fn the_list_is_paged_in_order_of_id_and_names_the_catalogs() {
    let it = Managed::start().await;
    for name in ["zebra", "apple"] {
        it.install(it.save(name, "hi")).await.ok();
    }
    let page = it.admin.get(&format!("{PLUGINS}?limit=2")).await.ok();
    assert_eq!(each(&page["plugins"], "pluginId"), ["test.apple", "test.notes"]);
    let catalogs = [it.catalog.path().canonicalize().unwrap()];
    assert_eq!(page["watcher"], json!({ "enabled": false, "catalogs": catalogs, "refused": [] }));

    let cursor = page["nextCursor"].as_str().unwrap();
    let rest = it.admin.get(&format!("{PLUGINS}?cursor={cursor}")).await.ok();
    assert_eq!(each(&rest["plugins"], "pluginId"), ["test.zebra"]);
    assert_eq!(rest.get("nextCursor"), None);
    it.admin.get(&format!("{PLUGINS}?limit=0")).await.fails(400, "INVALID_REQUEST");
}

#[tokio::test]
async fn a_broken_folder_is_listed_as_refused_and_the_host_starts() {
    let catalog = TempDir::new().unwrap();
    let root = write(&catalog, "broken", "\n[plugin");
    let host = Host::with([], |it| it.plugin(Plugins::new().catalog(catalog.path()))).await;
    let list = host.user("host-admin").get(PLUGINS).await.ok();
    assert_eq!(list["plugins"], json!([]));
    assert_eq!(each(&list["watcher"]["refused"], "root"), [json!(root)]);
    assert_eq!(list["watcher"]["refused"][0]["diagnostic"]["line"], 2);
}

#[tokio::test]
async fn the_role_plugins_reads_and_changes_plugins_and_a_tenants_admin_does_not() {
    let it = Managed::start().await;
    let before = it.notes().await;
    for client in ["ada", "approver", "admin"].map(|token| it.host.user(token)) {
        for path in [PLUGINS, NOTES, "/api/control/v1/fibers"] {
            client.get(path).await.fails(403, "FORBIDDEN").naming("`admin`");
        }
        for verb in CHANGES {
            let answer = client.post(&format!("{NOTES}/{verb}"), expecting(verb, &before)).await;
            answer.fails(403, "FORBIDDEN");
        }
    }
    let oli = it.host.user("plugins");
    assert_eq!(oli.get(NOTES).await.ok(), before);
    oli.post(&format!("{NOTES}/disable"), expecting("disable", &before)).await.ok();
}

#[tokio::test]
async fn a_package_needs_an_admin_a_trusted_key_and_consent_and_has_no_folder() {
    let it = Managed::start().await;
    let send = |client: &Client, query: &str, key| {
        let package = pack(it.save("other", "two"), key, 1000).unwrap();
        client.post_raw(&format!("/api/control/v1/packages{query}"), package)
    };
    let (accept, stranger) = ("?acceptPermissions=true", PrivateKey::generate().unwrap());
    send(&it.host.user("ada"), accept, &it.key).await.fails(403, "FORBIDDEN");
    send(&it.admin, accept, &stranger).await.fails(400, "PACKAGE_UNTRUSTED");
    let refused = send(&it.admin, "", &it.key).await.fails(403, "PERMISSIONS_NOT_ACCEPTED");
    assert_eq!(refused.json["asked"], json!(["the native backend \"sayer\""]));

    let plugin = send(&it.admin, accept, &it.key).await.ok()["plugin"].take();
    let update = format!("{PLUGINS}/test.other/update");
    it.admin.post(&update, expecting("update", &plugin)).await.fails(400, "NO_FOLDER");
}

#[tokio::test]
async fn a_stale_expectation_gets_the_current_plugin_and_changes_nothing() {
    let it = Managed::start().await;
    let old = it.notes().await;
    let root = it.save("notes", "two");
    let now = it.attempt("update", "succeeded").await;
    let stale = |field: &str| {
        let mut seen = now.clone();
        seen[field] = old[field].clone();
        seen
    };
    let mut requests = vec![it.install(root), it.change("rollback", &stale("previousRevision"))];
    for field in ["revision", "mutationVersion"] {
        requests.extend(CHANGES.map(|verb| it.change(verb, &stale(field))));
    }
    for request in requests {
        assert_eq!(request.await.fails(409, "CONFLICT").json["plugin"], now);
    }
    assert_eq!(it.said().await, "two");
}

#[tokio::test(flavor = "multi_thread")]
async fn of_racing_changes_one_succeeds() {
    let it = Managed::start().await;
    let seen = it.notes().await;
    it.save("notes", "two");
    let racing = ["update", "disable"].repeat(4).into_iter().map(|verb| it.change(verb, &seen));
    let answers = join_all(racing.map(Pending::spawn)).await;
    let mut statuses: Vec<_> = answers.into_iter().map(|answer| answer.unwrap().status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409, 409, 409]);
    assert_eq!(it.notes().await["mutationVersion"], seen["mutationVersion"].as_i64().unwrap() + 1);
}

#[tokio::test]
async fn a_failed_update_says_why_and_the_old_revision_serves_on() {
    let it = Managed::start().await;
    let before = it.notes().await;
    write(&it.catalog, "notes", &manifest("notes", "two").replace("native", "natvie"));
    let plugin = it.attempt("update", "failed").await;
    let place = ["code", "file", "line"].map(|field| &plugin["diagnostic"][field]);
    assert_eq!(json!(place), json!(["MANIFEST_INVALID", "plugin.toml", 6]));

    it.save("notes", "crash");
    let plugin = it.attempt("update", "failed").await;
    assert_eq!(plugin["diagnostic"]["message"], "it will not say that");
    assert_ne!(plugin["diagnostic"]["revision"].as_str().unwrap(), before["revision"]);
    assert_eq!((&plugin["state"], &plugin["revision"]), (&before["state"], &before["revision"]));
    assert_eq!(it.said().await, "one");

    it.save("notes", "two");
    assert_eq!(it.attempt("update", "succeeded").await["diagnostic"], Value::Null);
}

#[tokio::test]
async fn only_a_sound_child_folder_of_a_catalog_is_installed() {
    let (it, elsewhere) = (Managed::start().await, TempDir::new().unwrap());
    let sound = manifest("other", "hi");
    let outside = write(&elsewhere, "other", &sound);
    let roundabout = it.catalog.path().join("..").join(elsewhere.path().file_name().unwrap());
    for (root, code) in [
        (outside, "NOT_IN_CATALOG"),
        (roundabout.join("other"), "NOT_IN_CATALOG"),
        (it.catalog.path().to_owned(), "NOT_IN_CATALOG"),
        (write(&it.catalog, "notes/deeper", &sound), "NOT_IN_CATALOG"),
        (it.catalog.path().join("missing"), "FILE_UNREADABLE"),
        (write(&it.catalog, "broken", "[plugin"), "MANIFEST_INVALID"),
        (it.save("large", &"x".repeat(1000)), "PLUGIN_TOO_LARGE"),
        (write(&it.catalog, "rival", &manifest("rival.notes", "hi")), "PREFIX_TAKEN"),
    ] {
        assert_eq!(it.install(root).await.fails(400, code).json["diagnostic"]["code"], code);
    }
    assert_eq!(each(&it.admin.get(PLUGINS).await.ok()["plugins"], "pluginId"), ["test.notes"]);
}

#[tokio::test]
async fn a_malformed_change_is_refused_by_the_name_of_its_fault() {
    let it = Managed::start().await;
    let seen = it.notes().await;
    for (path, body, fault) in [
        ("test.notes/disable", json!({}), "expectedRevision"),
        ("test.notes/disable", expecting("rollback", &seen), "targetRevision"),
        ("test.notes/rollback", expecting("disable", &seen), "targetRevision"),
        ("install", json!({ "pluginRoot": "x", "expectedAbsent": false }), "expectedAbsent"),
    ] {
        let answer = it.admin.post(&format!("{PLUGINS}/{path}"), body).await;
        answer.fails(400, "INVALID_REQUEST").naming(fault);
    }
    let as_text = it.change("disable", &seen).header("content-type", "text/plain");
    as_text.await.fails(415, "UNSUPPORTED_MEDIA_TYPE");
    it.change("disable", &seen).body(" ".repeat(9 << 20)).await.fails(413, "BODY_TOO_LARGE");
    assert_eq!(it.notes().await, seen);
}

#[tokio::test]
async fn a_change_after_shutdown_is_refused() {
    let it = Managed::start().await;
    let seen = it.notes().await;
    it.host.harness.shutdown().await.unwrap();
    it.change("disable", &seen).await.fails(503, "SHUTTING_DOWN");
}

#[tokio::test]
async fn the_fiber_tree_has_a_plugin_while_it_runs() {
    let it = Managed::start().await;
    let managed = async || {
        let tree = it.admin.get("/api/control/v1/fibers").await.ok();
        let mut fibers = tree["root"]["children"].as_array().unwrap().iter();
        each(&fibers.find(|fiber| fiber["name"] == "plugins").unwrap()["children"], "identity")
    };
    let identity = json!({ "id": "test.notes", "revision": it.notes().await["revision"] });
    assert_eq!(managed().await, [identity]);
    it.attempt("disable", "succeeded").await;
    assert!(managed().await.is_empty());
}

#[tokio::test]
async fn a_host_with_no_manager_serves_only_the_fiber_tree() {
    let admin = Host::playing([]).await.user("host-admin");
    admin.get(PLUGINS).await.fails(404, "ROUTE_NOT_FOUND");
    assert_eq!(admin.get("/api/control/v1/fibers").await.ok()["root"]["state"], "active");
}

#[tokio::test]
async fn a_catalog_that_does_not_exist_fails_the_start_by_name() {
    let folder = TempDir::new().unwrap();
    let missing = folder.path().join("missing");
    let error = Harness::builder().plugin(Plugins::new().catalog(&missing)).start().await;
    let message = error.unwrap_err().to_string();
    assert!(message.contains(missing.to_str().unwrap()), "{message}");
}
