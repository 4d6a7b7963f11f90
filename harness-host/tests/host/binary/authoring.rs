//! `harness plugin new`, `check` and `test`.

use std::{collections::BTreeMap, ffi::OsString, fs};

use serde_json::{Value, json};

use super::support::{Home, assert_has};

/// Writes the plugin `test.NAME` in the folder `NAME`. `apply` can use `tool(name, handler, meta)`.
fn write_plugin(home: &Home, name: &str, permissions: &str, apply: &str) {
    let manifest = format!(
        "[plugin]\nid = 'test.{name}'\nversion = '1'\nruntime_api = '1'
        [backend]\nscript = 'backend.mjs'\n[permissions]\n{permissions}"
    );
    let script = format!(
        "export default function apply(ctx, config) {{
          const tool = (name, handler, meta) => ctx.tool({{ name, description: 'A tool.', risk: 'low',
            inputSchema: {{ type: 'object' }}, expose: ['direct'], sideEffect: 'read', ...meta }}, handler);
          {apply}
        }}"
    );
    home.write(format!("current/{name}/plugin.toml"), manifest);
    home.write(format!("current/{name}/backend.mjs"), script);
}

fn write_tests(home: &Home, tests: &str) {
    home.write(
        "current/it/a.test.mjs",
        format!("import {{ assert, test }} from 'harness:test';\n{tests}"),
    );
}

/// The exit code and the reports of `plugin test it`.
async fn reports(home: &Home) -> (Option<i32>, Vec<Value>) {
    let finished = home.run(&["plugin", "test", "it", "--json"]).await;
    (finished.code, finished.stdout.lines().map(|it| serde_json::from_str(it).unwrap()).collect())
}

fn files(home: &Home, folder: &str) -> BTreeMap<OsString, Option<Vec<u8>>> {
    let entries = home.path("current").join(folder).read_dir().unwrap().flatten();
    entries.map(|it| (it.file_name(), fs::read(it.path()).ok())).collect()
}

#[tokio::test]
async fn a_new_plugin_is_the_same_each_time_and_passes_check_and_test() {
    let home = Home::new();
    fs::create_dir(home.path("current/empty")).unwrap();
    for out in ["a/b", "empty"] {
        home.run(&["plugin", "new", "com.example.my-notes", "--form", "backend", "--out", out])
            .await
            .ok();
    }
    assert_eq!(files(&home, "a/b"), files(&home, "empty"));
    let checked = home.run(&["plugin", "check", "empty"]).await;
    for part in ["com.example.my-notes loads", "my-notes.greet", "permissions: none"] {
        assert_has(checked.ok(), part);
    }
    assert_has(home.run(&["plugin", "test", "empty"]).await.ok(), "3 passed");
}

#[tokio::test]
async fn new_refuses_a_bad_id_or_a_used_place_and_writes_nothing() {
    let home = Home::new();
    home.write("current/used/.mine", "mine");
    home.write("current/file", "mine");
    let before = (files(&home, ""), files(&home, "used"));
    for id in ["notes", "Com.notes", "a..b", "a.b/c", "1.a", &format!("a.{}", "b".repeat(49))] {
        home.run(&["plugin", "new", id, "--out", "fresh"]).await.assert_fails_saying(&["an id"]);
    }
    for out in ["used", "file", "file/below", "."] {
        home.run(&["plugin", "new", "a.b", "--out", out]).await.assert_fails_saying(&[out]);
    }
    assert_eq!((files(&home, ""), files(&home, "used")), before);
}

#[tokio::test]
async fn check_and_test_say_what_is_broken_and_where() {
    let home = Home::new();
    home.run(&["plugin", "check", "it"]).await.assert_fails_saying(&["it is not a folder"]);
    for (permissions, apply, why) in [
        ("raed = []", "", "plugin.toml, line 8"),
        ("", "let = = 1", "backend.mjs, line 4"),
        ("", "throw new Error('out of order')", "out of order"),
        ("", "tool('a', () => 1, { risk: undefined })", "`risk`"),
        ("", "return ctx.readText('a')", "to `read`"),
    ] {
        write_plugin(&home, "it", permissions, apply);
        write_tests(&home, "test('a', () => {})");
        home.run(&["plugin", "check", "it"]).await.assert_fails_saying(&[why]);
        let tested = home.run(&["plugin", "test", "it"]).await;
        assert_eq!(tested.code, Some(1));
        assert_has(&(tested.stdout + &tested.stderr), why);
    }
}

