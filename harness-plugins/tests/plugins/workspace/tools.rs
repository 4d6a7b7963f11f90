//! Reading, commands, and the prompt.

use harness_agent::ErrorCode;
use serde_json::json;

use super::support::{Desk, worker};

#[tokio::test]
async fn a_read_gives_whole_lines_and_says_where_it_stopped() {
    let desk = Desk::new().await;
    let line = format!("{}\n", "x".repeat(15_000));
    for (content, range, text, end, truncated) in [
        ("a\nb\nc", json!([2, 9]), "b\nc".to_owned(), 3, false),
        ("a\r\nb\n", json!([1, 1]), "a\r\n".to_owned(), 1, false),
        ("", json!([null, null]), String::new(), 0, false),
        (&line.repeat(4), json!([null, null]), line.repeat(3), 3, true),
        (&"€".repeat(20_000), json!([null, null]), "€".repeat(16_384), 1, true),
    ] {
        desk.write("a.txt", content);
        let input = json!({ "path": "a.txt", "startLine": range[0], "endLine": range[1] });
        let read = desk.ok("files.read", input).await;
        assert_eq!(
            json!([read["text"], read["endLine"], read["truncated"]]),
            json!([text, end, truncated])
        );
    }
    let past = desk.refusal("files.read", json!({ "path": "a.txt", "startLine": 2 })).await;
    assert_eq!(past, "there are no such lines; `a.txt` has 1");
}

#[tokio::test]
async fn lists_and_searches_are_bounded() {
    let desk = Desk::new().await;
    (0..501).for_each(|number| desk.write(&format!("many/{number}"), "needle\n"));
    let top = desk.ok("files.list", json!({})).await;
    assert_eq!(top, json!({ "entries": ["many/"], "truncated": false }));

    let listed = desk.ok("files.list", json!({ "path": "many" })).await;
    let found = desk.ok("files.search", json!({ "query": "NEEDLE", "ignoreCase": true })).await;
    for (result, key, count) in [(listed, "entries", 500), (found, "matches", 100)] {
        assert_eq!(
            (result[key].as_array().unwrap().len(), &result["truncated"]),
            (count, &json!(true))
        );
    }
}

#[tokio::test]
async fn a_command_is_shown_whole_and_gets_only_the_variables_that_are_passed() {
    let desk = Desk::new().await;
    desk.write("sub/file", "");
    let command = "ls; echo \"$CARGO_PKG_NAME/$CARGO_MANIFEST_DIR\" >&2\nexit 3";
    let approval = desk.ask("shell.run", json!({ "command": command, "cwd": "./sub" })).await;
    let shown = format!("in \"sub\":\n$ {}", command.replace('\n', "\n> "));
    assert_eq!(approval.preview, Some(shown));

    let ran = desk.approve(&approval).await.into_result().unwrap();
    assert_eq!(
        json!([ran["code"], ran["stdout"], ran["stderr"]]),
        json!([3, "file\n", "harness-plugins/\n"])
    );
    let outside = desk.refusal("shell.run", json!({ "command": "ls", "cwd": ".." })).await;
    assert_eq!(outside, "`..` is outside the workspace");
}

#[tokio::test]
async fn a_command_is_bounded_in_time_and_output() {
    let desk = Desk::new().await;
    let slow = desk.approved("shell.run", json!({ "command": "sleep 600", "timeoutMs": 1 })).await;
    assert_eq!(slow["timedOut"], true);
    let numbers: String = (1..=20_000).map(|number| format!("{number} ")).collect();
    desk.write("numbers", &numbers);
    let (start, end) = (8 << 10, 16 << 10);
    for (length, left_out) in [(start + end, 0), (start + end + 1, 1), (99_999, 75_423)] {
        let command = format!("head -c {length} numbers; head -c {length} numbers >&2");
        let loud = desk.approved("shell.run", json!({ "command": command })).await;
        let marker = (left_out > 0).then(|| format!("\n[{left_out} bytes left out]\n"));
        let kept = [&numbers[..start], &marker.unwrap_or_default(), &numbers[length - end..length]];
        assert_eq!(
            json!([loud["stdout"], loud["stderr"], loud["truncated"]]),
            json!([kept.concat(), kept.concat(), left_out > 0])
        );
    }
}

#[tokio::test]
async fn the_prompt_has_the_instructions_as_they_are_now() {
    let desk = Desk::new().await;
    assert!(!desk.offered(worker()).await.0.contains("AGENTS.md"));
    desk.write("AGENTS.md", "\u{feff}Use tabs.\n");
    assert!(desk.offered(worker()).await.0.ends_with("Its AGENTS.md says:\n\nUse tabs."));
    desk.write("AGENTS.md", "€".repeat(100_000));
    let (prompt, _) = desk.offered(worker()).await;
    assert!(prompt.contains("is long, and begins") && prompt.len() < 66 << 10);
}

