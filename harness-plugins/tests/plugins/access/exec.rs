use std::{fs::File, io::Read, time::Duration};

use harness_agent::ErrorCode;
use serde_json::json;
use tokio::{sync::mpsc, time::timeout};

use super::support::Place;

const SH: &str = "run = ['sh']";
/// Starts a grandchild that ignores SIGTERM, and holds the pipe `life` and standard output.
const FORK: &str = "exec 3>life; trap '' TERM; sleep 100 & echo >&3";

/// The reading end of the pipe `life`.
struct Life(mpsc::Receiver<()>);

impl Life {
    fn watch(place: &Place) -> Self {
        place.fifo("life");
        let (path, (sender, receiver)) = (place.path("life"), mpsc::channel(1));
        std::thread::spawn(move || {
            let mut pipe = File::open(path).unwrap();
            while pipe.read(&mut [0]).unwrap() > 0 {
                sender.try_send(()).ok();
            }
        });
        Self(receiver)
    }

    async fn begins(&mut self) {
        timeout(Duration::from_secs(30), self.0.recv()).await.expect("it never began").unwrap();
    }

    async fn ends(mut self) {
        let ending = async { while self.0.recv().await.is_some() {} };
        timeout(Duration::from_secs(30), ending).await.expect("a process lives on");
    }
}

fn sh(line: &str, options: &str) -> String {
    format!("ctx.exec('sh', ['-c', {line:?}], {options})")
}

#[tokio::test]
async fn a_program_gets_its_arguments_with_no_shell_and_a_clean_environment() {
    let place = Place::with(&[]);
    let script = place.script("run = ['echo', 'env', 'absent']\nenv = ['CARGO_PKG_NAME']").await;
    let echoed = script.get("(await ctx.exec('echo', ['$PATH', '*', '; a'])).stdout").await;
    assert_eq!(echoed, "$PATH * ; a\n");
    let names = script.get("(await ctx.exec('env')).stdout.match(/^\\w+/gm).sort()").await;
    assert_eq!(
        names,
        json!([
            "CARGO_PKG_NAME",
            "EDITOR",
            "GIT_EDITOR",
            "GIT_TERMINAL_PROMPT",
            "PATH",
            "SSH_ASKPASS_REQUIRE",
            "VIMINIT",
            "VISUAL"
        ])
    );
    for program in ["sh", "/bin/echo", "./echo", "echo a"] {
        script.fails(&format!("ctx.exec({program:?})"), &format!("add {program:?} to `run`")).await;
    }
    script.fails("ctx.exec('absent')", "NOT_FOUND").await;
    script.fails("ctx.exec('env', [], { env: { A: 'b' } })", "INVALID").await;
}

#[tokio::test]
async fn it_reports_how_the_program_ended() {
    let place = Place::with(&[]);
    let script = place.script(SH).await;
    let expected = json!({
        "code": 3, "signal": null, "stdout": "a\n", "stderr": "b\n", "truncated": false, "timedOut": false,
    });
    assert_eq!(script.get(&sh("cat; echo a; echo b >&2; exit 3", "{}")).await, expected);
    let killed = script.get(&sh("kill -s TERM $$", "{}")).await;
    assert_eq!([&killed["code"], &killed["signal"]], [&json!(null), &json!("SIGTERM")]);
}

#[tokio::test]
async fn it_runs_in_a_folder_of_the_workspace() {
    let place = Place::with(&[("sub/a", "")]);
    place.link("out", "..");
    let script = place.script(SH).await;
    for (options, folder) in [("{}", "/work\n"), ("{ cwd: 'sub' }", "/work/sub\n")] {
        assert!(
            script.get(&sh("pwd", options)).await["stdout"].as_str().unwrap().ends_with(folder)
        );
    }
    for (cwd, why) in [("..", "outside"), ("out", "outside"), ("absent", "NOT_FOUND: absent")] {
        script.fails(&sh("pwd", &format!("{{ cwd: {cwd:?} }}")), why).await;
    }
}

#[tokio::test]
async fn input_and_output_larger_than_a_pipe_do_not_block() {
    let place = Place::with(&[]);
    let script = place.script(SH).await;
    let cut = script.get(&sh("cat", "{ input: 'x'.repeat(1e6), maxBytes: 3 }")).await;
    assert_eq!(json!([cut["code"], cut["stdout"], cut["truncated"]]), json!([0, "xxx", true]));
    assert_eq!(script.get(&sh("cat", "{ input: 'abc', maxBytes: 3 }")).await["truncated"], false);
    assert_eq!(script.get(&sh("true", "{ input: 'x'.repeat(1e6) }")).await["code"], 0);
    script.fails(&sh("true", "{ maxBytes: 1e9 }"), "`maxBytes` may be at most").await;
}

#[tokio::test]
async fn the_group_ends_when_the_child_exits_whatever_it_has_sent_the_group() {
    for last in ["true", "kill 0", "trap '' QUIT TTIN; kill -s QUIT 0; kill -s TTIN 0"] {
        let place = Place::with(&[]);
        let (script, life) = (place.script(SH).await, Life::watch(&place));
        let exited = script.get(&sh(&format!("{FORK}; {last}; echo done"), "{}")).await;
        assert_eq!(exited["stdout"], "done\n");
        life.ends().await;
    }
}

