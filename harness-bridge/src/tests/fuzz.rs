//! Damaged frames from a page, with the schema as the oracle.

use serde_json::{Value, json};

use super::{
    fuzzing::{Case, JSON_TOKENS, Tally, cases},
    support::*,
};
use crate::{ClientState, Closed, output::Output};

/// The text, and what it is as JSON, or else null.
fn damaged(case: &mut Case, mut frame: Value) -> (String, Value) {
    frame["protocol"] = "1".into();
    let text = if case.one_in(2) {
        case.mutate_text(&frame.to_string(), JSON_TOKENS)
    } else {
        let [longest, too_long] = [256, 257].map(|length| json!("n".repeat(length)));
        let variants = [json!("event"), json!("failed"), json!({ "failed": null }), json!(1)];
        case.mutate_json(&mut frame, &[&[longest, too_long, json!(false)], &variants[..]].concat());
        frame.to_string()
    };
    let json = serde_json::from_str(&text).unwrap_or_default();
    (text, json)
}

fn is_of_another_version(frame: &Value) -> bool {
    frame.get("protocol").is_some_and(|version| version != "1")
}

#[test]
fn a_first_frame_is_answered_just_if_it_is_a_hello() {
    let (schema, mut tally) = (schema_of("Hello"), Tally::default());
    for mut case in cases(3000) {
        let (text, frame) = damaged(&mut case, hello("p", json!({ "a": "1" })));
        let mut host = Host::new();
        let id = host.connect(admin("ada"));
        host.machine.handle_frame(host.now, id, &text);
        let expected = match schema.is_valid(&frame) {
            true => None,
            false if is_of_another_version(&frame) => Some(Closed::UnknownVersion),
            false => Some(Closed::NoHello),
        };
        assert_eq!(
            (host.closed(id), host.next(id).is_some()),
            (expected, expected.is_none()),
            "{text}"
        );
        tally.note(format!("{expected:?}"));
    }
    tally.assert_kinds(3);
}

#[test]
fn a_later_frame_has_an_effect_just_if_the_schema_allows_it() {
    let (schema, mut tally) = (schema_of("PageFrame"), Tally::default());
    for mut case in cases(3000) {
        let mut host = Host::new();
        host.publish(publication("a", "1"));
        let (id, operation) = host.greet("p", admin("ada"));
        host.send(id, report(&operation, "a", "1", "loading"));
        let failure = report(&operation, "a", "1", "failed");
        let sound = [call("p", "c", "a", "1"), event("p", "a", "1"), failure, complete(&operation)];
        let sound = case.pick(&sound);
        let (text, frame) = damaged(&mut case, sound);
        host.machine.handle_frame(host.now, id, &text);

        let effect = match (host.closed(id), &host.work()[..]) {
            (Some(why), []) => format!("{why:?}"),
            (None, [Output::Call { arguments, .. }]) if *arguments == frame["arguments"] => {
                "call".into()
            }
            (None, [Output::Event { payload, .. }]) if *payload == frame["payload"] => {
                "event".into()
            }
            (None, [Output::Ended(_)]) => "refused call".into(),
            (None, []) if host.machine.poll_deadline(id).is_none() => "complete".into(),
            (None, []) if host.machine.activation("a").state == ClientState::Failed => {
                "failed".into()
            }
            (None, []) => "none".to_owned(),
            other => panic!("{text} gave {other:?}"),
        };
        let is_current = frame["pluginId"] == "a" && frame["revision"] == "1";
        let is_open = frame["operationId"] == operation["operationId"];
        let expected = match frame["type"].as_str() {
            _ if is_of_another_version(&frame) => "UnknownVersion",
            _ if !schema.is_valid(&frame) => "none",
            _ if frame.get("pageId").is_some_and(|page| page != "p") => "FalsePageId",
            Some("rpc-call") if is_current => "call",
            Some("rpc-call") => "refused call",
            Some("event") if is_current => "event",
            Some("plugin-result") if is_current && is_open => "failed",
            Some("reconcile-complete") if is_open => "complete",
            _ => "none",
        };
        assert_eq!(effect, expected, "{text}");
        tally.note(effect);
    }
    tally.assert_kinds(8);
}
