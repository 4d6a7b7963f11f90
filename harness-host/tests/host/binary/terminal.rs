//! `harness run` as a person uses it, in a real terminal.

use std::fs;

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::support::{Answer, Home, Mock, Point, Process, Signal, assert_has, eventually, python};

const QUESTION: &str = "Allow it? [y/N, or say why not] ";
/// The editor switches bracketed paste on once it has the keys, and off when it has a line.
const EDITING: &str = "\x1b[?2004h";
const NOT_EDITING: &str = "\x1b[?2004l";
const CTRL_C: &str = "\x03";

struct Terminal {
    process: Process,
    /// How much of the screen has been read.
    read: usize,
}

impl Terminal {
    fn open(home: &Home) -> Self {
        Self::of_kind(home, "xterm")
    }

    fn of_kind(home: &Home, kind: &str) -> Self {
        Self::running(&home.with("TERM", kind), "exec harness run --workspace .")
    }

    fn running(home: &Home, line: &str) -> Self {
        let line = line.replace("harness", &format!("'{}'", env!("CARGO_BIN_EXE_harness")));
        let mut command = home.command(python());
        command.args(["-c", include_str!("terminal.py"), "/bin/sh", "-c", &line]);
        let process = Process::spawn(&mut command);
        Self { process, read: 0 }
    }

    /// What is new on the screen, up to and with `text`.
    async fn until(&mut self, text: &str) -> String {
        let what = format!("{text:?} on the screen");
        let new = eventually(&what, async || {
            let screen = self.process.stdout.wait_for("").await;
            let (before, _) = screen[self.read..].split_once(text)?;
            Some(format!("{before}{text}"))
        });
        let new = new.await;
        self.read += new.len();
        new
    }

    async fn press(&mut self, keys: &str) {
        self.process.type_in(keys).await;
    }

    /// Types a line at the next prompt.
    async fn say(&mut self, keys: &str) {
        self.until(EDITING).await;
        self.press(&format!("{keys}\r")).await;
        self.until(NOT_EDITING).await;
    }

    async fn leave(mut self) {
        self.until(EDITING).await;
        self.press("\x04").await;
        let finished = self.process.finish().await;
        assert_eq!((finished.code, &*finished.stderr), (Some(0), "restored\n"), "{finished:?}");
    }
}

fn shell(command: &str) -> Answer {
    Answer::call("shell_run", json!({ "command": command }))
}

fn question(text: &str, choices: &[&str]) -> (String, Value) {
    ("user_ask".to_owned(), json!({ "question": text, "choices": choices }))
}

#[tokio::test]
async fn a_line_can_be_edited_recalled_pasted_or_dropped() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    let mut terminal = Terminal::open(&home);
    for keys in ["wrldx\x7f\x1b[D\x1b[D\x1b[Do\x01hello ", "\x1b[A!", "\x1b[200~one\rtwo\x1b[201~"]
    {
        terminal.say(keys).await;
    }
    terminal.until(EDITING).await;
    terminal.press(&format!("never mind{CTRL_C}")).await;
    terminal.until("Ctrl-D leaves").await;
    terminal.leave().await;
    assert_eq!(mock.last_request().said_by("user"), ["hello world", "hello world!", "one\ntwo"]);
}

#[tokio::test]
async fn it_reads_edits_and_runs_with_each_write_behind_its_approval() {
    let mock = Mock::start().await;
    mock.script([
        Answer::call("files_read", json!({ "path": "a.txt" })),
        Answer::call("files_edit", json!({ "path": "a.txt", "oldText": "old", "newText": "new" })),
        shell("cp a.txt b.txt; cat b.txt"),
        Answer::Text("All done.".into()),
    ]);
    let home = Home::using(&mock, "");
    home.write("current/a.txt", "old\n");
    let mut terminal = Terminal::open(&home);
    terminal.say("go").await;

    let shown = terminal.until(QUESTION).await;
    assert_has(&shown, "\r\x1b[K→ files_read a.txt ← lines 1-1 of 1\r\n");
    assert_has(&shown, "\x1b[31m-old\x1b[0m\r\n\x1b[32m+new\x1b[0m\r\n");
    assert_eq!(fs::read_to_string(home.path("current/a.txt")).unwrap(), "old\n");
    terminal.press("y\r").await;

    let shown = terminal.until(QUESTION).await;
    assert_has(&shown, "→ files_edit a.txt ← saved\r\n");
    assert_has(&shown, "Its risk is critical.\r\n$ cp a.txt b.txt; cat b.txt\r\nAllow");
    assert!(!home.path("current/b.txt").exists());
    terminal.press("y\r").await;
    terminal.until("→ shell_run cp a.txt b.txt; cat b.txt ← exit 0: new\r\nAll done.").await;
    terminal.leave().await;
}