#[tokio::test]
async fn the_group_ends_when_it_times_out() {
    let place = Place::with(&[]);
    let (script, life) = (place.script(SH).await, Life::watch(&place));
    let exited = script.get(&sh(&format!("{FORK}; wait"), "{ timeoutMs: 2000 }")).await;
    assert_eq!(json!([exited["timedOut"], exited["signal"]]), json!([true, "SIGKILL"]));
    life.ends().await;
    for (line, ms, is_late) in
        [("sleep 100", "0.5", true), ("sleep 100", "-1", true), ("true", "Infinity", false)]
    {
        assert_eq!(
            script.get(&sh(line, &format!("{{ timeoutMs: {ms} }}"))).await["timedOut"],
            is_late
        );
    }
}

#[tokio::test]
async fn the_group_ends_when_it_is_aborted() {
    let place = Place::with(&[]);
    let (script, mut life) = (place.script(SH).await, Life::watch(&place));
    let code = sh(
        &format!("{FORK}; wait"),
        "(globalThis.stop = new AbortController(), { signal: stop.signal })",
    );
    tokio::join!(script.fails(&code, "AbortError"), async {
        life.begins().await;
        script.get("stop.abort()").await;
    });
    life.ends().await;
    script.fails(&sh("true", "{ signal: stop.signal }"), "AbortError").await;
}

#[tokio::test]
async fn the_group_ends_when_the_tool_call_times_out() {
    let place = Place::with(&[]);
    let (script, life) = (place.script(SH).await, Life::watch(&place));
    let code = sh(&format!("{FORK}; wait"), "{ timeoutMs: 1e6 }");
    let envelope = script.0.invoke("it.hasty", json!({ "code": code })).await.unwrap();
    assert_eq!(envelope.into_result().unwrap_err().code, ErrorCode::Timeout);
    life.ends().await;
}

#[tokio::test]
async fn the_group_ends_when_the_plugin_unloads() {
    let place = Place::with(&[]);
    let (script, mut life) = (place.script(SH).await, Life::watch(&place));
    script.get(&format!("void {}", sh(&format!("{FORK}; wait"), "{ timeoutMs: 1e6 }"))).await;
    life.begins().await;
    let leaks = script.0.unload().await;
    assert!(leaks.concat().contains("exec is still running"), "{leaks:?}");
    life.ends().await;
}

#[tokio::test]
async fn a_request_that_waits_for_its_turn_is_given_up_with_its_call_or_signal() {
    let place = Place::with(&[]);
    let script = place.script("run = ['sleep']\nread = ['.']").await;
    let crowd = "void Array.from({ length: COUNT }, () =>
        ctx.exec('sleep', ['100'], { timeoutMs: 1e6, signal: null }).catch(() => {}))";
    script.get(&crowd.replace("COUNT", "63")).await;
    script.get("ctx.list()").await;
    script.get(&crowd.replace("COUNT", "1")).await;
    script.fails("ctx.list('.', { signal: AbortSignal.timeout(1) })", "TimeoutError").await;
    let code = "globalThis.late = ctx.list()";
    script.0.invoke("it.hasty", json!({ "code": code })).await.unwrap().into_result().unwrap_err();
    script.fails("late", "AbortError").await;
    script.0.unload().await;
}

#[tokio::test]
async fn each_stream_is_cut_at_a_mebibyte_or_at_up_to_four() {
    let place = Place::with(&[]);
    let script = place.script(SH).await;
    for (options, limit) in [("{}", 1 << 20), ("{ maxBytes: 4 << 20 }", 4 << 20)] {
        for (stream, to, size) in
            [("stdout", 1, limit), ("stdout", 1, limit + 1), ("stderr", 2, limit + 1)]
        {
            let run = sh(&format!("head -c {size} /dev/zero | tr '\\0' x >&{to}"), options);
            let kept = script
                .get(&format!("{run}.then((it) => [it.{stream}.length, it.truncated])"))
                .await;
            assert_eq!(kept, json!([limit, size > limit]));
        }
    }
    script.fails(&sh("true", "{ maxBytes: (4 << 20) + 1 }"), "at most 4194304").await;
}

#[tokio::test]
async fn by_default_a_program_has_30_seconds() {
    let place = Place::with(&[]);
    let script = place.script(SH).await;
    let clock = crate::support::StoppedClock::new();
    for (millis, is_late) in [(29_990, false), (30_010, true)] {
        let line = "touch began; until [ -e go ]; do sleep 0.01; done; rm began go";
        script.get(&format!("void (globalThis.ended = {})", sh(line, "{ signal: null }"))).await;
        while !place.path("began").exists() {
            tokio::task::yield_now().await;
        }
        clock.advance(Duration::from_millis(millis)).await;
        if !is_late {
            place.write("go", "");
        }
        assert_eq!(script.get("ended").await["timedOut"], is_late);
    }
}
