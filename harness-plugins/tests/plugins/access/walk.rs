use serde_json::{Value, json};

use super::support::{Place, Script};

const READ: &str = "read = ['.']";

async fn found(script: &Script, args: &str) -> Value {
    script
        .get(&format!("(await ctx.search({args})).matches.map((it) => it.path + ':' + it.line)"))
        .await
}

#[tokio::test]
async fn a_list_is_sorted_and_follows_no_link() {
    let files =
        [(".gitignore", "out"), ("out/a", ""), ("src/b", "abc"), (".git/x", ""), ("../x/y", "")];
    let place = Place::with(&files);
    place.link("src/link", "../../x");
    place.fifo("src/pipe");
    let script = place.script(READ).await;
    let expected = json!([
        { "name": "b", "path": "src/b", "type": "file", "size": 3 },
        { "name": "link", "path": "src/link", "type": "symlink", "size": 0 },
        { "name": "pipe", "path": "src/pipe", "type": "other", "size": 0 },
    ]);
    assert_eq!(script.get("ctx.list('src', null)").await, expected);
    let top = script.get("(await ctx.list()).map((it) => it.path)").await;
    assert_eq!(top, json!([".git", ".gitignore", "out", "src"]));
    let deep = script.get("(await ctx.list('.', { depth: 9 })).map((it) => it.path)").await;
    assert_eq!(deep, json!([".gitignore", "src", "src/b", "src/link", "src/pipe"]));
    script.fails("ctx.list('absent')", "NOT_FOUND").await;
    script.fails("ctx.list('src/b')", "IO_ERROR").await;
    script.fails("ctx.list('.', { recursive: true })", "recursive").await;
}

#[tokio::test]
async fn a_search_passes_over_what_is_ignored_binary_or_linked() {
    let files = [".github/a", "src/a", "src/a.log", "out/a", ".git/a", "../outside"];
    let place = Place::with(&files.map(|path| (path, "needle")));
    place.write(".gitignore", "*.log\r\n/out\r\n");
    // It is above the repository, so Git does not read it.
    place.write("../.gitignore", "*");
    place.write("binary", "needle\0");
    place.link("link", "../outside");
    place.fifo("pipe");
    let script = place.script(READ).await;
    assert_eq!(found(&script, "'needle'").await, json!([".github/a:1", "src/a:1"]));
    assert_eq!(found(&script, "'needle', { path: 'src' }").await, json!(["src/a:1"]));
    assert_eq!(found(&script, "'needle', { path: 'out' }").await, json!(["out/a:1"]));
    assert_eq!(found(&script, "'needle', { path: 'src/a.log' }").await, json!(["src/a.log:1"]));
    assert_eq!(found(&script, "'needle', { path: 'pipe' }").await, json!([]));
}

#[tokio::test]
async fn a_search_takes_options() {
    let files = [("a.rs", "a.c\r\nabc\r\nABC\r\n"), ("src/b.rs", "abc"), ("src/c.md", "abc")];
    let place = Place::with(&files);
    place.write(".gitignore", "ignored");
    place.write("ignored", "abc");
    let script = place.script(READ).await;
    for (args, expected) in [
        ("'a.c'", json!(["a.rs:1"])),
        ("'^a.c$', { regex: true, path: 'a.rs' }", json!(["a.rs:1", "a.rs:2"])),
        ("'abc', { ignoreCase: true, glob: '*.rs' }", json!(["a.rs:2", "a.rs:3", "src/b.rs:1"])),
        ("'abc', { glob: 'src/*' }", json!(["src/b.rs:1", "src/c.md:1"])),
        ("'abc', { glob: './*.rs' }", json!(["a.rs:2"])),
        ("'abc'", json!(["a.rs:2", "src/b.rs:1", "src/c.md:1"])),
    ] {
        assert_eq!(found(&script, args).await, expected, "{args}");
    }
    let expected =
        json!({ "matches": [{ "path": "a.rs", "line": 3, "text": "ABC" }], "truncated": false });
    assert_eq!(script.get("ctx.search('ABC')").await, expected);
    for args in ["''", "'(', { regex: true }", "'a', { glob: '[' }", "'a', { maxResults: 1e6 }"] {
        script.fails(&format!("ctx.search({args})"), "INVALID").await;
    }
    script.fails("ctx.search('a', { path: 'absent' })", "NOT_FOUND").await;
}

#[tokio::test]
async fn a_search_is_bounded() {
    let place = Place::with(&[("many", &"x\n".repeat(300)), ("long", &"€".repeat(1000))]);
    let script = place.script(READ).await;
    for (options, expected) in
        [("{}", json!([200, true])), ("{ maxResults: 300 }", json!([300, false]))]
    {
        let code =
            format!("ctx.search('x', {options}).then((it) => [it.matches.length, it.truncated])");
        assert_eq!(script.get(&code).await, expected);
    }
    assert_eq!(script.get("(await ctx.search('€')).matches[0].text").await, "€".repeat(166) + "…");
}

#[tokio::test]
async fn a_search_gives_200_matches_or_up_to_10_000() {
    let place = Place::with(&[]);
    let script = place.script(READ).await;
    for (options, limit) in [("{}", 200), ("{ maxResults: 10000 }", 10_000)] {
        for lines in [limit, limit + 1] {
            place.write("many", "x\n".repeat(lines));
            let code = format!(
                "ctx.search('x', {options}).then((it) => [it.matches.length, it.truncated])"
            );
            assert_eq!(script.get(&code).await, json!([limit, lines > limit]));
        }
    }
    script.fails("ctx.search('x', { maxResults: 10001 })", "at most 10000").await;
}

#[tokio::test]
async fn a_list_may_have_50_000_entries() {
    let place = Place::with(&[]);
    let root = place.path("");
    (0..50_000).for_each(|number| std::fs::write(root.join(number.to_string()), "").unwrap());
    let sandbox = harness_plugins::Sandbox::thread().time_slice(std::time::Duration::from_secs(30));
    let settings = harness_plugins::Plugins::new().workspace(place.workspace()).sandbox(sandbox);
    let script = place.load(READ, settings).await.unwrap();
    assert_eq!(script.get("(await ctx.list()).length").await, 50_000);
    place.write("one more", "");
    script.fails("ctx.list()", "a list may have 50000 entries").await;
}