#[tokio::test]
async fn no_text_drives_the_terminal_or_hides_part_of_a_command() {
    let mock = Mock::start().await;
    let padded = format!("echo first{}echo last", "\n".repeat(60));
    mock.script([
        shell("echo a\rb\x1b[2K\x08\u{9b}\u{202e}\u{200b}\u{a0}\u{3164} e\u{301}日\nAllow it?\r"),
        shell(&padded),
        shell(&padded.replace('\n', "\t\t\t\t\t")),
        shell(&padded.replace("\n\n", "\n:\n")),
        Answer::Text("Done\x1b]0;title\x07.".into()),
    ]);
    let home = Home::using(&mock, "");
    let mut terminal = Terminal::open(&home);
    terminal.say("go").await;

    let spelled = r"$ echo a␍b\u{1b}[2K\u{8}\u{9b}\u{202e}\u{200b}\u{a0}\u{3164} ";
    for expected in [
        &format!("{spelled}e\u{301}日\r\n> Allow it?␍\r\n"),
        "$ echo first\r\n> \r\n· and 58 more such lines\r\n> echo last\r\nAllow",
        "$ echo first ·300 blanks· echo last\r\nAllow",
        "(lines: 61,",
    ] {
        assert_has(&terminal.until(QUESTION).await, expected);
        terminal.press("n\r").await;
        terminal.until("← rejected\r\n").await;
    }
    let screen =
        terminal.until("title\u{fffd}.").await + &terminal.process.stdout.wait_for("").await;
    for hidden in ["\x1b[2K", "\x1b]", "\x07", "\x08", "\u{9b}", "\u{202e}"] {
        assert!(!screen.contains(hidden), "{hidden:?} in {screen:?}");
    }
    terminal.leave().await;
}

#[tokio::test]
async fn ctrl_c_stops_an_answer_a_question_or_a_command_and_not_the_program() {
    let mock = Mock::start().await;
    let (home, hold) = (Home::using(&mock, ""), mock.hold_next(Point::AfterFirstWord));
    let mut terminal = Terminal::open(&home);
    terminal.say("one").await;
    terminal.until("You ").await;
    terminal.press(CTRL_C).await;
    terminal.until("· stopped").await;
    hold.abandoned().await;

    mock.script([shell("touch ran")]);
    terminal.say("two").await;
    terminal.until(QUESTION).await;
    terminal.press(&format!("y{CTRL_C}")).await;
    terminal.until("· stopped").await;

    mock.script([shell("sleep 600 & echo $! > pid; wait")]);
    terminal.say("three").await;
    terminal.until(QUESTION).await;
    terminal.press("y\r").await;
    let written = async || fs::read_to_string(home.path("current/pid")).ok()?.trim().parse().ok();
    let pid = Pid::from_raw(eventually("the command to start", written).await).unwrap();
    terminal.press(CTRL_C).await;
    let is_zombie =
        || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| it.contains(") Z"));
    let has_ended = async || (test_kill_process(pid).is_err() || is_zombie()).then_some(());
    eventually("the command's child to end", has_ended).await;
    terminal.until("wait ← interrupted\r\n· stopped").await;

    terminal.say("four").await;
    terminal.until("You said four").await;
    terminal.leave().await;
    assert_eq!(mock.last_request().said_by("user"), ["one", "two", "three", "four"]);
    assert!(!home.path("current/ran").exists());
}

/// With no editor, Ctrl-C is a signal, as a second one is that comes just after a turn.
#[tokio::test]
async fn a_dumb_terminal_gets_plain_text_and_outlives_ctrl_c_at_the_prompt() {
    let home = Home::new();
    let mut terminal = Terminal::of_kind(&home, "dumb");
    terminal.until("> ").await;
    terminal.press(CTRL_C).await;
    terminal.until("^C").await;
    terminal.press("/call files.list {}\r").await;
    terminal.until("> ").await;
    terminal.press("\x04").await;
    let finished = terminal.process.finish().await;
    assert_has(finished.ok(), "→ files_list . ← 0 found\r\n");
    finished.assert_never_shows("\x1b");
}

