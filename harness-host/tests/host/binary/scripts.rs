//! Script plugins in a host: its settings, its files, and its end.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use super::support::{Home, Host, Process, Signal, assert_has, eventually};

const CATALOG: &[&str] = &["--plugins", "catalog"];
const BACKEND: &str = "current/catalog/it/backend.mjs";
/// Its one tool runs whatever JavaScript it is sent.
const SCRIPT: &str = r#"
const AsyncFunction = (async () => {}).constructor;
globalThis.word = "one";
export default (ctx) => void ctx.tool(
  { name: "run", description: "Runs code.", inputSchema: { type: "object" }, expose: ["direct"],
    sideEffect: "read", risk: "low" },
  ({ code }) => new AsyncFunction("ctx", code)(ctx).catch((error) => error.message),
);"#;

fn home() -> Home {
    let home = Home::new();
    let manifest = "[plugin]\nid = 'test.it'\nversion = '1'\nruntime_api = '1'
        [backend]\nscript = 'backend.mjs'
        [permissions]\nread = ['.']\nwrite = ['.']\nrun = ['sh']";
    home.write("current/catalog/it/plugin.toml", manifest);
    home.write(BACKEND, SCRIPT);
    home
}

async fn run(host: &Host, code: &str) -> Value {
    host.api.call("it.run", json!({ "code": code })).await.ok()["data"].take()
}

/// The processes that have not ended, each with its parent.
#[cfg(target_os = "linux")]
fn processes() -> Vec<(i32, i32)> {
    let read = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| *state != "Z")?;
        Some((entry.file_name().to_str()?.parse().ok()?, fields.next()?.parse().ok()?))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(read).collect()
}

#[cfg(target_os = "linux")]
fn descendants(host: &Host) -> Vec<i32> {
    fn below(all: &[(i32, i32)], root: i32) -> Vec<i32> {
        let children = all.iter().filter(|(_, parent)| *parent == root);
        children.flat_map(|(id, _)| [vec![*id], below(all, *id)].concat()).collect()
    }
    below(&processes(), host.process.pid().as_raw_pid())
}

