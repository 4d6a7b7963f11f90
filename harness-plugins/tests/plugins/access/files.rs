use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use harness_plugins::Plugins;
use serde_json::json;

use super::support::Place;

const ALL: &str = "read = ['.']\nwrite = ['.']";
const NOTES: &str = "read = ['notes']\nwrite = ['./notes/']";
const DENIED: &str = "PERMISSION_DENIED";

#[tokio::test]
async fn any_spelling_of_a_granted_file_reaches_it() {
    let place = Place::with(&[]);
    place.link("notes/link", "deep/a.txt");
    place.link("notes/whole", place.path("notes/deep"));
    let script = place.script(NOTES).await;
    let absolute = place.path("notes/deep/a.txt");
    // The first is a link to what does not exist yet.
    for path in [
        "notes/link",
        "notes/deep/a.txt",
        "./notes//deep/../deep/a.txt",
        "../work/notes/deep/a.txt",
        "notes/whole/a.txt",
        absolute.to_str().unwrap(),
    ] {
        script.get(&format!("ctx.writeText({path:?}, {path:?})")).await;
        assert_eq!(place.read("notes/deep/a.txt"), path);
        assert_eq!(script.get(&format!("ctx.readText({path:?})")).await, path);
    }
    assert_eq!(script.get("ctx.resolveWorkspace('x/../notes/deep/a.txt')").await, json!(absolute));
    script.fails("ctx.resolveWorkspace('../work2')", DENIED).await;
}

#[tokio::test]
async fn no_spelling_or_link_leaves_a_grant() {
    let others = ["../outside", "../work2/notes/a", "notes2/a", "private", "notes/.env"];
    let place = Place::with(&others.map(|path| (path, "kept")));
    for (link, target) in [
        ("notes/out", "../../outside"),
        ("notes/up", ".."),
        ("notes/aside", "../private"),
        ("notes/settings", ".env"),
        ("notes/dangling", "../../absent"),
        ("notes/chain", "dangling"),
        ("notes/nearby", "../absent"),
        ("shortcut", "notes"),
    ] {
        place.link(link, target);
    }
    let script = place.script(NOTES).await;
    let absolute = place.path("../outside");
    let ways = ["notes/../private", "notes/../../outside", absolute.to_str().unwrap(), "absent"];
    let links =
        ["out", "up/private", "up/new/a", "aside", "settings", "dangling", "chain", "nearby"];
    let links = links.map(|link| format!("notes/{link}"));
    let links = links.iter().map(String::as_str).chain(["shortcut/a"]);
    for path in others.into_iter().chain(ways).chain(links) {
        script.cannot_read(path, DENIED).await;
        script.cannot_write(path, DENIED).await;
    }
    script.fails("ctx.list('notes/up')", DENIED).await;
    script.fails("ctx.search('kept', { path: 'notes/out' })", DENIED).await;
    others.iter().for_each(|path| assert_eq!(place.read(path), "kept"));
    assert!(["absent", "../absent", "new"].iter().all(|path| !place.path(path).exists()));
}

#[tokio::test]
async fn reading_and_writing_are_granted_apart() {
    let place = Place::with(&[("a", "a"), ("b", "b")]);
    let script = place.script("read = ['a']\nwrite = ['b']").await;
    script.cannot_write("a", "add \"a\" to `write`").await;
    script.cannot_read("b", "add \"b\" to `read`").await;
}

#[tokio::test]
async fn what_is_not_a_text_file_is_an_error_and_no_wait() {
    let place = Place::with(&[("folder/a", "a")]);
    place.fifo("pipe");
    place.link("loop", "loop");
    place.link("spiral", "absent/../spiral");
    place.write("binary", [0xff, 0xfe]);
    place.write("largest", "x".repeat(8 << 20));
    place.write("large", "x".repeat((8 << 20) + 1));
    let script = place.script(ALL).await;
    for (path, why) in [
        ("pipe", "not a regular file"),
        ("folder", "not a regular file"),
        (".", "not a regular file"),
        ("loop", "IO_ERROR"),
        ("spiral", "NOT_FOUND"),
        ("folder/a/b", "IO_ERROR"),
        ("a\0", "IO_ERROR"),
    ] {
        script.cannot_read(path, why).await;
        script.cannot_write(path, why).await;
    }
    script.cannot_write("new/", "not a regular file").await;
    script.cannot_read("absent/a", "NOT_FOUND").await;
    script.cannot_read("binary", "NOT_TEXT").await;
    script.cannot_read("large", "TOO_LARGE").await;
    assert_eq!(script.get("(await ctx.readText('largest')).length").await, 8 << 20);
}