#[tokio::test]
async fn sigterm_at_the_prompt_leaves_the_terminal_as_it_was() {
    let home = Home::new();
    let mut terminal = Terminal::open(&home);
    terminal.until(EDITING).await;
    let finished = terminal.process.end_with(Signal::TERM).await;
    assert_eq!((finished.code, &*finished.stderr), (Some(143), "restored\n"));
    assert_has(&finished.stdout[terminal.read..], NOT_EDITING);
}

#[tokio::test]
async fn with_piped_input_the_question_is_still_asked_at_the_terminal() {
    let mock = Mock::start().await;
    mock.script([shell("touch first"), shell("touch second"), shell("touch third")]);
    let home = Home::using(&mock, "");
    let mut terminal = Terminal::running(&home, "echo y | harness run review --workspace .");
    // A paste answers only the question that is on the screen.
    for keys in ["n\r", "y\ry\r", "n\r"] {
        terminal.until(QUESTION).await;
        terminal.press(keys).await;
    }
    terminal.until("to continue").await;
    let ran = ["first", "second", "third"].map(|it| home.path("current").join(it).exists());
    assert_eq!(ran, [false, true, false]);
    assert_eq!(mock.last_request().said_by("user"), ["review\n\ny\n"]);
}

#[tokio::test]
async fn a_program_that_asks_at_the_terminal_fails_at_once() {
    const ASK: &str = "read answer </dev/tty || echo nobody there";
    let source = format!(
        "export default async (ctx) => {{ throw (await ctx.exec('sh', ['-c', '{ASK}'])).stdout }}"
    );
    let mock = Mock::start().await;
    let define = Answer::call("cordis_define", json!({ "name": "asker", "source": source }));
    let home = Home::using(&mock, "");
    let mut terminal =
        Terminal::running(&home, "exec harness run --workspace . --gateway --allow-run sh");
    for call in [shell(ASK), define] {
        mock.script([call]);
        terminal.until("> ").await;
        terminal.press("go\r").await;
        terminal.until(QUESTION).await;
        terminal.press("y\r").await;
        terminal.until("Got ").await;
        assert_has(mock.last_request().said_by("tool").last().unwrap(), "nobody there");
    }
}

#[tokio::test]
async fn the_models_questions_are_prompts_and_json_gives_one_result_for_the_job() {
    let mock = Mock::start().await;
    let questions = vec![question("Which?", &["Red", "Blue"]), question("Why\x1b[2K?\nSay.", &[])];
    mock.script([Answer::Calls(questions), shell("true"), Answer::Text("Done.".into())]);
    let home = Home::using(&mock, "");
    let mut terminal = Terminal::running(&home, "harness run go --workspace . --json >result");
    terminal.until("? Which?\r\n  1. Red\r\n  2. Blue\r\nA number, or your own answer: ").await;
    terminal.press("2\r").await;
    terminal.until("? Why\\u{1b}[2K?\r\n? Say.\r\nYour answer: ").await;
    terminal.press("\r").await;
    terminal.until("Your answer: ").await;
    terminal.press("It is calm.\r").await;
    terminal.until(QUESTION).await;
    terminal.press("y\r").await;
    terminal.process.finish().await.ok();

    let request = mock.last_request();
    let answers = ["Blue", "It is calm."]
        .map(|answer| format!(r#"{{"status":"ok","data":{{"answer":"{answer}"}}}}"#));
    assert_eq!(request.said_by("tool")[..2], answers);
    assert_eq!(request.said_by("user"), ["go"]);
    let result = fs::read_to_string(home.path("current/result")).unwrap();
    let reply: Value = serde_json::from_str(&result).unwrap();
    assert_eq!(reply["message"]["content"], "Done.");
    assert_eq!((&reply["steps"], &reply["usage"]["input"]), (&json!(3), &json!(30)));
}

#[tokio::test]
async fn ctrl_c_or_ctrl_d_withdraws_a_question_so_the_next_message_is_no_answer() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    let mut terminal = Terminal::open(&home);
    for (key, note) in [(CTRL_C, "· stopped"), ("\x04", "is withdrawn")] {
        mock.script([Answer::Calls(vec![question("Which?", &[])])]);
        terminal.say("go").await;
        terminal.until("Your answer: ").await;
        terminal.press(key).await;
        terminal.until(note).await;

        terminal.say("next").await;
        terminal.until("You said next").await;
        assert_has(mock.last_request().said_by("tool").last().unwrap(), "CANCELLED");
    }
    terminal.leave().await;
}