#[tokio::test]
async fn what_just_fits_is_not_cut() {
    let desk = Desk::new().await;
    (0..500).for_each(|number| desk.write(&format!("many/{number}"), ""));
    let listed = desk.ok("files.list", json!({ "path": "many" })).await;
    assert_eq!(
        (listed["entries"].as_array().unwrap().len(), &listed["truncated"]),
        (500, &json!(false))
    );
    for over in [0, 1] {
        desk.write("lines", "needle\n".repeat(100 + over));
        let found = desk.ok("files.search", json!({ "query": "needle" })).await;
        assert_eq!(
            (found["matches"].as_array().unwrap().len(), &found["truncated"]),
            (100, &json!(over > 0))
        );

        // As JSON, a line's end has two bytes.
        desk.write("long", "\n".repeat((24 << 10) + over));
        let read = desk.ok("files.read", json!({ "path": "long" })).await;
        assert_eq!(json!([read["endLine"], read["truncated"]]), json!([24 << 10, over > 0]));

        desk.write("AGENTS.md", "x".repeat((64 << 10) + over));
        let (prompt, _) = desk.offered(worker()).await;
        assert!(prompt.ends_with(&format!("\n{}", "x".repeat(64 << 10))));
        assert_eq!(prompt.contains("is long, and begins"), over > 0);
    }
}

#[tokio::test]
async fn a_command_may_ask_for_ten_minutes() {
    let desk = Desk::new().await;
    let within = |ms| json!({ "command": "true", "timeoutMs": ms });
    assert_eq!(desk.approved("shell.run", within(600_000)).await["code"], 0);
    let refusal = desk.call("shell.run", within(600_001)).await.into_result().unwrap_err();
    assert!(refusal.details[0].to_string().contains("600000"), "{refusal:?}");
}

#[tokio::test]
async fn by_default_a_command_has_two_minutes() {
    let (desk, clock) = (Desk::new().await, crate::support::StoppedClock::new());
    for (millis, is_late) in [(119_990, false), (120_010, true)] {
        let command = "touch began; until [ -e go ]; do sleep 0.01; done; rm began go";
        let waiting = async {
            while !desk.path("began").exists() {
                tokio::task::yield_now().await;
            }
            clock.advance(std::time::Duration::from_millis(millis)).await;
            if !is_late {
                desk.write("go", "");
            }
        };
        let running = desk.approved("shell.run", json!({ "command": command }));
        assert_eq!(tokio::join!(running, waiting).0["timedOut"], is_late);
    }
}

#[tokio::test]
async fn a_command_means_what_it_does_in_bash() {
    let desk = Desk::new().await;
    let command = "mkdir {api,web}; false &> log && echo passed";
    let ran = desk.approved("shell.run", json!({ "command": command })).await;
    assert_eq!(json!([ran["code"], ran["stdout"]]), json!([1, ""]));
    assert!(desk.path("api").is_dir() && desk.path("web").is_dir());
}

#[tokio::test]
async fn git_opens_no_editor_even_if_its_settings_name_one() {
    let desk = Desk::new().await;
    let command = "git init -q; git config core.editor 'sleep 600 #'
        git -c user.name=T -c user.email=t@example.test commit --allow-empty";
    let ran = desk.approved("shell.run", json!({ "command": command })).await;
    assert_eq!(ran["stderr"], "Aborting commit due to empty commit message.\n");
}

#[tokio::test]
async fn an_editor_that_is_run_by_name_fails_and_does_not_wait() {
    let desk = Desk::new().await;
    let ran = desk.approved("shell.run", json!({ "command": "vim a.txt" })).await;
    assert!(ran["code"].as_i64().is_some_and(|code| code > 0), "{ran}");
}

#[tokio::test]
async fn a_command_runs_only_in_the_folder_that_its_approver_saw() {
    let desk = Desk::new().await;
    ["staging/file", "prod/file"].iter().for_each(|path| desk.write(path, ""));
    desk.link("current", "staging");
    let approval = desk.ask("shell.run", json!({ "command": "rm file", "cwd": "current" })).await;
    desk.link("current", "prod");
    assert_eq!(desk.approve(&approval).await.code(), Some(ErrorCode::ApprovalResumeMismatch));
    assert!(desk.path("prod/file").exists());
}

#[tokio::test]
async fn reading_an_image_or_a_pdf_attaches_it() {
    let desk = Desk::new().await;
    let png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    for (path, data, media_type) in
        [("shots/a.txt", &png[..], "image/png"), ("b.pdf", b"%PDF-1.7\n", "application/pdf")]
    {
        desk.write(path, data);
        let read = desk.call("files.read", json!({ "path": path })).await;
        let [attachment] = read.attachments() else { panic!("{read:?}") };
        assert_eq!((attachment.data(), attachment.name()), (data, path.rsplit('/').next()));
        assert_eq!(read.into_result(), Ok(json!({ "mediaType": media_type, "bytes": data.len() })));
    }
    let lines = desk.ok("files.read", json!({ "path": "b.pdf", "startLine": 1 })).await;
    assert_eq!(lines["text"], "%PDF-1.7\n");
    desk.write("gif.md", "GIF89a is the name of a format.");
    assert_eq!(desk.ok("files.read", json!({ "path": "gif.md" })).await["totalLines"], 1);

    desk.write("large.png", [&png[..], &vec![0; 5 << 20]].concat());
    desk.write("other.bin", b"\xFF\xFE");
    desk.write("state/hidden.png", png);
    for (path, cause) in
        [("large.png", "`attachment_bytes`"), ("other.bin", "not UTF-8"), ("state/hidden.png", "")]
    {
        assert!(
            desk.refusal("files.read", json!({ "path": path })).await.contains(cause),
            "{path}"
        );
    }
}