#[tokio::test]
async fn check_and_test_say_what_they_leave_to_npm() {
    let home = Home::new();
    home.run(&["plugin", "new", "test.it", "--form", "client", "--out", "it"]).await.ok();
    let unbuilt = home.run(&["plugin", "check", "it"]).await;
    unbuilt.assert_fails_saying(&["dist/client.js", "npm run build"]);

    home.write("current/it/dist/client.js", "throw new Error('unseen')");
    assert_has(home.run(&["plugin", "check", "it"]).await.ok(), "browser half: not run");
    home.run(&["plugin", "test", "it"]).await.assert_fails_saying(&["`npm test`"]);
}

#[tokio::test]
async fn check_takes_a_workspace_and_gives_json() {
    let home = Home::new();
    home.write("current/work/name", "named");
    write_plugin(
        &home,
        "it",
        "read = ['.']",
        "return ctx.readText('name').then((it) => void tool(it, () => 1))",
    );
    home.run(&["plugin", "check", "it"]).await.assert_fails_saying(&["--workspace"]);
    let found = home.run(&["plugin", "check", "it", "--workspace", "work", "--json"]).await.json();
    let parts = json!([found["tools"][0]["id"], found["permissions"]["read"], found["leaks"]]);
    assert_eq!(parts, json!(["it.named", ["."], []]));
}

#[tokio::test]
async fn with_loads_the_plugin_whose_service_is_needed() {
    let home = Home::new();
    write_plugin(&home, "other", "", "ctx.provide('sums', { add: (a, b) => a + b })");
    write_plugin(
        &home,
        "it",
        "services = ['sums']",
        "tool('add', () => ctx.get('sums').add(1, 2))",
    );
    let script = fs::read_to_string(home.path("current/it/backend.mjs")).unwrap();
    home.write("current/it/backend.mjs", script + "apply.inject = ['sums']");
    write_tests(&home, "test('adds', async (t) => assert.equal(await t.invoke('it.add'), 3))");
    home.run(&["plugin", "check", "it"]).await.assert_fails_saying(&["sums"]);
    for command in ["check", "test"] {
        home.run(&["plugin", command, "it", "--with", "other"]).await.ok();
    }
    home.write("current/other/backend.mjs", "let = = 1");
    let checked = home.run(&["plugin", "check", "it", "--with", "other"]).await;
    checked.assert_fails_saying(&["other/backend.mjs, line 1"]);
}

#[tokio::test]
async fn a_test_has_stubs_approvals_and_a_fresh_store_and_workspace() {
    let home = Home::new();
    let apply = "tool('order', (_, call) => call.invoke('orders.get'));
        tool('send', () => 'sent', { sideEffect: 'write', approval: { required: true } });
        tool('copy', async () => {
          await ctx.writeText('b', await ctx.readText('a') + await ctx.storage.list());
          await ctx.storage.set('key', 1);
        });";
    write_plugin(&home, "it", "call = ['orders.*']\nread = ['a']\nwrite = ['b']", apply);
    write_tests(
        &home,
        "test('stubs', { stubs: { 'orders.get': [1] } }, async (t) =>
          assert.deepEqual(await t.invoke('it.order'), [1]));
        test('approvals', async (t) => {
          await assert.rejects(t.invoke('it.send'), { code: 'APPROVAL_PENDING' });
          assert.equal((await t.approve((await t.call('it.send')).approvalId)).data, 'sent');
        });
        for (const name of ['once', 'twice']) test(name, async (t) => {
          await assert.rejects(t.readText('a'), { code: 'NOT_FOUND' });
          await t.writeText('a', name);
          await t.invoke('it.copy');
          assert.equal(await t.readText('b'), name);
        });",
    );
    assert_has(home.run(&["plugin", "test", "it"]).await.ok(), "4 passed");
}

