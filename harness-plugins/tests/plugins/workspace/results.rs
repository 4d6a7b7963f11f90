//! Each result fits in what a model is shown, and keeps what matters.

use harness_agent::Envelope;
use serde_json::{Value, json};

use super::support::Desk;

#[track_caller]
fn assert_cut_to_fit(data: &Value) {
    let bytes = json!(Envelope::from(Ok(data.clone()))).to_string().len();
    assert!((20 << 10..=64 << 10).contains(&bytes), "{bytes} bytes");
    assert_eq!(data["truncated"], true);
}

#[tokio::test]
async fn escape_sequences_are_taken_out_and_nothing_else_is() {
    let desk = Desk::new().await;
    let coloured = "\x1b[1;31mred\x1b[0m\t\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\ é\0\r\n";
    desk.write("out", format!("{coloured}\x1b]a title with no end\nlast\n"));
    let ran = desk.approved("shell.run", json!({ "command": "cat out" })).await;
    assert_eq!(ran["stdout"], "red\tlink é\0\r\n\nlast\n");
}

#[tokio::test]
async fn a_loud_command_keeps_its_last_line_whatever_it_prints() {
    let desk = Desk::new().await;
    let noises: [&[u8]; 5] = [b"\x1b[32mok\x1b[0m\n", b"\"\\", b"\x01", b"\xff", "€".as_bytes()];
    for noise in noises {
        desk.write("out", [&noise.repeat(90_000)[..], b"\n1 failed\n"].concat());
        let ran = desk.approved("shell.run", json!({ "command": "cat out; cat out >&2" })).await;
        assert_cut_to_fit(&ran);
        for stream in ["stdout", "stderr"].map(|name| ran[name].as_str().unwrap()) {
            assert!(stream.ends_with("\n1 failed\n") && stream.contains(" bytes left out]\n"));
            assert_eq!(stream.contains('\u{fffd}'), noise == b"\xff");
        }
    }
}

#[tokio::test]
async fn a_read_a_list_and_a_search_are_measured_as_json() {
    let desk = Desk::new().await;
    desk.write("controls", format!("x{}\n", "\x01".repeat(400)).repeat(100));
    desk.write("one line", "\"".repeat(40_000));
    (0..400).for_each(|number| desk.write(&format!("many/{number}{}", "\"".repeat(200)), ""));
    for (id, input) in [
        ("files.read", json!({ "path": "controls" })),
        ("files.read", json!({ "path": "one line" })),
        ("files.search", json!({ "query": "x", "path": "controls" })),
        ("files.list", json!({ "path": "many" })),
    ] {
        assert_cut_to_fit(&desk.ok(id, input).await);
    }
}

#[tokio::test]
async fn a_hit_in_a_long_line_shows_the_match_and_says_that_it_was_cut() {
    let desk = Desk::new().await;
    for (before, after) in [(0, 3000), (3000, 3000), (3000, 0)] {
        desk.write("min.js", format!("{}needle{}\n", "€".repeat(before), "€".repeat(after)));
        let found = desk.ok("files.search", json!({ "query": "ne+dle", "regex": true })).await;
        let text = found["matches"][0]["text"].as_str().unwrap();
        assert!(text.contains("needle") && (490..510).contains(&text.len()), "{text}");
        assert_eq!([text.starts_with('…'), text.ends_with('…')], [before > 0, after > 0]);
        assert_eq!([&found["truncated"], &found["matches"][0]["truncated"]], [true, true]);
    }
}

#[tokio::test]
async fn a_search_that_gave_up_on_a_file_does_not_pass_as_whole() {
    let desk = Desk::new().await;
    desk.write("huge", "x".repeat(9 << 20) + "\nneedle\n");
    let found = desk.ok("files.search", json!({ "query": "needle" })).await;
    assert_eq!(found, json!({ "matches": [], "truncated": true }));
}