#[tokio::test]
async fn env_files_are_reached_only_by_name() {
    let hidden = [".env.local", "app/.env", ".ENV.prod", ".envs/prod"];
    let place = Place::with(&hidden.map(|path| (path, "KEY")));
    place.write(".env", "KEY");
    let script = place.script("read = ['.', '.env']\nwrite = ['.']").await;
    for path in hidden {
        script.cannot_read(path, &format!("add {path:?} to `read`")).await;
        script.cannot_write(path, DENIED).await;
    }
    assert_eq!(script.get("ctx.readText('.env')").await, "KEY");
    let listed = script.get("(await ctx.list('.', { depth: 3 })).map((it) => it.path)").await;
    assert_eq!(listed, json!([".env", "app"]));
    let found = script.get("(await ctx.search('KEY')).matches.map((it) => it.path)").await;
    assert_eq!(found, json!([".env"]));
}

#[tokio::test]
async fn no_grant_opens_what_is_concealed() {
    let place = Place::with(&[("state/token", "secret"), ("real.toml", "secret"), ("state2", "")]);
    place.link("config.toml", "real.toml");
    place.link("later.toml", "absent.toml");
    place.link("peek", "state");
    let concealed = ["state", "config.toml", "later.toml", "db-wal"].map(|it| place.path(it));
    let workspace = concealed.into_iter().fold(place.workspace(), |all, it| all.conceal(it));
    let grants = "read = ['.', 'state/token']\nwrite = ['.', 'state/token']";
    let script = place.load(grants, Plugins::new().workspace(workspace)).await.unwrap();
    for path in [
        "state/token",
        "peek/token",
        "config.toml",
        "real.toml",
        "later.toml",
        "absent.toml",
        "db-wal",
    ] {
        script.cannot_read(path, "never read").await;
        script.cannot_write(path, "never written").await;
    }
    let listed = script.get("(await ctx.list('.', { depth: 3 })).map((it) => it.path)").await;
    assert_eq!(listed, json!(["config.toml", "later.toml", "peek", "state2"]));
    assert_eq!(script.get("(await ctx.search('secret')).matches").await, json!([]));
}

#[tokio::test]
async fn git_and_catalogs_are_read_and_never_written() {
    let existing = [".git/config", "hooks/pre-commit", "catalog/a/x", "linked/x"];
    let place = Place::with(&existing.map(|path| (path, "kept")));
    place.link(".git/hooks", "../hooks");
    place.link("git", ".git");
    place.link("catalog/b", "../linked");
    place.link("catalog/c", "../later");
    let settings = Plugins::new().catalog(place.path("catalog")).workspace(place.workspace());
    let script = place.load("read = ['.']\nwrite = ['.', '.git']", settings).await.unwrap();
    let more = ["git/config", "sub/.git", "sub/.GIT/config", "catalog/new/x", "later/plugin.toml"];
    for path in existing.into_iter().chain(more) {
        script.cannot_write(path, "never written").await;
    }
    for path in existing {
        assert_eq!(script.get(&format!("ctx.readText({path:?})")).await, "kept");
    }
    script
        .get("Promise.all(['.gitignore', 'catalog2/x'].map((it) => ctx.writeText(it, '')))")
        .await;
}

#[tokio::test]
async fn a_write_replaces_the_file_whole_and_keeps_its_mode() {
    let place = Place::with(&[("run.sh", "old")]);
    fs::set_permissions(place.path("run.sh"), Permissions::from_mode(0o750)).unwrap();
    let reader = fs::File::open(place.path("run.sh")).unwrap();
    place.script(ALL).await.get("ctx.writeText('run.sh', 'né\\r\\n')").await;
    assert_eq!(place.read("run.sh"), "né\r\n");
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    assert_eq!(place.path("run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(place.path("").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn more_requests_than_may_run_at_once_all_finish() {
    let place = Place::with(&[("a", "a")]);
    let code = "(await Promise.all(Array.from({ length: 500 }, () => ctx.readText('a')))).join('')";
    assert_eq!(place.script(ALL).await.get(code).await, "a".repeat(500));
}

#[tokio::test]
async fn a_write_may_have_eight_mebibytes() {
    let place = Place::with(&[]);
    let script = place.script(ALL).await;
    script.get("ctx.writeText('a', 'x'.repeat(8 << 20))").await;
    script.fails("ctx.writeText('a', 'y'.repeat((8 << 20) + 1))", "may have 8388608 bytes").await;
    assert!(place.read("a") == "x".repeat(8 << 20));
}

#[tokio::test]
async fn credentials_are_masked_unless_a_grant_names_their_file() {
    let stored = "https://ada:secret@example.test\n";
    let place = Place::with(&[(".git-credentials", stored)]);
    let masked = "https://[redacted]@example.test\n";
    for (grants, shown) in [(ALL, masked), ("read = ['./.git-credentials']", stored)] {
        assert_eq!(place.script(grants).await.get("ctx.readText('.git-credentials')").await, shown);
    }
    let printed = "(await ctx.exec('cat', ['.git-credentials'])).stdout";
    assert_eq!(place.script("run = ['cat']").await.get(printed).await, masked);
    place.script(ALL).await.cannot_write(".git-credentials", "holds credentials").await;
}