#[cfg(target_os = "linux")]
async fn assert_end(ids: &[i32]) {
    let are_gone = async || processes().iter().all(|(id, _)| !ids.contains(id)).then_some(());
    eventually("the host's descendants to end", are_gone).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_worker_or_child_outlives_kill_9_idle_or_spinning() {
    for (in_script, in_shell) in [("", "wait"), ("for (;;);", "while :; do :; done")] {
        let home = home();
        home.configure("limits.script_slice_seconds = 600");
        let mut host = home.serve(&[CATALOG, &["--workspace", "."]].concat()).await;
        let line = format!("trap '' HUP TERM; sleep 100 & : >began; {in_shell}");
        run(&host, &format!("ctx.exec('sh', ['-c', {line:?}], {{ timeoutMs: 1e6 }})")).await;
        eventually("the child", async || home.path("current/began").exists().then_some(())).await;
        run(&host, &format!("setTimeout(() => {{ console.warn('under way'); {in_script} }}, 20)"))
            .await;
        host.process.stderr.wait_for("under way").await;
        let all = descendants(&host);
        assert_eq!(all.len(), 4, "a worker, a watchdog, a child and a grandchild");
        host.kill().await;
        assert_end(&all).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn isolation_decides_whether_there_is_a_worker() {
    for (config, workers) in [("", 1), ("plugins.isolation = 'thread'", 0)] {
        let home = home();
        home.configure(config);
        let host = home.serve(CATALOG).await;
        assert_eq!(run(&host, "return word").await, "one");
        let all = descendants(&host);
        assert_eq!(all.len(), workers);
        host.stop().await;
        assert_end(&all).await;
    }
}

#[tokio::test]
async fn sigterm_stops_the_host_after_a_candidate_that_spins_or_never_settles() {
    for isolation in ["process", "thread"] {
        let home = home();
        home.configure(&format!(
            "plugins.isolation = '{isolation}'\n[limits]\nscript_slice_seconds = 0.5\nscript_load_seconds = 2"
        ));
        let host = home.serve(CATALOG).await;
        for (code, why) in [
            ("for (;;);", "500ms"),
            ("await new Promise(() => {})", "never settle"),
            ("await new Promise((go) => setTimeout(go, 1e6))", "within 2s"),
        ] {
            home.write(BACKEND, format!("export default async () => {{ {code} }}"));
            assert_has(&host.client(&["plugin", "update", "test.it"]).await.stderr, why);
            assert_eq!(run(&host, "return word").await, "one");
        }
        host.stop().await;
    }
}

#[tokio::test]
async fn sigterm_stops_the_host_during_a_candidate_that_spins_or_never_settles() {
    let stop = async |isolation: &str, source: &str| {
        let home = home();
        home.configure(&format!(
            "plugins.isolation = '{isolation}'\nagent.shutdown_grace_seconds = 0.2
            [limits]\nscript_slice_seconds = 600\nscript_load_seconds = 600"
        ));
        let mut host = home.serve(CATALOG).await;
        home.write(BACKEND, source);
        let _update = host.spawn_client(&["plugin", "update", "test.it"]);
        host.process.stderr.wait_for("under way").await;
        assert!(host.process.end_with(Signal::TERM).await.code.is_some());
    };
    let spins = "export default () => { console.warn('under way'); for (;;); }";
    let hangs = "console.warn('under way'); await new Promise(() => {})";
    tokio::join!(stop("process", spins), stop("thread", spins), stop("process", hangs));
}

#[tokio::test]
async fn the_limits_on_memory_and_stack_take_effect() {
    let mut seen = Vec::new();
    for limits in ["", "script_memory_bytes = 8000000\nscript_stack_bytes = 262144"] {
        let home = home();
        home.configure(&format!("[limits]\n{limits}"));
        let host = home.serve(CATALOG).await;
        let dive =
            "let n = 0; const dive = () => { n++; dive() }; try { dive() } catch {} return n";
        let depth = run(&host, dive).await.as_u64().unwrap();
        let code = json!({ "code": "return new ArrayBuffer(16e6).byteLength" });
        seen.push((depth, host.api.call("it.run", code).await.text.contains("16000000")));
    }
    assert!(seen[0].0 > 2 * seen[1].0 && seen[0].1 && !seen[1].1, "{seen:?}");
}

#[tokio::test]
async fn the_quota_on_storage_holds_across_a_restart_until_a_key_is_deleted() {
    const FILL: &str = "let added = 0;
        try {
            for (;; added++) await ctx.storage.set(`${(await ctx.storage.list()).length}`, 'v'.repeat(1000));
        } catch (error) { return [added, error.code, error.message.includes('`script_storage_bytes`')] }";
    let home = home();
    home.configure("[limits]\nscript_storage_bytes = 10000");
    let host = home.serve(CATALOG).await;
    assert_eq!(run(&host, FILL).await, json!([8, "STORE_OVER_QUOTA", true]));
    host.kill().await;

    let host = home.serve(CATALOG).await;
    assert_eq!(run(&host, FILL).await[0], 0);
    assert_eq!(run(&host, &format!("await ctx.storage.delete('7'); {FILL}")).await[0], 1);
}

#[tokio::test]
async fn with_watch_a_save_by_rename_changes_the_next_result() {
    let home = home();
    let host = home.serve(&[CATALOG, &["--watch"]].concat()).await;
    for word in ["two", "three"] {
        let draft = format!("{BACKEND}.tmp");
        home.write(&draft, SCRIPT.replace("one", word));
        fs::rename(home.path(BACKEND), home.path(&format!("{BACKEND}~"))).unwrap();
        fs::rename(home.path(&draft), home.path(BACKEND)).unwrap();
        eventually(word, async || (run(&host, "return word").await == word).then_some(())).await;
    }
}

#[tokio::test]
async fn a_workspace_never_shows_the_hosts_own_files() {
    let home = home();
    home.configure("");
    home.write("current/own.toml", "");
    home.write("data/free", "free");
    symlink("../data/real.db", home.path("current/link.db")).unwrap();
    home.write("data/real.db", "");
    let own = ["--state", "state", "--config", "own.toml", "--database", "sqlite:link.db"];
    let defaults = [".config/harness/harness.toml", ".local/state/harness/token"];
    let named = ["current/state/token", "current/own.toml", "data/real.db", "data/real.db-wal"];
    for (flags, paths) in [(&[][..], &[][..]), (&own, &named)] {
        let host = home.serve(&[CATALOG, &["--workspace", ".."], flags].concat()).await;
        let message = async |code: String| run(&host, &code).await.to_string();
        for path in defaults.iter().chain(paths) {
            assert_has(&message(format!("await ctx.readText({path:?})")).await, "never read");
            assert_has(
                &message(format!("await ctx.writeText({path:?}, '')")).await,
                "never written",
            );
        }
        assert_has(
            &message(format!("await ctx.writeText({BACKEND:?}, '')")).await,
            "never written",
        );
        assert_eq!(run(&host, "return ctx.readText('data/free')").await, "free");
        host.stop().await;
    }
    home.fail_to_serve(&["--workspace", "absent"])
        .await
        .assert_fails_saying(&["--workspace absent"]);
}

#[tokio::test]
async fn the_log_takes_200_lines_of_eight_kibibytes_between_two_waits() {
    let home = home();
    let host = home.serve(CATALOG).await;
    for (word, lines) in [("fits", 200), ("over", 201)] {
        run(&host, &format!("for (let n = 0; n < {lines}; n++) console.warn('<{word}>')")).await;
    }
    run(&host, "console.warn('~'.repeat(8191) + '^'); console.warn('~'.repeat(8192) + '^')").await;
    let log = host.stop().await.stderr;
    let counts = ["<fits>", "<over>", "logs too much", "~^"].map(|part| log.matches(part).count());
    assert_eq!(counts, [200, 200, 1, 1]);
}

#[tokio::test]
async fn a_secret_that_a_script_logs_or_throws_is_masked() {
    let home = home().with("SECRET", "sk-0123456789");
    home.configure("plugin.'test.it'.permissions.env = ['SECRET']");
    let host = home.serve(CATALOG).await;
    run(&host, "console.log({ key: ctx.env('SECRET') })").await;
    home.write(BACKEND, "export default (ctx) => { throw new Error(`bad ${ctx.env('SECRET')}`) }");
    let failed = host.client(&["plugin", "update", "test.it"]).await;
    assert_has(&failed.stderr, "bad [redacted SECRET]");
    let stopped = host.stop().await;
    assert_has(&stopped.stderr, r#"{"key":"[redacted SECRET]"}"#);
    stopped.assert_never_shows("sk-0123");
}

#[tokio::test]
async fn the_terminal_shows_why_a_scripts_hook_stopped_the_turn() {
    let home = home();
    let manifest = fs::read_to_string(home.path("current/catalog/it/plugin.toml")).unwrap();
    home.write("current/catalog/it/plugin.toml", manifest + "\nhooks = true");
    let stop = "{ stop: { code: 'OVER_BUDGET', message: 'The budget is spent.' } }";
    home.write(
        BACKEND,
        format!("export default (ctx) => {{ ctx.on('agent/pre-step', () => ({stop})) }}"),
    );

    let run = home.run(&["run", "hi", "--plugins", "catalog"]).await;
    run.assert_fails_saying(&["The budget is spent."]);
    let host = home.serve(CATALOG).await;
    host.api.invoke("s", "1", "hi").await.assert_error(424, "The budget is spent.");
    host.client(&["invoke", "hi"]).await.assert_fails_saying(&["The budget is spent."]);
}

const LOUD: &str = "for (let i = 0; i < 100; i++) console.log('x'.repeat(8000)); return 1";

#[tokio::test]
async fn a_log_that_nobody_reads_holds_up_neither_a_request_nor_the_exit() {
    let home = home();
    let serve = "mkfifo log && exec \"$0\" serve --listen 127.0.0.1:0 --plugins catalog 2<>log";
    let mut command = home.command("sh");
    command.args(["-c", serve, env!("CARGO_BIN_EXE_harness")]);
    let host = Host::ready(&home, Process::spawn(&mut command)).await;
    assert_eq!(run(&host, LOUD).await, 1);
    host.api.get("/health").await.ok();
    assert_eq!(host.stop().await.code, Some(0));
}

#[tokio::test]
async fn a_script_that_keeps_logging_is_held_to_its_quota() {
    let host = home().serve(CATALOG).await;
    for _ in 0..5 {
        run(&host, LOUD).await;
    }
    let log = host.stop().await.stderr;
    assert_has(&log, "it has logged 1 MiB this minute");
    assert!((1 << 20..3 << 20).contains(&(log.len() + 9000)), "{}", log.len());
}