#[tokio::test]
async fn a_failure_or_a_leak_fails_its_own_test_and_the_run() {
    let home = Home::new();
    write_plugin(&home, "it", "", "tool('leak', () => void setInterval(() => {}, 1e5))");
    home.run(&["plugin", "test", "it"]).await.assert_fails_saying(&["no *.test.mjs"]);
    write_tests(
        &home,
        "test('fails', () => assert.equal(1, 2));
        test('leaks', (t) => t.invoke('it.leak'));
        test('spins', () => { for (;;); });
        test('passes', () => {});",
    );
    home.write("current/it/b.test.mjs", "let = = 1");
    home.write("current/it/c.test.mjs", "");
    let shown = home.run(&["plugin", "test", "it"]).await;
    assert_eq!(shown.code, Some(1));
    assert_has(&shown.stderr, "5 of 6 tests failed");
    for part in [
        "FAILED a.test.mjs: fails",
        "expected 2, got 1",
        "an interval is still set",
        "without a pause",
        "ok     a.test.mjs: passes",
        "FAILED b.test.mjs",
        "it has no tests",
    ] {
        assert_has(&shown.stdout, part);
    }
}

#[tokio::test]
async fn each_assertion_can_pass_and_fail() {
    let home = Home::new();
    write_plugin(&home, "it", "", "");
    let pairs = [
        ("assert(1)", "assert(0)"),
        ("assert(true)", "new Promise((end) => setTimeout(() => { end(); assert(false) }))"),
        ("assert.ok(1)", "assert.ok('')"),
        ("assert.equal(NaN, NaN)", "assert.equal(1, '1')"),
        ("assert.notEqual(1, 2)", "assert.notEqual(1, 1)"),
        ("assert.match('ab', /b/)", "assert.match(undefined, /undefined/)"),
        ("same({ a: [1], b: 2 }, { b: 2, a: [1] })", "same({ a: undefined }, { b: undefined })"),
        ("same([], [])", "same([], new Array(2))"),
        ("same(new Set([1, {}]), new Set([{}, 1]))", "same(new Map([[1, 2]]), new Map([[1, 3]]))"),
        ("same(new Date(1), new Date(1))", "same(new Date(1), new Date(2))"),
        ("same(new Error('a'), new Error('a'))", "same(new Error('a'), new Error('b'))"),
        ("same(new URL('a:b'), new URL('a:b'))", "same(new URL('a:b'), new URL('a:c'))"),
        (
            "same(Uint8Array.of(1), Uint8Array.of(1))",
            "same(new ArrayBuffer(1), new ArrayBuffer(2))",
        ),
        ("assert.rejects(fail)", "assert.rejects(() => 1)"),
        ("assert.rejects(fail, /no/)", "assert.rejects(fail, /yes/)"),
        ("assert.rejects(fail, { name: 'Error' })", "assert.rejects(fail, TypeError)"),
        ("assert.rejects(fail, new Error('no'))", "assert.rejects(fail, new Error('yes'))"),
        ("void assert.rejects(fail)", "void assert.rejects(Promise.resolve())"),
    ];
    let passing = pairs.map(|(passes, _)| format!("await ({passes});")).concat();
    let failing = pairs.map(|(_, fails)| format!("test({fails:?}, () => {fails});")).concat();
    let helpers = "const same = assert.deepEqual, fail = () => { throw new Error('no') };";
    write_tests(&home, &format!("{helpers} test('all', async () => {{ {passing} }}); {failing}"));
    let (code, reports) = reports(&home).await;
    assert_eq!((code, reports.len()), (Some(1), 1 + pairs.len()));
    assert_eq!(
        reports[0],
        json!({ "file": "a.test.mjs", "name": "all", "failure": null, "leaks": [] })
    );
    for report in &reports[1..] {
        let is_misuse = report["name"] == "assert.rejects(fail, TypeError)";
        assert_has(
            &report.to_string(),
            if is_misuse { "takes a RegExp" } else { "AssertionError" },
        );
    }
}
